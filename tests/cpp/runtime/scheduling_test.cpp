#include <sys/wait.h>
#include <unistd.h>

#include <cfenv>
#include <cfloat>
#include <fstream>
#include <sstream>
#include <thread>

#include "harness.h"
#include "os/memory.h"
#include "os/processors.h"
#include "runtime/placement.h"
#include "runtime/scheduler.h"
#include "runtime/scratch.h"
#include "runtime/topology.h"

namespace tilestitch::runtime::test {
namespace {

const Kernel kNothing(nullptr);

/// Runs `body` on every thread of a team at the same time.
void on_each_thread(const RunOptions& options, const std::function<void()>& body) {
  std::atomic<int> arrived = 0;
  const Kernel meet([&](const Tile&) {
    body();
    ++arrived;
    await([&] { return arrived == options.threads; });
  });
  TestProgram({}, [&](const Script& s) { s.emit(meet, options.threads); }).run({}, options);
}

TEST(Windows, ArePublishedWhenFull) {
  const TestProgram program({}, [](const Script& s) { s.emit(kNothing, 100); });
  EXPECT_EQ(program.run({}, {.threads = 1, .window = 1, .replay = false}).windows, 100);
  EXPECT_EQ(program.run({}, {.threads = 1, .window = 30, .replay = false}).windows, 4);
}

TEST(Windows, ArePublishedWhenAWorkerIsIdle) {
  std::atomic<bool> ran = false;
  const Kernel kernel([&](const Tile&) { ran = true; });
  const TestProgram program({}, [&](const Script& s) {
    s.emit(kernel, 1);
    await([&] {
      s.proceed();
      return ran.load();
    });
  });
  program.run({}, with_threads(2));
}

TEST(Windows, AreNoBarriers) {
  std::atomic<bool> last_ran = false;
  const Kernel first([&](const Tile&) { await([&] { return last_ran.load(); }); });
  const Kernel last([&](const Tile&) { last_ran = true; });
  const TestProgram program({}, [&](const Script& s) {
    s.emit(first, 1);
    s.emit(kNothing, 50);
    s.emit(last, 1);
  });
  EXPECT_EQ(program.run({}, {.threads = 2, .window = 1}).windows, 52);
}

TEST(Windows, TakeEdgesFromTasksThatAreRunning) {
  std::atomic<bool> started = false;
  std::atomic<bool> stitched = false;
  const Kernel slow({writes()}, given_range, [&](const Tile& t) {
    started = true;
    await([&] { return stitched.load(); });
    t.buffer(0)[0] = 1;
  });
  const Kernel check({reads()}, given_range, [](const Tile& t) { EXPECT_EQ(t.buffer(0)[0], 1); });
  const TestProgram program({1}, [&](const Script& s) {
    s.emit(slow, 1, {0}, {0, 1});
    await([&] { return started.load(); });
    s.emit(check, 40, {0}, {0, 1});
    stitched = true;
  });
  EXPECT_EQ(program.run({Vector(1)}, {.threads = 2, .window = 1}).edges, 40);
}

TEST(Windows, BoundTheTasksInFlight) {
  Index ran = 0;
  Index most_in_flight = 0;
  const auto footprint = [&](const Tile& t) {
    most_in_flight = std::max(most_in_flight, t.number - ran);
    return Ranges{{0, 1}};
  };
  const Kernel kernel({writes()}, footprint, [&](const Tile&) { ++ran; });
  TestProgram({1}, [&](const Script& s) {
    s.emit(kernel, 3 * kRingSize, {0});
  }).run({Vector(1)}, serial());
  EXPECT_EQ(ran, 3 * kRingSize);
  EXPECT_LT(most_in_flight, kRingSize);
}

TEST(Control, WaitsForTheWriterOfItsElementAlone) {
  const Kernel count({writes()}, own_element, [](const Tile& t) { ++t.buffer(0)[t.number]; });
  Vector x(8);
  Vector constant(1, 5);
  const TestProgram program({2}, [&](const Script& s) {
    s.emit(count, 8, {0});
    EXPECT_EQ(s.read(1, {0}), 5);
    EXPECT_EQ(s.read(0, {8}), 0);
    EXPECT_EQ(s.read(0, {-1}), 0);
    EXPECT_EQ(x.values[0], 0);
    EXPECT_EQ(s.read(0, {0}), 1);
    EXPECT_EQ(x.values[7], 0);
  });
  program.run({x, constant}, serial());
}

TEST(Scheduler, RunsASuccessorWhileItsDataIsInCache) {
  std::vector<Index> order;
  const Kernel step({writes()}, own_element, [&](const Tile& t) { order.push_back(t.number); });
  const TestProgram program({1}, [&](const Script& s) {
    for (int i = 0; i < 2; ++i) s.emit(step, 3, {0});
  });
  program.run({Vector(3)}, serial());
  EXPECT_EQ(order, (std::vector<Index>{0, 0, 1, 1, 2, 2}));
}

TEST(Scheduler, StartsLongTasksFirst) {
  std::vector<Index> order;
  const Kernel gate({writes()}, own_element);
  const Kernel note({reads()}, own_element,
                    [&](const Tile& t) { order.push_back(t.parameter(0)); });
  const TestProgram program({.arrays = 1, .steering_scalars = {0}}, [&](const Script& s) {
    s.emit(gate, s.scalar(0), {0});
    for (const Index cost : {100, 9000, 500}) s.emit(note, 1, {0}, {cost}, cost);
  });
  for (int call = 0; call < 6; ++call) {
    order.clear();
    program.run({Vector(1)}, serial(), {call % 2});
    EXPECT_EQ(order.front(), 9000);
  }
}

TEST(Scheduler, LeavesASmallLaunchToTheCaller) {
  const auto caller = std::this_thread::get_id();
  const Kernel kernel([&](const Tile&) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
    EXPECT_EQ(std::this_thread::get_id(), caller);
  });
  TestProgram({}, [&](const Script& s) { s.emit(kernel, 8, {}, {}, 10); }).run({}, with_threads(5));
}

TEST(Scheduler, CallsForHelpWhenAnEstimateWasTooLow) {
  std::atomic<int> arrived = 0;
  const Kernel kernel([&](const Tile& t) {
    ++arrived;
    await([&] { return t.cancelled() || arrived == 2; });
  });
  TestProgram({}, [&](const Script& s) { s.emit(kernel, 2, {}, {}, 1); }).run({}, with_threads(2));
}

TEST(Scheduler, SleepsWhenIdleAndWakesOnlyAsManyAsAreWanted) {
  Scheduler scheduler(5, true);
  scheduler.set_shared(true);
  SuccessorList lifetime;
  lifetime.reopen();
  std::vector<std::jthread> workers;
  for (int seat = 1; seat < 5; ++seat) {
    workers.emplace_back([&, seat] { scheduler.search(seat, lifetime); });
  }
  await([&] { return scheduler.sleeping() == 4; });
  for (const Handle task : {1, 2}) scheduler.publish({task, 1});
  scheduler.wake(2);
  await([&] { return !scheduler.has_work() && scheduler.sleeping() == 2; });
  lifetime.close();
  scheduler.wake(4);
}

TEST(Scheduler, KeepsAnIterationInItsDomain) {
  const std::optional<Topology> topology = Topology::synthetic("numa:2 l3:2 core:2 pu:2");
  if (!topology) GTEST_SKIP() << "hwloc is not installed";
  Scheduler scheduler(8, false);
  scheduler.set_shared(true);
  for (int seat = 0; seat < 8; ++seat) {
    const int processor = topology->processor_for_seat(seat).value();
    EXPECT_EQ(processor, 2 * seat);
    EXPECT_EQ(topology->domain_of(processor), seat / 2);
    scheduler.set_domain(seat, topology->domain_of(processor));
  }
  constexpr Handle kSuccessor = 1;
  constexpr Handle kNewIteration = 2;
  for (int i = 0; i < 2; ++i) {
    scheduler.push(2, {kSuccessor, 1});
    scheduler.publish({kNewIteration, 1});
  }
  EXPECT_EQ(scheduler.find(3)->first, kSuccessor);
  EXPECT_EQ(scheduler.find(1)->first, kNewIteration);
  EXPECT_EQ(scheduler.find(6)->first, kNewIteration);
  EXPECT_EQ(scheduler.find(6)->first, kSuccessor);
}

TEST(Scheduler, LooksOnlyAtSeatsThatOfferWork) {
  const std::optional<Topology> topology = Topology::synthetic("numa:2 l3:4 core:8 pu:1");
  if (!topology) GTEST_SKIP() << "hwloc is not installed";
  Scheduler scheduler(64, false);
  scheduler.set_shared(true);
  for (int seat = 0; seat < 64; ++seat) {
    scheduler.set_domain(seat, topology->domain_of(topology->processor_for_seat(seat).value()));
  }
  const auto looked_at = [&] {
    std::vector<int> seats;
    scheduler.offers().find(41, [&](int seat) {
      seats.push_back(seat);
      return std::optional<int>();
    });
    return seats;
  };
  EXPECT_TRUE(looked_at().empty());
  for (const Handle seat : {3, 40, 48}) scheduler.push(static_cast<int>(seat), {seat, 1});
  EXPECT_EQ(looked_at(), (std::vector{40, 48, 3}));
  for (const Handle seat : {40, 48, 3}) EXPECT_EQ(scheduler.find(41)->first, seat);
  EXPECT_FALSE(scheduler.find(41));
  EXPECT_TRUE(looked_at().empty());
}

TEST(Placement, SpreadsWhatIsSharedAndKeepsTheRestNear) {
  const std::optional<Topology> topology = Topology::synthetic("numa:4 core:2 pu:2");
  if (!topology) GTEST_SKIP() << "hwloc is not installed";
  std::vector<std::vector<int>> asked;
  const auto note = [&](void*, std::int64_t, std::span<const int> nodes) {
    asked.emplace_back(nodes.begin(), nodes.end());
  };
  Placement placement(*topology, note);
  placement.spread(&asked, os::kHugePage);
  Scratch scratch(placement.heap_on(topology->node_of(9)));
  for (const std::int64_t bytes : {100, 1000})
    std::fill_n(static_cast<char*>(scratch.get(0, bytes)), bytes, 1);
  EXPECT_EQ(asked, (std::vector<std::vector<int>>{{0, 1, 2, 3}, {2}}));

  Placement on_one_node(Topology::synthetic("numa:1 core:8 pu:1").value(), note);
  on_one_node.spread(&asked, os::kHugePage);
  EXPECT_EQ(on_one_node.heap_on(0), nullptr);
  EXPECT_EQ(asked.size(), 2);
}

TEST(Placement, ReachesTheSystem) {
  const auto policies = [] {
    return (std::ostringstream() << std::ifstream("/proc/self/numa_maps").rdbuf()).str();
  };
  std::byte* const data = os::map_huge_pages(os::kHugePage);
  os::place_pages(data, os::kHugePage, std::vector{0});
  if (policies().find(" prefer:0") == std::string::npos)
    GTEST_SKIP() << "NUMA policies are refused here";
  os::place_pages(data, os::kHugePage, std::vector{0, 1});
  EXPECT_NE(policies().find(" interleave:0"), std::string::npos);
  os::unmap(data, os::kHugePage);
}

TEST(WorkDeque, GivesEachRunToOneThread) {
  constexpr Handle kRuns = 20000;
  WorkDeque deque;
  std::vector<int> taken(kRuns);
  std::atomic<Handle> total = 0;
  const auto note = [&](std::optional<runtime::Run> run) {
    if (run) total += ++taken[run->first];
  };
  {
    const std::jthread thief([&] {
      while (total < kRuns) note(deque.steal());
    });
    for (Handle i = 0; i < kRuns; ++i) {
      deque.push({i, 1});
      if (i % 4000 < 2000) note(deque.pop());
    }
    while (!deque.empty()) note(deque.pop());
  }
  EXPECT_EQ(taken, std::vector<int>(kRuns, 1));
}

TEST(Workers, ShareOneFloatEnvironmentAndRestoreTheCallers) {
  std::fesetround(FE_UPWARD);
  const auto rounds_up = [] {
    volatile float one = 1;
    return one + FLT_MIN > one;
  };
  on_each_thread(with_threads(7), [&] { EXPECT_FALSE(rounds_up()); });
  EXPECT_TRUE(rounds_up());
  std::fesetround(FE_TONEAREST);
}

TEST(Workers, ArePinnedOnlyOnRequest) {
  const std::vector<int> allowed = os::allowed_processors();
  const auto caller = std::this_thread::get_id();
  for (const bool pin : {true, false}) {
    on_each_thread({.threads = 3, .pin = pin}, [&] {
      const bool pinned = pin && std::this_thread::get_id() != caller;
      EXPECT_EQ(os::allowed_processors().size(), pinned ? 1 : allowed.size());
    });
  }
}

TEST(Workers, HaveLargeStacks) {
  on_each_thread(with_threads(2), [] {
    volatile char frame[4 << 20];
    frame[0] = 1;
    EXPECT_EQ(frame[0], 1);
  });
}

TEST(Workers, OutliveMoreTeamsThanAreKept) {
  std::atomic<int> ran = 0;
  const Kernel kernel([&](const Tile&) { ++ran; });
  const TestProgram program({}, [&](const Script& s) { s.emit(kernel, 10); });
  for (int threads = 20; threads > 0; --threads) program.run({}, with_threads(threads));
  EXPECT_EQ(ran, 200);
}

TEST(Workers, AreReplacedAfterAForkAndDoNotHoldUpExit) {
#if defined(__SANITIZE_THREAD__) || defined(__SANITIZE_ADDRESS__)
  GTEST_SKIP() << "sanitizers do not support threads in the child of a threaded process";
#endif
  on_each_thread(with_threads(2), [] {});
  std::fflush(nullptr);
  const pid_t child = fork();
  if (child == 0) {
    on_each_thread(with_threads(2), [] {});
    std::exit(HasFailure() ? 1 : 0);
  }
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
  on_each_thread(with_threads(2), [] {});
}

}  // namespace
}  // namespace tilestitch::runtime::test
