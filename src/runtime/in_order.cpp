#include "runtime/in_order.h"

#include <cstring>
#include <vector>

namespace tilestitch::runtime {

using abi::Index;

InOrder::InOrder(Ranks* ranks, const Signature& signature)
    : abi::Control{.shape = [](abi::Control* c, int s) { return buffer_in(c, s).shape.data(); },
                   .strides = [](abi::Control* c, int s) { return buffer_in(c, s).strides.data(); },
                   .emit = run_grid,
                   .read = read_element},
      ranks_(ranks),
      signature_(signature) {}

void InOrder::run(int site, Index grain, std::span<const ArrayRef> buffers,
                  std::span<const Index> values) {
  static constexpr std::array kSlots{0, 1, 2, 3, 4};
  buffers_ = buffers;
  ranks_->emit(*this, {site, 0, grain, kSlots.data(), values.data()}, signature_);
  ranks_->progress(Activity::Idle);
}

const ArrayRef& InOrder::buffer_in(abi::Control* control, int slot) {
  return static_cast<InOrder&>(*control).buffers_[slot];
}

bool InOrder::read_element(abi::Control* control, int slot, const Index* index, void* out) {
  const ArrayRef& array = buffer_in(control, slot);
  Index offset = 0;
  for (int axis = 0; axis < array.rank; ++axis) offset += index[axis] * array.strides[axis];
  const int bytes = size_of(array.dtype);
  std::memcpy(out, static_cast<const std::byte*>(array.data) + offset * bytes, bytes);
  return true;
}

bool InOrder::run_grid(abi::Control* control, const abi::Grid* grid) {
  std::vector<void*> addresses;
  for (const int slot : std::span(grid->slots, grid->kernel->buffer_count)) {
    addresses.push_back(buffer_in(control, slot).data);
  }
  for (Index tile = 0; tile < grid->tiles;) {
    TaskContext context{};
    grid->kernel->run(tile, grid->parameters, addresses.data(), &context);
    if (context.error) std::rethrow_exception(context.error);
    if (context.awaited) {
      static_cast<InOrder&>(*control).ranks_->sit_out(*context.awaited);
    } else {
      ++tile;
    }
  }
  return true;
}

}  // namespace tilestitch::runtime
