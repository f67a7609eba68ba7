#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <memory>
#include <random>
#include <vector>

#include "builds.h"
#include "guarded.h"
#include "tileops/library/keeper.h"
#include "tileops/memory.h"

namespace tilestitch::tile {

namespace {

enum class Order { Rows, Columns, PaddedRows, PaddedColumns, Reversed, Broadcast };
constexpr std::array kOrders{Order::Rows,          Order::Columns,  Order::PaddedRows,
                             Order::PaddedColumns, Order::Reversed, Order::Broadcast};

std::array<Index, 2> strides_of(Order order, Index rows, Index columns) {
  switch (order) {
    case Order::Rows: return {columns, 1};
    case Order::Columns: return {1, rows};
    case Order::PaddedRows: return {columns + 3, 1};
    case Order::PaddedColumns: return {1, rows + 3};
    case Order::Reversed: return {-2 * columns, -2};
    case Order::Broadcast: break;
  }
  return {0, 1};
}

/// A matrix of small integers, whose products are exact in any order.
template <class T>
class Operand {
 public:
  Operand(Index rows, Index columns, Order order, std::minstd_rand& random)
      : strides_(strides_of(order, rows, columns)),
        memory_(rows * columns == 0 ? 0 : std::abs(offset(rows - 1, columns - 1)) + 1),
        origin_(order == Order::Reversed ? std::ssize(memory_) - 1 : 0) {
    T digits[16];
    for (int i = 0; i < 16; ++i) store(digits + i, cast<T>(i - 8));
    values_.resize(memory_.size());
    int* value = values_.data();
    u64 state = random();
    for (T *x = memory_.data(), *end = x + memory_.size(); x != end; ++x) {
      state = state * 0x9e3779b97f4a7c15 + 1;
      *x = digits[state >> 60];
      *value++ = static_cast<int>(state >> 60) - 8;
    }
  }

  Matrix matrix() const { return {data(), strides_[0], strides_[1]}; }
  T* data() const { return memory_.data() + origin_; }
  int& value(Index i, Index j) { return values_[origin_ + offset(i, j)]; }
  bool holds_its_values() const { return std::ranges::equal(memory_, values_); }

 private:
  Index offset(Index i, Index j) const { return i * strides_[0] + j * strides_[1]; }

  std::array<Index, 2> strides_;
  Guarded<T> memory_;
  Index origin_;
  std::vector<int> values_;
};

int dot(const int* a, Index a_step, const int* b, Index b_step, Index count) {
  int sum = 0;
  for (Index i = 0; i < count; ++i) sum += a[i * a_step] * b[i * b_step];
  return sum;
}

struct Shape {
  Index m, n, k;
};

class MatmulTest : public testing::TestWithParam<Build> {
 protected:
  template <class T, class B, class A>
  void check(ProductFunction matmul, Shape shape, Order a_order, Order b_order) {
    const auto [m, n, k] = shape;
    const bool streamed = random_() % 2;
    Operand<A> a(m, k, a_order, random_);
    Operand<B> b(k, n, b_order, random_);
    Operand<T> c(m, n, random_() % 2 ? Order::Rows : Order::PaddedRows, random_);
    const Index a_step = a.matrix().column_stride;
    const Index b_step = b.matrix().row_stride;
    for (Index i = 0; i < m; ++i) {
      for (Index j = 0; j < n; ++j) {
        c.data()[i * c.matrix().row_stride + j] = std::numeric_limits<T>::quiet_NaN();
        c.value(i, j) = k == 0 ? 0 : dot(&a.value(i, 0), a_step, &b.value(0, j), b_step, k);
      }
    }
    matmul({m, n, k, a.matrix(), b.matrix(), c.data(), c.matrix().row_stride, streamed},
           workspace_.data());
    ASSERT_TRUE(c.holds_its_values())
        << m << " x " << n << " x " << k << ", orders " << static_cast<int>(a_order) << " and "
        << static_cast<int>(b_order);
  }

  template <class T, class B, class A = T>
  void check_all(ProductFunction matmul) {
    // Every byte makes a NaN, which would spread from any that a kernel used unwritten.
    std::ranges::fill(workspace_, 0xff);
    constexpr std::array kDepths{0, 1, 2, 3, 7, 8, 15, 16, 17, 33, 64, 65, 97};
    for (const Index m : {0, 1, 2, 3, 4, 5, 6, 7, 12, 13, 49}) {
      for (const Index n : {0, 1, 2, 3, 4, 5, 8, 15, 16, 17, 32, 47, 48, 63, 64, 65}) {
        for (const Order order : {Order::Rows, Order::Columns, any(kOrders)}) {
          check<T, B, A>(matmul, {m, n, any(kDepths)}, random_() % 3 ? Order::Rows : any(kOrders),
                         order);
        }
      }
    }
    // Each crosses the edge of a block that is packed or copied.
    for (const Shape shape : {Shape{50, 67, 513}, {13, 150, 500}, {2, 2, 16400}, {32800, 1, 3}}) {
      for (const Order a_order : {Order::Rows, Order::Columns}) {
        for (const Order b_order : {Order::Rows, Order::Columns}) {
          check<T, B, A>(matmul, shape, a_order, b_order);
        }
      }
    }
  }

  template <class Choices>
  typename Choices::value_type any(const Choices& choices) {
    return choices[random_() % choices.size()];
  }

  const UnitModels& models() const { return models_for(GetParam()); }

  const ExtendedLibrary& library_ = *GetParam().library;
  std::minstd_rand random_;
  Guarded<u8> workspace_{kWorkspaceBytes};
};

TEST_P(MatmulTest, Float32) { check_all<f32, f32>(library_.matmul_f32); }
TEST_P(MatmulTest, Float64) { check_all<f64, f64>(library_.matmul_f64); }
TEST_P(MatmulTest, Float16Weights) { check_all<f32, F16>(library_.matmul_f32_f16); }
TEST_P(MatmulTest, BFloat16Weights) { check_all<f32, BF16>(library_.matmul_f32_bf16); }
TEST_P(MatmulTest, Int8Weights) { check_all<f32, i8>(library_.matmul_f32_i8); }
TEST_P(MatmulTest, Int8UnitsOnModelsOfTheirInstructions) {
  check_all<i32, i8, i8>(models().vnni);
  check_all<i32, i8, i8>(models().neon_dot);
  check_all<i32, i8, i8>(models().amx_int8);
  check<i32, i8, i8>(models().amx_int8, {270, 81, 1100}, Order::Columns, Order::Columns);
}

/// Runs on every build, and so on every unit that the host has.
class UnitMatmulTest : public MatmulTest {
 protected:
  std::vector<ProductFunction> half_products() const {
    if (!has_no_unit(GetParam())) return {library_.matmul_bf16};
    return {library_.matmul_bf16, models().bf16_dot, models().amx_bf16};
  }

  std::vector<ProductFunction> products_by_halves() const {
    if (!has_no_unit(GetParam())) return {library_.matmul_f32_bf16};
    return {library_.matmul_f32_bf16, models().amx_three_parts};
  }
};

TEST_P(UnitMatmulTest, BFloat16IntoFloat32) {
  for (const ProductFunction matmul : half_products()) {
    check_all<f32, BF16, BF16>(matmul);
    for (const Shape shape : {Shape{4, 9, 34}, {50, 67, 1090}, {260, 5, 300}}) {
      check<f32, BF16, BF16>(matmul, shape, Order::Rows, Order::Rows);
      check<f32, BF16, BF16>(matmul, shape, Order::Rows, Order::Columns);
    }
  }
}

TEST_P(UnitMatmulTest, BFloat16KeepsSubnormalsAndInfinities) {
  constexpr Index kTerms = 64;
  constexpr f32 kInfinity = std::numeric_limits<f32>::infinity();
  // One row of `a` and one column of `b` have only these terms, and the rest are ones.
  const std::array<f32, 2> kTerm[] = {{0x1p-130F, 0x1p100F}, {0x1p-130F, 0x1p20F},
                                      {0x1p-70F, 0x1p-70F},  {0x1p-130F, kInfinity},
                                      {0x1p-130F, 1},        {kInfinity, 2}};
  for (const ProductFunction matmul : half_products()) {
    for (const auto& term : kTerm) {
      for (const int side : {0, 1}) {
        for (const Index m : {8, 50}) {
          const Index n = 20;
          std::vector<BF16> a(m * kTerms), b(n * kTerms);
          for (Index i = 0; i < m * kTerms; ++i) store(&a[i], i < kTerms ? term[side] : 1);
          for (Index i = 0; i < n * kTerms; ++i) store(&b[i], i < kTerms ? term[1 - side] : 1);
          std::vector<f32> c(m * n);
          matmul({m, n, kTerms, {a.data(), kTerms, 1}, {b.data(), 1, kTerms}, c.data(), n, false},
                 workspace_.data());
          EXPECT_EQ(c[0], term[0] * term[1] * kTerms);
          EXPECT_EQ(c[1], term[side] * kTerms);
          EXPECT_EQ(c[n], term[1 - side] * kTerms);
          EXPECT_EQ(c[n + 1], kTerms);
        }
      }
    }
  }
}

TEST_P(UnitMatmulTest, Float32ByBFloat16) {
  for (const ProductFunction matmul : products_by_halves()) {
    for (const Shape shape : {Shape{16, 16, 32}, {17, 33, 34}, {50, 67, 550}, {260, 20, 66}}) {
      for (const Order order : {Order::Rows, Order::Columns}) {
        check<f32, BF16, f32>(matmul, shape, any(kOrders), order);
      }
    }
  }
}

TEST_P(UnitMatmulTest, Float32ByBFloat16LosesNoBit) {
  constexpr Index kSide = 32;
  constexpr f32 kInfinity = std::numeric_limits<f32>::infinity();
  const std::array<f32, 2> kTerms[] = {{0x1.abcdeep0F, 1},
                                       {-0x1.fffffep127F, 1},
                                       {0x1.abcdeep-110F, 0x1p90F},
                                       {0x1.abcp-135F, 1},
                                       {kInfinity, 2},
                                       {1, kInfinity},
                                       {0x1p100F, 0x1p-130F},
                                       {0x1.abcdeep-60F, 0x1p-60F}};
  for (const ProductFunction matmul : products_by_halves()) {
    for (const auto& [left, right] : kTerms) {
      // Each result has one term that is not zero.
      std::vector<f32> a(kSide * kSide), c(kSide * kSide);
      std::vector<BF16> b(kSide * kSide);
      for (Index i = 0; i < kSide; ++i) a[i * kSide] = left, store(&b[i * kSide], right);
      matmul({kSide, kSide, kSide, {a.data(), kSide, 1}, {b.data(), 1, kSide}, c.data(), kSide},
             workspace_.data());
      EXPECT_EQ(std::ranges::count(c, left * right), kSide * kSide) << left << " x " << right;
    }
  }
}

TEST_P(UnitMatmulTest, AConstantIsPackedOnceWithTheSameBits) {
  constexpr Index m = 50, n = 70, k = 550;
  struct alignas(kConstantAlignment) Constant {
    BF16 weights[n * k];
  };
  const auto b = std::make_unique<Constant>();
  std::vector<f32> a(m * k), plain(m * n), kept(m * n);
  std::normal_distribution<f32> normal;
  for (f32& x : a) x = normal(random_);
  for (BF16& x : b->weights) store(&x, normal(random_));
  for (const ProductFunction matmul : products_by_halves()) {
    const auto multiply = [&](std::vector<f32>& c) {
      matmul({m, n, k, {a.data(), k, 1}, {b->weights, 1, k}, c.data(), n}, workspace_.data());
    };
    multiply(plain);
    const Keeper keeper(b->weights, sizeof b->weights);
    multiply(kept);
    const Index bytes = keeper.kept_bytes();
    EXPECT_GT(bytes, n * k * 2);
    EXPECT_EQ(kept, plain);
    multiply(kept);
    EXPECT_EQ(keeper.kept_bytes(), bytes);
    EXPECT_EQ(kept, plain);
  }
}

TEST_P(UnitMatmulTest, Int8IntoInt32) { check_all<i32, i8, i8>(library_.matmul_i32_i8); }

TEST_P(UnitMatmulTest, ExtremeTermsWrapAndNeverSaturate) {
  constexpr Index kTerms = 140'000;
  for (const int left : {-128, 127}) {
    for (const int right : {-128, 127}) {
      const std::vector<i8> a(kTerms, static_cast<i8>(left));
      const std::vector<i8> b(kTerms, static_cast<i8>(right));
      i32 c = 0;
      library_.matmul_i32_i8({1, 1, kTerms, {a.data(), 0, 1}, {b.data(), 1, 0}, &c, 1, false},
                             workspace_.data());
      EXPECT_EQ(c, static_cast<i32>(kTerms * left * right));
    }
  }
}

const auto kNameOfBuild = [](const auto& info) { return std::string(info.param.name); };
INSTANTIATE_TEST_SUITE_P(Builds, MatmulTest, testing::ValuesIn(builds_of_each_width()),
                         kNameOfBuild);
INSTANTIATE_TEST_SUITE_P(Builds, UnitMatmulTest, testing::ValuesIn(host_builds()), kNameOfBuild);

}  // namespace
}  // namespace tilestitch::tile
