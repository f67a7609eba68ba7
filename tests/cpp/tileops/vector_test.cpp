#include <gtest/gtest.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <numbers>
#include <numeric>
#include <random>
#include <vector>

#include "builds.h"
#include "guarded.h"
#include "vector_ops.h"

namespace tilestitch::tile {

// Weak, because a build has only the instruction sets of its architecture.
namespace baseline {
[[gnu::weak]] extern const VectorOps kVectorOps;
}
namespace avx2 {
[[gnu::weak]] extern const VectorOps kVectorOps;
}
namespace avx512 {
[[gnu::weak]] extern const VectorOps kVectorOps;
}

namespace {

constexpr int kSamples = TILESTITCH_SAMPLES;

template <class T>
using Limits = std::numeric_limits<T>;

template <class T>
std::vector<T> edge_values() {
  std::vector<T> sizes{
      0, 1, 2, 3, 7, 8, 15, 16, 31, 32, 63, 64, 100, Limits<T>::max(), Limits<T>::min()};
  if constexpr (kIsFloat<T>) {
    sizes.insert(sizes.end(),
                 {0.1, 0.5, 2.5, 88.7, 103.9, 709.7, 745, 1e30, Limits<T>::denorm_min(),
                  Limits<T>::infinity(), Limits<T>::quiet_NaN()});
  }
  std::vector<T> values = sizes;
  for (const T size : sizes) values.push_back(kIsFloat<T> ? -size : T(0 - Unsigned<T>(size)));
  return values;
}

/// Edges, any bits, moderate values of every scale, and neighbours of 1 and of multiples of pi / 2.
template <class T>
std::vector<T> sample_values() {
  std::vector<T> values = edge_values<T>();
  std::mt19937_64 random;
  std::uniform_real_distribution<double> unit(-1, 1);
  for (int i = 0; i < kSamples; ++i) {
    values.push_back(std::bit_cast<T>(static_cast<Unsigned<T>>(random())));
    values.push_back(std::ldexp(unit(random), i % 16 - 4));
    values.push_back(1 + std::ldexp(unit(random), -(i % 24)));
    values.push_back((random() >> (34 + i % 30)) * std::numbers::pi / 2);
  }
  return values;
}

/// The error in units of the last place. It is infinite for a wrong NaN, infinity or sign.
template <class T>
double ulps(T actual, long double exact) {
  const T rounded = static_cast<T>(exact);
  if (std::isnan(rounded)) return std::isnan(actual) ? 0 : INFINITY;
  if (std::isnan(actual) || std::signbit(actual) != std::signbit(rounded)) return INFINITY;
  if (std::isinf(rounded) || exact == 0) return actual == rounded ? 0 : INFINITY;
  const int exponent = std::max(std::ilogb(exact) + 1, Limits<T>::min_exponent);
  return std::ldexp(std::abs(actual - exact), Limits<T>::digits - exponent);
}

template <class T>
T expected_integer(Binary op, T a, T b) {
  const __int128 x = a;
  const __int128 y = b;
  const __int128 quotient = y == 0 ? 0 : x / y - (x % y != 0 && (x < 0) != (y < 0));
  const bool shifts_out = y < 0 || y >= 8 * int{sizeof(T)};
  u64 product = y >= 0;
  switch (op) {
    case Binary::FloorDivide: return quotient;
    case Binary::Remainder: return y == 0 ? 0 : x - quotient * y;
    case Binary::Maximum: return std::max(a, b);
    case Binary::Minimum: return std::min(a, b);
    case Binary::LeftShift: return shifts_out ? 0 : u64(a) << b;
    case Binary::RightShift: return x >> (shifts_out ? 64 : y);
    case Binary::Blend: return a < b && i8(b) != 0 ? a : b;
    case Binary::Power:
    case Binary::Arctan2: break;
  }
  for (int bit = 63; y >= 0 && bit >= 0; --bit) product *= product * (y >> bit & 1 ? u64(a) : 1);
  return product;
}

/// The nearest number of `digits` bits, ties to even, in a format with these exponents.
long double round_to(long double x, int digits, int least_exponent, int most_exponent) {
  if (x == 0 || !std::isfinite(x)) return x;
  const int last_place = std::max(std::ilogb(x), least_exponent) - (digits - 1);
  const long double rounded = std::ldexp(std::rint(std::ldexp(x, -last_place)), last_place);
  return std::abs(rounded) >= std::ldexp(2.0L, most_exponent) ? x * INFINITY : rounded;
}

long double value_of(F16 x) {
  const int exponent = x.bits >> 10 & 31;
  const int fraction = x.bits & 1023;
  long double size = std::ldexp(fraction + (exponent ? 1024 : 0), std::max(exponent, 1) - 25);
  if (exponent == 31) size = fraction ? NAN : INFINITY;
  return x.bits >> 15 ? -size : size;
}

class VectorTest : public testing::TestWithParam<Build> {
 protected:
  static const VectorOps& all_ops() {
    if (GetParam().name == "avx512") return avx512::kVectorOps;
    return GetParam().name == "avx2" ? avx2::kVectorOps : baseline::kVectorOps;
  }
  template <class T>
  static const NumberOps<T>& ops() {
    return all_ops();
  }

  template <class T>
  static T combine(Binary op, T a, T b) {
    T result;
    ops<T>().combine(op, &a, &b, &result, 1);
    return result;
  }

  template <class T>
  static void check_function(const char* name, Function function,
                             long double (*exact)(long double)) {
    static const std::vector<T> x = sample_values<T>();
    std::vector<T> y(x.size());
    ops<T>().apply(function, x.data(), y.data(), x.size());
    const double most = function > Function::sqrt ? 0 : 4;
    for (std::size_t i = 0; i < x.size(); ++i) {
      ASSERT_LE(ulps(y[i], exact(x[i])), most) << name << " of " << x[i] << ", size " << sizeof(T);
    }
  }

  template <class T>
  static void check_power() {
    const auto check = [](T x, T y) {
      const long double exact = std::pow(static_cast<long double>(x), static_cast<long double>(y));
      ASSERT_LE(ulps(combine(Binary::Power, x, y), exact), 4) << x << " ** " << y;
    };
    for (const T x : edge_values<T>()) {
      for (const T y : edge_values<T>()) check(x, y);
    }
    // Results across the whole range magnify any error of the logarithm.
    std::minstd_rand random;
    std::uniform_real_distribution<T> exponent(Limits<T>::min_exponent - 20,
                                               Limits<T>::max_exponent - 1);
    for (const T x : sample_values<T>())
      check(std::abs(x), exponent(random) / std::log2(std::abs(x)));
  }

  template <class T>
  static void check_arctan2() {
    const auto check = [](T y, T x) {
      const long double exact = std::atan2(static_cast<long double>(y), x);
      ASSERT_LE(ulps(combine(Binary::Arctan2, y, x), exact), 4) << y << ", " << x;
    };
    for (const T y : edge_values<T>()) {
      for (const T x : edge_values<T>()) check(y, x);
    }
    std::minstd_rand random;
    std::uniform_real_distribution<T> ratio(-3, 3);
    for (const T y : sample_values<T>()) check(y, y * ratio(random));
  }

  template <class T>
  static void check_integers() {
    for (int code = 0; code <= static_cast<int>(Binary::Blend); ++code) {
      const auto op = static_cast<Binary>(code);
      const std::vector<T> a = edge_values<T>();
      for (std::vector<T> b = a, out = a; [[maybe_unused]] const T turn : a) {
        std::rotate(b.begin(), b.begin() + 1, b.end());
        ops<T>().combine(op, a.data(), b.data(), out.data(), a.size());
        for (std::size_t i = 0; i < a.size(); ++i) {
          ASSERT_EQ(out[i], combine(op, a[i], b[i])) << "a lane depends on its neighbours";
          ASSERT_EQ(out[i], expected_integer(op, a[i], b[i]))
              << code << ": " << +a[i] << ", " << +b[i];
        }
      }
    }
  }

  template <class T>
  static void check_float_edges() {
    constexpr T kInf = Limits<T>::infinity();
    constexpr T kNaN = Limits<T>::quiet_NaN();
    const T divisions[][4] = {{7, 2, 3, 1},
                              {-7, 2, -4, 1},
                              {7, -2, -4, -1},
                              {-7, -2, 3, -1},
                              {4, -2, -2, -0.0},
                              {-4, 2, -2, 0},
                              {0, -3, -0.0, -0.0},
                              {-1, -3, 0, -1},
                              {1, 0, kInf, kNaN},
                              {0, 0, kNaN, kNaN},
                              {kInf, 2, kNaN, kNaN},
                              {1, kInf, 0, 1},
                              {-1, kInf, -1, kInf},
                              {1, 0.1, 9, std::fmod(T{1}, T(0.1))},
                              {0x1p70, 0.75, 0x1p72 / 3, 0.25}};
    for (const auto [a, b, quotient, rest] : divisions) {
      EXPECT_EQ(ulps(combine(Binary::FloorDivide, a, b), quotient), 0) << a << " // " << b;
      EXPECT_EQ(ulps(combine(Binary::Remainder, a, b), rest), 0) << a << " % " << b;
    }
    for (const T sample : sample_values<T>()) {
      const T a = std::abs(sample);
      for (const T b : {T(0.1), std::nextafter(a / 3, kInf)}) {
        ASSERT_EQ(ulps(combine(Binary::Remainder, a, b), std::fmod(a, b)), 0) << a << " % " << b;
      }
    }
    for (const Binary op : {Binary::Maximum, Binary::Minimum}) {
      EXPECT_TRUE(std::isnan(combine<T>(op, kNaN, 1)) && std::isnan(combine<T>(op, 1, kNaN)));
      EXPECT_EQ(combine<T>(op, -kInf, 1), op == Binary::Maximum ? 1 : -kInf);
    }
    EXPECT_EQ(combine<T>(Binary::Blend, -1, 2), -1);
    EXPECT_EQ(combine<T>(Binary::Blend, -1, 0), 0);
  }

  /// Tries ties of both halves, and their neighbours, which rounding twice would get wrong.
  template <class T>
  static void check_rounding() {
    std::vector<T> x = edge_values<T>();
    for (int exponent = kIsFloat<T> ? -145 : 0;
         exponent < (kIsFloat<T> ? 116 : Limits<T>::digits - 12); ++exponent) {
      for (const int odd : {1, 3, -257, 259, 511, 2049, -2051, 4095}) {
        const T tie = std::ldexp(odd, exponent);
        if constexpr (kIsFloat<T>) {
          x.insert(x.end(), {tie, std::nextafter(tie, T{0}), std::nextafter(tie, 2 * tie)});
        } else {
          x.insert(x.end(), {tie, tie - 1, tie + 1});
        }
      }
    }
    const Guarded<F16> f16(x.size());
    const Guarded<BF16> bf16(x.size());
    const Guarded<Bool8> nonzero(x.size());
    ops<T>().round(x.data(), f16.data(), bf16.data(), nonzero.data(), x.size());
    for (std::size_t i = 0; i < x.size(); ++i) {
      ASSERT_EQ(ulps<f32>(value_of(f16[i]), round_to(x[i], 11, -14, 15)), 0) << x[i];
      const f32 brain = std::bit_cast<f32>(u32{bf16[i].bits} << 16);
      ASSERT_EQ(ulps(brain, round_to(x[i], 8, -126, 127)), 0) << x[i];
      ASSERT_EQ(nonzero[i].bits, x[i] != 0);
    }
  }

  template <class T>
  static void check_copy(int count, int from_stride, int to_stride) {
    const Guarded<T> from((count - 1) * std::abs(from_stride) + 1);
    const Guarded<T> to((count - 1) * std::abs(to_stride) + 1);
    std::iota(from.begin(), from.end(), 1);
    const T* source = from_stride < 0 ? &from.back() : from.data();
    const int origin = to_stride < 0 ? to.size() - 1 : 0;
    std::vector<T> expected(to.size());
    for (int i = 0; i < count; ++i) expected[origin + i * to_stride] = source[i * from_stride];
    ops<T>().copy(source, from_stride, to.data() + origin, to_stride, count);
    ASSERT_TRUE(std::ranges::equal(to, expected)) << from_stride << " to " << to_stride;
  }

  template <class T>
  static void check_lanes(int count) {
    for (const auto& [from, to] : {std::pair{1, 1}, {0, 1}, {-1, 1}, {2, -1}, {3, 2}, {-2, -3}}) {
      check_copy<T>(count, from, to);
    }
    const Guarded<T> x(count);
    const Guarded<T> gathered(count);
    std::iota(x.begin(), x.end(), -100);
    std::vector<i64> offsets(count);
    std::iota(offsets.rbegin(), offsets.rend(), 0);
    ops<T>().gather(x.data(), offsets.data(), gathered.data(), count);
    EXPECT_TRUE(std::equal(x.rbegin(), x.rend(), gathered.begin()));
    EXPECT_EQ(ops<T>().sum(x.data(), count), std::accumulate(x.begin(), x.end(), T{0}));
    EXPECT_EQ(ops<T>().greatest(x.data(), count), std::ranges::max(x));
    if constexpr (kIsFloat<T>) {
      x[count / 2] = NAN;
      EXPECT_TRUE(std::isnan(ops<T>().greatest(x.data(), count)));
    }
  }
};

TEST_P(VectorTest, FunctionsAreWithinFourUlps) {
#define TILESTITCH_CHECK(name)                           \
  check_function<f32>(#name, Function::name, ::name##l); \
  check_function<f64>(#name, Function::name, ::name##l);
  TILESTITCH_TESTED_FUNCTIONS(TILESTITCH_CHECK)
}

TEST_P(VectorTest, Arctan2IsWithinFourUlps) {
  check_arctan2<f32>();
  check_arctan2<f64>();
}

TEST_P(VectorTest, PowerIsWithinFourUlps) {
  check_power<f32>();
  check_power<f64>();
}

TEST_P(VectorTest, IntegerEdges) {
  check_integers<i8>();
  check_integers<u16>();
  check_integers<i32>();
  check_integers<i64>();
}

TEST_P(VectorTest, FloatEdges) {
  check_float_edges<f32>();
  check_float_edges<f64>();
}

TEST_P(VectorTest, HalvesRoundOnce) {
  check_rounding<i32>();
  check_rounding<i64>();
  check_rounding<f32>();
  check_rounding<f64>();
}

TEST_P(VectorTest, LongIntegersAndDoublesConvertAsScalarsDo) {
  const auto check = []<class From, class To>(void (*cast)(const From*, To*, int),
                                              const std::vector<From>& x) {
    std::vector<To> out(x.size());
    cast(x.data(), out.data(), x.size());
    for (std::size_t i = 0; i < x.size(); ++i)
      ASSERT_EQ(std::bit_cast<u64>(out[i]), std::bit_cast<u64>(static_cast<To>(x[i]))) << x[i];
  };
  std::vector<i64> integers = edge_values<i64>();
  std::vector<f64> doubles;
  for (int shift = 0; shift < 63; ++shift) {
    const i64 power = i64{1} << shift;
    // The last two are ties of a double, which round down and up.
    for (const i64 tie : {power, power + (power >> 53), power + 3 * (power >> 53)}) {
      for (const i64 size : {tie - 1, tie, tie + 1}) {
        integers.insert(integers.end(), {size, -size});
        const f64 below = static_cast<f64>(size) - 0.25;
        doubles.insert(doubles.end(), {below, -below, static_cast<f64>(size)});
      }
    }
  }
  check(all_ops().from_signed, integers);
  check(all_ops().from_unsigned, std::vector<u64>(integers.begin(), integers.end()));
  check(all_ops().truncate, doubles);
}

TEST_P(VectorTest, EveryFloat16Widens) {
  std::vector<F16> halves;
  for (int bits = 0; bits <= 0xffff; ++bits) halves.push_back({static_cast<u16>(bits)});
  std::vector<f32> wide(halves.size());
  all_ops().widen(halves.data(), wide.data(), halves.size());
  for (const F16 x : halves) ASSERT_EQ(ulps(wide[x.bits], value_of(x)), 0) << x.bits;
}

TEST_P(VectorTest, TailsTouchOnlyTheirLanes) {
  for (const int count : {1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 31, 32, 33, 63, 64, 65}) {
    SCOPED_TRACE(count);
    check_lanes<i8>(count);
    check_lanes<u16>(count);
    check_lanes<f32>(count);
    check_lanes<i64>(count);
  }
}

INSTANTIATE_TEST_SUITE_P(Builds, VectorTest, testing::ValuesIn(builds_of_each_width()),
                         [](const auto& info) { return std::string(info.param.name); });

}  // namespace
}  // namespace tilestitch::tile
