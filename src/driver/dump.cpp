#include "driver/dump.h"

#include <algorithm>
#include <cctype>
#include <functional>
#include <sstream>

#include "codegen/prelude.h"
#include "codegen/text.h"
#include "driver/ir_format.h"
#include "ir/printer.h"
#include "os/files.h"
#include "program/native_code.h"

namespace tilestitch::driver {
namespace {

using codegen::cat;

std::string identity_of(const ir::Function& function) {
  try {
    return encode_ir(function);
  } catch (const Error&) {  // It calls native code, so it has no saved form.
    return ir::to_string(function);
  }
}

std::string folder_name(const ir::Function& function, const CompileOptions& options) {
  std::string name = options.name.substr(0, 64);
  std::ranges::replace_if(
      name, [](unsigned char c) { return std::isalnum(c) == 0; }, '_');
  const std::string identity =
      cat(abi_name(), " ", options.grain, " ", options.fuse, identity_of(function),
          options.gpu ? cat(" cuda:", *options.gpu) : "");
  std::ostringstream text;
  text << name << '-' << std::hex << (std::hash<std::string>()(identity) & 0xffffffffff);
  return text.str();
}

}  // namespace

Dump::Dump(const ir::Function& function, const CompileOptions& options)
    : keep_edits_(options.keep_edits) {
  if (options.dump_dir.empty()) {
    if (!keep_edits_) return;
    throw Error(ErrorKind::Value, "keep_edits needs dump_dir, the folder that holds the edits");
  }
  folder_ = options.dump_dir / folder_name(function, options);
  std::filesystem::create_directories(folder_);
  write_ir("input", function);
}

void Dump::write(const std::string& name, std::string_view text) const {
  if (folder_.empty()) return;
  os::AtomicFile file(folder_ / name);
  file.write(text);
  file.commit();
}

void Dump::write_ir(std::string_view stage, const ir::Function& function) {
  if (folder_.empty()) return;
  write(cat(cat(100 + stages_++).substr(1), "-", stage, ".ir"), ir::to_string(function));
}

void Dump::offer_for_editing(const std::string& name, std::string& source) const {
  if (keep_edits_ && !folder_.empty() && std::filesystem::exists(folder_ / name)) {
    source = os::read_bytes(folder_ / name) + "\n";
  } else {
    write(name, source);
  }
}

void Dump::write_sources(codegen::Sources& sources) const {
  write("prelude.h", codegen::prelude());
  offer_for_editing("control.cpp", sources.control);
  for (std::size_t i = 0; i < sources.kernels.size(); ++i) {
    offer_for_editing(cat("k", i, ".cpp"), sources.kernels[i]);
  }
}

}  // namespace tilestitch::driver
