// `+=` and its like.
#include "running.h"

namespace tilestitch {
namespace {

using InPlace = OnAVector;

TEST_F(InPlace, WritesAnArrayAndItsViews) {
  Value alias = out;
  alias += x;
  out *= 10;
  out(Slice{1, 3}) -= x(0);
  EXPECT_EQ(run(out), (Numbers{10, 19, 29, 40}));
}

TEST_F(InPlace, RenamesAScalar) {
  Value total = b.adopt(1);
  total <<= 3;
  const Value before = total;
  b.for_range(all, {total}, [&](const Value& i) { total += x(i); });
  EXPECT_EQ(run(total - before), (Numbers{10}));
}

TEST_F(InPlace, RefusesWhatWouldBeLost) {
  const Value scalar = x(0);
  EXPECT_ERROR("would be lost", scalar += 1);
  EXPECT_ERROR("in_place_test.cpp:", out(0) += 1);
  EXPECT_ERROR("would be lost", out(x > 2) += 1);
  EXPECT_ERROR("would be lost", out(argsort(x))(Slice{1}) += 1);
  Value selected = x(x > 2);
  selected += 1;
  EXPECT_EQ(run(selected), (Numbers{4, 5}));
}

TEST_F(InPlace, KeepsTheDTypeOfAnArray) { EXPECT_ERROR("cast", astype(x, DType::Int64) /= 2); }

}  // namespace
}  // namespace tilestitch
