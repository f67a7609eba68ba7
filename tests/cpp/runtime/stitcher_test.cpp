#include <array>

#include "harness.h"
#include "runtime/recorder.h"
#include "runtime/verify.h"

namespace tilestitch::runtime::test {
namespace {

const Kernel kRead({reads()}, given_range);
const Kernel kWrite({writes()}, given_range);
const Kernel kWriteOwn({writes()}, own_element);

Ranges given_box(const Tile& tile) {
  return {{tile.parameter(0), tile.parameter(1)}, {tile.parameter(2), tile.parameter(3)}};
}
const Kernel kReadBox({reads(2)}, given_box);
const Kernel kWriteBox({writes(2)}, given_box);

/// Kernels without bodies never touch their arrays, so one element stands for any shape.
ArrayRef phantom(const std::vector<Index>& shape) {
  static Element element = 0;
  return ArrayRef::dense(&element, DType::Int64, shape);
}

Stats stitch(const ControlBody& body, const std::vector<Index>& shape = {1000}) {
  return TestProgram({2}, body).run({phantom(shape), phantom(shape)}, verified());
}

/// The second call is recorded, so no task is forgotten for having finished.
Stats record(const ControlBody& body, const std::vector<Index>& shape) {
  // The first call only has to be seen; the runtime is not told that the scalar steers.
  const TestProgram program({2}, [&](const Script& s) {
    if (s.scalar(0) != 0) body(s);
  });
  program.run({phantom(shape), phantom(shape)}, serial(), {0});
  return program.run({phantom(shape), phantom(shape)}, serial(), {1});
}

TEST(Stitcher, OrdersAllThreeHazardsButNotTwoReads) {
  const auto edges = [](const Kernel& first, const Kernel& second) {
    return stitch([&](const Script& s) {
             s.emit(first, 1, {0}, {0, 10});
             s.emit(second, 1, {0}, {9, 20});
           })
        .edges;
  };
  EXPECT_EQ(edges(kWrite, kRead), 1);
  EXPECT_EQ(edges(kRead, kWrite), 1);
  EXPECT_EQ(edges(kWrite, kWrite), 1);
  EXPECT_EQ(edges(kRead, kRead), 0);
}

TEST(Stitcher, LeavesRaggedNeighboursUnordered) {
  const Stats stats = stitch([](const Script& s) {
    for (Index i = 0, at = 0; i < 80; at += 1 + i++ % 19) {
      s.emit(kWrite, 1, {0}, {at, at + 1 + i % 19});
    }
  });
  EXPECT_EQ(stats.tasks, 80);
  EXPECT_EQ(stats.edges, 0);
  EXPECT_EQ(stats.critical_path, 1);
}

TEST(Stitcher, OrdersTheTilesOfOneGrid) {
  EXPECT_EQ(stitch([](const Script& s) { s.emit(kWrite, 40, {0}, {3, 5}); }).critical_path, 40);
}

TEST(Stitcher, ClampsBoxesAndIgnoresEmptyOnes) {
  const Stats stats = stitch([](const Script& s) {
    s.emit(kWrite, 1, {0}, {INT64_MIN, INT64_MAX});
    s.emit(kWrite, 2, {0}, {1000, 2000});
    s.emit(kWrite, 2, {0}, {7, 7});
    s.emit(kWrite, 0, {0}, {0, 9});
    s.emit(kRead, 1, {0}, {-5, 1});
  });
  EXPECT_EQ(stats.tasks, 6);
  EXPECT_EQ(stats.edges, 1);
}

TEST(Stitcher, MakesNoDuplicateEdge) {
  const Kernel both({writes(), writes()}, [](const Tile&) { return Ranges{{0, 4}, {0, 4}}; });
  const TestProgram program({2}, [&](const Script& s) { s.emit(both, 10, {0, 1}); });
  EXPECT_EQ(program.run({phantom({4}), phantom({4})}, serial()).edges, 9);
  EXPECT_EQ(program.run({phantom({4}), phantom({4})}, verified()).edges, 9);
}

TEST(Stitcher, TrimsAWriteOutOfOlderEntries) {
  for (const Kernel* older : {&kWriteBox, &kReadBox}) {
    const Stats stats = stitch(
        [&](const Script& s) {
          s.emit(*older, 1, {0}, {0, 30, 0, 30});
          s.emit(kWriteBox, 100, {0}, {10, 20, 10, 20});
          s.emit(kWriteBox, 1, {0}, {29, 30, 0, 1});
        },
        {30, 30});
    EXPECT_GE(stats.edges, 101);
    EXPECT_LE(stats.edges, 110);
  }
}

TEST(Stitcher, ForgetsFinishedTasks) {
  Vector x(2);
  const TestProgram program({1}, [](const Script& s) {
    s.emit(kWrite, 1, {0}, {0, 2});
    s.read(0, {0});
    s.emit(kRead, 1, {0}, {0, 2});
  });
  EXPECT_EQ(program.run({x}, serial()).edges, 0);
}

TEST(Stitcher, DoesNotTrackAnArgumentThatNothingWrites) {
  const Kernel read({reads()}, [](const Tile&) -> Ranges { throw std::logic_error("evaluated"); });
  const TestProgram program({.arrays = 1, .arrays_written = false},
                            [&](const Script& s) { s.emit(read, 5, {0}); });
  EXPECT_EQ(program.run({phantom({4})}, serial()).tasks, 5);
}

TEST(Stitcher, JoinsABoxThatManyRead) {
  for (const Index grids : {1, 200}) {
    const Stats stats = stitch([&](const Script& s) {
      s.emit(kWriteOwn, 200, {0});
      for (Index i = 0; i < grids; ++i) s.emit(kRead, 200 / grids, {0}, {0, 200});
      s.emit(kWriteOwn, 200, {0});
    });
    EXPECT_EQ(stats.joins, 2);
    EXPECT_LE(stats.edges, 5 * 200);
    EXPECT_EQ(stats.critical_path, 3);
  }
}

TEST(Stitcher, JoinsEachColumnPanelOfAGrid) {
  const Kernel rows({writes(2)}, [](const Tile& t) {
    return Ranges{{t.number, t.number + 1}, {0, 64}};
  });
  const Kernel panels({reads(2)}, [](const Tile& t) {
    return Ranges{{0, 64}, {t.number % 8 * 8, t.number % 8 * 8 + 8}};
  });
  const Stats stats = stitch(
      [&](const Script& s) {
        s.emit(rows, 64, {0});
        s.emit(panels, 8 * 50, {0});
      },
      {64, 64});
  EXPECT_EQ(stats.joins, 8);
  EXPECT_LE(stats.edges, 8 * (2 * 64 + 50));
}

TEST(Stitcher, LetsATaskOverwritePartOfABoxThatItSharesWithOthers) {
  const Kernel update({reads(), writes()}, [](const Tile&) { return Ranges{{0, 9}, {0, 1}}; });
  const Stats stats = stitch([&](const Script& s) {
    s.emit(kRead, 20, {0}, {0, 9});
    s.emit(update, 1, {0, 0});
    s.emit(kWrite, 1, {0}, {8, 9});
  });
  EXPECT_EQ(stats.critical_path, 3);
}

TEST(Stitcher, NeedsNoJoinForAStencil) {
  const Kernel step({reads(), writes()}, [](const Tile& t) {
    return Ranges{{t.number - 1, t.number + 2}, {t.number, t.number + 1}};
  });
  const Stats stats = stitch([&](const Script& s) {
    for (int i = 0; i < 20; ++i) s.emit(step, 50, {i % 2, 1 - i % 2});
  });
  EXPECT_EQ(stats.joins, 0);
  EXPECT_EQ(stats.edges, 19 * (3 * 50 - 2));
  EXPECT_EQ(stats.critical_path, 20);
}

// In the tests below, a quadratic table would make billions of comparisons or edges.
constexpr Index kMany = 100'000;

TEST(Stitcher, IsLinearInTheReadersOfOneBox) {
  const auto body = [](const Script& s) {
    s.emit(kWriteOwn, 1000, {0});
    s.emit(kRead, kMany, {0}, {0, 1000});
    s.emit(kWriteOwn, 1000, {0});
  };
  const Stats stats = record(body, {1000});
  EXPECT_GE(stats.edges, 2 * kMany);
  EXPECT_LE(stats.edges, 2 * kMany + 4000);
}

TEST(Stitcher, IsLinearInDisjointRows) {
  const Kernel scattered({writes(2)}, [](const Tile& t) {
    const Index row = t.number * 7919 % kMany * 4096;
    return Ranges{{row, row + 1}, {0, 64}};
  });
  EXPECT_EQ(record([&](const Script& s) { s.emit(scattered, kMany, {0}); }, {1 << 30, 64}).edges,
            0);
}

TEST(Stitcher, IsLinearInTheStepsOfAStencilWhoseBorderIsNeverWritten) {
  const Kernel step({reads(2), writes(2)}, [](const Tile& t) {
    return Ranges{
        {4 * t.number, 4 * t.number + 6}, {0, 66}, {4 * t.number + 1, 4 * t.number + 5}, {1, 65}};
  });
  const auto body = [&](const Script& s) {
    for (int i = 0; i < kMany / 16; ++i) s.emit(step, 4, {i % 2, 1 - i % 2});
  };
  const Stats stats = record(body, {18, 66});
  EXPECT_LE(stats.edges, 3 * stats.tasks);
}

TEST(Stitcher, IsLinearInTheStepsOfAShrinkingUpdate) {
  const auto body = [](const Script& s) {
    for (Index k = 0; k < kMany / 4; ++k) s.emit(kWriteBox, 1, {0}, {k, kMany, k, kMany});
  };
  EXPECT_EQ(record(body, {kMany, kMany}).edges, kMany / 4 - 1);
}

TEST(Stitcher, DrainsRatherThanHoldAnyNumberOfEdges) {
  constexpr Index kSide = 1200;
  const Kernel rows({writes(2)}, [](const Tile& t) {
    return Ranges{own_element(t)[0], {0, kSide}};
  });
  const Kernel columns({reads(2)}, [](const Tile& t) {
    return Ranges{{0, kSide}, own_element(t)[0]};
  });
  const TestProgram transpose({1}, [&](const Script& s) {
    s.emit(rows, kSide, {0});
    s.emit(columns, kSide, {0});
  });
  const Stats stats = transpose.run({phantom({kSide, kSide})}, serial());
  EXPECT_EQ(stats.windows, 2);
  EXPECT_LT(stats.edges, kSide * kSide);
}

TEST(Verify, FindsAMissingEdge) {
  const Executable executable{.origins = {{"test.py:1", ""}}};
  const std::array<Word, 5> parameters{{{std::bit_cast<Index>(&kWrite)}, {0}, {1}}};
  const auto critical_path = [&](TaskId unordered, std::int64_t second_buffer) {
    Recorder recorder;
    for (int i = 0; i < 2; ++i) recorder.add_buffer(0, std::array<Index, 1>{4});
    for (TaskId id = 1; id <= 600; ++id) {
      recorder.add_grid({.kernel = &kWrite.abi(), .tiles = 1, .parameters = parameters.data()});
      recorder.bind(id < 600 ? 0 : second_buffer);
      recorder.add_task(0, 0);
      if (id > 1 && id != unordered) recorder.add_edges(std::array{id - 1}, id);
    }
    return verify(recorder.finish(), executable, [] {});
  };
  EXPECT_EQ(critical_path(0, 0), 600);
  for (const TaskId unordered : {2, 513, 600}) {
    EXPECT_THROW(critical_path(unordered, 0), InternalError);
  }
  EXPECT_THROW(critical_path(600, 1), InternalError) << "two buffers in one block";
}

}  // namespace
}  // namespace tilestitch::runtime::test
