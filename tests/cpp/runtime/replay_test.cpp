#include <thread>

#include "harness.h"
#include "runtime/replay_cache.h"

namespace tilestitch::runtime::test {
namespace {

const Kernel kAddScalar({writes()}, own_element,
                        [](const Tile& t) { t.buffer(0)[t.number] += t.scalar(0); });
const Kernel kCopy(
    {reads(), writes()}, [](const Tile& t) { return Ranges(2, own_element(t)[0]); },
    [](const Tile& t) { t.buffer(1)[t.number] = t.buffer(0)[t.number]; });
const Kernel kEmpty(nullptr);

/// Makes the calls after which an equal one is replayed.
void warm(const TestProgram& program, const std::vector<ArrayRef>& arrays,
          const RunOptions& options, const std::vector<Index>& scalars = {}) {
  for (int call = 0; call < 2; ++call) {
    EXPECT_EQ(program.run(arrays, options, scalars).replayed_tasks, 0);
  }
}

bool is_replayed(const Stats& stats) {
  return stats.tasks > 0 && stats.replayed_tasks == stats.tasks;
}

TEST(Replay, RebindsAddressesAndKernelScalarsWithoutRunningControl) {
  int walks = 0;
  const TestProgram program({1}, [&](const Script& s) {
    ++walks;
    s.allocate(1, {8});
    s.emit(kCopy, 8, {0, 1});
    s.emit(kAddScalar, 8, {1});
    s.emit(kCopy, 8, {1, 0});
  });
  std::vector<Vector> arrays(5, Vector(8, 100));
  for (int i = 0; i < 5; ++i) {
    EXPECT_EQ(is_replayed(program.run({arrays[i]}, with_threads(1 + i % 2), {i})), i >= 2);
    EXPECT_EQ(arrays[i].values, Vector(8, 100 + i).values);
  }
  EXPECT_EQ(walks, 2);
}

TEST(Replay, KeysOnShapesStridesSteeringScalarsAndTheLimit) {
  const TestProgram program({.arrays = 1, .steering_scalars = {0}},
                            [](const Script& s) { s.emit(kEmpty, s.scalar(0)); });
  Vector x(8);
  ArrayRef reversed = x;
  reversed.strides[0] = -1;
  warm(program, {x}, serial(), {3});
  EXPECT_FALSE(is_replayed(program.run({Vector(9)}, serial(), {3})));
  EXPECT_FALSE(is_replayed(program.run({reversed}, serial(), {3})));
  EXPECT_FALSE(is_replayed(program.run({x}, serial(), {4})));
  EXPECT_FALSE(is_replayed(program.run({x}, {.memory_limit = 0}, {3})));
  EXPECT_FALSE(is_replayed(program.run({x}, {.replay = false}, {3})));
  EXPECT_TRUE(is_replayed(program.run({x}, serial(), {3})));
}

TEST(Replay, GuardsEveryElementThatControlReadAndNoOther) {
  const TestProgram program({1}, [](const Script& s) {
    Element sum = s.read(0, {5000});
    for (Index i = 0; i < 8000; ++i) sum += s.read(0, {i % 4000});
    s.emit(kEmpty, 1 + sum);
  });
  Vector x(5000);
  warm(program, {x}, serial());
  x.values[4000] = 1;
  EXPECT_TRUE(is_replayed(program.run({x}, serial())));
  for (const int changed : {0, 2222, 3999}) {
    x.values[changed] = 1;
    EXPECT_EQ(program.run({x}, serial()).tasks, 3);
    x.values[changed] = 0;
  }
  EXPECT_TRUE(is_replayed(program.run({x}, serial())));
}

TEST(Replay, RecordsEdgesFromFinishedTasksAndFreedBlocks) {
  // The ring is too small for the chain, so its start has finished before its end is stitched.
  const Kernel touch({writes()}, given_range);
  const TestProgram program({}, [&](const Script& s) {
    s.allocate(0, {8});
    s.emit(touch, 1, {0}, {0, 1});
    s.emit(kEmpty, kRingSize + 1000);
    s.emit(touch, 1, {0}, {0, 1});
    s.emit(kEmpty, kRingSize + 1000);
    s.allocate(0, {8});
    s.emit(touch, 1, {0}, {7, 8});
  });
  warm(program, {}, {.threads = 2, .memory_limit = 64});
  const Stats stats = program.run({}, {.threads = 2, .memory_limit = 64, .verify = true});
  EXPECT_TRUE(is_replayed(stats));
  EXPECT_EQ(stats.critical_path, 3);
}

TEST(Replay, CoversThePartBeforeAComputedValue) {
  for (const Index length : {Index{8}, Index{3 * kMostExits}}) {
    const TestProgram program({1}, [&](const Script& s) {
      s.allocate(1, {length});
      s.emit(kCopy, length, {0, 1});
      s.emit(kAddScalar, length, {1});
      for (Element steps = s.read(1, {0}); steps > 0; --steps) s.emit(kAddScalar, length, {1});
      s.emit(kCopy, length, {1, 0});
    });
    for (int i = 0; i < 4; ++i) {
      Vector x(length, i % 2);
      const Stats stats = program.run({x}, {.threads = 2, .verify = i == 3}, {1});
      EXPECT_EQ(x.values, Vector(length, 2 * (i % 2 + 1)).values);
      EXPECT_EQ(stats.replayed_tasks, i >= 2 ? 2 * length : 0);
      EXPECT_EQ(stats.tasks, (4 + i % 2) * length);
    }
  }
}

TEST(Replay, InPartStillWaitsForTheWriterAlone) {
  int others = 0;
  const Kernel other([&](const Tile&) { ++others; });
  const TestProgram program({1}, [&](const Script& s) {
    s.emit(kAddScalar, 1, {0}, {}, 2 * kCostly);
    s.emit(other, 1);
    s.read(0, {0});
    EXPECT_EQ(others, 0);
  });
  for (int call = 0; call < 3; ++call) {
    others = 0;
    EXPECT_EQ(is_replayed(program.run({Vector(1)}, serial(), {1})), call == 2);
    EXPECT_EQ(others, 1);
  }
}

TEST(Replay, SkipsOverArgumentElementsThatTheReplayedPartOverwrites) {
  const TestProgram program({1}, [](const Script& s) {
    s.emit(kEmpty, 1);
    const Element before = s.read(0, {0});
    s.emit(kAddScalar, 1, {0});
    s.emit(kEmpty, 100 * before + s.read(0, {0}));
  });
  for (int call = 0; call < 4; ++call) {
    EXPECT_EQ(program.run({Vector(1, 1)}, with_threads(2), {call}).tasks, 2 + 100 + 1 + call);
  }
}

TEST(Replay, RecordsNothingOfAFailedCallAndRaisesFromAReplayedOne) {
  const Kernel kernel([](const Tile& t) {
    if (t.number >= t.scalar(0)) t.fail(t.number);
  });
  const TestProgram program({}, [&](const Script& s) { s.emit(kernel, 200); });
  for (int call = 0; call < 3; ++call) program.error(ErrorKind::Index, {}, with_threads(2), {7});
  warm(program, {}, with_threads(2), {200});
  EXPECT_EQ(program.error(ErrorKind::Index, {}, with_threads(2), {90}), "bad 90");
  EXPECT_TRUE(is_replayed(program.run({}, with_threads(2), {200})));
}

TEST(Replay, IsBoundedInEntriesButNotDisturbedByCallsThatNeverRepeat) {
  const TestProgram program({.steering_scalars = {0}},
                            [](const Script& s) { s.emit(kEmpty, 500 + s.scalar(0)); });
  warm(program, {}, serial(), {0});
  for (Index key = 1; key < 500; ++key) program.run({}, serial(), {-key});
  EXPECT_TRUE(is_replayed(program.run({}, serial(), {0})));
  for (Index key = 1; key <= Index{ReplayCache::kMostEntries}; ++key) {
    warm(program, {}, serial(), {key});
  }
  EXPECT_FALSE(is_replayed(program.run({}, serial(), {0})));
}

const Kernel kAddParameter({writes()}, given_range, [](const Tile& t) {
  for (Index i = t.parameter(0); i < t.parameter(1); ++i) t.buffer(0)[i] += t.parameter(2);
});

TEST(Precedent, ServesCallsThatReadOtherValues) {
  const TestProgram program({2}, [](const Script& s) {
    s.allocate(2, {8});
    s.emit(kCopy, 8, {0, 2});
    s.emit(kAddParameter, 1, {2}, {0, 8, s.read(1, {0})});
    s.emit(kCopy, 8, {2, 0});
  });
  for (int call = 0; call < 9; ++call) {
    Vector x(8, 100);
    EXPECT_EQ(is_replayed(program.run({x, Vector(1, call)}, verified())), call >= 2);
    EXPECT_EQ(x.values, Vector(8, 100 + call).values);
  }
}

TEST(Precedent, GivesThisCallsResults) {
  const Declarations declarations{.steering_scalars = {0}, .results = {{DType::Int64, 1}}};
  const TestProgram program(declarations, [](const Script& s) {
    s.allocate(0, {8});
    s.emit(kEmpty, 1);
    s.return_vector(0, 0, 0, s.scalar(0));
  });
  for (int length = 1; length < 6; ++length) {
    std::vector<Result> results;
    EXPECT_EQ(is_replayed(program.run({}, serial(), {length}, &results)), length > 2);
    EXPECT_EQ(std::get<Array>(results[0]).shape[0], length);
  }
}

TEST(Precedent, ServesOnlyBoxesThatLieInItsOwn) {
  const TestProgram program({.arrays = 1, .steering_scalars = {0}}, [](const Script& s) {
    s.emit(kAddParameter, 1, {0}, {0, s.scalar(0), 1});
    s.emit(kAddParameter, 1, {0}, {6, 8, 1});
  });
  const auto replays = [&](Index end) {
    return is_replayed(program.run({Vector(8)}, verified(), {end}));
  };
  EXPECT_FALSE(replays(1));
  EXPECT_FALSE(replays(6));
  EXPECT_TRUE(replays(5));
  EXPECT_TRUE(replays(0));
  // The two tasks now conflict. The precedent has served well, so this call takes its place.
  EXPECT_FALSE(replays(7));
  EXPECT_TRUE(replays(4));
}

TEST(Precedent, IsNotUsedWhereBuffersLiveLonger) {
  const Declarations declarations{
      .arrays = 1, .steering_scalars = {0}, .results = {{DType::Int64, 1}}};
  const TestProgram program(declarations, [](const Script& s) {
    const bool returns_first = s.scalar(0) > 2;
    s.allocate(1, {8});
    s.emit(kCopy, 8, {0, 1});
    if (!returns_first) s.release(1);
    s.allocate(2, {8});
    s.emit(kAddScalar, 8, {2});
    s.return_vector(0, returns_first ? 1 : 2, 0, 8);
  });
  RunOptions tight{.threads = 1, .memory_limit = 64};
  for (const Index call : {0, 1, 2}) program.run({Vector(8)}, tight, {call});
  program.error(ErrorKind::Memory, {Vector(8)}, tight, {3});
}

TEST(Precedent, IsRecordedEverMoreRarelyIfNoneServes) {
  int walks = 0;
  const TestProgram program({.steering_scalars = {0}}, [&](const Script& s) {
    ++walks;
    s.emit(kEmpty, s.scalar(0));
  });
  for (Index tiles = 1; tiles <= 300; ++tiles) program.run({}, serial(), {tiles});
  EXPECT_LE(walks, 306);
}

TEST(Replay, IsBoundedInBytes) {
  ReplayCache cache;
  const auto store = [&](std::int64_t name, std::size_t bytes) {
    const auto recording = std::make_shared<Recording>();
    recording->graph.parameters.resize(bytes / sizeof(Word));
    cache.store({{name}}, {}, recording);
  };
  const auto holds = [&](std::int64_t name) {
    return cache.look_up({{name}}, {}).recording != nullptr;
  };
  store(0, ReplayCache::kMostBytesEach + 8);
  EXPECT_FALSE(holds(0));
  for (int name = 1; name <= 5; ++name) store(name, ReplayCache::kMostBytes / 5);
  EXPECT_FALSE(holds(1));
  EXPECT_TRUE(holds(2));
}

TEST(Replay, ServesManyCallersWithDifferentTeamsAtOnce) {
  const TestProgram program({1}, [](const Script& s) {
    for (int step = 0; step < 5; ++step) s.emit(kAddScalar, 16, {0});
  });
  std::vector<std::jthread> callers;
  for (int caller = 1; caller <= 4; ++caller) {
    callers.emplace_back([&, caller] {
      Vector x(16);
      for (int call = 0; call < 30; ++call) program.run({x}, with_threads(caller), {caller});
      EXPECT_EQ(x.values, Vector(16, 150 * caller).values);
    });
  }
}

}  // namespace
}  // namespace tilestitch::runtime::test
