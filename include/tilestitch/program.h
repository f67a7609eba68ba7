// Compiling and running.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "tilestitch/array.h"
#include "tilestitch/options.h"
#include "tilestitch/signature.h"

namespace tilestitch {

namespace ir {
class Function;
}

/// A finished program that is not compiled yet, as a `Builder` makes it.
using Function = std::shared_ptr<ir::Function>;

/// A compiled program. Copies are cheap, and any number of threads may run one at once.
class Program {
 public:
  const Signature& signature() const;

  /// Throws `Error` once no task is running; the program stays usable.
  std::vector<Result> run(const Arguments& arguments, const RunOptions& options = {},
                          Stats* stats = nullptr) const;

  /// The smallest `memory_limit` that the call can run in, unless computed values decide it.
  std::optional<std::int64_t> memory_needed(const Arguments& arguments) const;

 private:
  struct State;
  explicit Program(std::shared_ptr<State> state) : state_(std::move(state)) {}
  friend Program compile(const Function& function, const CompileOptions& options);

  std::shared_ptr<State> state_;
};

/// Compiles once for every size of the dynamic axes.
Program compile(const Function& function, const CompileOptions& options = {});

}  // namespace tilestitch
