#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <random>
#include <vector>

#include "builds.h"
#include "guarded.h"
#include "tileops/memory.h"

namespace tilestitch::tile {
namespace {

using enum Element;

struct PairOfTypes {
  Element a, b;
};
constexpr PairOfTypes kPairsOfTypes[] = {
    {Float32, Float32}, {Float32, Float16},  {Float32, BFloat16},  {Float32, Int8},
    {Float32, UInt8},   {BFloat16, Float32}, {BFloat16, BFloat16}, {BFloat16, UInt8},
    {Int8, Int8},       {Int8, UInt8}};

Index groups_of(Index terms) { return (terms + kGroupTerms - 1) / kGroupTerms; }
bool is_integer(Element type) { return type == Int8 || type == UInt8; }
Index bits_of(Element type) {
  return type == Float32 ? 32 : type == Int8 ? 8 : type == UInt8 ? 4 : 16;
}

void put(Element type, u8* memory, Index at, f32 value) {
  if (type == Float32) store(reinterpret_cast<f32*>(memory) + at, value);
  if (type == Float16) store(reinterpret_cast<F16*>(memory) + at, value);
  if (type == BFloat16) store(reinterpret_cast<BF16*>(memory) + at, value);
  if (type == Int8) memory[at] = static_cast<i8>(value);
}

/// Rows of terms. Integers are multiplied by the scale of their group.
struct Rows {
  Index count, terms;
  std::vector<f32> values = std::vector<f32>(count * terms);
  std::vector<f32> scales = std::vector<f32>(count * groups_of(terms), 1);

  f32 scale(Index i, Index k) const { return scales[i * groups_of(terms) + k / kGroupTerms]; }
  f32 at(Index i, Index k) const { return values[i * terms + k] * scale(i, k); }
};

class PackedTest : public testing::TestWithParam<Build> {
 protected:
  std::vector<PackedFunction> products() const {
    std::vector all{GetParam().library->matmul_packed};
    if (has_no_unit(GetParam()))
      std::ranges::copy(models_for(GetParam()).packed, back_inserter(all));
    return all;
  }

  /// Their products are exact in any order.
  Rows random_rows(Element type, Index count, Index terms) {
    Rows rows{count, terms};
    const int half = type == Int8 && terms < 100 ? 128 : 8;
    for (f32& x : rows.values)
      x = static_cast<f32>(static_cast<int>(random_() % (2 * half)) - half);
    if (is_integer(type)) {
      for (f32& x : rows.scales) x = random_() % 2 == 0 ? 1 : -2;
    }
    return rows;
  }

  /// Multiplies by the rows of `b` from `first`, and compares with a plain loop.
  void check(PackedFunction matmul, PairOfTypes types, const Rows& a, const Rows& b, Index first,
             Index step = 1) {
    const Index m = a.count, n = b.count - first, k = a.terms, groups = groups_of(k);
    const Index in_word = 32 / bits_of(types.b);
    const Index columns = (b.count + kPanelWidth - 1) / kPanelWidth * kPanelWidth;
    Guarded<u8> left(m * k * step * bits_of(types.a) / 8);
    Guarded<u8> panels(columns * groups * kGroupTerms * bits_of(types.b) / 8);
    Guarded<BF16> scales(columns * groups);
    Guarded<f32> c(m * n);
    for (Index i = 0; i < m * k; ++i) put(types.a, left.data(), i * step, a.values[i]);
    for (Index j = 0; j < b.count; ++j) {
      const Index panel = j / kPanelWidth, lane = j % kPanelWidth;
      for (Index t = 0; t < k; ++t) {
        const Index word = (panel * groups * kGroupTerms + t) / in_word * kPanelWidth + lane;
        const f32 value = b.values[j * k + t];
        put(types.b, panels.data(), word * in_word + t % in_word, value);
        if (types.b == UInt8) panels[word * 4 + t % 4] |= static_cast<int>(value + 8) << (t & 4);
        store(&scales[(panel * groups + t / kGroupTerms) * kPanelWidth + lane], b.scale(j, t));
      }
    }
    // Every byte makes a NaN, which would spread from any that a kernel used unwritten.
    std::ranges::fill(workspace_, 0xff);
    std::ranges::fill(c, 12345.0F);
    matmul({m,
            n,
            k,
            types.a,
            {left.data(), k * step, step},
            {a.scales.data(), groups, 1},
            types.b,
            panels.data(),
            scales.data(),
            first,
            c.data(),
            n},
           workspace_.data());
    for (Index i = 0; i < m * n; ++i) {
      f32 sum = 0;
      for (Index t = 0; t < k; ++t) sum += a.at(i / n, t) * b.at(first + i % n, t);
      ASSERT_TRUE(c[i] == sum || (std::isnan(c[i]) && std::isnan(sum)))
          << c[i] << " for " << sum << " at " << i << " of " << m << " x " << n << " x " << k
          << ", types " << static_cast<int>(types.a) << " and " << static_cast<int>(types.b);
    }
  }

  Index any(std::initializer_list<Index> choices) {
    return choices.begin()[random_() % choices.size()];
  }

  std::minstd_rand random_;
  Guarded<u8> workspace_{kWorkspaceBytes};
};

TEST_P(PackedTest, EveryEdgeOfAKernelAndOfABlock) {
  for (const PackedFunction matmul : products()) {
    for (const PairOfTypes types : kPairsOfTypes) {
      const auto run = [&](Index m, Index n, Index k) {
        const Index first = any({0, 0, 5, 16});
        check(matmul, types, random_rows(types.a, m, k), random_rows(types.b, first + n, k), first,
              any({1, 1, 2}));
      };
      for (const Index m : {0, 1, 2, 3, 4, 5, 6, 7, 17, 37}) {
        for (const Index n :
             {any({0, 1, 4, 8}), any({15, 16, 17, 32}), any({33, 48, 63, 64, 65})}) {
          run(m, n, any({0, 1, 31, 32, 33, 64, 97}));
        }
      }
      run(75, 17, 40), run(1, 40, 2100), run(8, 18, 2080);
    }
  }
}

TEST_P(PackedTest, SubnormalsInfinitiesAndSumsThatWouldOverflow) {
  constexpr f32 kInfinity = std::numeric_limits<f32>::infinity();
  const std::array<f32, 2> kTerms[] = {
      {0x1p-130F, 0x1p100F}, {0x1p100F, 0x1p-130F}, {0x1p-70F, 0x1p-70F}, {kInfinity, 2},
      {kInfinity, 0},        {0x1p127F, 0x1p-20F},  {std::nanf(""), 1}};
  for (const PackedFunction matmul : products()) {
    for (const PairOfTypes types : kPairsOfTypes) {
      for (const auto& [left, right] : kTerms) {
        for (const Index m : {1, 8}) {
          Rows a{m, 64}, b{17, 64};
          for (const auto& [rows, type, size] :
               {std::tuple(&a, types.a, left), {&b, types.b, right}}) {
            std::ranges::fill(rows->values, 1);
            if (is_integer(type)) rows->scales[0] = rows->scales[1] = size;
            if (!is_integer(type) && type != Float16) std::fill_n(rows->values.begin(), 64, size);
          }
          check(matmul, types, a, b, 0);
        }
      }
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Builds, PackedTest, testing::ValuesIn(host_builds()),
                         [](const auto& info) { return std::string(info.param.name); });

}  // namespace
}  // namespace tilestitch::tile
