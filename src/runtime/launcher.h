// What runs a program's calls: the host's threads, a device or the interpreter.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "runtime/ranks.h"
#include "tilestitch/array.h"
#include "tilestitch/options.h"

namespace tilestitch::runtime {

/// Any number of threads may use it at once. Arguments must have passed `check_arguments`.
class Launcher {
 public:
  virtual ~Launcher() = default;

  /// Why it cannot take an array that is on a device, or nothing if it can.
  virtual std::optional<std::string> obstacle_to_device_arrays() const = 0;

  /// Throws once no task is running. `stats` may be null. A program that communicates needs
  /// `ranks`.
  virtual std::vector<Result> run(const Arguments& arguments, const RunOptions& options,
                                  Stats* stats, Ranks* ranks) = 0;

  /// The smallest `memory_limit` that the call can run in, unless computed values decide it.
  virtual std::optional<std::int64_t> memory_needed(const Arguments& arguments) const = 0;
};

}  // namespace tilestitch::runtime
