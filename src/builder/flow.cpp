#include "tilestitch/flow.h"

#include <algorithm>
#include <map>
#include <utility>

#include "builder/carry.h"
#include "builder/complex.h"
#include "builder/slices.h"
#include "builder/state.h"
#include "ir/overflow.h"
#include "ir/walk.h"
#include "program/real_form.h"
#include "tilestitch/ops.h"

namespace tilestitch {
namespace {

using builder::Carrier;
using builder::Expr;
using builder::State;
using Carriers = std::vector<std::optional<Carrier>>;
using Variables = std::vector<Flow::Variable>;

/// What a path must store is known only when the last path has arrived. Until then an empty Scope,
/// an "edge", marks the place. This maps its label to the statements that will replace it.
using Patches = std::map<ir::Label, ir::Block>;

/// A scope, branch or loop that is being built.
struct Construct {
  enum class Kind : std::uint8_t { Scope, Branch, Loop };

  Kind kind = Kind::Scope;
  std::string place;
  std::size_t depth = 0;  ///< Of the block that its own statements go to.
  std::vector<ir::Label> edges;

  /// A scope costs nothing until a nested statement leaves it; its block starts at that statement.
  bool has_block = false;
  ir::Label label = 0;

  std::optional<Value> condition;
  ir::Block yes;
  bool yes_arrives = false;

  std::optional<ir::For> counted;
  Carriers carriers;
  Flow::Values entry;
};

std::vector<ir::Block*> blocks_in(ir::Stmt& statement) {
  if (auto* branch = statement.as<ir::If>()) return {&branch->yes, &branch->no};
  if (auto* counted = statement.as<ir::For>()) return {&counted->body};
  if (auto* loop = statement.as<ir::Loop>()) return {&loop->body};
  if (auto* scope = statement.as<ir::Scope>()) return {&scope->body};
  return {};
}

void apply_patches(ir::Block& block, Patches& patches) {
  ir::Block patched;
  for (ir::Stmt& statement : block) {
    const auto* edge = statement.as<ir::Scope>();
    if (const auto patch = edge != nullptr ? patches.find(edge->label) : patches.end();
        patch != patches.end()) {
      std::ranges::move(patch->second, std::back_inserter(patched));
    } else if (patched.empty() || patched.back().as<ir::Return>() == nullptr) {
      for (ir::Block* nested : blocks_in(statement)) apply_patches(*nested, patches);
      patched.push_back(std::move(statement));
    }
  }
  block = std::move(patched);
}

Flow::Values values_on(const Variables& variables, std::size_t path) {
  Flow::Values values;
  for (const Flow::Variable& variable : variables) values.push_back(variable.values.at(path));
  return values;
}

Flow::Values read(State& state, const Carriers& carriers) {
  Flow::Values values;
  for (const std::optional<Carrier>& carrier : carriers) {
    values.push_back(carrier ? std::optional(carrier->read(state)) : std::nullopt);
  }
  return values;
}

ir::For counted_loop(State& state, const Range& range) {
  const Expr start = builder::integer_of(state, range.start);
  const Expr step = builder::integer_of(state, range.step);
  Expr stop = builder::integer_of(state, range.stop);
  // `range(i, sys.maxsize, 2)` never gets to its end, and its count must not wrap.
  constexpr ir::i64 kNever = ir::i64{1} << 62;
  if (const ir::i64 end = stop.constant().value_or(0); end > kNever || end < -kNever) {
    const auto is_near = [](Expr e, ir::i64 limit) {
      return -limit < e.constant().value_or(0) && e.constant().value_or(0) < limit;
    };
    if (is_near(step, 1 << 20) && is_near(start, kNever / 2)) {
      stop = state.pool().integer(std::clamp(end, -kNever, kNever));
    }
  }
  state.require(ir::negation(ir::same(step, state.pool().integer(0))), ErrorKind::Value,
                "the step of a range must not be zero");
  builder::check_range_length(state, start, stop, step);
  Expr low, high, count;
  if (step->range.low > 0) {
    low = start;
    high = stop - 1;
    count = builder::steps_within(stop - start, step);
  } else if (step->range.high < 0) {
    low = stop + 1;
    high = start;
    count = builder::steps_within(start - stop, -step);
  } else {
    count = -ir::quotient(start - stop, step);
  }
  return {.label = state.function()->new_label(),
          .var = state.pool().local("i", DType::Int64, low, high),
          .start = start,
          .step = step,
          .count = ir::extent(count)};
}

/// Passes cut a loop that nothing leaves into parts, and round its count up to do so.
void check_countable(State& state, const ir::For& loop) {
  const Expr fits = ir::sum_fits(loop.count, state.pool().integer(kLongestAxis));
  if (fits.is(1) || !ir::Effects::of(loop.body).exits.empty()) return;
  state.check(fits, ErrorKind::Overflow,
              builder::Message("a loop of ") + loop.count + " iterations would never end");
}

/// A loop that fills its scope can be left directly, unless it has taken an inner scope's label.
ir::Stmt scope_statement(ir::Label label, ir::Block body, const std::string& place) {
  if (body.size() == 1) {
    auto* counted = body.front().as<ir::For>();
    auto* loop = body.front().as<ir::Loop>();
    if (counted != nullptr || loop != nullptr) {
      ir::Label& own = counted != nullptr ? counted->label : loop->label;
      if (!ir::Effects::of(counted != nullptr ? counted->body : loop->body).exits.contains(own)) {
        own = label;
        return std::move(body.front());
      }
    }
  }
  return {ir::Scope{label, std::move(body)}, place};
}

const Value& first_of(const Flow::Variable& variable) {
  return std::ranges::find_if(variable.values, &std::optional<Value>::has_value)->value();
}

/// Declares the results, and promotes scalars so that every path returns the same types.
std::vector<std::optional<builder::ScalarType>> declare_results(State& state,
                                                                const Variables& results) {
  std::vector<std::optional<builder::ScalarType>> types;
  for (const Flow::Variable& result : results) {
    const auto& scalar = types.emplace_back(builder::scalar_type(state, result));
    const Value& first = first_of(result);
    state.function()->signature.results.push_back(scalar ? ResultType{scalar->dtype}
                                                         : ResultType{first.dtype(), first.ndim()});
  }
  return types;
}

void append_return(State& state, const Flow::Values& values,
                   const std::vector<std::optional<builder::ScalarType>>& types) {
  ir::Return statement;
  for (std::size_t i = 0; i < values.size(); ++i) {
    // A result that this path lacks is empty, or zero.
    const auto& [dtype, rank] = state.function()->signature.results[i];
    const Value value =
        values[i] || !rank
            ? values[i].value_or(false)
            : builder::new_array(state, dtype, builder::Extents(*rank, state.pool().integer(0)));
    const Value result = types[i] ? builder::convert(state, value, *types[i]) : value;
    if (result.is_array() || !is_complex(result.dtype())) {
      statement.outputs.push_back(builder::output_of(state, builder::as_pairs(result)));
      continue;
    }
    const auto [re, im] = builder::parts_of(result);
    statement.outputs.push_back(builder::output_of(state, re));
    statement.outputs.push_back(builder::output_of(state, im));
  }
  state.append(std::move(statement));
}

}  // namespace

class Flow::Stack {
 public:
  struct Mark {
    State::Mark state;
    std::vector<std::size_t> edges;  ///< How many each open construct had.
  };

  explicit Stack(State& state) : state(state) { push(Construct::Kind::Scope); }

  std::size_t depth() const { return state.mark().depth; }

  Construct& push(Construct::Kind kind) {
    return open.emplace_back(Construct{.kind = kind, .place = state.place, .depth = depth()});
  }

  Construct pop() {
    Construct construct = std::move(open.back());
    open.pop_back();
    if (construct.counted) ended.add(construct.counted->var);
    return construct;
  }

  ir::Block close_block() {
    ir::Block block = state.close();
    ended.add(block);
    return block;
  }

  /// Appends a finished construct. If it leaves a scope that has no block yet, that begins here.
  void emit(ir::Stmt statement) {
    const std::size_t here = depth();
    for (Construct& scope : open) {
      if (scope.kind != Construct::Kind::Scope || scope.has_block || scope.depth != here) continue;
      if (!scope.edges.empty()) {
        state.open(State::BlockKind::Once);
        scope.has_block = true;
      }
      scope.depth = depth();
    }
    state.append(std::move(statement.node));
    state.block().back().place = std::move(statement.place);
  }

  void emit_inline(ir::Block statements) {
    ended.remove(statements);
    std::ranges::move(statements, std::back_inserter(state.block()));
  }

  Carriers declare(const Variables& variables, Carrier::Shaped shaped) {
    Carriers carriers(variables.size());
    for (std::size_t i = 0; i < variables.size(); ++i) {
      if (!is_settled(variables[i], ended)) carriers[i].emplace(state, variables[i], ended, shaped);
    }
    return carriers;
  }

  /// Builds the statements of each edge with `build(path)`.
  template <class Build>
  Patches patches_for(const Construct& construct, Build build) {
    Patches patches;
    for (std::size_t path = 0; path < construct.edges.size(); ++path) {
      state.open(State::BlockKind::Once);
      build(path);
      patches[construct.edges[path]] = state.close();
    }
    return patches;
  }

  Patches stores_for(const Construct& construct, const Carriers& carriers,
                     const Variables& variables) {
    return patches_for(construct, [&](std::size_t path) {
      Carrier::store(state, carriers, values_on(variables, path));
    });
  }

  Values close_scope(const Construct& scope, const Variables& variables) {
    if (!scope.has_block) {
      // Its one edge, if it has any, is the last statement.
      if (!scope.edges.empty()) state.block().pop_back();
      return Values(variables.size());
    }
    ir::Block body = close_block();
    const Carriers carriers = declare(variables, Carrier::Shaped::LikeMostGeneral);
    Patches patches = stores_for(scope, carriers, variables);
    apply_patches(body, patches);
    emit(scope_statement(scope.label, std::move(body), scope.place));
    return read(state, carriers);
  }

  Values close_branch(Construct& branch, const Variables& variables) {
    ir::If statement{branch.condition->data().scalar, std::move(branch.yes), close_block()};
    if (branch.edges.size() == 1) {
      // The side that arrives becomes the code after the branch, so its values stay in scope.
      ir::Block rest = std::exchange(branch.yes_arrives ? statement.yes : statement.no, {});
      rest.pop_back();
      emit({std::move(statement), branch.place});
      emit_inline(std::move(rest));
      return Values(variables.size());
    }
    const bool does_nothing =
        branch.edges.size() == 2 && statement.yes.size() == 1 && statement.no.size() == 1;
    if (does_nothing && std::ranges::all_of(variables, [&](const Variable& variable) {
          return can_select(variable);
        })) {
      return select_each(*branch.condition, variables);
    }
    const Carriers carriers = declare(variables, Carrier::Shaped::LikeMostGeneral);
    Patches patches = stores_for(branch, carriers, variables);
    apply_patches(statement.yes, patches);
    apply_patches(statement.no, patches);
    emit({std::move(statement), branch.place});
    return read(state, carriers);
  }

  /// Whether merging it takes no slot.
  bool can_select(const Variable& variable) const {
    const auto is_array = [](const std::optional<Value>& value) {
      return value && value->is_array();
    };
    return is_settled(variable, ended) || std::ranges::none_of(variable.values, is_array);
  }

  Values select_each(const Value& condition, const Variables& variables) const {
    Values merged(variables.size());
    for (std::size_t i = 0; i < variables.size(); ++i) {
      if (is_settled(variables[i], ended)) continue;
      const Values& sides = variables[i].values;
      merged[i] = select(condition, sides[0].value(), sides[1].value()).named(variables[i].name);
    }
    return merged;
  }

  State& state;
  std::vector<Construct> open;
  builder::Ended ended;
  std::vector<Mark> marks;
};

Flow::Flow() : Context(std::make_shared<State>()), stack_(std::make_unique<Stack>(state())) {
  state().ended = &stack_->ended;
}

Flow::~Flow() { state().ended = nullptr; }

Value Flow::array(std::string name, DType dtype, std::vector<Dim> shape, Layout layout) {
  const auto is_negative = [](const Dim& length) { return length && *length < 0; };
  const int most_axes = is_complex(dtype) ? kMaxRank - 1 : kMaxRank;
  if (std::ssize(shape) > most_axes || std::ranges::any_of(shape, is_negative)) {
    state().fail(ErrorKind::Value, name + " must have at most " + std::to_string(most_axes) +
                                       " axes, and none of negative length");
  }
  if (layout.unit_axis && (*layout.unit_axis < 0 || *layout.unit_axis >= std::ssize(shape))) {
    state().fail(ErrorKind::Value, name + " has " + std::to_string(shape.size()) +
                                       " axes, but the unit_axis of its layout is " +
                                       std::to_string(*layout.unit_axis));
  }
  ir::Function& function = *state().function();
  const ArrayParameter real = real_form(function.signature.arrays.emplace_back(
      ArrayParameter{name, dtype, std::move(shape), layout}));
  ir::Buffer buffer{.storage = ir::Buffer::Storage::Argument,
                    .name = name,
                    .dtype = real.dtype,
                    .layout = real.layout,
                    .argument = static_cast<int>(function.arguments.size())};
  for (const Dim& length : real.shape) {
    const int axis = static_cast<int>(buffer.shape.size());
    const ir::Var size{.kind = ir::Var::Kind::Size,
                       .name = name + ".shape[" + std::to_string(axis) + "]",
                       .argument = buffer.argument,
                       .axis = axis,
                       .low = function.pool.integer(0)};
    buffer.shape.push_back(length ? function.pool.integer(*length)
                                  : function.pool.add_var(size, DType::Int64)->expr);
  }
  function.arguments.push_back(function.pool.add_buffer(std::move(buffer)));
  const Value whole = builder::make_array(state(), function.arguments.back());
  return (is_complex(dtype) ? builder::from_pairs(whole) : whole).named(std::move(name));
}

Value Flow::scalar(std::string name, DType dtype, Value::Kind kind) {
  if (kind == Value::Kind::Array)
    state().fail(ErrorKind::Type, "a scalar cannot be of Kind::Array");
  return builder::declare_scalar(state(), name, dtype, kind);
}

void Flow::set_place(std::string place) { state().place = std::move(place); }
void Flow::set_caller(std::string place) { state().caller = std::move(place); }

void Flow::check(const Value& condition, ErrorKind kind, const Text& message) {
  builder::Message text;
  for (const auto& piece : message) {
    const Value* number = std::get_if<Value>(&piece);
    text = text + (number != nullptr ? builder::Message(builder::integer_of(state(), *number))
                                     : builder::Message(std::get<std::string>(piece)));
  }
  state().check(builder::scalar_of(state(), to_bool(adopt(condition))), kind, text);
}

Flow::Level Flow::open_scope() {
  stack_->push(Construct::Kind::Scope);
  return stack_->open.size() - 1;
}

Flow::Level Flow::open_if(const Value& condition) {
  const Value truth = adopt(to_bool(adopt(condition)));
  state().open(State::BlockKind::Once);
  stack_->push(Construct::Kind::Branch).condition = truth;
  return stack_->open.size() - 1;
}

void Flow::open_else() {
  Construct& branch = stack_->open.back();
  branch.yes = stack_->close_block();
  branch.yes_arrives = !branch.edges.empty();
  state().open(State::BlockKind::Once);
}

void Flow::leave(Level level) {
  Construct& target = stack_->open.at(level);
  target.edges.push_back(state().function()->new_label());
  state().append(ir::Scope{target.edges.back()});
  if (stack_->depth() == target.depth) return;
  if (target.label == 0) target.label = state().function()->new_label();
  state().append(ir::Exit{target.label});
}

Flow::Values Flow::close(const Variables& variables) {
  Construct construct = stack_->pop();
  return construct.kind == Construct::Kind::Scope ? stack_->close_scope(construct, variables)
                                                  : stack_->close_branch(construct, variables);
}

Flow::Values Flow::open_loop(const std::optional<Range>& range, const Variables& variables) {
  std::optional<ir::For> counted;
  if (range) counted = counted_loop(state(), *range);
  Carriers carriers = stack_->declare(variables, Carrier::Shaped::LikeFirst);
  Carrier::store(state(), carriers, values_on(variables, 0));

  state().open(State::BlockKind::Repeated);
  Values head = read(state(), carriers);
  if (counted) head.emplace_back(builder::make_weak(state(), counted->var->expr));
  Construct& loop = stack_->push(Construct::Kind::Loop);
  loop.counted = std::move(counted);
  loop.carriers = std::move(carriers);
  for (const Variable& variable : variables) {
    loop.entry.emplace_back(first_of(variable));
  }
  return head;
}

std::optional<Flow::Values> Flow::close_loop(const std::optional<Values>& next) {
  if (next) {
    const Construct& loop = stack_->open.back();
    for (std::size_t i = 0; i < loop.carriers.size(); ++i) {
      const std::optional<Value>& value = next->at(i);
      const std::optional<Carrier>& carrier = loop.carriers[i];
      const bool fits = carrier ? carrier->suits(state(), value)
                                : !value || builder::identical(*value, loop.entry[i].value());
      if (!fits) return std::nullopt;
    }
    Carrier::store(state(), loop.carriers, *next);
  }
  Construct loop = stack_->pop();
  ir::Block body = stack_->close_block();
  if (!loop.counted) {
    stack_->emit({ir::Loop{state().function()->new_label(), std::move(body)}, loop.place});
    return Values(loop.carriers.size());
  }
  loop.counted->body = std::move(body);
  check_countable(state(), *loop.counted);
  stack_->emit({std::move(*loop.counted), loop.place});
  return read(state(), loop.carriers);
}

std::size_t Flow::mark() {
  Stack::Mark& mark = stack_->marks.emplace_back(Stack::Mark{state().mark()});
  for (const Construct& construct : stack_->open) mark.edges.push_back(construct.edges.size());
  return stack_->marks.size() - 1;
}

void Flow::roll_back(std::size_t mark) {
  const Stack::Mark& saved = stack_->marks.at(mark);
  while (stack_->open.size() > saved.edges.size()) stack_->pop();
  for (std::size_t i = 0; i < saved.edges.size(); ++i) stack_->open[i].edges.resize(saved.edges[i]);
  while (stack_->depth() > saved.state.depth) stack_->close_block();
  stack_->ended.add(std::span(state().block()).subspan(saved.state.statements));
  state().roll_back(saved.state);
}

Function Flow::finish(const Variables& results) {
  const auto types = declare_results(state(), results);
  const Construct& function = stack_->open.front();
  if (function.has_block) stack_->ended.add(state().block());
  const auto can_select = [&](const Variable& result) { return stack_->can_select(result); };
  if (function.has_block && !std::ranges::all_of(results, can_select)) {
    // Each path returns for itself, so its arrays may be any views, of any shape.
    ir::Block body = stack_->close_block();
    Patches patches = stack_->patches_for(function, [&](std::size_t path) {
      append_return(state(), values_on(results, path), types);
    });
    apply_patches(body, patches);
    stack_->emit_inline(std::move(body));
  } else {
    Values merged = close(results);
    for (std::size_t i = 0; i < merged.size(); ++i) {
      if (!merged[i]) merged[i] = first_of(results[i]);
    }
    if (!merged.empty()) append_return(state(), merged, types);
  }
  state().ended = nullptr;
  return state().finish();
}

}  // namespace tilestitch
