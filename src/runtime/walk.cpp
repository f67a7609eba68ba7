#include "runtime/walk.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <type_traits>
#include <utility>

#include "runtime/pool.h"

namespace tilestitch::runtime {
namespace {

constexpr unsigned kCallsBetweenPauses = 256;
constexpr std::array<Index, kMaxRank> kNoExtents{};

}  // namespace

void WalkState::set_scalars(const Arguments& arguments) {
  scalars.resize(arguments.scalars.size());
  for (std::size_t i = 0; i < scalars.size(); ++i) {
    std::memcpy(&scalars[i], &arguments.scalars[i].integer, sizeof(Word));
  }
}

/// Adapts a member function to the control program's table.
template <class Return, class... Parameters, Return (Walk::*Method)(Parameters...)>
struct Walk::Service<Method> {
  static Return call(abi::Control* control, Parameters... parameters) noexcept {
    auto& self = static_cast<Walk&>(*control);
    try {
      if (!self.exception_) return (self.*Method)(parameters...);
    } catch (...) {
      self.exception_ = std::current_exception();
    }
    if constexpr (std::is_pointer_v<Return>) {
      return kNoExtents.data();
    } else {
      return Return();
    }
  }
};

Walk::Walk(const Executable& executable, const Arguments& arguments, WalkState& state, Ranks* ranks)
    : abi::ExchangeControl{{.scalars = state.scalars.data(),
                            .shape = Service<&Walk::shape_of>::call,
                            .strides = Service<&Walk::strides_of>::call,
                            .allocate = Service<&Walk::allocate_buffer>::call,
                            .release = Service<&Walk::release_slot>::call,
                            .rebind = Service<&Walk::rebind_slots>::call,
                            .emit = Service<&Walk::emit_grid>::call,
                            .read = Service<&Walk::read_element>::call,
                            .fail = Service<&Walk::raise_error>::call,
                            .proceed = Service<&Walk::on_pause>::call,
                            .return_view = Service<&Walk::set_view>::call,
                            .return_scalar = Service<&Walk::set_scalar>::call},
                           Service<&Walk::emit_exchange>::call},
      executable_(executable),
      arguments_(arguments),
      state_(state),
      ranks_(ranks) {}

bool Walk::walk() {
  state_.slots.begin(executable_, arguments_);
  state_.returned.assign(executable_.signature.results.size(), {});
  if (ranks_ != nullptr) ranks_->begin_walk();
  const abi::Status status = executable_.control(this);
  if (exception_) std::rethrow_exception(exception_);
  return status == abi::Status::Ok;
}

bool Walk::tick() { return ++calls_ % kCallsBetweenPauses != 0 || on_pause(); }

void Walk::store(int slot, Buffer* buffer) {
  if (Buffer* freed = state_.slots.replace(slot, buffer)) on_free(*freed);
}

bool Walk::allocate_buffer(int slot, int origin, int element_bytes, int rank,
                           const Index* extents) {
  Buffer& buffer = state_.slots.create(element_bytes, {extents, static_cast<std::size_t>(rank)});
  store(slot, &buffer);
  return on_allocate(buffer, executable_.origins.at(origin)) && tick();
}

void Walk::rebind_slots(int count, const int* targets, const int* sources) {
  state_.moving.clear();
  for (const int source : std::span(sources, count)) {
    Buffer* buffer = state_.slots.peek(source);
    if (buffer != nullptr) ++buffer->references;
    state_.moving.push_back(buffer);
  }
  for (int i = 0; i < count; ++i) store(targets[i], state_.moving[i]);
}

bool Walk::emit_grid(const abi::Grid* grid) {
  grid_sweeps_ = std::exchange(sweeps, nullptr);
  if (grid->tiles <= 0) return tick();
  for (const abi::Access& access : std::span(grid->kernel->accesses, grid->kernel->access_count)) {
    if (access.write) state_.slots[grid->slots[access.buffer]].computed = true;
  }
  return on_grid(*grid) && tick();
}

bool Walk::emit_exchange(const abi::Exchange* what) {
  if (ranks_ != nullptr) return ranks_->emit(*this, *what, executable_.signature);
  state_.slots[what->slots[abi::kTarget]].computed = true;
  return tick();
}

bool Walk::read_element(int slot, const Index* index, void* out) {
  Buffer& buffer = state_.slots[slot];
  Index offset = 0;
  for (int axis = 0; axis < buffer.rank; ++axis) {
    if (index[axis] < 0 || index[axis] >= buffer.shape[axis]) {
      std::memset(out, 0, buffer.element_bytes);
      return tick();
    }
    offset += index[axis] * buffer.strides[axis];
  }
  offset *= buffer.element_bytes;
  const auto* given = static_cast<const std::byte*>(
      buffer.computed ? nullptr : readable_->arrays[buffer.number].data);
  const std::byte* element = given ? given + offset : on_computed_read(buffer, index, offset);
  if (element == nullptr) return false;
  if (given != nullptr && guards_ != nullptr) {
    guards_->add(static_cast<int>(buffer.number), given, offset, buffer.element_bytes);
  }
  copy_element(out, element, buffer.element_bytes);
  return tick();
}

void Walk::raise_error(Index error, const Index* values) {
  on_error(error_at(executable_.errors.at(error), values));
}

void Walk::set_view(int result, int slot, Index offset, int rank, const Index* extents,
                    const Index* steps) {
  Buffer& buffer = state_.slots[slot];
  ++buffer.references;
  auto& view = state_.returned[result].emplace<ReturnedView>();
  view.memory = buffer.block != nullptr ? buffer.block->number : buffer.number;
  view.offset = offset;
  view.rank = rank;
  std::copy_n(extents, rank, view.shape.begin());
  std::copy_n(steps, rank, view.strides.begin());
}

}  // namespace tilestitch::runtime
