// Marks what is to be differentiated. `State::finish` has it done, once the code is final.
#include <algorithm>

#include "builder/complex.h"
#include "builder/elements.h"
#include "builder/front_end.h"
#include "builder/step.h"
#include "tilestitch/grad.h"

namespace tilestitch {
namespace builder {
namespace {

using Values = std::vector<Value>;

void require_real(const State& state, const Value& x, const std::string& role) {
  if (is_float(x.dtype())) return;
  state.fail(ErrorKind::Type, name_or(x, role) + " is " + std::string(name_of(x.dtype())) +
                                  ", but only real floating-point values have gradients");
}

/// A new array with the elements of an array or a scalar.
Value own_copy(State& state, const Value& x) {
  return x.is_array() ? astype(x, x.dtype()) : as_array(state, adopt(state, x));
}

/// The same, under a name that has a meaning to `autodiff::expand`.
Value marked_copy(State& state, const Value& x, std::string_view mark) {
  const Value copied = own_copy(state, x);
  state.pool().edit(whole_buffer(copied)).name = mark;
  return make_array(state, whole_buffer(copied));
}

/// An array, as the kind of value that `model` is.
Value in_kind_of(const Value& model, const Value& array) {
  if (model.is_array()) return array;
  const Value scalar = scalar_if_possible(array);
  return model.kind() == Value::Kind::Weak ? item(scalar) : scalar;
}

Value read_only(const Value& model, const Value& array) {
  return in_kind_of(model, model.is_array() ? broadcast_to(array, array.shape()) : array);
}

const ir::Buffer* add_mark(State& state) { return state.allocate(DType::Bool, {}); }

void require_shape(State& state, const Value& given, const Value& model, const std::string& what) {
  const Extents lengths = extents_of(given);
  const Extents wanted = extents_of(model);
  Expr fits = state.pool().boolean(lengths.size() == wanted.size());
  for (std::size_t axis = 0; axis < std::min(lengths.size(), wanted.size()); ++axis)
    fits = ir::both(fits, ir::same(lengths[axis], wanted[axis]));
  state.require(fits, ErrorKind::Value,
                what + " has shape " + shape_text(lengths) + ", not " + shape_text(wanted));
}

/// Each argument has a copy, so that its gradient is told from that of any other name for it.
void copy_back_writes(State& state, const ir::Block& region, const Values& arguments,
                      const std::vector<const ir::Buffer*>& copies) {
  const ir::BufferSet touched = ir::Effects::of(region).touched();
  const auto is_written = [&](const ir::Buffer* buffer) {
    return autodiff::may_write(*state.function(), region, buffer);
  };
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    if (!arguments[i].is_array()) continue;
    const ir::Buffer* source = arguments[i].data().view.buffer;
    const auto shares = [&](const Value& other) {
      return other.is_array() && other.data().view.buffer == source;
    };
    const bool changes = is_written(copies[i]);
    const bool has_other_name =
        touched.contains(source) || std::ranges::count_if(arguments, shares) > 1;
    if (has_other_name && (changes || is_written(source))) {
      state.fail(ErrorKind::Compile, "cannot differentiate a function that writes " +
                                         name_or(arguments[i], "an argument") +
                                         ", and has it by another name too; pass a copy");
    }
    if (changes) assign(arguments[i], {Ellipsis{}}, make_array(state, copies[i]));
  }
}

/// Runs the caller's function, whose own operations give their lines.
template <class Function>
auto unplaced(State& state, const Function& function) {
  return [&](const auto&... values) {
    const std::string place = std::exchange(state.place, {});
    auto result = function(values...);
    state.place = place;
    return result;
  };
}

}  // namespace

std::pair<Values, Values> differentiate(const Context& context, const ValuesFunction& f,
                                        const Values& arguments) {
  State& state = context.state();
  autodiff::Region region;
  Values stand_ins;
  for (const Value& argument : arguments) {
    require_real(state, argument, "an argument");
    const Value copied = own_copy(state, argument).named(argument.name());
    region.inputs.push_back(whole_buffer(copied));
    region.gradients.push_back(state.allocate(
        is_half(copied.dtype()) ? DType::Float32 : copied.dtype(), extents_of(copied)));
    stand_ins.push_back(copied);
  }
  region.begin = add_mark(state);
  for (std::size_t i = 0; i < arguments.size(); ++i)
    stand_ins[i] = in_kind_of(arguments[i], stand_ins[i]).named(arguments[i].name());

  const std::string place = state.place;
  const bool was_inside = std::exchange(state.is_differentiated, true);
  Values results = f(stand_ins);
  state.is_differentiated = was_inside;
  state.place = place;
  require_real(state, results.front(), "the result");
  if (results.front().ndim() != 0) {
    state.fail(ErrorKind::Type, describe(results.front(), "the result") +
                                    ", but a gradient needs a scalar; sum it, or use `vjp`");
  }
  region.objective = whole_buffer(own_copy(state, results.front()));
  for (Value& result : results) result = result.is_array() ? own_copy(state, result) : result;

  const auto begin = std::ranges::find_if(state.block(), [&](const ir::Stmt& stmt) {
    return stmt.as<ir::Allocate>() && stmt.as<ir::Allocate>()->buffer == region.begin;
  });
  const ir::Block statements(begin, state.block().end());
  region.end = add_mark(state);
  state.regions.push_back(region);
  copy_back_writes(state, statements, arguments, region.inputs);

  Values gradients;
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    Value gradient = make_array(state, region.gradients[i]);
    if (is_half(arguments[i].dtype())) gradient = astype(gradient, arguments[i].dtype());
    gradients.push_back(in_kind_of(arguments[i], gradient));
  }
  return {results, gradients};
}

Value weighted_sum(const Context& context, const Values& results, const Values& cotangents) {
  State& state = context.state();
  if (results.size() != cotangents.size()) {
    state.fail(ErrorKind::Value, "there are " + std::to_string(cotangents.size()) +
                                     " cotangents for " + std::to_string(results.size()) +
                                     " results");
  }
  Value total = context.adopt(0.0);
  for (std::size_t i = 0; i < results.size(); ++i) {
    const Value result = context.adopt(results[i]);
    const Value cotangent = context.adopt(cotangents[i]);
    require_real(state, result, "a result");
    require_shape(state, cotangent, result, "a cotangent");
    const DType dtype = is_half(result.dtype()) ? DType::Float32 : result.dtype();
    const Extents lengths = extents_of(result);
    const auto at = [&](const Value& x, const Position& position) {
      return ir::cast(x.is_array() ? element(x, position) : scalar_of(state, x), dtype);
    };
    const Value products = tabulate(state, lengths, [&](const Position& position) {
      return ir::apply(ir::Op::Multiply, {at(result, position), at(cotangent, position)});
    });
    total = total + astype(sum(products), DType::Float64);
  }
  return total;
}

Value stopped(const Value& x) {
  if (!is_float(x.dtype()) || x.constant()) return x.is_array() ? copy(x) : x;
  State& state = state_of({x});
  return in_kind_of(x, own_copy(state, marked_copy(state, x, autodiff::kStopped)));
}

bool is_differentiated(const Value& x) { return state_of({x}).is_differentiated; }

Value without_gradient(const Value& x, const std::string& what) {
  if (x.constant() || !is_differentiated(x)) return x;
  if (is_complex(x.dtype()))
    return by_parts(x, [&](const Value& part) { return without_gradient(part, what); });
  State& state = state_of({x});
  return in_kind_of(x,
                    own_copy(state, marked_copy(state, x, std::string(autodiff::kRefused) + what)));
}

Values with_rule(const Context& context, const ValuesFunction& f, const RuleFunction& rule,
                 const Values& arguments) {
  State& state = context.state();
  const std::string place = state.place;
  Values copies, fixed, given;
  for (const Value& argument : arguments) {
    require_real(state, argument, "an argument");
    copies.push_back(own_copy(state, argument));
    fixed.push_back(read_only(argument, stopped(copies.back())));
    given.push_back(read_only(argument, copies.back()));
  }
  const Values made = f(fixed);
  state.place = place;
  Values outputs, seen, results;
  for (const Value& result : made) {
    require_real(state, result, "a result");
    const char* const what = "a function with a rule by a value that it captures";
    outputs.push_back(own_copy(state, without_gradient(context.adopt(result), what)));
    seen.push_back(read_only(result, outputs.back()));
  }
  if (state.is_differentiated) {
    state.open(State::BlockKind::Once);
    Values cotangents;
    for (std::size_t i = 0; i < made.size(); ++i) {
      const Value marked = marked_copy(state, outputs[i], autodiff::kCotangent);
      cotangents.push_back(in_kind_of(made[i], own_copy(state, marked)));
    }
    const Values gradients = rule(given, seen, cotangents);
    state.place = place;
    if (gradients.size() != arguments.size()) {
      state.fail(ErrorKind::Value, "the rule gives " + std::to_string(gradients.size()) +
                                       " gradients for " + std::to_string(arguments.size()) +
                                       " arguments");
    }
    for (std::size_t i = 0; i < arguments.size(); ++i) {
      require_shape(state, gradients[i], copies[i], "a gradient from the rule");
      const Value gradient = own_copy(state, gradients[i]);
      fill(marked_copy(state, copies[i], autodiff::kGradient), [&](const Position& position) {
        return ir::cast(element(gradient, position), copies[i].dtype());
      });
    }
    const ir::Var* in_reverse = state.pool().local(std::string(autodiff::kRule), DType::Bool);
    state.append(ir::If{in_reverse->expr, state.close(), {}});
  }
  for (std::size_t i = 0; i < made.size(); ++i)
    results.push_back(in_kind_of(made[i], own_copy(state, outputs[i])));
  return results;
}

}  // namespace builder

std::vector<Value> grad(const ScalarFunction& f, const std::vector<Value>& arguments,
                        builder::SourceLine line) {
  return value_and_grad(f, arguments, line).gradients;
}

Differentiated value_and_grad(const ScalarFunction& f, const std::vector<Value>& arguments,
                              builder::SourceLine line) {
  const builder::Step step(line, arguments);
  builder::State& state = builder::state_of(arguments);
  const auto body = [&](const std::vector<Value>& given) {
    return std::vector{builder::unplaced(state, f)(given)};
  };
  auto [results, gradients] =
      builder::differentiate(Context(state.shared_from_this()), body, arguments);
  return {std::move(results), std::move(gradients)};
}

Differentiated vjp(const VectorFunction& f, const std::vector<Value>& arguments,
                   const std::vector<Value>& cotangents, builder::SourceLine line) {
  const builder::Step step(line, arguments, cotangents);
  builder::State& state = builder::state_of(arguments);
  const Context context(state.shared_from_this());
  const auto body = [&](const std::vector<Value>& given) {
    std::vector<Value> results = builder::unplaced(state, f)(given);
    results.insert(results.begin(), builder::weighted_sum(context, results, cotangents));
    return results;
  };
  auto [results, gradients] = builder::differentiate(context, body, arguments);
  return {{results.begin() + 1, results.end()}, std::move(gradients)};
}

Value stop_gradient(const Value& x, builder::SourceLine line) {
  const builder::Step step(line, x);
  return builder::stopped(x);
}

std::vector<Value> custom_gradient(const VectorFunction& f, const GradientRule& rule,
                                   const std::vector<Value>& arguments, builder::SourceLine line) {
  const builder::Step step(line, arguments);
  builder::State& state = builder::state_of(arguments);
  return builder::with_rule(Context(state.shared_from_this()), builder::unplaced(state, f),
                            builder::unplaced(state, rule), arguments);
}

}  // namespace tilestitch
