#include "runtime/results.h"

#include <bit>
#include <cmath>
#include <cstring>
#include <limits>

#include "runtime/pool.h"

namespace tilestitch::runtime {
namespace {

template <class T>
T load(const void* data) {
  T value;
  std::memcpy(&value, data, sizeof value);
  return value;
}

double widen_float16(std::uint16_t bits) {
  const int exponent = bits >> 10 & 31;
  const int fraction = bits & 1023;
  double magnitude = std::ldexp(fraction + 1024, exponent - 25);
  if (exponent == 0) magnitude = std::ldexp(fraction, -24);
  if (exponent == 31) {
    using Limits = std::numeric_limits<double>;
    magnitude = fraction == 0 ? Limits::infinity() : Limits::quiet_NaN();
  }
  return bits >> 15 != 0 ? -magnitude : magnitude;
}

/// Views of one block share its owner.
std::shared_ptr<void> owner_of(const ReturnedView& view, std::span<const Returned> returned,
                               const std::vector<Result>& earlier, Pool& pool) {
  if (Memory& memory = pool.block(view.memory).memory) return std::move(memory);
  for (std::size_t i = 0; i < earlier.size(); ++i) {
    const auto* array = std::get_if<Array>(&earlier[i]);
    if (array && std::get<ReturnedView>(returned[i]).memory == view.memory) return array->owner;
  }
  throw InternalError("a result has no memory");
}

void set_view(Array& array, const ReturnedView& view, void* base) {
  array.rank = view.rank;
  array.shape = view.shape;
  array.strides = view.strides;
  const bool empty = std::count(view.shape.begin(), view.shape.begin() + view.rank, 0) > 0;
  array.data = empty ? base : static_cast<std::byte*>(base) + view.offset * size_of(array.dtype);
}

}  // namespace

Scalar load_scalar(const void* data, DType dtype) {
  switch (dtype) {
    case DType::Bool: return Scalar::of_integer(load<std::uint8_t>(data) != 0 ? 1 : 0, dtype);
    case DType::Int8: return Scalar::of_integer(load<std::int8_t>(data), dtype);
    case DType::Int16: return Scalar::of_integer(load<std::int16_t>(data), dtype);
    case DType::Int32: return Scalar::of_integer(load<std::int32_t>(data), dtype);
    case DType::UInt8: return Scalar::of_integer(load<std::uint8_t>(data), dtype);
    case DType::UInt16: return Scalar::of_integer(load<std::uint16_t>(data), dtype);
    case DType::UInt32: return Scalar::of_integer(load<std::uint32_t>(data), dtype);
    case DType::Int64:
    case DType::UInt64: return Scalar::of_integer(load<std::int64_t>(data), dtype);
    case DType::Float16: return Scalar::of_real(widen_float16(load<std::uint16_t>(data)), dtype);
    case DType::BFloat16:
      return Scalar::of_real(std::bit_cast<float>(std::uint32_t{load<std::uint16_t>(data)} << 16),
                             dtype);
    case DType::Float32: return Scalar::of_real(load<float>(data), dtype);
    case DType::Float64: return Scalar::of_real(load<double>(data), dtype);
    case DType::Complex64:
    case DType::Complex128: break;  // The runtime sees their parts.
  }
  throw InternalError("a result has no dtype");
}

std::vector<Result> collect_results(const Signature& signature, const Arguments& arguments,
                                    std::span<const Returned> returned, Pool& pool) {
  std::vector<Result> results;
  results.reserve(returned.size());
  for (std::size_t i = 0; i < returned.size(); ++i) {
    const ResultType& type = signature.results[i];
    if (const auto* word = std::get_if<Word>(&returned[i])) {
      results.emplace_back(
          Scalar{type.dtype, {std::bit_cast<Index>(*word)}});  // Also a real's bits.
      continue;
    }
    const auto* view = std::get_if<ReturnedView>(&returned[i]);
    if (view == nullptr) throw InternalError("the control program left a result unset");
    Array array;
    array.dtype = type.dtype;
    if (view->memory < std::ssize(arguments.arrays)) {
      const ArrayRef& argument = arguments.arrays[view->memory];
      array.argument = static_cast<int>(view->memory);
      array.writable = argument.writable;
      set_view(array, *view, argument.data);
    } else if (std::byte* base = pool.block(view->memory).memory.get(); base && !type.rank) {
      set_view(array, *view, base);
    } else {
      array.owner = owner_of(*view, returned, results, pool);
      set_view(array, *view, array.owner.get());
    }
    if (type.rank) {
      results.emplace_back(std::move(array));
    } else {
      results.emplace_back(load_scalar(array.data, type.dtype));
    }
  }
  return results;
}

}  // namespace tilestitch::runtime
