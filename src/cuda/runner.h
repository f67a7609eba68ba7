// The entry point of the CUDA back end.
#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "cuda/module.h"
#include "cuda/staging.h"
#include "program/constant.h"
#include "program/executable.h"
#include "runtime/launcher.h"
#include "runtime/replay_cache.h"
#include "tilestitch/array.h"
#include "tilestitch/options.h"

namespace tilestitch::cuda {

/// Runs an executable whose tiles are in `cubin`.
class Runner final : public runtime::Launcher {
 public:
  /// `steering_arrays` are the array arguments that the control program may read. The first call
  /// copies `constants` to the device, where they stay.
  Runner(Gpu& gpu, Executable executable, std::string cubin, std::vector<int> steering_arrays,
         const std::vector<Constant>& constants);

  /// Whether the driver takes the cubin, which a newer release of CUDA may have made.
  bool can_load();

  std::optional<std::string> obstacle_to_device_arrays() const override { return std::nullopt; }
  std::vector<Result> run(const Arguments& arguments, const RunOptions& options, Stats* stats,
                          runtime::Ranks* ranks) override;
  std::optional<std::int64_t> memory_needed(const Arguments& arguments) const override;

 private:
  void check_call(const Arguments& arguments, const RunOptions& options) const;
  const Module& module();
  const Resident& resident(const Arguments& arguments, Stream& stream);

  Gpu& gpu_;
  const Signature signature_;
  const std::shared_ptr<Executable> executable_;
  const std::string cubin_;
  const std::vector<int> steering_arrays_;
  runtime::ReplayCache cache_;
  std::mutex mutex_;
  std::optional<Module> module_;  ///< Loaded by the first call.
  std::vector<int> constants_to_copy_;
  Resident resident_;
};

}  // namespace tilestitch::cuda
