// Composite functions, called by name from C++.
#include "tilestitch/composite.h"

#include "../builder/running.h"

namespace tilestitch {
namespace {

using Composite = OnAVector;

TEST_F(Composite, TakesPositionalArgumentsAndKeywords) {
  const Object::Sequence percents{50, 100};
  const Object found = call_named(b, "np.percentile", {x, percents}, {{"method", "lower"}});
  EXPECT_EQ(run(found.value()), (Numbers{2, 4}));
}

TEST_F(Composite, GivesSeveralResults) {
  const Object parts = call_named(b, "np.array_split", {x, 3});
  ASSERT_EQ(parts.items().size(), 3);
  EXPECT_EQ(run(parts.items()[0].value()), (Numbers{1, 2}));
}

TEST_F(Composite, NamesWhatIsWrongAndTheCallersLine) {
  EXPECT_ERROR("there is no function np.mediam", call_named(b, "np.mediam", {x}));
  EXPECT_ERROR("composite_test.cpp:", call_named(b, "np.median", {}));
  EXPECT_ERROR("it is given axes", call_named(b, "np.median", {x}, {{"axes", 0}}));
}

}  // namespace
}  // namespace tilestitch
