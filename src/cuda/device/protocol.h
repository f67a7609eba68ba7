// What the host and the persistent kernel share. Device code embeds this file, so it includes
// nothing. Pointers are the device's, and every word that two sides use at once is a u64.
#pragma once

namespace tilestitch::gpu {

using i8 = signed char;
using i16 = short;
using i32 = int;
using i64 = long long;
using u8 = unsigned char;
using u16 = unsigned short;
using u32 = unsigned;
using u64 = unsigned long long;
using f32 = float;
using f64 = double;

/// As `abi::Word`.
union Word {
  i64 integer;
  f64 real;
};

constexpr int kThreads = 256;
constexpr int kWarp = 32;
/// While one waits for its next task, the other keeps the processor busy.
constexpr int kBlocksPerProcessor = 2;
/// Of each block's shared memory, what is not scratch.
constexpr int kReservedSharedBytes = 21 << 10;
/// Each block's scratch in device memory.
constexpr i64 kArenaBytes = i64{1} << 20;

/// The side of the square of a product's results that a block computes at once.
constexpr int kSide = 64;
constexpr int kFewRows = 16;
/// The scratch of a sort, for each key.
constexpr int kSortBytes = 32;

constexpr u64 kRingBytes = u64{8} << 20;
/// A window that begins near the ring's end runs on into so many more bytes.
constexpr u64 kMostWindowBytes = u64{2} << 20;
/// More than a recording and a ring of tasks together, so the queue cannot catch up with itself.
constexpr u64 kQueueSlots = u64{1} << 21;
constexpr int kFetchBytes = 4096;

// Kernels other than the program's own.
constexpr int kJoin = -1;
constexpr int kFetch = -2;  ///< Copies `tile` bytes from the address `buffers` to the mailbox.

struct Window;

struct Task {
  const Word* parameters;
  void* const* buffers;
  i64 tile;
  u64 order;                ///< Its place in program order.
  Task* const* successors;  ///< Those of its own window or recording.
  Window* window;           ///< Null in a recording.
  u64 later;                ///< A list of the bundles of later windows, or `kClosed`.
  u64 pending;              ///< Its unfinished producers. It is set back when the task starts.
  u32 producers;
  u32 successor_count;
  int kernel;
};

constexpr u64 kClosed = 1;

/// The successors that one window adds to a task of an earlier one.
struct Bundle {
  Task* producer;
  const Bundle* next;
  Task* const* successors;
  u32 count;
  u32 late;  ///< The producer had finished, so the supervisor releases them.
};

/// The head of a stretch of the ring, which holds all that it points to. The host writes it in its
/// own ring, and the supervisor copies it to the same offset of the device's.
struct alignas(16) Window {
  u64 bytes;  ///< A multiple of `kWindowAlignment`.
  u64 unfinished;
  u64 done;  ///< Set in the host's ring once `unfinished` is 0.
  Task* const* roots;
  Bundle* bundles;
  Task* const* links;      ///< The successors of all bundles.
  const u32* link_bundle;  ///< The bundle of each.
  u32 root_count;
  u32 bundle_count;
  u32 link_count;
};

constexpr u64 kWindowAlignment = 64;
// The low bits of `Mailbox::appended`.
constexpr u64 kClosing = 1;  ///< No more windows will come.
constexpr u64 kCancel = 2;

/// In the host's memory. Each word has one side that sets it.
struct Mailbox {
  alignas(64) u64 appended;  ///< How far the host has filled its ring, counting every lap.
  alignas(64) u64 left_at;   ///< One more than how far the kernel came, once it is leaving.
  u64 failed;                ///< Some block has an error.
  u64 stalled;               ///< The watchdog ended the kernel.
  u64 clock;                 ///< The device's, when a traced kernel began.
  alignas(64) u8 fetched[kFetchBytes];
};

constexpr u64 kNoError = ~u64{0};

/// In the device's memory, with a line for each word that many blocks change.
struct Counters {
  alignas(128) u64 failed;  ///< The place of the earliest error. Later tasks are cancelled.
  alignas(128) u64 head;
  alignas(128) u64 tail;
  alignas(128) u64 pulse;  ///< Rises while tasks make progress.
  alignas(128) u64 windows_done;
  u64 timed;       ///< Tiles of a traced call.
  u64 departures;  ///< Of workers, counting every launch.
  u64 supervised;  ///< The serial number of the last launch that has a supervisor.
};

constexpr int kMostErrorValues = 62;
/// The error of a task that needs as many bytes of scratch as its one value says.
constexpr i64 kNoScratch = -1;

/// The earliest error of one block.
struct ErrorRecord {
  u64 order;
  i64 error;
  i64 values[kMostErrorValues];
};

/// When a tile of a traced call ran, by the device's clock, and on which block.
struct TileTime {
  u64 order, begin, end;
  i64 block;
};

/// What tile kernels need, however they are launched.
struct Resources {
  Counters* counters;
  Mailbox* mailbox;
  ErrorRecord* errors;  ///< One for each block.
  char* arenas;         ///< One for each block.
  const Word* scalars;
  TileTime* times;  ///< Null unless the call is traced.
  u64 most_times;
};

/// What the persistent kernel needs.
struct Service {
  Resources resources;
  u64* queue;
  char* ring;
  char* host_ring;
  u64 position;  ///< Of the first window that no earlier launch has taken.
  u64 serial;
  u64 patience;  ///< The watchdog's, in nanoseconds.
};

constexpr int kMostWaveWords = 240;

/// Tiles of one grid, none of which needs another.
struct Wave {
  i64 first_tile;
  i64 tiles;
  u64 first_order;
  int kernel;
  int parameter_count;
  Word words[kMostWaveWords];  ///< The parameters, and then the buffers.
};

/// The argument of a program's one kernel. A second kernel would have all tiles compiled again.
struct Job {
  Service service;
  Wave wave;  ///< If it has tiles, they are all that the kernel runs.
};

}  // namespace tilestitch::gpu
