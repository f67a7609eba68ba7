#include "program/constant.h"

#include <algorithm>
#include <cstring>
#include <new>
#include <numeric>
#include <vector>

#include "program/tree.h"

namespace tilestitch {
namespace {

constexpr std::align_val_t kAlignment{Tree::kAlignment};
/// A smaller one is copied, so that most programs do not depend on their file once loaded.
constexpr std::size_t kSmallestBorrowed = 1 << 16;

/// The axes from the slowest to the fastest.
std::vector<int> axis_order(const ArrayParameter& parameter) {
  std::vector<int> order(parameter.shape.size());
  std::iota(order.begin(), order.end(), 0);
  if (const auto unit = parameter.layout.unit_axis; unit && !parameter.layout.dense) {
    std::rotate(order.begin() + *unit, order.begin() + *unit + 1, order.end());
  }
  return order;
}

/// Absent if a length is negative, or if the strides would overflow.
std::optional<std::int64_t> size_in_bytes(DType dtype, std::span<const std::int64_t> shape) {
  std::int64_t bytes = size_of(dtype);
  for (const std::int64_t length : shape) {
    if (length < 0 || __builtin_mul_overflow(bytes, std::max<std::int64_t>(length, 1), &bytes)) {
      return std::nullopt;
    }
  }
  return std::ranges::count(shape, 0) > 0 ? 0 : bytes;
}

/// It has no memory yet.
Array laid_out(const ArrayParameter& parameter, std::span<const std::int64_t> shape) {
  Array array;
  array.dtype = parameter.dtype;
  array.writable = false;
  array.rank = static_cast<int>(shape.size());
  std::ranges::copy(shape, array.shape.begin());
  const std::vector<int> order = axis_order(parameter);
  std::int64_t stride = 1;
  for (auto axis = order.rbegin(); axis != order.rend(); ++axis) {
    array.strides[*axis] = stride;
    stride *= std::max<std::int64_t>(shape[*axis], 1);
  }
  return array;
}

Array allocate(const ArrayParameter& parameter, std::span<const std::int64_t> shape) {
  Array array = laid_out(parameter, shape);
  array.data = operator new(size_in_bytes(array.dtype, shape).value(), kAlignment);
  array.owner.reset(array.data, [](void* data) { operator delete(data, kAlignment); });
  return array;
}

/// Copies the elements that `axes` reach from `from`, and gives the end of the copy.
char* gather(const ArrayRef& source, std::span<const int> axes, const char* from, char* to) {
  const std::int64_t size = size_of(source.dtype);
  if (axes.empty()) return std::copy_n(from, size, to);
  const std::int64_t length = source.shape[axes[0]];
  const std::int64_t stride = source.strides[axes[0]];
  if (axes.size() == 1 && stride == 1) return std::copy_n(from, length * size, to);
  for (std::int64_t i = 0; i < length; ++i) {
    to = gather(source, axes.subspan(1), from + i * stride * size, to);
  }
  return to;
}

}  // namespace

Constant Constant::copy_of(const Signature& signature, int parameter, const ArrayRef& source) {
  const ArrayParameter& declared = signature.arrays[parameter];
  Constant constant{parameter, allocate(declared, std::span(source.shape).first(source.rank))};
  if (!constant.bytes().empty()) {
    gather(source, axis_order(declared), static_cast<const char*>(source.data),
           static_cast<char*>(constant.array.data));
  }
  return constant;
}

Constant Constant::from_bytes(const Signature& signature, int parameter,
                              std::span<const std::int64_t> shape, std::string_view bytes,
                              const std::shared_ptr<void>& owner) {
  const ArrayParameter& declared = signature.arrays[parameter];
  const auto suits = [](Dim dim, std::int64_t length) { return dim.value_or(length) == length; };
  if (declared.written || !std::ranges::equal(declared.shape, shape, suits) ||
      size_in_bytes(declared.dtype, shape) != std::ssize(bytes)) {
    throw FormatError("a stored array does not match its parameter");
  }
  if (owner && bytes.size() >= kSmallestBorrowed &&
      reinterpret_cast<std::uintptr_t>(bytes.data()) % Tree::kAlignment == 0) {
    Constant borrowed{parameter, laid_out(declared, shape)};
    borrowed.array.data = const_cast<char*>(bytes.data());
    borrowed.array.owner = owner;
    return borrowed;
  }
  Constant constant{parameter, allocate(declared, shape)};
  std::ranges::copy(bytes, static_cast<char*>(constant.array.data));
  return constant;
}

std::string_view Constant::bytes() const {
  const auto size = size_in_bytes(array.dtype, std::span(array.shape).first(array.rank));
  return {static_cast<const char*>(array.data), static_cast<std::size_t>(size.value())};
}

}  // namespace tilestitch
