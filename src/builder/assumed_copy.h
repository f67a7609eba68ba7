// Copies that stand in for views, and the proof that no program can tell.
#pragma once

#include <optional>
#include <string>

#include "ir/walk.h"

namespace tilestitch::builder {

struct AssumedCopy {
  const ir::Buffer* source = nullptr;
  const ir::Buffer* copy = nullptr;
  std::string what;  ///< The place and the operation, for the error.
  /// The copy is only a mark, after which no write to the source is allowed.
  bool lasts = false;
};

/// Buffers that are only other names for views, each with the buffer that it is a view of.
using ViewNames = ir::BufferMap<const ir::Buffer*>;

/// The place of a write to one side after which the other may be looked at. `copy` may be in
/// `views`.
std::optional<std::string> telling_write(const AssumedCopy& copy, const ir::Block& body,
                                         const ViewNames& views);
/// Throws a CompileError if there is such a write.
void check_unobserved(const AssumedCopy& copy, const ir::Block& body, const ViewNames& views);

}  // namespace tilestitch::builder
