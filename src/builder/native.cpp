// Calls of native functions.
#include "tilestitch/native.h"

#include <algorithm>
#include <bit>

#include "builder/complex.h"
#include "builder/front_end.h"
#include "builder/numpy_order.h"
#include "builder/step.h"
#include "ir/foreign_call.h"

namespace tilestitch {
namespace builder {
namespace {

/// The element that calls write in order to take turns.
Expr turn_of(State& state) {
  const ir::Buffer*& turn = state.order_buffers[-1];
  if (turn == nullptr)
    turn =
        state.pool().temporary(std::string(ir::kTurnName), DType::Int64, {state.pool().integer(1)});
  return state.pool().load(turn, {state.pool().integer(0)});
}

Expr as_passed(State& state, const Value& scalar) {
  return ir::cast(scalar_of(state, scalar), scalar.dtype());
}

void add_array(ir::Task& task, const Value& array, bool is_written) {
  State& state = state_of({array});
  if (!array.is_array()) state.fail(ErrorKind::Type, task.name + " can write only arrays");
  if (is_written && !array.data().view.writable) {
    state.fail(ErrorKind::Value,
               task.name + " writes " + name_or(array, "a view") + ", which is read-only");
  }
  const ir::Output view = output_of(state, as_pairs(array));
  task.arguments.push_back({view.offset, view.buffer});
  task.accesses.push_back({view.buffer, is_written, box_of(as_pairs(array))});
}

Value from_word(State& state, Expr word, DType dtype) {
  const Expr bits = state.let(word);
  return make_scalar(
      state, ir::cast(is_float(dtype) ? ir::bitcast(bits, DType::Float64) : bits, dtype), dtype);
}

/// Makes the arguments of a `NativeFunction` from the words of its task.
class Unpacker {
 public:
  explicit Unpacker(NativeFunction function) : function_(std::move(function)) {}

  void add(const Value& value, bool is_written) {
    if (value.is_array()) {
      arrays_.push_back({.dtype = value.dtype(), .writable = is_written, .rank = value.ndim()});
    } else {
      scalars_.push_back({value.dtype()});
    }
  }

  /// Each array is an address and then each axis's length and stride. The scalars follow them all.
  void operator()(const abi::Word* word) const {
    std::vector<ArrayRef> arrays = arrays_;
    std::vector<Scalar> scalars = scalars_;
    for (ArrayRef& array : arrays) {
      array.data = std::bit_cast<void*>(word++->integer);
      for (int axis = 0; axis < array.rank; ++axis) {
        array.shape[axis] = word++->integer;
        array.strides[axis] = word++->integer / (is_complex(array.dtype) ? 2 : 1);
      }
    }
    for (Scalar& scalar : scalars) {
      scalar.integer = word++->integer;
      if (is_complex(scalar.dtype)) scalar.imag = word++->real;
    }
    function_({arrays, scalars});
  }

 private:
  NativeFunction function_;
  std::vector<ArrayRef> arrays_;
  std::vector<Scalar> scalars_;
};

}  // namespace

std::optional<Value> call_c(const std::string& name, const Value& address,
                            const std::vector<Value>& arguments, const std::vector<bool>& written,
                            std::optional<DType> returns, bool in_turn) {
  State& state = state_of({address});
  const auto floats = std::ranges::count_if(
      arguments, [](const Value& x) { return !x.is_array() && is_float(x.dtype()); });
  if (floats > ir::kMostFloatArguments ||
      std::ssize(arguments) - floats > ir::kMostIntegerArguments) {
    state.fail(ErrorKind::Compile, name + " may take at most " +
                                       std::to_string(ir::kMostFloatArguments) + " floats, and " +
                                       std::to_string(ir::kMostIntegerArguments) +
                                       " other arguments");
  }
  ++state.stores;
  Expr word;
  if (in_turn && std::ranges::none_of(arguments, &Value::is_array)) {
    word = turn_of(state);
    ir::Compute call{.kind = ir::Compute::Kind::Call,
                     .target = word,
                     .operands = {word, integer_of(state, address)},
                     .returns = returns};
    for (const Value& argument : arguments) call.operands.push_back(as_passed(state, argument));
    state.append(std::move(call));
  } else {
    ir::Task task{.name = name, .address = integer_of(state, address), .returns = returns};
    if (returns) {
      const Value result = new_array(state, DType::Int64, {});
      add_array(task, result, true);
      word = element(result, {});
    }
    for (std::size_t i = 0; i < arguments.size(); ++i) {
      if (arguments[i].is_array()) {
        add_array(task, arguments[i], written.at(i));
      } else {
        task.arguments.push_back({as_passed(state, arguments[i])});
      }
    }
    if (in_turn) task.accesses.push_back({turn_of(state)->buffer, true, {ir::Interval{}}});
    state.append(std::move(task));
  }
  return returns ? std::optional(from_word(state, word, *returns)) : std::nullopt;
}

static std::vector<Value> in_bytes(const Value& x, const std::vector<Expr>& strides) {
  std::vector<Value> bytes;
  for (const Expr stride : strides) {
    bytes.push_back(make_weak(state_of({x}), stride * size_of(part_of(x.dtype()))));
  }
  return bytes;
}

std::vector<Value> strides_of(const Value& x) { return in_bytes(x, x.data().view.strides); }

std::vector<Value> strides_in_numpy(const Value& x) {
  if (x.ndim() == 0) return {};
  const std::optional<std::vector<Expr>> strides = numpy_strides(x);
  const ir::Buffer* buffer = x.data().view.buffer;
  const bool is_guessed = buffer->storage != ir::Buffer::Storage::Argument &&
                          !state_of({x}).numpy_orders.of(buffer).guesses.empty();
  if (!strides || is_guessed) {
    state_of({x}).fail(ErrorKind::Compile,
                       "NumPy's layout of this array is not known while compiling; take its "
                       "`.copy()`, which is C-ordered");
  }
  return in_bytes(x, *strides);
}

}  // namespace builder

void call_native(const Context& context, std::string name, NativeFunction function,
                 const std::vector<NativeOperand>& operands, builder::SourceLine line) {
  using namespace builder;
  std::vector<Value> values;
  for (const NativeOperand& operand : operands) {
    const auto* written = std::get_if<Written>(&operand);
    values.push_back(written != nullptr ? written->array : std::get<Value>(operand));
  }
  const Step step(line, context, values);
  State& state = context.state();
  if (!function) state.fail(ErrorKind::Value, "the function of " + name + " is empty");
  Unpacker unpacker(std::move(function));
  ir::Task task{.name = std::move(name), .is_closure = true};
  std::vector<ir::Task::Argument> scalars;
  for (std::size_t i = 0; i < values.size(); ++i) {
    const Value value = adopt(state, values[i]);
    const bool is_written = std::holds_alternative<Written>(operands[i]);
    unpacker.add(value, is_written);
    if (value.is_array() || is_written) {
      add_array(task, value, is_written);
      for (int axis = 0; axis < value.ndim(); ++axis) {
        task.arguments.push_back({extents_of(value)[axis]});
        task.arguments.push_back({value.data().view.strides[axis]});
      }
    } else {
      scalars.push_back({as_passed(state, parts_of(value).re)});
      if (is_complex(value)) scalars.push_back({as_passed(state, parts_of(value).im)});
    }
  }
  task.arguments.insert(task.arguments.end(), scalars.begin(), scalars.end());
  state.function()->closures[static_cast<int>(state.function()->signature.scalars.size())] =
      std::move(unpacker);
  task.address =
      scalar_of(state, declare_scalar(state, task.name, DType::Int64, Value::Kind::Scalar));
  state.append(std::move(task));
}

}  // namespace tilestitch
