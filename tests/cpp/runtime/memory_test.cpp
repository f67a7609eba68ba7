#include "runtime/memory.h"

#include <cstring>
#include <set>

#include "harness.h"
#include "runtime/pool.h"

namespace tilestitch::runtime::test {
namespace {

const Kernel kFill({writes()}, own_element,
                   [](const Tile& t) { t.buffer(0)[t.number] = t.number + t.parameter(0); });
const Kernel kTouch({writes()}, given_range);
const Kernel kLook({reads()}, given_range);

/// Reverses 64 elements into a new buffer and adds one, `steps` times.
ControlBody churn(int steps) {
  static const Kernel reverse(
      {reads(), writes()},
      [](const Tile& t) {
        return Ranges{{63 - t.number, 64 - t.number}, own_element(t)[0]};
      },
      [](const Tile& t) { t.buffer(1)[t.number] = t.buffer(0)[63 - t.number] + 1; });
  return [steps](const Script& s) {
    for (int i = 0; i < steps; ++i) {
      s.allocate(1, {64});
      s.emit(reverse, 64, {0, 1});
      s.rebind({0}, {1});
    }
    s.return_vector(0, 0, 0, 64);
  };
}
const Declarations kOneInOneOut{.arrays = 1, .results = {{DType::Int64, 1}}};

std::vector<Element> elements_of(const Result& result) {
  const auto& array = std::get<Array>(result);
  std::vector<Element> elements;
  for (Index i = 0; i < array.shape[0]; ++i) {
    elements.push_back(static_cast<Element*>(array.data)[i * array.strides[0]]);
  }
  return elements;
}

TEST(Memory, ANewValueNeedsNoEdge) {
  const TestProgram experts({}, [](const Script& s) {
    for (int i = 0; i < 16; ++i) {
      s.allocate(0, {1000});
      s.emit(kTouch, 2, {0}, {0, 1000});
    }
  });
  const Stats stats = experts.run({}, verified());
  EXPECT_EQ(stats.reuse_edges, 0);
  EXPECT_EQ(stats.critical_path, 2);
}

TEST(Memory, ReusesTheMostRecentBlockWhoseFenceHasPassed) {
  std::set<void*> addresses;
  const Kernel note({writes()}, own_element,
                    [&](const Tile& t) { addresses.insert(t.buffers[0]); });
  const TestProgram program({}, [&](const Script& s) {
    s.allocate(0, {8});
    s.allocate(1, {8});
    s.release(0);
    for (int i = 0; i < 10; ++i) {
      s.allocate(1, {8});
      s.emit(note, 1, {1});
      s.read(1, {0});
    }
  });
  const Stats stats = program.run({}, serial());
  EXPECT_EQ(addresses.size(), 1);
  EXPECT_EQ(stats.reuse_edges, 0);
  EXPECT_EQ(stats.peak_bytes, 128);
}

TEST(Memory, RunsAheadWithinABudgetAndThenTakesTheOldestBusyBlock) {
  const TestProgram program({}, [](const Script& s) {
    for (int i = 0; i < 40; ++i) {
      s.allocate(0, {kRunAheadBytes / 8 / Index{sizeof(Element)}});
      s.emit(kTouch, 1, {0}, {0, 1});
    }
  });
  const Stats stats = program.run({}, verified());
  EXPECT_EQ(stats.peak_bytes, kRunAheadBytes);
  EXPECT_EQ(stats.reuse_edges, 32);
  EXPECT_EQ(stats.critical_path, 5);
}

TEST(Memory, AFenceCoversReadersAndPassesThroughAnUntouchedBuffer) {
  const TestProgram program({}, [](const Script& s) {
    s.allocate(0, {8});
    s.emit(kTouch, 1, {0}, {0, 8});
    s.emit(kLook, 5, {0}, {0, 4});
    s.allocate(0, {8});
    s.allocate(0, {8});
    s.emit(kTouch, 1, {0}, {7, 8});
  });
  EXPECT_EQ(program.run({}, {.threads = 2, .memory_limit = 64, .verify = true}).critical_path, 3);
}

TEST(Memory, RunsInExactlyWhatItSaysItNeeds) {
  Vector x(64);
  const TestProgram program(kOneInOneOut, churn(30));
  ASSERT_EQ(program.memory_needed({x}), 1024);
  for (const int threads : {1, 2, 8}) {
    std::vector<Result> results;
    const Stats stats = program.run({x}, {.threads = threads, .memory_limit = 1024}, {}, &results);
    EXPECT_EQ(stats.peak_bytes, 1024);
    EXPECT_EQ(elements_of(results[0]), Vector(64, 30).values);
  }
}

TEST(Memory, DrainsAndReleasesBlocksOfOtherSizesAtTheLimit) {
  const TestProgram program({}, [](const Script& s) {
    for (Index length = 8; length <= 80; length += 8) {
      s.allocate(0, {length});
      s.emit(kFill, length, {0});
    }
  });
  for (int call = 0; call < 4; ++call) {
    EXPECT_EQ(program.run({}, {.threads = 2, .memory_limit = 640}).peak_bytes, 640);
  }
}

TEST(Memory, DoesNotHoardBlocksWithoutALimit) {
  const TestProgram program({}, [](const Script& s) {
    for (Index megabytes = 1; megabytes <= 256; ++megabytes) s.allocate(0, {megabytes << 17});
  });
  EXPECT_LE(program.run({}, serial()).peak_bytes, Index{3 * 256} << 20);
}

TEST(Memory, RaisesBeforeAnyTaskWhereShapesFixTheNeed) {
  Vector x(8, -1);
  const TestProgram program({1}, [](const Script& s) {
    s.emit(kFill, 8, {0});
    s.allocate(1, {100});
    s.allocate(2, {100});
  });
  EXPECT_EQ(
      program.error(ErrorKind::Memory, {x}, {.threads = 2, .memory_limit = 100}),
      "test.py:1: allocating y needs 1664 bytes of live temporaries, but memory_limit is 100");
  EXPECT_EQ(x.values, Vector(8, -1).values);
}

TEST(Memory, RaisesOnTheWayWhereAComputedValueDecides) {
  Vector x(1);
  const TestProgram program({1}, [](const Script& s) {
    s.emit(kFill, 1, {0}, {80});
    s.allocate(1, {s.read(0, {0})});
  });
  EXPECT_EQ(program.memory_needed({x}), std::nullopt);
  const std::string message = program.error(ErrorKind::Memory, {x}, {.memory_limit = 639});
  EXPECT_NE(message.find("at least 640 bytes"), std::string::npos) << message;
  EXPECT_EQ(program.run({x}, {.memory_limit = 640}).peak_bytes, 640);
}

TEST(Memory, RefusesAShapeThatOverflowsUnlessItIsEmpty) {
  const TestProgram program({.steering_scalars = {0}}, [](const Script& s) {
    s.allocate(0, {s.scalar(0), Index{1} << 32, Index{1} << 32});
  });
  const std::string message = program.error(ErrorKind::Memory, {}, serial(), {2});
  EXPECT_NE(message.find("[2, 4294967296, 4294967296]"), std::string::npos) << message;
  EXPECT_EQ(program.run({}, serial(), {0}).peak_bytes, 64);
}

TEST(Memory, AReturnedBufferLeavesThePool) {
  const TestProgram program(kOneInOneOut, churn(2));
  std::array<std::vector<Result>, 5> results;
  for (int i = 0; i < 5; ++i) program.run({Vector(64, i)}, with_threads(2), {}, &results[i]);
  for (int i = 0; i < 5; ++i) {
    EXPECT_EQ(elements_of(results[i][0]), Vector(64, i + 2).values);
    EXPECT_EQ(std::bit_cast<std::uintptr_t>(std::get<Array>(results[i][0]).data) % 64, 0);
  }
}

TEST(Results, AreViewsOfArgumentsViewsOfOneBufferAndScalars) {
  const ResultType vector{DType::Int64, 1};
  const TestProgram program(
      {.arrays = 1, .results = {vector, vector, vector, {DType::Int64}, {DType::Float64}}},
      [](const Script& s) {
        s.allocate(1, {4});
        s.emit(kFill, 4, {1}, {10});
        s.return_vector(0, 0, 2, 3, -1);
        s.return_vector(1, 1, 0, 2, 2);
        s.return_vector(2, 1, 3, 1);
        s.control()->return_view(s.control(), 3, 1, 1, 0, nullptr, nullptr);
        s.control()->return_scalar(s.control(), 4, {.real = 0.5});
        s.allocate(1, {4});
        s.emit(kFill, 4, {1}, {20});
      });
  for (int call = 0; call < 3; ++call) {
    Vector x(3);
    std::vector<Result> results;
    program.run({x}, with_threads(2), {}, &results);
    EXPECT_EQ(std::get<Array>(results[0]).data, &x.values[2]);
    EXPECT_EQ(std::get<Array>(results[0]).argument, 0);
    EXPECT_EQ(elements_of(results[1]), (std::vector<Element>{10, 12}));
    EXPECT_EQ(elements_of(results[2]), (std::vector<Element>{13}));
    EXPECT_EQ(std::get<Array>(results[1]).owner, std::get<Array>(results[2]).owner);
    EXPECT_EQ(std::get<Scalar>(results[3]).integer, 11);
    EXPECT_EQ(std::get<Scalar>(results[4]).real, 0.5);
  }
}

TEST(Results, WidenScalarsExactly) {
  const auto returned = [](DType dtype, Element bits) {
    const TestProgram program({.arrays = 1, .results = {{dtype}}}, [](const Script& s) {
      s.control()->return_view(s.control(), 0, 0, 0, 0, nullptr, nullptr);
    });
    std::vector<Result> results;
    program.run({Vector(1, bits)}, serial(), {}, &results);
    return std::get<Scalar>(results[0]);
  };
  EXPECT_EQ(returned(DType::Int8, 0xFE).integer, -2);
  EXPECT_EQ(returned(DType::UInt32, -1).integer, 0xFFFFFFFF);
  EXPECT_EQ(returned(DType::Float16, 0xC100).real, -2.5);
  EXPECT_EQ(returned(DType::Float16, 1).real, 0x1p-24);
  EXPECT_EQ(returned(DType::Float16, 0x7C00).real, std::numeric_limits<double>::infinity());
  EXPECT_EQ(returned(DType::BFloat16, 0x3FC0).real, 1.5);
}

TEST(Scratch, IsPrivateToASiteAndNotCountedAgainstTheLimit) {
  const Kernel kernel([](const Tile& t) {
    const Index bytes = 1 + t.number * 1000;
    auto* first = static_cast<char*>(t.context->scratch(t.context, 0, bytes));
    std::memset(first, 1, bytes);
    std::memset(t.context->scratch(t.context, 5, bytes), 2, bytes);
    EXPECT_EQ(first[bytes - 1], 1);
    EXPECT_EQ(std::bit_cast<std::uintptr_t>(first) % 64, 0);
  });
  const TestProgram program({}, [&](const Script& s) { s.emit(kernel, 50); });
  EXPECT_EQ(program.run({}, {.threads = 2, .memory_limit = 0}).peak_bytes, 0);
}

TEST(Scratch, ThatCannotBeHadIsAMemoryError) {
  const Kernel kernel(
      [](const Tile& t) { EXPECT_EQ(t.context->scratch(t.context, 0, INT64_MAX), nullptr); });
  const TestProgram program({}, [&](const Script& s) { s.emit(kernel, 1); });
  EXPECT_NE(program.error(ErrorKind::Memory, {}, serial()).find("scratch"), std::string::npos);
}

TEST(MemoryCache, KeepsMemoryWarmWithinABound) {
  const void* address = acquire_memory(3 << 20).get();
  EXPECT_EQ(acquire_memory((3 << 20) - 5).get(), address);
  std::vector<Memory> blocks;
  for (int i = 0; i < 5; ++i) blocks.push_back(acquire_memory(kMostCachedBytes / 4));
  blocks.clear();
  EXPECT_EQ(cached_bytes(), kMostCachedBytes);
}

TEST(MemoryCache, WastesLittleOnSizeClasses) {
  for (Index bytes = 1; bytes < Index{1} << 40; bytes += bytes / 7 + 1) {
    EXPECT_GE(size_class(bytes), bytes);
    EXPECT_LE(size_class(bytes), bytes + std::max<Index>(bytes / 4, 63));
    EXPECT_EQ(size_class(size_class(bytes)), size_class(bytes));
  }
}

}  // namespace
}  // namespace tilestitch::runtime::test
