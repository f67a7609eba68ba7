// The runtime's entry point.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "program/executable.h"
#include "tilestitch/array.h"
#include "tilestitch/options.h"

namespace tilestitch::dist {
class Session;
}

namespace tilestitch::runtime {

/// Throws if an option is out of its range.
void check_options(const RunOptions& options);

/// Launches one executable, and owns its replay cache. Any number of threads may use it at once.
/// Arguments must have passed `check_arguments`.
class Runner {
 public:
  explicit Runner(std::shared_ptr<const Executable> executable);
  Runner(Runner&&) noexcept;
  Runner& operator=(Runner&&) noexcept;
  ~Runner();

  /// Throws once no task is running. `stats` may be null. A program that communicates needs the
  /// session of its call.
  std::vector<Result> run(const Arguments& arguments, const RunOptions& options, Stats* stats,
                          dist::Session* session = nullptr) const;

  /// The smallest `memory_limit` that the call can run in, unless computed values decide it.
  std::optional<std::int64_t> memory_needed(const Arguments& arguments) const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace tilestitch::runtime
