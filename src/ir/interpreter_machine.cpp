#include "ir/interpreter_machine.h"

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <cstring>

#include "ir/evaluate.h"
#include "ir/printer.h"
#include "os/memory.h"
#include "program/limits.h"

namespace tilestitch::ir {
namespace {

static_assert(std::endian::native == std::endian::little);

/// New memory is NaN or -1 throughout, so that reading it by mistake shows.
constexpr int kPoison = 0xff;
constexpr std::size_t kPoisonedOfReservation = 4096;

template <class T>
T& grown_at(std::vector<T>& items, int id) {
  if (id >= std::ssize(items)) items.resize(id + 1);
  return items[id];
}

Array new_array(DType dtype, const std::vector<i64>& shape) {
  double bytes = size_of(dtype);
  for (const i64 length : shape) bytes *= static_cast<double>(length);
  const auto size = static_cast<std::size_t>(std::clamp(bytes, 1.0, 0x1p62));
  Array array;
  const bool is_reserved = size == kReservedBytes;
  if (!is_reserved) {
    array.owner.reset(std::malloc(size), std::free);
  } else if (std::byte* const reserved = os::reserve(kReservedBytes)) {
    array.owner.reset(reserved, [](void* data) { os::unmap(data, kReservedBytes); });
  }
  if (!array.owner) {
    throw Error(ErrorKind::Memory, "cannot allocate " + std::to_string(size) + " bytes");
  }
  array.data = std::memset(array.owner.get(), kPoison, is_reserved ? kPoisonedOfReservation : size);
  array.dtype = dtype;
  array.rank = static_cast<int>(shape.size());
  std::uint64_t stride = 1;
  for (int axis = array.rank; axis-- > 0; stride *= shape[axis]) {
    array.shape[axis] = shape[axis];
    array.strides[axis] = static_cast<i64>(stride);
  }
  return array;
}

}  // namespace

Machine::Machine(const Function& function, const Arguments& arguments) : arguments_(arguments) {
  for (const Buffer* buffer : function.arguments) {
    grown_at(buffers_, buffer->id).array =
        Array{arguments.arrays[buffer->argument], nullptr, buffer->argument};
  }
}

void Machine::bind(const Var* var, Scalar value) {
  grown_at(variables_, var->id) = value;
  ++version_;
}

Scalar Machine::value(Expr e) {
  if (e->op == Op::Const) return e->value;
  if (e->op == Op::Var) return variable(*e->var);
  if (const Memo& memo = grown_at(memos_, e->id); memo.version == version_) return memo.value;
  const Scalar result = compute(e);
  memos_[e->id] = {result, version_};
  return result;
}

Scalar Machine::value_for_let(Expr e) {
  forgives_range_ = !boxes_;
  const Scalar result = value(e);
  forgives_range_ = false;
  return result;
}

Scalar Machine::compute(Expr e) {
  if (e->op == Op::Load) return load(e);
  if (e->op == Op::Stride) return Scalar::of_integer(array_in(e->buffer).strides[e->value.integer]);
  if (e->op == Op::Sum) {
    auto total = static_cast<std::uint64_t>(e->value.integer);
    for (std::size_t i = 0; i < e->args.size(); ++i) {
      total += static_cast<std::uint64_t>(integer(e->args[i])) * e->factors[i];
    }
    return Scalar::of_integer(static_cast<i64>(total));
  }
  std::array<Scalar, 3> operands;
  for (std::size_t i = 0; i < e->args.size(); ++i) operands[i] = value(e->args[i]);
  return evaluate(e->op, e->dtype, {operands.data(), e->args.size()});
}

Scalar Machine::variable(const Var& var) const {
  if (var.kind == Var::Kind::Scalar) {
    return evaluate(Op::Cast, var.expr->dtype, arguments_.scalars.subspan(var.argument, 1));
  }
  if (var.kind == Var::Kind::Size) {
    return Scalar::of_integer(arguments_.arrays[var.argument].shape[var.axis]);
  }
  return variables_.at(var.id);
}

Scalar Machine::load(Expr e) {
  std::uint64_t bits = 0;
  if (const std::byte* source = address(e, false)) std::memcpy(&bits, source, size_of(e->dtype));
  return from_bits(bits, e->dtype);
}

void Machine::store(Expr target, Scalar value) {
  const std::uint64_t bits = bits_of(value);
  std::memcpy(address(target, true), &bits, size_of(target->dtype));
  ++version_;
}

const Array& Machine::array_in(const Buffer* buffer) {
  const std::optional<Array>& array = grown_at(buffers_, buffer->id).array;
  if (!array) throw InternalError("the buffer '" + buffer->name + "' has no memory");
  return *array;
}

std::byte* Machine::address(Expr element, bool write) {
  i64 offset = 0;
  for (std::size_t axis = 0; axis < element->args.size(); ++axis) {
    const i64 index = integer(element->args[axis]);
    const Array& array = array_in(element->buffer);
    if (index < 0 || index >= array.shape[axis]) {
      if (forgives_range_) return nullptr;
      throw InternalError("index " + std::to_string(index) + " is out of range in " +
                          to_string(element));
    }
    offset += index * array.strides[axis];
  }
  if (boxes_) require_claimed(element, write);
  return static_cast<std::byte*>(array_in(element->buffer).data) + offset * size_of(element->dtype);
}

void Machine::require_claimed(Expr element, bool write) {
  const auto covers = [&](const Box& box) {
    if (box.buffer != element->buffer || (write && !box.write)) return false;
    for (std::size_t axis = 0; axis < box.axes.size(); ++axis) {
      const i64 index = integer(element->args[axis]);
      if (index < box.axes[axis].low || index > box.axes[axis].high) return false;
    }
    return true;
  };
  const bool claimed =
      buffers_[element->buffer->id].is_scratch || std::ranges::any_of(*boxes_, covers);
  if (const std::optional<int> argument = array_in(element->buffer).argument) {
    Use& use = grown_at(uses_, *argument);
    use.written |= write;
    if (!claimed) use.unclaimed = element;
    if (!use.written || !use.unclaimed) return;
    write = write && !claimed;
    element = use.unclaimed;
  } else if (claimed) {
    return;
  }
  throw InternalError(std::string("a task ") + (write ? "writes " : "reads ") + to_string(element) +
                      " outside its boxes");
}

void Machine::allocate(const Buffer* buffer) {
  release(buffer);
  if (buffer->storage == Buffer::Storage::Slot) return;
  std::vector<i64> shape;
  for (const Expr length : buffer->shape) shape.push_back(integer(length));
  buffers_[buffer->id] = {new_array(buffer->dtype, shape), boxes_.has_value()};
}

void Machine::release(const Buffer* buffer) {
  grown_at(buffers_, buffer->id) = {};
  ++version_;
}

void Machine::rebind(const Rebind& rebind) {
  std::vector<Held> given;
  for (const Buffer* source : rebind.sources) given.push_back(grown_at(buffers_, source->id));
  for (std::size_t i = 0; i < given.size(); ++i) grown_at(buffers_, rebind.slots[i]->id) = given[i];
  ++version_;
}

Result Machine::result(const Output& output) {
  if (output.buffer == nullptr) return value(output.scalar);
  Array array = array_in(output.buffer);
  array.rank = static_cast<int>(output.shape.size());
  bool has_elements = true;
  for (int axis = 0; axis < array.rank; ++axis) {
    array.shape[axis] = integer(output.shape[axis]);
    array.strides[axis] = integer(output.strides[axis]);
    has_elements = has_elements && array.shape[axis] > 0;
  }
  // The start of an empty slice may lie anywhere.
  const i64 offset = has_elements ? integer(output.offset) : 0;
  array.data = static_cast<std::byte*>(array.data) + offset * size_of(array.dtype);
  return array;
}

void Machine::enter_task(const std::vector<Access>& accesses) {
  std::vector<Box> boxes;
  for (const Access& access : accesses) {
    Box& box = boxes.emplace_back(Box{access.buffer, access.write, {}});
    for (const auto& [low, high] : access.box) {
      box.axes.push_back(
          {low ? integer(low) : Range::kLowest, high ? integer(high) : Range::kHighest});
    }
  }
  boxes_ = std::move(boxes);
}

}  // namespace tilestitch::ir
