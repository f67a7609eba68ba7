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
constexpr int kReservedSharedBytes = 22 << 10;
/// Each block's scratch in device memory.
constexpr i64 kArenaBytes = i64{1} << 20;
/// So many of a task's parameters, and so many of its buffers, are copied to shared memory.
constexpr int kStagedWords = 64;

/// The side of the square of a product's results that a block computes at once.
constexpr int kSide = 64;
constexpr int kFewRows = 16;
/// The scratch of a sort, for each key.
constexpr int kSortBytes = 32;

/// The rings through which live tasks, and the words that they refer to, reach the device.
constexpr u64 kRingTasks = u64{1} << 14;
constexpr u64 kRingWords = u64{1} << 20;
/// More than a recording and a ring of tasks together, so no two tasks in flight share a flag.
constexpr u64 kFlags = u64{1} << 21;
constexpr int kFetchBytes = 4096;

// Kernels other than the program's own.
constexpr int kJoin = -1;
constexpr int kFetch = -2;  ///< Copies `tile` bytes from its one buffer to the mailbox.

/// Some of the words of a recording, or of the ring.
struct Slice {
  u32 first, count;
};

/// The tasks of a call are numbered from 0, in the order in which workers take them. Every task
/// comes after its producers.
struct alignas(16) Task {
  i64 tile;
  u64 order;  ///< Its place in program order.
  Slice parameters, buffers;
  Slice producers;  ///< Their numbers.
  Slice borrowed;   ///< More of them: a join's, which the task awaits in place of that join.
  int kernel;
};

struct Ring {
  Task tasks[kRingTasks];
  Word words[kRingWords];
};

/// How many tasks and words a call has put into the ring, counting every lap.
struct Position {
  u64 tasks, words;
};

// `Mailbox::orders` has these two flags, and above them the low bits of each count of a Position.
constexpr u64 kClosing = 1;  ///< The host waits for all tasks, so the kernel may leave after them.
constexpr u64 kCancel = 2;
constexpr int kTasksShift = 2;
constexpr int kWordsShift = 33;
constexpr u64 kCountMask = (u64{1} << 31) - 1;

/// In the host's memory. Each word has one side that sets it.
struct Mailbox {
  alignas(64) u64 orders;
  /// Twice the number below which all tasks have finished, plus one once the kernel is leaving.
  alignas(64) u64 progress;
  u64 failed;      ///< Some block has an error.
  u64 stalled;     ///< The watchdog ended the kernel.
  u64 clock;       ///< The device's, when a traced kernel began.
  u64 last_fetch;  ///< One more than the number of the task that wrote `fetched`.
  alignas(64) u8 fetched[kFetchBytes];
};

constexpr u64 kNoError = ~u64{0};

/// In the device's memory, with a line for each word that many blocks use.
struct Counters {
  alignas(128) u64 failed;  ///< The place of the earliest error. Later tasks are cancelled.
  alignas(128) u64 draws;   ///< Of tickets, counting every launch.
  /// Four times the stamp of the first task that is not on the device, plus the launch's farewell
  /// once no more will come.
  alignas(128) u64 admitted;
  alignas(128) u64 pulse;  ///< Rises while tasks make progress.
  u64 timed;               ///< Tiles of a traced call.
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
  /// A finished task leaves twice its stamp in its flag, plus one if it failed or was cancelled.
  u64* flags;
  /// A task's stamp is this plus its number. Stamps only rise, so nothing is reset between calls.
  u64 first_stamp;
  Ring* ring;
  const Ring* host_ring;

  // The call's first tasks, if it replays a recording.
  const Task* recorded_tasks;
  const Word* recorded_words;
  u64 recorded;

  // A call may take several launches.
  u64 finished;       ///< The tasks that earlier ones ran.
  Position admitted;  ///< What is on the device already.
  u64 orders;         ///< Those of the mailbox, at the launch.
  u64 first_draw;
  u64 farewell;  ///< 1 and 2 in turn.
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
