// The runtime's entry point.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "program/executable.h"
#include "runtime/launcher.h"

namespace tilestitch::runtime {

/// Throws if an option is out of its range.
void check_options(const RunOptions& options);

/// Launches one executable on the host's threads, and owns its replay cache.
class Runner final : public Launcher {
 public:
  explicit Runner(std::shared_ptr<const Executable> executable);
  Runner(Runner&&) noexcept;
  Runner& operator=(Runner&&) noexcept;
  ~Runner() override;

  std::optional<std::string> obstacle_to_device_arrays() const override {
    return "the program was compiled or loaded for the host";
  }
  std::vector<Result> run(const Arguments& arguments, const RunOptions& options, Stats* stats,
                          Ranks* ranks = nullptr) override;
  std::optional<std::int64_t> memory_needed(const Arguments& arguments) const override;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace tilestitch::runtime
