// A block's threads are fibers. Each runs as far as it can, a warp at a time and in a direction
// that changes, so a missing barrier gives a wrong result rather than a rare one. Blocks run in
// parallel.
#include "blocks.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <chrono>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <mutex>
#include <random>
#include <thread>
#include <utility>
#include <vector>

#include "cuda/device/protocol.h"
#include "fibers.h"
#include "primitives.h"
#include "tileops/convert.h"

namespace emulator {
namespace {

using tilestitch::gpu::kThreads;
using tilestitch::gpu::kWarp;

constexpr std::size_t kStackBytes = (96 << 10) + 320;  // Not a multiple of a cache's way.

struct Grid {
  KernelFunction function;
  const void* argument;
  int blocks;
  std::atomic<bool> trapped = false;
};

/// What a thread waits for. A barrier is its line.
enum : int { kFinished = 0, kAtWarp = -1, kTrapped = -2 };

using Fragment = std::array<unsigned, 6>;

[[noreturn]] void misuse(const char* what) {
  std::fprintf(stderr, "emulated GPU: %s\n", what);
  std::abort();
}

class Block;
thread_local Block* current = nullptr;

class Block {
 public:
  struct Thread {
    Fiber fiber = nullptr;
    int waits_for = kFinished;
    int exchanges = 0;
    /// The copies that it has started, to and from. A null pair ends a group.
    std::vector<std::pair<void*, const void*>> copies;
  };

  Block() {
    char* top = stacks_.get();
    for (Thread& each : threads_) each.fiber = make_fiber(top += kStackBytes, serve);
  }

  /// Returns false after a trap, which leaves it unusable.
  bool run(Grid& launched, int number, std::size_t shared_bytes) {
    current = this;
    grid = &launched;
    index = number;
    shared.assign(shared_bytes, '\xcd');
    shared.shrink_to_fit();
    for (Thread& each : threads_) each.exchanges = 0;
    do {
      any = std::exchange(any_next, false);
      const int flip = random_() % 2 == 0 ? 0 : kThreads - 1;
      for (int first = 0; first < kThreads; first += kWarp) {
        if (!run_warp(first, flip)) return false;
      }
      for (const Thread& each : threads_) {
        if (each.waits_for != threads_[0].waits_for) misuse("threads wait at different barriers");
      }
    } while (threads_[0].waits_for != kFinished);
    return true;
  }

  auto& copies() { return threads_[thread].copies; }

  void wait_for(int what) {
    threads_[thread].waits_for = what;
    switch_fiber(scheduler_, &threads_[thread].fiber);
  }

  /// Gives what each lane of the warp has passed.
  const Fragment* exchange(const Fragment& mine) {
    auto& passed = passed_[threads_[thread].exchanges++ % 2];
    passed[thread % kWarp] = mine;
    wait_for(kAtWarp);
    return passed.data();
  }

  Grid* grid = nullptr;
  int index = 0;
  int thread = 0;
  std::vector<char> shared;
  bool any = false;  ///< Of the last barrier.
  bool any_next = false;
  int idle_turns = 0;

 private:
  [[noreturn]] static void serve() {
    while (true) {
      current->grid->function(current->grid->argument);
      current->wait_for(kFinished);
    }
  }

  bool run_warp(int first, int flip) {
    while (true) {
      int at_warp = 0;
      for (int lane = 0; lane < kWarp; ++lane) {
        thread = (first + lane) ^ flip;
        switch_fiber(threads_[thread].fiber, &scheduler_);
        if (threads_[thread].waits_for == kTrapped) return false;
        at_warp += threads_[thread].waits_for == kAtWarp ? 1 : 0;
      }
      if (at_warp == 0) return true;
      if (at_warp != kWarp) misuse("only part of a warp takes part in an exchange");
    }
  }

  std::array<Thread, kThreads> threads_;
  std::array<std::array<Fragment, kWarp>, 2> passed_;
  std::unique_ptr<char[]> stacks_{new char[kThreads * kStackBytes]};
  Fiber scheduler_ = nullptr;
  std::minstd_rand random_;
};

/// Starting fibers is slow, so blocks are kept.
std::mutex idle_mutex;
auto* const idle_blocks = new std::vector<std::unique_ptr<Block>>();

std::unique_ptr<Block> take_block() {
  const std::lock_guard lock(idle_mutex);
  if (idle_blocks->empty()) return std::make_unique<Block>();
  std::unique_ptr<Block> block = std::move(idle_blocks->back());
  idle_blocks->pop_back();
  return block;
}

/// The layout of `mma.sync.aligned.m16n8k16`, from the side of the elements.
template <class Widen>
void multiply_fragments(float (&c)[4], const unsigned (&a)[4], const unsigned (&b)[2],
                        Widen widen) {
  const int lane = current->thread % kWarp;
  const Fragment* lanes = current->exchange({a[0], a[1], a[2], a[3], b[0], b[1]});
  for (int i = 0; i < 4; ++i) {
    const int row = lane / 4 + i / 2 * 8;
    const int column = lane % 4 * 2 + i % 2;
    for (int k = 0; k < 16; ++k) {
      const unsigned left = lanes[row % 8 * 4 + k % 8 / 2][row / 8 + k / 8 * 2];
      const unsigned right = lanes[column * 4 + k % 8 / 2][4 + k / 8];
      c[i] += widen(left >> k % 2 * 16 & 0xffff) * widen(right >> k % 2 * 16 & 0xffff);
    }
  }
}

}  // namespace

bool run_grid(KernelFunction function, const void* argument, int blocks, std::size_t shared_bytes) {
  Grid grid{function, argument, blocks};
  std::vector<std::unique_ptr<Block>> used(blocks);
  for (auto& block : used) block = take_block();
  std::vector<std::jthread> threads;
  for (int i = blocks - 1; i >= 0; --i) {
    threads.emplace_back([&, i] { used[i]->run(grid, i, shared_bytes); });
  }
  threads.clear();
  if (grid.trapped) return false;
  const std::lock_guard lock(idle_mutex);
  for (auto& block : used) idle_blocks->push_back(std::move(block));
  return true;
}

}  // namespace emulator

namespace tilestitch::gpu {

using emulator::current;

int thread_index() { return current->thread; }
int block_index() { return current->index; }
int block_count() { return current->grid->blocks; }
char* shared_memory() { return current->shared.data(); }

bool barrier_or(bool mine, int line) {
  emulator::Block* block = current;
  block->any_next |= mine;
  block->idle_turns = 0;
  block->wait_for(line);
  return block->any;
}

void check_global(const void* address) {
  const auto at = reinterpret_cast<std::uintptr_t>(address);
  if (at - reinterpret_cast<std::uintptr_t>(shared_memory()) < current->shared.size()) {
    emulator::misuse("an address of shared memory is taken for one of the device's");
  }
}

void start_copy(void* to, const void* from) {
  check_global(from);
  if ((reinterpret_cast<std::uintptr_t>(to) | reinterpret_cast<std::uintptr_t>(from)) % 16 != 0) {
    emulator::misuse("an asynchronous copy is not aligned");
  }
  // Whoever still reads the old contents must not see them.
  std::memset(to, 0xcd, 16);
  current->copies().emplace_back(to, from);
}

void close_copies() { current->copies().emplace_back(nullptr, nullptr); }

void finish_copies(int groups_left) {
  auto& copies = current->copies();
  auto groups = std::ranges::count(copies, nullptr, [](const auto& copy) { return copy.first; });
  auto next = copies.begin();
  for (; groups > groups_left; ++next) {
    if (next->first == nullptr) {
      --groups;
    } else {
      std::memcpy(next->first, next->second, 16);
    }
  }
  copies.erase(copies.begin(), next);
}

unsigned shuffle_xor(unsigned mine, int lanes) {
  const int other = current->thread % kWarp ^ lanes;
  return current->exchange({mine})[other][0];
}

void multiply_f16_fragments(float (&c)[4], const unsigned (&a)[4], const unsigned (&b)[2]) {
  emulator::multiply_fragments(c, a, b, widen_f16);
}

void multiply_bf16_fragments(float (&c)[4], const unsigned (&a)[4], const unsigned (&b)[2]) {
  emulator::multiply_fragments(c, a, b, [](unsigned x) { return std::bit_cast<float>(x << 16); });
}

float widen_f16(unsigned short bits) { return tile::decode_f16(bits); }
unsigned short narrow_f16(float value) { return tile::encode_f16(value); }

unsigned long long nanoseconds() {
  return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}

void relax() {
  constexpr int kTurnsBeforeSleep = 8;
  if (current->grid->trapped.load(std::memory_order_relaxed)) trap();
  if (++current->idle_turns < kTurnsBeforeSleep) return std::this_thread::yield();
  std::this_thread::sleep_for(std::chrono::microseconds(30));
}

void trap() {
  current->grid->trapped.store(true, std::memory_order_relaxed);
  current->wait_for(emulator::kTrapped);
}

}  // namespace tilestitch::gpu
