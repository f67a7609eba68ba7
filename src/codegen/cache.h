// The disk cache of native code, which any number of processes may share.
#pragma once

#include <functional>
#include <memory>
#include <string>

#include "codegen/emit.h"
#include "tilestitch/options.h"

namespace tilestitch::codegen {

struct LoadedCode {
  abi::ControlFunction control;
  std::shared_ptr<void> handle;
  std::string library;  ///< Its bytes, for `Program::save`. The file may not last.
};

/// Other code, such as a GPU's, by a text of all that decides it.
std::string fetch_or_make(std::string_view recipe, const CompileOptions& options,
                          const std::function<std::string()>& make);

/// Loads the sources' code from the cache, or else builds it and keeps it there if it can.
/// `processor` is as for `Compiler`.
LoadedCode load_or_build(const Sources& sources, const CompileOptions& options,
                         std::string_view processor);

}  // namespace tilestitch::codegen
