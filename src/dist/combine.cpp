#include "dist/combine.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <type_traits>

#include "tileops/elementwise.h"

namespace tilestitch::dist {
namespace {

using abi::Index;

/// Terms are taken so many elements at a time, which stay in the first cache.
constexpr Index kStretch = 1024;

/// `out` may be `a`.
template <class T>
void combine_pair(Combine combine, const T* a, const T* b, Index length, T* out) {
  // Integers wrap.
  using Ring = std::conditional_t<std::is_integral_v<T>,
                                  std::conditional_t<sizeof(T) == 8, std::uint64_t, unsigned>, T>;
  const auto each = [&](auto operation) {
    for (Index i = 0; i < length; ++i) out[i] = static_cast<T>(operation(a[i], b[i]));
  };
  // A NaN on either side wins.
  switch (combine) {
    case Combine::Sum: return each([](T x, T y) { return Ring(x) + Ring(y); });
    case Combine::Prod: return each([](T x, T y) { return Ring(x) * Ring(y); });
    case Combine::Max: return each([](T x, T y) { return x >= y || x != x ? x : y; });
    case Combine::Min: return each([](T x, T y) { return x <= y || x != x ? x : y; });
  }
}

template <class Stored, class Wide = Stored>
void combine_as(Combine combine, std::span<const Term> terms, Index length, std::byte* out) {
  constexpr bool kWidens = !std::is_same_v<Stored, Wide>;
  std::array<Wide, kStretch> wide_total;
  std::array<Wide, kStretch> gathered;
  for (Index first = 0; first < length; first += kStretch) {
    const Index count = std::min(kStretch, length - first);
    const auto dense = [&](const Term& term, Wide* spare) -> const Wide* {
      const auto* elements = reinterpret_cast<const Stored*>(term.data) + first * term.step;
      if constexpr (!kWidens) {
        if (term.step == 1) return elements;
      }
      for (Index i = 0; i < count; ++i) spare[i] = tile::load(elements + i * term.step);
      return spare;
    };
    Stored* result = reinterpret_cast<Stored*>(out) + first;
    Wide* total = kWidens ? wide_total.data() : reinterpret_cast<Wide*>(result);
    const Wide* so_far = dense(terms[0], total);
    for (const Term& term : terms.subspan(1)) {
      combine_pair(combine, so_far, dense(term, gathered.data()), count, total);
      so_far = total;
    }
    if constexpr (kWidens) {
      for (Index i = 0; i < count; ++i) tile::store(result + i, tile::cast<Stored>(so_far[i]));
    } else if (so_far != total) {
      std::copy_n(so_far, count, result);
    }
  }
}

}  // namespace

void combine_row(Combine combine, DType dtype, std::span<const Term> terms, Index length,
                 std::byte* out) {
  if (dtype == DType::Bool) {
    combine = combine == Combine::Sum || combine == Combine::Max ? Combine::Max : Combine::Min;
  }
  const auto routine = [&] {
    switch (dtype) {
      case DType::Int8: return combine_as<std::int8_t>;
      case DType::Int16: return combine_as<std::int16_t>;
      case DType::Int32: return combine_as<std::int32_t>;
      case DType::Int64: return combine_as<std::int64_t>;
      case DType::UInt16: return combine_as<std::uint16_t>;
      case DType::UInt32: return combine_as<std::uint32_t>;
      case DType::UInt64: return combine_as<std::uint64_t>;
      case DType::Float16: return combine_as<tile::F16, float>;
      case DType::BFloat16: return combine_as<tile::BF16, float>;
      case DType::Float32: return combine_as<float>;
      case DType::Float64: return combine_as<double>;
      default: return combine_as<std::uint8_t>;
    }
  }();
  routine(combine, terms, length, out);
}

}  // namespace tilestitch::dist
