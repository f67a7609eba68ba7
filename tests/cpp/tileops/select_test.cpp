#include <gtest/gtest.h>

#include <algorithm>
#include <random>
#include <vector>

#include "builds.h"
#include "guarded.h"
#include "select_ops.h"

namespace tilestitch::tile {

// Weak, because a build has only the instruction sets of its architecture.
namespace baseline {
[[gnu::weak]] extern const SelectOps kSelectOps;
}
namespace avx2 {
[[gnu::weak]] extern const SelectOps kSelectOps;
}
namespace avx512 {
[[gnu::weak]] extern const SelectOps kSelectOps;
}

namespace {

template <class T>
void check_selection(const MaskOps<T>& ops, int count, unsigned percent) {
  std::mt19937 random(count);
  Guarded<T> x(count);
  for (T& element : x) element = random() % 100 < percent ? T(1 + random() % 100) : T(0);
  const auto is_kept = [](T element) { return element != 0; };
  EXPECT_EQ(ops.find(x.data(), count), std::ranges::find_if(x, is_kept) - x.begin());

  std::vector<T> kept;
  std::ranges::copy_if(x, std::back_inserter(kept), is_kept);
  // Too little room stands for a mask that another thread changed after it was counted.
  for (const std::size_t room : {kept.size(), kept.size() / 2}) {
    Guarded<T> out(room);
    ops.keep(x.data(), count, out.data(), std::ssize(out));
    EXPECT_TRUE(std::equal(out.begin(), out.end(), kept.begin()));
  }
}

TEST(SelectTest, EveryBuildStaysWithinItsArrays) {
  for (const Build& build : builds_of_each_width()) {
    const SelectOps* ops = &baseline::kSelectOps;
    if (build.name == "avx2") ops = &avx2::kSelectOps;
    if (build.name == "avx512") ops = &avx512::kSelectOps;
    for (const int count : {0, 1, 7, 8, 9, 63, 64, 65, 127, 128, 1000}) {
      for (const unsigned percent : {0, 1, 50, 100}) {
        SCOPED_TRACE(testing::Message() << build.name << ", " << percent << "% of " << count);
        check_selection<i8>(*ops, count, percent);
        check_selection<u16>(*ops, count, percent);
        check_selection<f32>(*ops, count, percent);
        check_selection<i64>(*ops, count, percent);
      }
    }
  }
}

}  // namespace
}  // namespace tilestitch::tile
