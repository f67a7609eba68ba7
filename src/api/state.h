// What a `Program` holds. It is made by loading a file here, or by the compiler's driver.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>

#include "program/native_abi.h"
#include "program/saved_program.h"
#include "runtime/launcher.h"
#include "tilestitch/program.h"

namespace tilestitch {

struct Program::State {
  /// Takes the signature that callers see from `contents`.
  explicit State(SavedProgram contents);

  /// Loads the native code of `contents`, or says why it cannot.
  std::optional<std::string> start_saved_code();
  void bind_closures(const std::map<int, std::function<void(const abi::Word*)>>& functions);
  void check(const Arguments& arguments) const;
  /// Checks the arguments, and runs. `ranks` is null unless the program communicates.
  std::vector<Result> run(const Arguments& arguments, const RunOptions& options, Stats* stats,
                          runtime::Ranks* ranks) const;

  SavedProgram contents;
  Signature signature;  ///< Without the constants.
  bool has_complex;
  /// By position, the scalars that callers omit: the addresses of the program's native closures.
  std::map<int, std::shared_ptr<const abi::Closure>> closures;
  /// If set, gives `contents.ir`. Most programs are never saved.
  std::function<std::string()> encode_ir;

  std::unique_ptr<runtime::Launcher> launcher;
};

}  // namespace tilestitch
