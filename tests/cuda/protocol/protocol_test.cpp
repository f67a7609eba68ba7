// The real host executor and the device's scheduler run random task graphs. Each block is a thread,
// so ThreadSanitizer finds any tile or task that the queue and the counters leave unordered.
#include <gtest/gtest.h>

#include <array>
#include <cstdlib>
#include <fstream>
#include <numeric>
#include <random>
#include <sstream>

#include "cuda/device/protocol.h"
#include "cuda/runner.h"
#include "mix.h"

namespace tilestitch::cuda {
namespace {

using abi::Index;
using Element = unsigned long long;

constexpr int kArrays = 4;
using Arrays = std::array<std::array<Element, mix::kLength>, kArrays>;

struct Step {
  std::array<int, 2> slots;
  std::array<Index, mix::kParameterCount> parameters;

  Index tiles() const { return mix::kLength / parameters[mix::kWidth]; }
};

struct Plan {
  Index seed;
  Index steps = 24;
  Index first_read = 12;  ///< Steps from this on may depend on an element.
  Index failing_step = -1;
};

/// `read(slot, index)` gives an element, and `run(step)` says whether to go on.
template <class Read, class Run>
void follow(const Plan& plan, Read read, Run run) {
  std::minstd_rand random(plan.seed + 1);
  const auto below = [&](int limit) { return static_cast<int>(random() % limit); };
  for (Index i = 0; i < plan.steps; ++i) {
    const int from = below(kArrays);
    Step step{{from, (from + 1 + below(kArrays - 1)) % kArrays},
              {std::array{5, 16, 40, 240}[below(4)], below(41) - 20, below(4) == 0, -1}};
    if (i >= plan.first_read && below(3) == 0) {
      step.parameters[mix::kShift] = read(from, below(mix::kLength)) % 9;
    }
    if (plan.failing_step >= 0 && i >= plan.failing_step) {
      step.parameters[mix::kWidth] = 5;
      step.parameters[mix::kFailingTile] = i;
    }
    if (!run(step)) return;
  }
}

/// A mirrored tile claims to read everything, which makes joins.
void footprint(Index tile, const abi::Word* parameters, abi::Range* boxes) {
  const Index width = parameters[mix::kWidth].integer;
  const Index first = tile * width + parameters[mix::kShift].integer;
  boxes[0] = parameters[mix::kMirrored].integer != 0 ? abi::Range{0, mix::kLength}
                                                     : abi::Range{first, first + width};
  boxes[1] = {tile * width, (tile + 1) * width};
}

abi::Status control(abi::Control* services) {
  static constexpr abi::Access kAccesses[] = {{0, 1, false}, {1, 1, true}};
  static constexpr abi::Kernel kKernel{nullptr, footprint, mix::kParameterCount, 2, 2, kAccesses};
  const abi::Word* scalars = services->scalars;
  bool going = true;
  const auto read = [&](int slot, Index index) {
    Element element = 0;
    going = services->read(services, slot, &index, &element);
    return element;
  };
  follow({scalars[0].integer, scalars[1].integer, scalars[2].integer, scalars[3].integer}, read,
         [&](const Step& step) {
           const auto words =
               std::bit_cast<std::array<abi::Word, mix::kParameterCount>>(step.parameters);
           const abi::Grid grid{&kKernel,         0, step.tiles(), 1 << 20, words.data(),
                                step.slots.data()};
           return going = going && services->emit(services, &grid);
         });
  return going ? abi::Status::Ok : abi::Status::Stop;
}

Arrays initial_arrays() {
  Arrays arrays;
  for (int i = 0; i < kArrays; ++i) std::iota(arrays[i].begin(), arrays[i].end(), 1000 * i);
  return arrays;
}

Arrays in_program_order(const Plan& plan) {
  Arrays arrays = initial_arrays();
  const auto read = [&](int slot, Index index) { return arrays[slot][index]; };
  follow(plan, read, [&](const Step& step) {
    for (Index at = 0; at < mix::kLength; ++at) {
      mix::update(at, step.parameters[mix::kShift], step.parameters[mix::kMirrored] != 0,
                  arrays[step.slots[0]].data(), arrays[step.slots[1]].data());
    }
    return true;
  });
  return arrays;
}

Runner make_runner() {
  setenv("TILESTITCH_LIBCUDA", TILESTITCH_EMULATOR, 1);
  Executable executable{.control = control,
                        .slot_count = kArrays,
                        .steering_scalars = {0, 1, 2, 3},
                        .errors = {{ErrorKind::Index, {"tile ", ""}}},
                        .origins = {{.kernel = 0}},
                        .slots = std::vector<SlotInfo>(kArrays)};
  executable.signature.arrays.assign(
      kArrays, {.dtype = DType::UInt64, .shape = {mix::kLength}, .written = true});
  executable.signature.scalars.resize(4);
  std::ostringstream image;
  image << std::ifstream(TILESTITCH_DEVICE_IMAGE, std::ios::binary).rdbuf();
  return {Gpu::at(0), std::move(executable), image.str(), {}, {}};
}

class Protocol : public testing::Test {
 protected:
  Arrays run(const Plan& plan, const RunOptions& options) {
    Arrays arrays = initial_arrays();
    std::vector<ArrayRef> references;
    for (auto& array : arrays) {
      references.push_back(
          ArrayRef::dense(array.data(), DType::UInt64, std::array<Index, 1>{mix::kLength}));
    }
    std::vector<Scalar> scalars;
    for (const Index value : {plan.seed, plan.steps, plan.first_read, plan.failing_step}) {
      scalars.push_back(Scalar::of_integer(value));
    }
    runner_.run({references, scalars}, options, &stats_, nullptr);
    return arrays;
  }

  Runner runner_ = make_runner();
  Stats stats_;
};

TEST_F(Protocol, WindowsOfAnySizeKeepProgramOrder) {
  for (Index seed = 0; seed < 12; ++seed) {
    const RunOptions options{.window = std::array{1, 3, 20, 4096}[seed % 4], .replay = false};
    EXPECT_EQ(run({seed}, options), in_program_order({seed})) << seed;
  }
}

TEST_F(Protocol, SoDoesStreamOrder) {
  EXPECT_EQ(run({20}, {.persistent = false}), in_program_order({20}));
}

TEST_F(Protocol, ARecordingIsReplayedAndLiveTasksFollowIt) {
  for (const Plan& plan : {Plan{30}, Plan{.seed = 31, .first_read = 99}}) {
    for (int i = 0; i < 6; ++i) EXPECT_EQ(run(plan, {}), in_program_order(plan));
    EXPECT_GT(stats_.replayed_tasks, 0);
    EXPECT_EQ(stats_.replayed_tasks == stats_.tasks, plan.first_read > plan.steps);
  }
}

TEST_F(Protocol, TheEarliestErrorWinsAndLeavesTheQueueClean) {
  for (Index seed = 0; seed < 8; ++seed) {
    try {
      run({.seed = seed, .failing_step = 2 * seed}, {.window = 7});
      ADD_FAILURE() << "no error";
    } catch (const Error& error) {
      EXPECT_EQ(error.what(), "tile " + std::to_string(2 * seed));
    }
    EXPECT_EQ(run({seed, 6}, {}), in_program_order({seed, 6}));
  }
}

TEST_F(Protocol, TheRingIsWrittenAgainOnlyOnceItsWindowsAreDone) {
  const Plan plan{.seed = 40, .steps = 4000, .first_read = 3990};
  EXPECT_EQ(run(plan, {.window = 2, .replay = false}), in_program_order(plan));
  EXPECT_GT(stats_.tasks, 2 * gpu::kRingTasks);
}

}  // namespace
}  // namespace tilestitch::cuda
