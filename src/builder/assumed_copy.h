// Copies that stand in for views, and the proof that no program can tell.
#pragma once

#include <string>

#include "ir/function.h"

namespace tilestitch::builder {

struct AssumedCopy {
  const ir::Buffer* source = nullptr;
  const ir::Buffer* copy = nullptr;
  std::string what;  ///< The place and the operation, for the error.
};

/// Throws a CompileError if one side may be written and the other looked at afterwards.
void check_unobserved(const AssumedCopy& copy, const ir::Block& body);

}  // namespace tilestitch::builder
