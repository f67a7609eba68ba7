// C++ functions as tasks.
#include "tilestitch/native.h"

#include <atomic>
#include <chrono>
#include <filesystem>
#include <stdexcept>
#include <thread>

#include "../builder/running.h"
#include "os/files.h"
#include "tilestitch/trace.h"
#include "tilestitch/typed.h"

namespace tilestitch {
namespace {

/// Calls `function` with each pair of `x` in turn, and with the pair's position.
Program over_pairs(const NativeFunction& function, bool interpret = false) {
  Builder b;
  const Value x = b.array("x", DType::Float64, {kDynamic});
  x += 1;
  b.for_range({0, x.shape(0), 2}, {}, [&](const Value& i) {
    call_native(b, "on a pair", function, {Written{x(Slice{i, i + 2})}, i});
  });
  return compile(b.finish({sum(x)}), {.interpret = interpret});
}

class Native : public testing::TestWithParam<bool> {};
INSTANTIATE_TEST_SUITE_P(Interpreted, Native, testing::Bool());

TEST_P(Native, RunsInOrderWithTheProgramsOwnOperations) {
  const auto scale = [](const Arguments& given) {
    for (double& x : span_of<double>(given.arrays[0])) x *= number_of<double>(given.scalars[0]);
  };
  const Program program = over_pairs(scale, GetParam());
  EXPECT_TRUE(program.signature().scalars.empty());
  for (int call = 0; call < 4; ++call) {  // The later ones are replayed.
    std::vector<double> x{0, 1, 2, 3, 4};
    EXPECT_EQ(number_of<double>(run_with(program, {.verify = true}, x)[0]), 34);
    EXPECT_EQ(x, (std::vector<double>{0, 0, 6, 8, 20}));
  }
}

TEST_P(Native, GetsStridedAndComplexOperands) {
  using Complex = std::complex<float>;
  Builder b;
  const Value x = b.array("x", DType::Complex64, {kDynamic});
  const Value out = zeros(b, {}, DType::Complex64);
  const auto last_times = [](const Arguments& given) {
    const ArrayRef& view = given.arrays[0];
    EXPECT_FALSE(view.writable);
    const Complex last = data_of<const Complex>(view)[(view.shape[0] - 1) * view.strides[0]];
    *data_of<Complex>(given.arrays[1]) = last * number_of<Complex>(given.scalars[0]);
  };
  call_native(b, "last", last_times, {x(Slice{{}, {}, -2}), x(0), Written{out}});
  const Program program = compile(b.finish({out()}), {.interpret = GetParam()});
  const std::vector<Complex> numbers{{0, 1}, {2, 3}, 0, 0};
  EXPECT_EQ(number_of<Complex>(run_with(program, {}, numbers)[0]), Complex(-3, 2));
}

TEST_P(Native, WhatItThrowsEndsTheCallAndLeavesTheProgramUsable) {
  std::atomic<int> calls = 0;
  const auto fail_at_four = [&](const Arguments& given) {
    ++calls;
    if (given.scalars[0].integer == 4) throw std::domain_error("four");
    std::this_thread::sleep_for(std::chrono::microseconds(100));
  };
  const Program program = over_pairs(fail_at_four, GetParam());
  std::vector<double> x(100'000);
  EXPECT_THROW(run_with(program, {}, x), std::domain_error);
  EXPECT_LT(calls, 50'000);
  EXPECT_NO_THROW(run_with(program, {}, std::span(x).first(4)));
}

TEST(NativeTasks, ThoseThatDoNotConflictRunTogether) {
  std::atomic<int> arrived = 0;
  const auto meet = [&](const Arguments&) {
    ++arrived;
    const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(30);
    while (arrived < 2) {
      if (std::chrono::steady_clock::now() > deadline) throw std::runtime_error("alone");
      std::this_thread::yield();
    }
  };
  std::vector<double> x(4);
  EXPECT_NO_THROW(run_with(over_pairs(meet), {.threads = 2}, x));
}

TEST(NativeTasks, AnInterruptStopsThoseThatHaveNotBegun) {
  std::atomic<int> calls = 0;
  const Program program = over_pairs([&](const Arguments&) {
    ++calls;
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  });
  std::vector<double> x(100'000);
  EXPECT_ERROR("nterrupt", run_with(program, {.interrupted = [&] { return calls > 0; }}, x));
  EXPECT_LT(calls, 50'000);
}

TEST(NativeTasks, AreTracedButNotSaved) {
  const Program program = over_pairs([](const Arguments&) {});
  std::vector<double> x(4);
  Trace trace;
  run_with(program, {.trace = &trace}, x);
  const auto path = std::filesystem::path(testing::TempDir()) / "native_tasks.json";
  trace.save(path);
  EXPECT_TRUE(has_text(os::read_bytes(path), "native_test.cpp:"));
  std::filesystem::remove(path);
  EXPECT_TRUE(has_text(program.explain(), "on a pair"));
  EXPECT_ERROR("cannot be saved", program.save(path));
  EXPECT_FALSE(std::filesystem::exists(path));
}

TEST(NativeTasks, WhatCannotBeWrittenIsRefused) {
  Builder b;
  const Value x = b.array("x", DType::Float64, {4});
  const auto nothing = [](const Arguments&) {};
  EXPECT_ERROR("only arrays", call_native(b, "f", nothing, {Written{x(0)}}));
  EXPECT_ERROR("read-only", call_native(b, "f", nothing, {Written{broadcast_to(x, {2, 4})}}));
  EXPECT_ERROR("is empty", call_native(b, "f", {}, {x}));
}

}  // namespace
}  // namespace tilestitch
