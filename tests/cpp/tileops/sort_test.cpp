#include <gtest/gtest.h>

#include <algorithm>
#include <bit>
#include <cstring>
#include <numeric>
#include <random>
#include <vector>

#include "builds.h"
#include "guarded.h"
#include "tileops/memory.h"

namespace tilestitch::tile {
namespace {

enum class Spread { AnyBits, FewValues, AnyMagnitude };

/// The bits of an element of `bytes`. The few values include both zeros and two NaNs.
u64 draw(Spread spread, int bytes, std::mt19937_64& random) {
  const u64 sign = u64{1} << (8 * bytes - 1);
  const u64 few[] = {0, sign, sign - 1, ~u64{0}, sign >> 1, sign + 1, 1};
  if (spread == Spread::FewValues) return few[random() % std::size(few)];
  const u64 bits = random();
  return spread == Spread::AnyBits ? bits : bits >> random() % 64;
}

template <class T>
std::vector<i64> stable_order(std::span<const T> keys) {
  std::vector<i64> order(keys.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, [&](i64 i, i64 j) {
    const auto a = load(&keys[i]);
    const auto b = load(&keys[j]);
    return a < b || (a == a && b != b);
  });
  return order;
}

class SortTest : public testing::TestWithParam<Build> {
 protected:
  template <class T>
  void check(Element type) {
    for (const Index count : {0, 1, 2, 15, 16, 17, 24, 25, 48, 49, 300, 2048, 5000}) {
      for (const Spread spread : {Spread::AnyBits, Spread::FewValues, Spread::AnyMagnitude}) {
        SCOPED_TRACE(testing::Message() << count << " of type " << static_cast<int>(type));
        const Guarded<T> keys(count);
        for (T& key : keys) {
          const u64 bits = draw(spread, sizeof(T), random_) & (type == Element::Bool ? 1 : ~u64{0});
          std::memcpy(&key, &bits, sizeof(T));
        }
        check_keys<T>(type, keys);
      }
    }
  }

  template <class T>
  void check_keys(Element type, std::span<const T> keys) {
    const Index count = std::ssize(keys);
    const std::vector<i64> expected = stable_order(keys);
    const Guarded<char> spare((24 * count + 63) / 64 * 64);
    const Guarded<i64> order(count);
    GetParam().library->argsort({keys.data(), type, count, order.data(), spare.data(), 0});
    ASSERT_TRUE(std::ranges::equal(order, expected));
    for (const Index kept : {1, -1, 9, -40}) {
      std::ranges::fill(order, -1);
      GetParam().library->argsort({keys.data(), type, count, order.data(), spare.data(), kept});
      const Index length = std::min(std::abs(kept), count);
      const Index first = kept < 0 ? count - length : 0;
      ASSERT_TRUE(
          std::equal(order.data() + first, order.data() + first + length, expected.begin() + first))
          << kept << " kept";
    }
    const Guarded<T> sorted(count);
    GetParam().library->sort({keys.data(), type, count, sorted.data(), spare.data(), 0});
    ASSERT_TRUE(std::ranges::equal(sorted, expected, [&](const T& x, i64 position) {
      return std::memcmp(&x, &keys[position], sizeof(T)) == 0;
    }));
    if (count > 0) check_windows(type, keys, expected);
  }

  /// Sorts runs of the keys, and merges them a third at a time.
  template <class T>
  void check_windows(Element type, std::span<const T> keys, const std::vector<i64>& expected) {
    const Index count = std::ssize(keys);
    const Index run = count / kMostRuns + 3;
    const Guarded<T> runs(count);
    const Guarded<i64> labels(count);
    for (Index first = 0; first < count; first += run) {
      Index next = first;
      for (const i64 i : stable_order(keys.subspan(first, std::min(run, count - first)))) {
        runs[next] = keys[first + i];
        labels[next++] = first + i;
      }
    }
    for (Index first = 0; first < count; first += count / 3 + 1) {
      const Index length = std::min(count / 3 + 1, count - first);
      const Guarded<char> spare((24 * length + 63) / 64 * 64);
      const Guarded<i64> order(length);
      const Guarded<T> sorted(length);
      GetParam().library->merge({runs.data(), labels.data(), type, count, run, first, length,
                                 order.data(), spare.data()});
      GetParam().library->merge(
          {runs.data(), nullptr, type, count, run, first, length, sorted.data(), spare.data()});
      for (Index i = 0; i < length; ++i) {
        ASSERT_EQ(order[i], expected[first + i]);
        ASSERT_EQ(std::memcmp(&sorted[i], &keys[order[i]], sizeof(T)), 0);
      }
    }
  }

  std::mt19937_64 random_;
};

TEST_P(SortTest, Integers) {
  check<Bool8>(Element::Bool);
  check<i8>(Element::Int8);
  check<i16>(Element::Int16);
  check<i32>(Element::Int32);
  check<i64>(Element::Int64);
  check<u8>(Element::UInt8);
  check<u16>(Element::UInt16);
  check<u32>(Element::UInt32);
  check<u64>(Element::UInt64);
}

TEST_P(SortTest, FloatsWithEqualZerosAndNaNLast) {
  check<F16>(Element::Float16);
  check<BF16>(Element::BFloat16);
  check<f32>(Element::Float32);
  check<f64>(Element::Float64);
}

TEST_P(SortTest, ALongSortGivesUpWhenCancelled) {
  constexpr Index kCount = 300000;
  const Guarded<i32> keys(kCount);
  for (i32& key : keys) key = static_cast<i32>(random_());
  const Guarded<char> spare(24 * kCount);
  const Guarded<i64> out(kCount);
  Sorting sorting{keys.data(), Element::Int32, kCount, out.data(), spare.data(), 0};
  sorting.cancelled = [](abi::Context*) { return true; };
  EXPECT_FALSE(GetParam().library->sort(sorting));
  EXPECT_FALSE(GetParam().library->argsort(sorting));
  sorting.cancelled = [](abi::Context*) { return false; };
  EXPECT_TRUE(GetParam().library->sort(sorting));
  EXPECT_TRUE(
      std::is_sorted(static_cast<i32*>(sorting.out), static_cast<i32*>(sorting.out) + kCount));
}

INSTANTIATE_TEST_SUITE_P(Builds, SortTest, testing::ValuesIn(builds_of_each_width()),
                         [](const auto& info) { return std::string(info.param.name); });

}  // namespace
}  // namespace tilestitch::tile
