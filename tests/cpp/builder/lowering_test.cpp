// What the passes rely on in the IR that array operations produce.
#include <gtest/gtest.h>

#include "builder/state.h"
#include "ir/verifier.h"
#include "ir/walk.h"
#include "tilestitch/builder.h"

namespace tilestitch {
namespace {

template <class Node>
int count(const Function& function) {
  ir::verify(*function);
  int found = 0;
  ir::for_each_stmt(function->body, [&](const ir::Stmt& stmt) { found += !!stmt.as<Node>(); });
  return found;
}

ir::Expr rows(const Value& x) { return builder::extents_of(x).front(); }

class Lowering : public testing::Test {
 protected:
  Builder b;
  Value x = b.array("x", DType::Float32, {kDynamic, 8});
  Value y = b.array("y", DType::Float32, {kDynamic, 8});
  Value starts = b.array("starts", DType::Int32, {4});
};

TEST_F(Lowering, TwoReadsOfAnElementAreOneVariable) {
  const Value first = x(Slice{starts(0), starts(1)});
  const Value second = x(Slice{starts(0), starts(1)});
  EXPECT_EQ(rows(first), rows(second));
  const Function function = b.finish({first + second});
  EXPECT_EQ(count<ir::Let>(function), 2);
  EXPECT_EQ(count<ir::Check>(function), 0);
}

TEST_F(Lowering, AnElementIsReadAgainAfterAWriteOrInsideALoop) {
  const ir::Expr before = starts(0).data().scalar;
  assign(x, 0);
  EXPECT_EQ(starts(0).data().scalar, before);
  b.for_range({0, 3}, [&](const Value&) { EXPECT_NE(starts(0).data().scalar, before); });
  b.if_then(starts(1) > 0, [&] { assign(starts, {2}, 0); });
  EXPECT_NE(starts(0).data().scalar, before);
}

TEST_F(Lowering, ChecksThatAreProvedOrRepeatedAreDropped) {
  b.for_range({0, x.shape(0)}, [&](const Value& i) { assign(x, {i}, y(i) * y(i)); });
  EXPECT_EQ(count<ir::Check>(b.finish()), 1);
}

TEST_F(Lowering, AWindowKnowsItsGreatestLength) {
  const Value i = starts(0);
  EXPECT_EQ(rows(x(Slice{i, i + 64}))->range.high, 64);
  EXPECT_EQ(rows(x(Slice{i, i + 64, 3}))->range.high, 22);
}

TEST_F(Lowering, AChainOfBroadcastsHasOneShape) {
  const Value total = x + y;
  EXPECT_EQ(rows(y * x), rows(total));
  EXPECT_EQ(rows(x - total), rows(total));
}

TEST_F(Lowering, AReshapeDividesOnlyTheAxesThatMerge) {
  const Value split = reshape(x, {-1, 2, 4});
  EXPECT_EQ(rows(split), rows(x));
  EXPECT_EQ(split.data().view.index[0], split.data().view.axes[0].index());
  EXPECT_EQ(count<ir::Compute>(b.finish({split})), 0);
}

TEST_F(Lowering, UpdatingAViewDoesNotCopyItOntoItself) {
  assign(x, {0}, call(Ufunc::Add, {x(0), 1}, {.out = x(0)}));
  EXPECT_EQ(count<ir::Compute>(b.finish()), 2);
}

}  // namespace
}  // namespace tilestitch
