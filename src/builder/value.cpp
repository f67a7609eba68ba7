#include "tilestitch/value.h"

#include <algorithm>

#include "builder/complex.h"
#include "builder/elements.h"
#include "builder/step.h"
#include "builder/watch.h"

namespace tilestitch {

using namespace builder;

namespace {

Value from_data(ValueData data) { return Value(std::make_shared<ValueData>(std::move(data))); }

Scalar converted(Scalar number, DType dtype) {
  return ir::evaluate(ir::Op::Cast, dtype, {&number, 1});
}

void require_member(const State& state, const Value& value) {
  if (value.data().state && value.data().state.get() != &state) {
    state.fail(ErrorKind::Compile, "values of two different programs cannot be combined");
  }
}

Value literal(Scalar number, Value::Kind kind) {
  if (kind == Value::Kind::Array) {
    throw Error(ErrorKind::Type, "a number cannot be of Kind::Array; `full` makes an array of one");
  }
  // Python's numbers have 64 bits.
  if (kind == Value::Kind::Weak && is_complex(number.dtype)) number.dtype = DType::Complex128;
  if (kind == Value::Kind::Weak && number.dtype != DType::Bool && size_of(number.dtype) < 8) {
    number.dtype = is_float(number.dtype) ? DType::Float64 : DType::Int64;
  }
  return from_data({.kind = kind, .dtype = number.dtype, .literal = number});
}

}  // namespace

Value::Value(Scalar number, Kind kind) : Value(literal(number, kind)) {}

Value::Value(std::shared_ptr<const ValueData> data) : data_(std::move(data)) { Watch::made(*this); }

Value::Value(const Value& other) noexcept : Value(other.data_) { Watch::read(other); }

Value::~Value() { Watch::destroyed(*this); }

Value& Value::operator=(const Value& other) & {
  Watch::read(other);
  Watch::assigning(*this);
  data_ = other.data_;
  return *this;
}

Value::Kind Value::kind() const { return data_->kind; }
DType Value::dtype() const { return data_->dtype; }
int Value::ndim() const { return static_cast<int>(data_->view.axes.size()); }
const std::string& Value::name() const { return data_->name; }

Shape Value::shape() const {
  inspect(*this);
  Shape shape;
  for (const Expr length : extents_of(*this)) shape.push_back(make_weak(*data_->state, length));
  return shape;
}

Value Value::shape(int axis, SourceLine line) const {
  return Step(line).run([&] {
    inspect(*this);
    State& state = state_of({*this});
    return make_weak(state, extents_of(*this)[normal_axis(state, axis, ndim())]);
  });
}

Value Value::operator()(SourceLine line) const { return subscript_at(line, {}); }

Value Value::subscript_at(SourceLine line, const std::vector<Index>& items) const {
  Value part = Step(line, *this, items).run([&] { return subscript(*this, items); });
  if (!part.is_array() || (!data_->is_selection && part.data().view.buffer == data_->view.buffer))
    return part;
  auto marked = std::make_shared<ValueData>(part.data());
  marked->is_selection = true;
  return Value(std::move(marked));
}

Value Value::size() const {
  inspect(*this);
  if (!data_->state) return 1;
  return make_weak(*data_->state, ir::product(data_->state->pool(), extents_of(*this)));
}

std::optional<Scalar> Value::constant() const {
  inspect(*this);
  if (!data_->state) return data_->literal;
  if (is_array() || data_->scalar->op != ir::Op::Const) return std::nullopt;
  if (!is_complex(dtype())) return converted(data_->scalar->value, dtype());
  if (data_->imaginary->op != ir::Op::Const) return std::nullopt;
  return Scalar::of_complex(data_->scalar->value.real, data_->imaginary->value.real, dtype());
}

Value Value::named(std::string name) const {
  Watch::read(*this);
  // A buffer keeps its first name, except that a variable's replaces the text of an expression,
  // unless an argument has that name too.
  const auto is_variable = [&](const std::string& text) {
    const auto& arguments = data_->state->function()->signature.arrays;
    return !text.empty() && text.find_first_of(" ([-~") == std::string::npos &&
           std::ranges::count(arguments, text, &ArrayParameter::name) == 0;
  };
  const ir::Buffer* buffer = whole_buffer(as_pairs(*this));
  if (buffer != nullptr && buffer->storage != ir::Buffer::Storage::Argument &&
      (buffer->name.empty() || (is_variable(name) && !is_variable(buffer->name)))) {
    data_->state->pool().edit(buffer).name = name;
  }
  ValueData data = *data_;
  data.name = std::move(name);
  return from_data(std::move(data));
}

Value Context::adopt(const Value& value) const { return builder::adopt(*state_, value); }

namespace builder {

Value adopt(State& state, const Value& value) {
  require_member(state, value);
  if (value.data().state) return value;
  if (is_complex(value)) {
    const auto [re, im] = parts_of(value);
    return complex_of({adopt(state, re), adopt(state, im)});
  }
  return make_scalar(state, scalar_of(state, value), value.dtype(), value.kind());
}

State& state_of(const std::vector<Value>& values) {
  State* found = nullptr;
  for (const Value& value : values) {
    if (found == nullptr) found = value.data().state.get();
    if (found != nullptr) require_member(*found, value);
  }
  if (found == nullptr) {
    throw Error(ErrorKind::Compile, "no operand belongs to a program; pass one through adopt()");
  }
  return *found;
}

Value make_scalar(State& state, Expr e, DType dtype, Value::Kind kind) {
  return from_data({.state = state.shared_from_this(),
                    .kind = kind,
                    .dtype = dtype,
                    .scalar = state.let(ir::cast(e, held_as(dtype)))});
}

Value declare_scalar(State& state, const std::string& name, DType dtype, Value::Kind kind) {
  std::vector<ScalarParameter>& scalars = state.function()->signature.scalars;
  int position = 0;
  for (const ScalarParameter& earlier : scalars) position += is_complex(earlier.dtype) ? 2 : 1;
  scalars.push_back({name, dtype});
  const auto next_part = [&] {
    const ir::Var part{.kind = ir::Var::Kind::Scalar, .name = name, .argument = position++};
    return make_scalar(state, state.pool().add_var(part, part_of(dtype))->expr, part_of(dtype),
                       kind);
  };
  return (is_complex(dtype) ? complex_of({next_part(), next_part()}) : next_part()).named(name);
}

Value make_weak(State& state, Expr e) { return make_scalar(state, e, e->dtype, Value::Kind::Weak); }

Value make_view(State& state, View view, DType dtype, std::string name) {
  return from_data({.state = state.shared_from_this(),
                    .kind = Value::Kind::Array,
                    .dtype = dtype,
                    .name = std::move(name),
                    .view = std::move(view)});
}

Value make_array(State& state, const ir::Buffer* buffer) {
  View view{.buffer = buffer, .axes = axes_over(buffer->shape)};
  view.index = position_of(view.axes);
  for (int axis = 0; axis < std::ssize(view.axes); ++axis) {
    view.strides.push_back(state.pool().stride(buffer, axis));
  }
  return make_view(state, std::move(view), buffer->dtype, buffer->name);
}

Expr scalar_of(State& state, const Value& value) {
  require_member(state, value);
  require_real(value);
  const ValueData& data = value.data();
  if (value.ndim() != 0) {
    state.fail(ErrorKind::Type, "a scalar is needed, but " + describe(value, "the array"));
  }
  if (value.is_array()) return state.let(ir::cast(element(value, {}), held_as(data.dtype)));
  require_exact(state, data.doubts);
  if (data.state) return data.scalar;
  return state.pool().constant(converted(data.literal, held_as(data.dtype)));
}

Expr integer_of(State& state, const Value& value) {
  if (is_inexact(value.dtype())) {
    state.fail(ErrorKind::Type, "an integer is needed, but " + name_or(value, "the value") +
                                    " is a " + std::string(name_of(value.dtype())));
  }
  Expr e = scalar_of(state, value);
  if (e->dtype == DType::UInt64) {
    // Wrapping would turn a huge index into a valid negative one.
    const Expr highest = ir::cast(state.pool().integer(ir::Range::kHighest), DType::UInt64);
    e = ir::apply(ir::Op::Minimum, {e, highest});
  }
  return ir::cast(e, DType::Int64);
}

std::vector<Expr> extents_of(const Value& value) {
  std::vector<Expr> extents;
  for (const ir::Axis& axis : value.data().view.axes) extents.push_back(axis.extent);
  return extents;
}

const ir::Buffer* whole_buffer(const Value& value) {
  const View& view = value.data().view;
  const bool whole = value.is_array() && view.writable && value.dtype() == view.buffer->dtype &&
                     extents_of(value) == view.buffer->shape &&
                     view.index == position_of(view.axes);
  return whole ? view.buffer : nullptr;
}

ir::Output output_of(State& state, const Value& value) {
  if (!value.is_array()) return {.scalar = ir::cast(scalar_of(state, value), value.dtype())};
  const View& view = value.data().view;
  const Position origin(view.axes.size(), state.pool().integer(0));
  return {.buffer = view.buffer,
          .offset = ir::offset_of(load_of(value, origin)),
          .shape = extents_of(value),
          .strides = view.strides};
}

std::string name_or(const Value& value, const std::string& fallback) {
  return value.name().empty() ? fallback : value.name();
}

Message shape_text(const Extents& extents) {
  Message text = "[";
  const char* separator = "";
  for (const Expr length : extents) text = text + std::exchange(separator, ", ") + length;
  return text + "]";
}

Message describe(const Value& value, const std::string& fallback) {
  return name_or(value, fallback) + " is " + shape_text(extents_of(value));
}

}  // namespace builder
}  // namespace tilestitch
