#include <thread>

#include "harness.h"

namespace tilestitch::runtime::test {
namespace {

const Kernel kFail([](const Tile& t) { t.fail(t.parameter(0)); });
const Kernel kEndless([](const Tile& t) { await([&] { return t.cancelled(); }); });

RunOptions interrupting(int threads) {
  return {.threads = threads, .interrupted = [caller = std::this_thread::get_id()] {
            EXPECT_EQ(std::this_thread::get_id(), caller);
            return true;
          }};
}

TEST(Failure, TheEarliestInProgramOrderWinsThoughItHappensLast) {
  std::atomic<bool> later_failed = false;
  const Kernel earlier([&](const Tile& t) {
    await([&] { return later_failed.load(); });
    EXPECT_FALSE(t.cancelled());
    t.fail(1);
  });
  const Kernel later([&](const Tile& t) {
    t.fail(2);
    later_failed = true;
  });
  const TestProgram program({}, [&](const Script& s) {
    s.emit(earlier, 1);
    s.emit(later, 1);
  });
  EXPECT_EQ(program.error(ErrorKind::Index, {}, with_threads(2)), "bad 1");
}

TEST(Failure, OfControlComesAfterTheTasksBeforeIt) {
  const TestProgram program({.steering_scalars = {0}}, [](const Script& s) {
    s.emit(kFail, s.scalar(0), {}, {1});
    s.fail(2);
  });
  EXPECT_EQ(program.error(ErrorKind::Index, {}, serial(), {1}), "bad 1");
  EXPECT_EQ(program.error(ErrorKind::Index, {}, serial(), {0}), "bad 2");
}

TEST(Failure, LetsEarlierTasksFinishAndSkipsLaterOnes) {
  std::atomic<int> ran = 0;
  const Kernel count([&](const Tile&) { ++ran; });
  const Kernel chain({writes()}, given_range, [](const Tile& t) {
    if (++t.buffer(0)[0] == t.scalar(0)) t.fail(t.number);
  });
  const TestProgram program({1}, [&](const Script& s) {
    s.emit(count, 100, {}, {}, 1);
    s.emit(chain, 500, {0}, {0, 1});
  });
  for (const int threads : {1, 2, 8}) {
    ran = 0;
    Vector x(1);
    EXPECT_EQ(program.error(ErrorKind::Index, {x}, with_threads(threads), {7}), "bad 6");
    EXPECT_EQ(ran, 100);
    EXPECT_EQ(x.values[0], 7);
    program.run({x}, with_threads(threads), {0});
    EXPECT_EQ(x.values[0], 507);
  }
}

TEST(Failure, CancelsALaterTaskThatIsRunningAndWaitsForIt) {
  std::atomic<int> stage = 0;
  const Kernel earlier([&](const Tile& t) {
    await([&] { return stage == 1; });
    t.fail(1);
  });
  const Kernel later([&](const Tile& t) {
    stage = 1;
    await([&] { return t.cancelled(); });
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
    stage = 2;
  });
  const TestProgram program({}, [&](const Script& s) {
    s.emit(earlier, 1);
    s.emit(later, 1);
  });
  program.error(ErrorKind::Index, {}, with_threads(2));
  EXPECT_EQ(stage, 2);
}

TEST(Failure, HidesTheValueThatControlWaitedFor) {
  const Kernel broken({writes()}, own_element, [](const Tile& t) { t.fail(1); });
  const TestProgram program({1}, [&](const Script& s) {
    s.emit(broken, 1, {0});
    s.read(0, {0});
    ADD_FAILURE() << "control went on";
  });
  program.error(ErrorKind::Index, {Vector(1)}, with_threads(2));
}

TEST(Failure, EndsAControlProgramThatWouldNeverEnd) {
  const Kernel nothing(nullptr);
  const TestProgram program({.steering_scalars = {0}}, [&](const Script& s) {
    s.emit(kFail, 1, {}, {1});
    s.emit(nothing, s.scalar(0));
    while (true) s.proceed();
  });
  EXPECT_EQ(program.error(ErrorKind::Index, {}, serial(), {0}), "bad 1");
  EXPECT_EQ(program.error(ErrorKind::Index, {}, serial(), {INT64_MAX}), "bad 1");
}

TEST(Failure, BelongsToItsLaunch) {
  std::atomic<bool> other_failed = false;
  const Kernel kernel([&](const Tile& t) {
    if (t.scalar(0) != 0) return t.fail(1);
    await([&] { return other_failed.load(); });
    EXPECT_FALSE(t.cancelled());
  });
  const TestProgram program({}, [&](const Script& s) { s.emit(kernel, 4); });
  const std::jthread other([&] {
    program.error(ErrorKind::Index, {}, with_threads(2), {1});
    other_failed = true;
  });
  EXPECT_EQ(program.run({}, with_threads(2), {0}).tasks, 4);
}

TEST(Failure, InsideTheRuntimeStopsTheWorkersAndLeavesTheProgramUsable) {
  const TestProgram program({.steering_scalars = {0}}, [](const Script& s) {
    if (s.scalar(0) == 0) return;
    s.emit(kEndless, 3);
    s.read(0, {});
  });
  EXPECT_THROW(program.run({}, {.threads = 2, .window = 1}, {1}), InternalError);
  EXPECT_EQ(program.run({}, with_threads(2), {0}).tasks, 0);
}

TEST(Interrupt, ReachesTheCallerInsideATask) {
  const TestProgram program({}, [](const Script& s) { s.emit(kEndless, 4); });
  for (const int threads : {1, 2}) program.error(ErrorKind::Interrupt, {}, interrupting(threads));
}

TEST(Interrupt, ReachesTheCallerAsleep) {
  std::atomic<bool> started = false;
  const Kernel kernel([&](const Tile& t) {
    started = true;
    await([&] { return t.cancelled(); });
  });
  const TestProgram program({}, [&](const Script& s) {
    s.emit(kernel, 1);
    await([&] { return started.load(); });
  });
  RunOptions options = interrupting(2);
  options.window = 1;
  program.error(ErrorKind::Interrupt, {}, options);
}

TEST(Interrupt, ReachesEveryKindOfEndlessControl) {
  const Kernel nothing(nullptr);
  for (const ControlBody& step : std::vector<ControlBody>{
           [](const Script& s) { s.proceed(); }, [](const Script& s) { s.read(0, {0}); },
           [](const Script& s) { s.allocate(1, {1}); },
           [&](const Script& s) { s.emit(nothing, INT64_MAX); }}) {
    const TestProgram program({1}, [&](const Script& s) {
      while (true) step(s);
    });
    RunOptions options = interrupting(2);
    program.error(ErrorKind::Interrupt, {Vector(1)}, options);
    options.memory_limit = 64;
    program.error(ErrorKind::Interrupt, {Vector(1)}, options);
  }
}

TEST(Interrupt, IsNotLookedForInAShortCallOrTwiceInQuickSuccession) {
  std::vector<std::chrono::steady_clock::time_point> times{std::chrono::steady_clock::now()};
  const auto check = [&] {
    times.push_back(std::chrono::steady_clock::now());
    return times.size() == 3;
  };
  TestProgram({}, [](const Script& s) {
    s.emit(kEndless, 1);
  }).error(ErrorKind::Interrupt, {}, {.threads = 1, .interrupted = check});
  ASSERT_EQ(times.size(), 3);
  for (const int i : {1, 2}) EXPECT_GE(times[i] - times[i - 1], std::chrono::milliseconds(50));
}

TEST(Options, AreChecked) {
  const TestProgram program({}, [](const Script&) {});
  EXPECT_EQ(program.error(ErrorKind::Value, {}, with_threads(0)),
            "threads is 0, but must be from 1 to 1024");
  program.error(ErrorKind::Value, {}, {.window = 0});
  program.error(ErrorKind::Value, {}, {.memory_limit = -1});
}

}  // namespace
}  // namespace tilestitch::runtime::test
