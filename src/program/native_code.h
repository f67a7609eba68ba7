// Machine code as a saved program holds it, and what a process needs to run it.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "program/executable.h"

namespace tilestitch {

/// The version of Tilestitch.
std::string_view release();
/// Names the interface between generated code, the runtime and the tile library: the release, and a
/// hash of the headers that define it.
std::string_view abi_name();

struct NativeCode {
  std::string abi;
  std::string machine;                ///< Such as "x86_64".
  std::vector<std::string> features;  ///< What it needs of the processor, in Linux's names.
  std::string library;                ///< An ELF shared object.
  Executable tables;                  ///< Unless `abi` is this release's, empty.
};

/// C++ text that makes a library say which features its compiler was allowed to use.
std::string feature_probe();

/// Describes a library that this process has built with `feature_probe()`, and loaded.
NativeCode describe_code(std::string library, const Executable& loaded);

/// Why this release cannot run the code on this processor, if it cannot.
std::optional<std::string> obstacle_to(const NativeCode& code);

/// Null if the library has no control program.
abi::ControlFunction control_in(void* handle);

/// Loads the code from memory. Throws `ErrorKind::Compile` if the system will not.
Executable load_code(const NativeCode& code);
/// The same, or nothing if there is any obstacle.
std::optional<Executable> try_load(const NativeCode& code);

}  // namespace tilestitch
