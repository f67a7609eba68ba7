#include "program/arguments.h"

#include <algorithm>
#include <string>
#include <vector>

#include "program/limits.h"
#include "program/overlap.h"
#include "tilestitch/errors.h"

namespace tilestitch {
namespace {

using std::to_string;

[[noreturn]] void refuse(ErrorKind kind, const std::string& name, const std::string& problem) {
  throw Error(kind, "argument " + name + " " + problem);
}

[[noreturn]] void refuse_write(const ArrayParameter& parameter, const std::string& problem) {
  const std::string place = parameter.written_at.empty() ? "" : parameter.written_at + ": ";
  throw Error(ErrorKind::Value, place + "argument " + parameter.name + " " + problem);
}

void check_count(const char* what, std::size_t expected, std::size_t given) {
  if (given == expected) return;
  throw Error(ErrorKind::Type, "the program takes " + to_string(expected) + " " + what +
                                   " arguments, but was given " + to_string(given));
}

void check_dtype(const std::string& name, DType expected, DType given) {
  if (given == expected) return;
  refuse(ErrorKind::Type, name,
         "is " + std::string(name_of(given)) + ", but the program was compiled for " +
             std::string(name_of(expected)));
}

void check_shape(const ArrayParameter& parameter, const ArrayRef& array) {
  if (array.rank != std::ssize(parameter.shape)) {
    refuse(ErrorKind::Value, parameter.name,
           "has " + to_string(array.rank) + " axes, but the program was compiled for " +
               to_string(parameter.shape.size()));
  }
  for (int axis = 0; axis < array.rank; ++axis) {
    const std::int64_t length = array.shape[axis];
    const Dim expected = parameter.shape[axis];
    if (length > kLongestAxis) {
      refuse(ErrorKind::Value, parameter.name,
             "has length " + to_string(length) + " on axis " + to_string(axis) +
                 ", but the limit is 2**48");
    }
    if (length >= 0 && length == expected.value_or(length)) continue;
    refuse(ErrorKind::Value, parameter.name,
           "has length " + to_string(length) + " on axis " + to_string(axis) +
               (expected ? ", but the program was compiled for " + to_string(*expected)
                         : ", but a length cannot be negative"));
  }
}

bool is_dense(const ArrayRef& array) {
  std::int64_t stride = 1;
  for (int axis = array.rank - 1; axis >= 0; --axis) {
    if (array.shape[axis] > 1 && array.strides[axis] != stride) return false;
    stride *= array.shape[axis];
  }
  return true;
}

void check_memory(const ArrayParameter& parameter, const ArrayRef& array) {
  if (array.data == nullptr) refuse(ErrorKind::Value, parameter.name, "has elements but no data");
  const auto misalignment = static_cast<std::uintptr_t>(size_of(part_of(array.dtype)) - 1);
  if ((reinterpret_cast<std::uintptr_t>(array.data) & misalignment) != 0) {
    refuse(ErrorKind::Value, parameter.name,
           "is not aligned for " + std::string(name_of(array.dtype)) + "; pass a copy");
  }
  if (parameter.layout.dense) {
    if (is_dense(array)) return;
    refuse(ErrorKind::Value, parameter.name,
           "is not C-contiguous, but the program was compiled for an array that is");
  }
  const std::optional<int> axis = parameter.layout.unit_axis;
  if (axis && array.shape[*axis] > 1 && array.strides[*axis] != 1) {
    refuse(ErrorKind::Value, parameter.name,
           "has stride " + to_string(array.strides[*axis]) + " on axis " + to_string(*axis) +
               ", but the program was compiled for stride 1");
  }
  if (parameter.written && overlaps_itself(array)) {
    refuse_write(parameter,
                 "is written, but its elements overlap each other in memory; pass a copy");
  }
}

/// Sweeps the arrays in address order, so that only those whose extents meet are compared.
void check_overlap(const Signature& signature, std::span<const ArrayRef> arrays) {
  struct Placed {
    Extent extent;
    std::size_t index;
  };
  std::vector<Placed> placed;
  placed.reserve(arrays.size());
  for (std::size_t i = 0; i < arrays.size(); ++i) {
    if (!is_empty(arrays[i])) placed.push_back({extent_of(arrays[i]), i});
  }
  std::sort(placed.begin(), placed.end(),
            [](const Placed& a, const Placed& b) { return a.extent.begin < b.extent.begin; });
  for (auto a = placed.begin(); a != placed.end(); ++a) {
    for (auto b = a + 1; b != placed.end() && b->extent.begin < a->extent.end; ++b) {
      const ArrayParameter* written = &signature.arrays[a->index];
      const ArrayParameter* other = &signature.arrays[b->index];
      if (!written->written) std::swap(written, other);
      if (!written->written || !share_memory(arrays[a->index], arrays[b->index])) continue;
      refuse_write(*written,
                   "is written, but overlaps argument " + other->name + " in memory; pass a copy");
    }
  }
}

}  // namespace

void check_arguments(const Signature& signature, const Arguments& arguments) {
  check_count("array", signature.arrays.size(), arguments.arrays.size());
  check_count("scalar", signature.scalars.size(), arguments.scalars.size());
  for (std::size_t i = 0; i < arguments.scalars.size(); ++i) {
    check_dtype(signature.scalars[i].name, signature.scalars[i].dtype, arguments.scalars[i].dtype);
  }
  bool any_written = false;
  for (std::size_t i = 0; i < arguments.arrays.size(); ++i) {
    const ArrayParameter& parameter = signature.arrays[i];
    const ArrayRef& array = arguments.arrays[i];
    check_dtype(parameter.name, parameter.dtype, array.dtype);
    check_shape(parameter, array);
    if (parameter.written && !array.writable) {
      refuse_write(parameter, "is read-only, but the program writes it");
    }
    if (!is_empty(array)) check_memory(parameter, array);
    any_written |= parameter.written;
  }
  if (any_written && arguments.arrays.size() > 1) check_overlap(signature, arguments.arrays);
}

}  // namespace tilestitch
