#include "ir/verifier.h"

#include <gtest/gtest.h>

#include "ir/clone.h"
#include "ir/printer.h"

namespace tilestitch::ir {
namespace {

/// x = arange(8), as int64.
Function counting() {
  Function function;
  Pool& pool = function.pool;
  const Axis i = pool.axis(0, pool.integer(8));
  const Buffer* x = pool.temporary("x", DType::Int64, {i.extent});
  function.body.push_back({Allocate{x}});
  function.body.push_back(
      {Compute{.axes = {i}, .target = pool.load(x, {i.index()}), .operands = {i.index()}},
       "f.py:3"});
  return function;
}

TEST(Printer, ShowsStatementsWithTheirPlace) {
  EXPECT_EQ(to_string(counting()), "allocate x@0: int64[8]\nmap {i0 < 8} x@0[i0] = i0  # f.py:3\n");
}

TEST(Verifier, AcceptsACopyBesideItsOriginal) {
  Function function = counting();
  for (const Stmt& stmt : Cloner(function).copy(function.body)) function.body.push_back(stmt);
  EXPECT_NO_THROW(verify(function));
}

TEST(Verifier, RefusesABufferOutOfScope) {
  Function function = counting();
  function.body.erase(function.body.begin());
  EXPECT_THROW(verify(function), InternalError);
}

TEST(Verifier, RefusesAnUnboundVariable) {
  Function function = counting();
  function.body[1].as<Compute>()->operands[0] = function.pool.local("stray")->expr;
  EXPECT_THROW(verify(function), InternalError);
}

TEST(Verifier, RefusesAnExitToNowhere) {
  Function function = counting();
  function.body.push_back({Exit{function.new_label()}});
  EXPECT_THROW(verify(function), InternalError);
}

}  // namespace
}  // namespace tilestitch::ir
