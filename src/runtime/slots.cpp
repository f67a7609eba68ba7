#include "runtime/slots.h"

#include <algorithm>
#include <utility>

#include "runtime/memory.h"

namespace tilestitch::runtime {
namespace {

/// Stops just above `kMostBytes`, so that a shape too large for any memory cannot wrap around.
Index capped_product(Index a, Index b) {
  Index product = 0;
  const bool overflow = __builtin_mul_overflow(a, b, &product);
  return overflow || product < 0 || product > kMostBytes ? kMostBytes + kAlignment : product;
}

}  // namespace

void Slots::begin(const Executable& executable, const Arguments& arguments) {
  slots_.assign(executable.slot_count, nullptr);
  spare_.clear();
  used_ = 0;
  next_number_ = 0;
  for (std::size_t i = 0; i < arguments.arrays.size(); ++i) {
    const ArrayRef& array = arguments.arrays[i];
    Buffer& buffer = blank(size_of(array.dtype), std::span(array.shape).first(array.rank));
    std::copy_n(array.strides.begin(), array.rank, buffer.strides.begin());
    buffer.data = static_cast<std::byte*>(array.data);
    buffer.is_argument = true;
    buffer.tracked = executable.signature.arrays[i].written;
    buffer.computed = false;
    slots_[i] = &buffer;
  }
}

Buffer& Slots::blank(int element_bytes, std::span<const Index> shape) {
  if (spare_.empty()) {
    if (used_ == buffers_.size()) buffers_.push_back(std::make_unique<Buffer>());
    spare_.push_back(buffers_[used_++].get());
  }
  Buffer& buffer = *spare_.back();
  spare_.pop_back();
  buffer.data = nullptr;
  buffer.block = nullptr;
  buffer.number = next_number_++;
  buffer.references = 1;
  buffer.element_bytes = element_bytes;
  buffer.rank = static_cast<int>(shape.size());
  buffer.fence = 0;
  for (int axis = 0; axis < buffer.rank; ++axis) buffer.shape[axis] = shape[axis];
  buffer.hazards.with_table(buffer.rank, [](auto& table, auto) { table.clear(); });
  return buffer;
}

Buffer& Slots::create(int element_bytes, std::span<const Index> shape) {
  Buffer& buffer = blank(element_bytes, shape);
  buffer.is_argument = false;
  buffer.tracked = true;
  buffer.computed = true;
  Index elements = 1;
  for (int axis = buffer.rank - 1; axis >= 0; --axis) {
    buffer.strides[axis] = elements;
    elements = capped_product(elements, buffer.shape[axis]);
  }
  const Index bytes = std::max<Index>(capped_product(elements, element_bytes), 1);
  buffer.bytes = counted_size(bytes);
  return buffer;
}

Buffer* Slots::replace(int slot, Buffer* buffer) {
  Buffer* old = std::exchange(slots_[slot], buffer);
  if (old == nullptr || --old->references > 0 || old->is_argument) return nullptr;
  spare_.push_back(old);
  return old;
}

}  // namespace tilestitch::runtime
