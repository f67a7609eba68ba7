// One call of an executable: stitched, replayed, or replayed up to its first computed value.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "runtime/engine.h"
#include "runtime/recorder.h"
#include "runtime/replay_cache.h"
#include "runtime/walk.h"

namespace tilestitch::runtime {

class Call final : Walk {
 public:
  /// The scalars of the engine's walk must be set. `log` and `ranks` may be null.
  Call(const Executable& executable, const Arguments& arguments, const RunOptions& options,
       ReplayCache& cache, Engine& engine, CallLog* log, Ranks* ranks = nullptr);

  /// For arguments that are on a device: the copies that control may read. Which arrays have one
  /// must follow from their shapes and strides, since a recording depends on it.
  void set_readable(const Arguments& copies) { readable_ = &copies; }

  /// Returns with no task in flight, and any error of the program in the engine's `failure`. After
  /// an exception the engine is unusable.
  std::vector<Result> run(Stats& stats);

 private:
  void consult_cache();
  void consult_precedent();
  void update_cache();
  bool fits_limit();
  void bind_recording();
  void replay_whole();
  void stitch();
  void resume();
  void check_graph(const Graph& graph);

  void drain(Stage stage);
  void finish_log();
  TaskId join_from(TaskId first, TaskId earlier);

  void start_recorder();
  void finish_recording(std::optional<Snapshot> snapshot);
  void stop_recording();
  Snapshot take_snapshot();

  bool on_allocate(Buffer& buffer, const Origin& origin) override;
  void on_free(Buffer& buffer) override;
  bool on_grid(const abi::Grid& grid) override;
  const std::byte* on_computed_read(Buffer& buffer, const Index* index, Index offset) override;
  void on_error(const Error& error) override;
  bool on_pause() override;

  Error shortage(const Buffer& buffer, const Origin& origin) const;
  bool going() const { return !engine_.failure.any(); }

  const RunOptions& options_;
  ReplayCache& cache_;
  Engine& engine_;
  LiveGraph& graph_;
  CallLog* log_;  ///< Null unless the call is traced, and its trace has room.
  ReplayCache::Advice advice_;
  ReplayCache::Advice precedent_;
  bool rehearsed_ = false;  ///< The engine's recording is a precedent.
  bool skipping_ = false;   ///< The control program is in the part that will be replayed.
  bool recording_ = false;  ///< The recorder's graph is wanted for the cache.
  TaskId next_at_last_poll_ = 0;
  std::optional<Recorder> recorder_;
  std::shared_ptr<const Recording> recorded_;
};

}  // namespace tilestitch::runtime
