// A variable that a body changes is carried, or is scratch, or is an error.
#include <optional>
#include <utility>

#include "running.h"

namespace tilestitch {
namespace {

using Carrying = OnAVector;

constexpr const char* kReadAgain = "every iteration would read its first value";
constexpr const char* kReadAfter = "but does not carry it. List its variable as carried";

TEST_F(Carrying, ARunningSumThatIsCarried) {
  Value total = 0;
  b.for_range(all, {total}, [&](const Value& i) {
    total = total + x(i);
    assign(out, {i}, total);
  });
  EXPECT_EQ(run(out), (Numbers{1, 3, 6, 10}));
}

TEST_F(Carrying, ARunningSumThatIsNot) {
  Value total = 0;
  EXPECT_ERROR(kReadAgain, b.for_range(all, [&](const Value& i) {
    total = total + x(i);
    assign(out, {i}, total);
  }));
}

TEST_F(Carrying, ALiteralThatReplacesALiteral) {
  Value first = true;
  EXPECT_ERROR(kReadAgain, b.for_range(all, [&](const Value& i) {
    assign(out, {i}, first);
    first = false;
  }));
}

TEST_F(Carrying, TheConditionOfAWhileLoopReads) {
  Value left = x(3);
  EXPECT_ERROR(kReadAgain, b.while_loop([&] { return left > 0; }, {}, [&] { left = left - 1; }));
}

TEST_F(Carrying, SwappingReads) {
  Value from = x;
  Value to = out;
  EXPECT_ERROR(kReadAgain, b.for_range(all, [&](const Value&) { std::swap(from, to); }));
}

TEST_F(Carrying, ABranchThatIsNotTaken) {
  Value y = 1;
  b.if_then(never, [&] { y = 2; });
  const Value other = y;
  EXPECT_ERROR(kReadAfter, x * y);
  EXPECT_ERROR(kReadAfter, x(Slice{other}));
  EXPECT_ERROR(kReadAfter, y + 1);
  EXPECT_ERROR(kReadAfter, y.constant());
  EXPECT_ERROR(kReadAfter, b.finish({y.named("y")}));
  y = 3;
  EXPECT_EQ(run(y), Numbers{3});
}

TEST_F(Carrying, AViewThatABranchShortens) {
  Value rest = x;
  b.if_then(never, [&] { rest = rest(Slice{1}); });
  EXPECT_ERROR("x is used after the if_then", rest.shape(0));
  EXPECT_ERROR(kReadAfter, rest.size());
}

TEST_F(Carrying, OneSideReadsWhatTheOtherAssigned) {
  Value y = 1;
  EXPECT_ERROR(kReadAfter, b.if_then(
                               never, [&] { y = 2; }, [&] { assign(out, y); }));
}

TEST_F(Carrying, ABranchCarriesOneVariableWithoutAnElse) {
  Value y = 1;
  b.if_then(never, {y}, [&] { y = 2; });
  EXPECT_EQ(run(y), Numbers{1});
}

TEST_F(Carrying, TheLoopCarriesItButTheBranchDoesNot) {
  Value count = 0;
  EXPECT_ERROR("after the if_then", b.for_range(all, {count}, [&](const Value& i) {
    b.if_then(x(i) > 2, [&] { count = count + 1; });
  }));
}

TEST_F(Carrying, TheBranchCarriesItButTheLoopDoesNot) {
  Value latest = 0;
  EXPECT_ERROR(kReadAgain, b.for_range(all, [&](const Value& i) {
    b.if_then(x(i) == 2, {latest}, [&] { latest = x(i); });
    assign(out, {i}, latest);
  }));
}

TEST_F(Carrying, TheInnerLoopCarriesItButTheOuterDoesNot) {
  Value total = 0;
  EXPECT_ERROR(kReadAgain, b.for_range(all, [&](const Value&) {
    b.for_range(all, {total}, [&](const Value& j) { total = total + x(j); });
  }));
}

TEST_F(Carrying, APathThatLeavesBeforeItIsRestored) {
  Value y = x(0);
  EXPECT_ERROR(kReadAgain, b.for_range(all, [&](const Value& i) {
    const Value saved = y;
    y = y + 1;
    b.continue_if(i == 1);
    y = saved;
  }));
}

TEST_F(Carrying, AContainerThatIsReplaced) {
  std::vector<Value> state{x(0), x(1)};
  b.if_then(never, [&] { state = std::vector<Value>{1, 2}; });
  EXPECT_ERROR(kReadAfter, x + state[1]);
  state = {x(0), x(1)};
  EXPECT_ERROR(kReadAgain, b.for_range(all, [&](const Value& i) {
    state = std::vector{state[1], state[0] + state[1]};
    assign(out, {i}, state[0]);
  }));
}

TEST_F(Carrying, AnOptionalThatBothSidesSet) {
  std::optional<Value> y;
  b.if_then(
      never, [&] { y = 1; }, [&] { y = 2; });
  EXPECT_ERROR(kReadAfter, x + *y);
}

TEST_F(Carrying, AValueIsUsedAfterItsLoop) {
  Value last = 0;
  std::vector<Value> kept;
  b.for_range(all, [&](const Value& i) {
    last = x(i);
    kept = {i, x * 2, x(Slice{i})};
  });
  EXPECT_ERROR("is used after the for_range at carrying_test.cpp:", b.finish({last}));
  for (const Value& value : kept) {
    EXPECT_ERROR("is used after the loop or branch that made it", value + 1);
    EXPECT_ERROR("is used after the loop or branch that made it", b.finish({value}));
  }
}

TEST_F(Carrying, ScratchNeedsNoCarrying) {
  Value scratch = 0;
  Value sign = 0;
  Value total = 0;
  std::vector<Value> parts;
  // The total widens, so this body is built twice.
  b.for_range(all, {total}, [&](const Value& i) {
    scratch = x * x(i);
    scratch = sum(scratch);
    b.if_then(
        i % 2 == 0, {sign}, [&] { sign = 1; }, [&] { sign = -1; });
    parts.clear();
    parts.push_back(sign * scratch);
    total = total + parts.front();
  });
  Value inner = 0;
  b.for_range(all, [&](const Value& i) {
    inner = total;
    b.for_range({0, i}, {inner}, [&](const Value& j) { inner = inner + x(j); });
    scratch = inner;
    assign(out, {i}, scratch);
  });
  EXPECT_EQ(run(out), (Numbers{-20, -19, -17, -14}));
}

TEST_F(Carrying, WhatEndsAsItBeganNeedsNoCarrying) {
  Value scale = 2;
  Value target = out;
  std::vector<Value> growing{x};
  std::optional<Value> cached;
  b.for_range(all, [&](const Value& i) {
    const Value saved = scale;
    scale = scale * x(i);
    growing.resize(100, x);
    cached = x.shape(0) + 1;
    target = call(Ufunc::Add, {target, scale}, {.out = target});
    scale = saved;
  });
  EXPECT_EQ(run(target * scale + growing[0] + *cached), (Numbers{46, 47, 48, 49}));
}

TEST_F(Carrying, BreakAndContinueAndReturnCarry) {
  Value total = 0;
  Value i = -1;
  b.while_loop([&] { return i < 100; }, {i, total},
               [&] {
                 i = i + 1;
                 b.continue_if(i == 1);
                 b.return_if(never, {out});
                 total = total + x(i);
                 b.if_then(i > 1, [&] { b.break_if(x(i) == 4); });
               });
  EXPECT_EQ(run(total), Numbers{8});
}

}  // namespace
}  // namespace tilestitch
