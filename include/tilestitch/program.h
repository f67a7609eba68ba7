// Compiling, running, saving and loading.
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "tilestitch/array.h"
#include "tilestitch/errors.h"
#include "tilestitch/options.h"
#include "tilestitch/signature.h"

namespace tilestitch {

namespace ir {
class Function;
}

/// A finished program that is not compiled yet, as a `Builder` makes it.
using Function = std::shared_ptr<ir::Function>;

/// UTF-8 text that a saved program carries for its users. Keys that begin with "tilestitch." are
/// reserved.
using Metadata = std::map<std::string, std::string>;

struct SaveOptions {
  Metadata metadata = {};  ///< Added to what the program has.
  /// Array arguments to store in the file, by position. The loaded program no longer takes them.
  std::map<int, ArrayRef> constants = {};
};

/// A compiled program. Copies are cheap, and any number of threads may run one at once.
class Program {
 public:
  /// Loads a saved program. The file is code, so it must come from a trusted source. Throws
  /// `ErrorKind::Value` if it is damaged, `ErrorKind::Compile` if its native code is for another
  /// processor or release, and `std::filesystem::filesystem_error` if it cannot be read.
  static Program load(const std::filesystem::path& path);
  /// The same, but rebuilds the native code if it must, at the grain that it was saved with. This
  /// one is in `Tilestitch::compiler`.
  static Program load(const std::filesystem::path& path, const CompileOptions& options);
  /// Writes one file, which appears whole or not at all.
  void save(const std::filesystem::path& path, const SaveOptions& options = {}) const;

  const Signature& signature() const;
  const Metadata& metadata() const;
  /// Says which loops became tasks and which source lines became which kernel, and why.
  std::string explain() const;

  /// Throws `Error` once no task is running; the program stays usable.
  std::vector<Result> run(const Arguments& arguments, const RunOptions& options = {},
                          Stats* stats = nullptr) const;

  /// The smallest `memory_limit` that the call can run in, unless computed values decide it.
  std::optional<std::int64_t> memory_needed(const Arguments& arguments) const;

 private:
  struct State;
  explicit Program(std::shared_ptr<State> state) : state_(std::move(state)) {}
  friend class Driver;

  std::shared_ptr<State> state_;
};

/// Compiles once for every size of the dynamic axes.
Program compile(const Function& function, const CompileOptions& options = {});

}  // namespace tilestitch
