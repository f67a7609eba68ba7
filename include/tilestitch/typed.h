// Arguments and results as C++ has them: vectors, spans and numbers.
#pragma once

#include <bit>
#include <complex>
#include <concepts>
#include <cstdint>
#include <ranges>
#include <span>
#include <string>
#include <type_traits>
#include <vector>

#include "tilestitch/program.h"

namespace tilestitch {

template <class T>
concept NumberType =
    (std::integral<T> && sizeof(T) <= 8) || std::same_as<T, float> || std::same_as<T, double> ||
    std::same_as<T, std::complex<float>> || std::same_as<T, std::complex<double>>;

template <class Range>
concept NumberRange = std::ranges::contiguous_range<Range> && std::ranges::sized_range<Range> &&
    NumberType<std::ranges::range_value_t<Range>>;

template <NumberType T>
constexpr DType dtype_for() {
  if constexpr (std::same_as<T, bool>) {
    return DType::Bool;
  } else if constexpr (std::integral<T>) {
    const DType narrowest = std::is_signed_v<T> ? DType::Int8 : DType::UInt8;
    return static_cast<DType>(static_cast<int>(narrowest) + std::countr_zero(sizeof(T)));
  } else if constexpr (std::floating_point<T>) {
    return sizeof(T) == 4 ? DType::Float32 : DType::Float64;
  } else {
    return sizeof(T) == 8 ? DType::Complex64 : DType::Complex128;
  }
}

/// Borrows the elements as a C-ordered array. It is read-only if they are `const`.
template <NumberRange Range>
requires std::ranges::borrowed_range<Range> ArrayRef
array_ref(Range&& elements, const std::vector<std::int64_t>& shape) {
  using Element = std::remove_reference_t<std::ranges::range_reference_t<Range>>;
  using Plain = std::remove_const_t<Element>;
  ArrayRef array =
      ArrayRef::dense(const_cast<Plain*>(std::ranges::data(elements)), dtype_for<Plain>(), shape);
  array.writable = !std::is_const_v<Element>;
  std::int64_t size = 1;
  for (const std::int64_t length : shape) size = length < 0 || size < 0 ? -1 : size * length;
  if (size != std::ranges::ssize(elements)) {
    throw Error(ErrorKind::Value, "the shape is not that of " +
                                      std::to_string(std::ranges::size(elements)) + " elements");
  }
  return array;
}

/// The first element, for code that follows the strides itself. Throws unless `T` is of the array's
/// dtype, and is `const` if the array is read-only.
template <class T>
requires NumberType<std::remove_const_t<T>> T* data_of(const ArrayRef& array) {
  if (constexpr DType kWanted = dtype_for<std::remove_const_t<T>>(); array.dtype != kWanted) {
    throw Error(ErrorKind::Type, "the array holds " + std::string(name_of(array.dtype)) + ", not " +
                                     std::string(name_of(kWanted)));
  }
  if (!std::is_const_v<T> && !array.writable) {
    throw Error(ErrorKind::Value, "the array is read-only; ask for const elements");
  }
  return static_cast<T*>(array.data);
}

/// All the elements. The array must also be in C order with no gaps, and on the host.
template <class T>
std::span<T> span_of(const ArrayRef& array) {
  T* const first = data_of<T>(array);
  if (array.gpu) throw Error(ErrorKind::Value, "the array is on a GPU");
  std::int64_t size = 1;
  bool is_dense = true;
  for (int axis = array.rank - 1; axis >= 0; --axis) {
    is_dense = is_dense && (array.shape[axis] <= 1 || array.strides[axis] == size);
    size *= array.shape[axis];
  }
  if (!is_dense && size > 0) {
    throw Error(ErrorKind::Value, "the array is not contiguous; use data_of and its strides");
  }
  return {first, static_cast<std::size_t>(size)};
}

/// The span lasts as long as the result does.
template <class T>
std::span<T> span_of(const Result& result) {
  const auto* array = std::get_if<Array>(&result);
  if (array == nullptr) throw Error(ErrorKind::Type, "the result is a scalar; use number_of");
  return span_of<T>(static_cast<const ArrayRef&>(*array));
}

template <class T>
std::span<T> span_of(const Array& array) {
  return span_of<T>(static_cast<const ArrayRef&>(array));
}

/// Converts as `Scalar::of_integer` and its like do, so it throws where an integer would change.
template <NumberType T>
Scalar scalar_for(T number, DType dtype = dtype_for<T>()) {
  if constexpr (std::integral<T>) {
    if (std::is_signed_v<T> && dtype == DType::UInt64 && static_cast<std::int64_t>(number) < 0) {
      return Scalar::of_real(static_cast<double>(number), dtype);  // It throws.
    }
    return Scalar::of_integer(number, dtype);
  } else {
    return Scalar::of_complex(std::real(number), std::imag(number), dtype);
  }
}

template <NumberType T>
T number_of(const Result& result) {
  const auto* given = std::get_if<Scalar>(&result);
  if (given == nullptr) throw Error(ErrorKind::Type, "the result is an array; use span_of");
  constexpr DType kWanted = dtype_for<T>();
  const Scalar number = is_inexact(given->dtype)
                            ? Scalar::of_complex(given->real, given->imag, kWanted)
                        : given->dtype == DType::UInt64
                            ? scalar_for(static_cast<std::uint64_t>(given->integer), kWanted)
                            : scalar_for(given->integer, kWanted);
  if constexpr (std::integral<T>) {
    return static_cast<T>(number.integer);
  } else if constexpr (std::floating_point<T>) {
    return static_cast<T>(number.real);
  } else {
    return static_cast<T>(std::complex<double>(number.real, number.imag));
  }
}

/// Runs a program on any mixture of numbers, `ArrayRef`s, and vectors or spans, which have one
/// axis. A number is converted to its parameter's dtype.
template <class... Given>
std::vector<Result> run_with(const Program& program, const RunOptions& options, Given&&... given) {
  std::vector<ArrayRef> arrays;
  std::vector<Scalar> scalars;
  [[maybe_unused]] const auto add = [&]<class T>(T& argument) {
    using Plain = std::remove_const_t<T>;
    if constexpr (NumberType<Plain>) {
      const std::vector<ScalarParameter>& declared = program.signature().scalars;
      const bool is_declared = scalars.size() < declared.size();
      scalars.push_back(
          scalar_for(argument, is_declared ? declared[scalars.size()].dtype : dtype_for<Plain>()));
    } else if constexpr (std::same_as<Plain, Scalar>) {
      scalars.push_back(argument);
    } else if constexpr (std::derived_from<Plain, ArrayRef>) {
      arrays.push_back(argument);
    } else {
      arrays.push_back(array_ref(argument, {std::ranges::ssize(argument)}));
    }
  };
  (add(given), ...);
  return program.run({arrays, scalars}, options);
}

}  // namespace tilestitch
