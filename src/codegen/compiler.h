// Runs the system's C++ compiler.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "codegen/emit.h"
#include "tilestitch/options.h"

namespace tilestitch::codegen {

class Compiler {
 public:
  /// `command` is a program, then any flags, separated by spaces. Throws if there is no such
  /// program. Unless those flags name a processor, the flag `processor` does, or else it is the
  /// host.
  Compiler(const std::string& command, std::string_view processor);

  /// Whatever decides the machine code apart from the source: compiler, flags and processor.
  std::string identity() const;

  /// Builds a shared library in `folder`, several units at once, and gives its path.
  std::filesystem::path build(const Sources& sources, const std::filesystem::path& folder,
                              const InterruptCheck& interrupted) const;

 private:
  std::vector<std::string> command_;
};

}  // namespace tilestitch::codegen
