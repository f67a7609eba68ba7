// The stages of one compilation, written out for people to read and to edit.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include "codegen/emit.h"
#include "tilestitch/options.h"

namespace tilestitch::driver {

/// Does nothing unless `CompileOptions::dump_dir` is set. Each variant of each program has a folder
/// of its own, so that an edit is never applied to code that it was not made for.
class Dump {
 public:
  Dump(const ir::Function& function, const CompileOptions& options);

  void write_ir(std::string_view stage, const ir::Function& function);
  /// Under `keep_edits`, replaces a source that has a file already by that file.
  void offer_for_editing(const std::string& name, std::string& source) const;
  void write_sources(codegen::Sources& sources) const;
  void write(const std::string& name, std::string_view text) const;

 private:
  std::filesystem::path folder_;
  bool keep_edits_;
  int stages_ = 0;
};

}  // namespace tilestitch::driver
