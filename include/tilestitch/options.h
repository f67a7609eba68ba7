// Options for compiling and for running, and the statistics of a run. No option changes what a
// program means.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

namespace tilestitch {

class Trace;

inline constexpr std::int64_t kDefaultGrain = 65536;

/// `TILESTITCH_NUM_THREADS`, else `OMP_NUM_THREADS`, else the smaller of affinity and CPU quota.
int default_threads();
/// `TILESTITCH_CXX`, else `CXX`, else `c++`.
std::string default_compiler();
/// `TILESTITCH_CACHE_DIR`, else `$XDG_CACHE_HOME/tilestitch`, else `~/.cache/tilestitch`.
std::filesystem::path default_cache_dir();
/// `TILESTITCH_CACHE_MB`, else 512 MiB.
std::int64_t default_cache_bytes();
/// `TILESTITCH_DUMP_DIR`, else empty.
std::filesystem::path default_dump_dir();
/// `TILESTITCH_NVRTC`, else empty.
std::string default_nvrtc();

/// Called on the calling thread a few times a second during long work. Returning true stops that
/// work with `ErrorKind::Interrupt`.
using InterruptCheck = std::function<bool()>;

struct CompileOptions {
  std::int64_t grain = kDefaultGrain;  ///< Target work of one task, in element operations.
  bool interpret = false;              ///< Run in the reference interpreter; needs no compiler.
  std::string compiler = default_compiler();
  std::filesystem::path cache_dir = default_cache_dir();  ///< Empty: cache nothing.
  std::int64_t cache_bytes = default_cache_bytes();       ///< The cap on its entries.
  std::string name = "program";  ///< What traces, dumps and saved files call it.
  bool fuse = true;              ///< False gives each operation a loop nest of its own.
  /// If not empty, gets a folder with the IR after each pass, the generated C++, and their times.
  std::filesystem::path dump_dir = default_dump_dir();
  /// Compile the C++ that is in that folder already, instead of writing over it.
  bool keep_edits = false;
  /// The stage after which to stop, if any. The interpreter then runs the IR as it stands.
  std::string stop_after = {};
  /// Told what is about to be done, in words for a person, before each long step.
  std::function<void(std::string_view step)> progress = nullptr;
  InterruptCheck interrupted = nullptr;
  std::optional<int> gpu = std::nullopt;  ///< Compiles for this CUDA device instead of the host.
  std::string nvrtc = default_nvrtc();    ///< That library's file. Empty: the loader finds it.
};

struct RunOptions {
  int threads = default_threads();
  std::int64_t window = 256;  ///< Most tasks stitched before they are published.
  std::optional<std::int64_t> memory_limit = std::nullopt;  ///< Bytes for temporaries.
  bool replay = true;        ///< Reuse the task graph of an earlier call where that is valid.
  bool verify = false;       ///< Prove by brute force that all conflicting tasks were ordered.
  bool pin = false;          ///< Pin each worker to a core.
  bool reuse_memory = true;  ///< False gives every temporary new memory, and replays nothing.
  Trace* trace = nullptr;    ///< Records the call.
  InterruptCheck interrupted = nullptr;
  void* stream = nullptr;  ///< The `cudaStream_t` on which a call to a GPU is ordered.
  bool persistent = true;  ///< False launches a GPU's grids one after another, in stream order.
  double watchdog = 30;    ///< Seconds for which a GPU's tasks may make no progress.
  bool barriers = false;   ///< True holds each grid until the one before has finished: a baseline.
};

struct Stats {
  std::int64_t tasks = 0;
  std::int64_t edges = 0;
  std::int64_t joins = 0;
  std::int64_t reuse_edges = 0;
  std::int64_t windows = 0;
  std::int64_t peak_bytes = 0;
  std::int64_t replayed_tasks = 0;
  std::int64_t critical_path = 0;  ///< In tasks; measured only under `verify`.
};

}  // namespace tilestitch
