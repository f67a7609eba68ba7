#include "running.h"
#include "tilestitch/grad.h"

namespace tilestitch {
namespace {

using Gradients = OnAVector;
using Values = std::vector<Value>;

TEST_F(Gradients, ThroughALoopThatCarriesAScalar) {
  const auto product = [&](const Values& arguments) {
    Value total = 1.0;
    b.for_range(all, {total}, [&](const Value& i) { total = total * arguments[0](i); });
    return total;
  };
  const Differentiated found = value_and_grad(product, {x});
  EXPECT_EQ(run(found.gradients[0] + found.results[0]), (Numbers{48, 36, 32, 30}));
}

TEST_F(Gradients, InsideALoop) {
  Value w = copy(x);
  b.for_range({0, 2}, {w}, [&](const Value&) {
    w = w - 0.25 * grad([](const Values& at) { return sum(at[0] * at[0]); }, {w})[0];
  });
  EXPECT_EQ(run(w), (Numbers{0.25, 0.5, 0.75, 1}));
}

TEST_F(Gradients, OfAnArrayWithAStoppedFactor) {
  const auto f = [](const Values& at) { return Values{at[0] * stop_gradient(at[0])}; };
  EXPECT_EQ(run(vjp(f, {x}, {x + 1}).gradients[0]), (Numbers{2, 6, 12, 20}));
}

TEST_F(Gradients, ByARule) {
  const auto f = [](const Values& at) { return Values{floor(at[0])}; };
  const auto rule = [](const Values&, const Values& results, const Values& cotangents) {
    return Values{results[0] * cotangents[0]};
  };
  const auto loss = [&](const Values& at) { return 2 * sum(custom_gradient(f, rule, at)[0]); };
  EXPECT_EQ(run(grad(loss, {x})[0]), (Numbers{2, 4, 6, 8}));
}

TEST_F(Gradients, OfAnArrayIsAnError) {
  EXPECT_ERROR("needs a scalar", grad([](const Values& at) { return at[0]; }, {x}));
}

}  // namespace
}  // namespace tilestitch
