// The types and shapes of communication. What the values of an Exchange mean is in
// `program/exchange_abi.h`.
#include "tilestitch/dist.h"

#include <algorithm>

#include "builder/elements.h"
#include "program/exchange_abi.h"

namespace tilestitch::dist {
namespace {

using builder::Expr;
using builder::Extents;
using builder::Message;
using builder::State;
using Kind = Site::Kind;

/// One call of a function of `dist.h`.
class Communication {
 public:
  Communication(const Value& group, const std::vector<Value>& operands, Kind kind)
      : state(state_for(group, operands)), site{kind}, group_(group.data().view.buffer) {
    if (!group.is_array() || group_->storage != ir::Buffer::Storage::Argument ||
        group_->dtype != DType::Int64 || group_->shape.size() != 1 ||
        !group_->shape[0].is(abi::kGroupWords)) {
      state.fail(ErrorKind::Type, builder::name_or(group, "the first argument") +
                                      " is not a group; `declare_group` makes one");
    }
    for (const Value& operand : operands) {
      if (!is_complex(operand.dtype())) continue;
      state.fail(ErrorKind::Type, problem("it takes no complex numbers; pass .real and .imag"));
    }
    site.group = group_->argument;
    site.place = state.place;
  }

  Expr rank() const { return ir::extent(word(abi::kRankWord)); }
  Expr size() const { return ir::greatest(word(abi::kSizeWord), 1); }

  Message problem(const Message& text) const { return std::string(site.name()) + ": " + text; }

  /// A rank of the group. `role` names it in the error.
  Expr member(const Value& value, const std::string& role) const {
    const Expr number = builder::integer_of(state, value);
    state.check(ir::in_range(number, size()), ErrorKind::Index,
                problem(Message(role + " is ") + number + ", but the group has ranks 0 to " +
                        (size() - 1)));
    return number;
  }

  /// A whole buffer with the elements of `x`, and at least one axis.
  const ir::Buffer* whole(const Value& x) const {
    const Value array = builder::as_array(state, builder::adopt(state, x));
    const Value vector = array.ndim() == 0 ? expand_dims(array, {0}) : array;
    const ir::Buffer* buffer = builder::whole_buffer(vector);
    return buffer != nullptr ? buffer : builder::whole_buffer(copy(vector));
  }

  /// Appends a collective, and gives its result.
  Value collective(const ir::Buffer* source, Extents shape, const std::vector<Expr>& values,
                   const ir::Buffer* counts = nullptr) {
    const ir::Buffer* target = state.allocate(source->dtype, std::move(shape));
    append(source, target, values, counts);
    return builder::make_array(state, target);
  }

  /// Appends a put or a get, of two arrays of one shape and dtype.
  void copy_between(const Value& target, const Value& source, Expr peer) {
    std::vector<Expr> values{peer, state.pool().integer(target.ndim())};
    std::ranges::copy(builder::extents_of(target), std::back_inserter(values));
    for (const Value* view : {&source, &target}) {
      const builder::Position origin(view->ndim(), state.pool().integer(0));
      values.push_back(ir::offset_of(builder::load_of(*view, origin)));
      std::ranges::copy(view->data().view.strides, std::back_inserter(values));
      add_box(*view, values);
    }
    site.dtype = target.dtype();
    append(source.data().view.buffer, target.data().view.buffer, values);
  }

  /// Appends a signal or a wait.
  void synchronise(const Value& box, std::vector<Expr> values) {
    require_array(box, "box", true);
    add_box(box, values);
    append(box.data().view.buffer, box.data().view.buffer, values);
  }

  /// Signals are numbered in the order in which the program first names them.
  Expr signal_number(const std::string& name) {
    site.signal = name;
    std::vector<std::string> names;
    for (const Site& other : state.function()->signature.sites) {
      const bool named = other.kind == Kind::Signal || other.kind == Kind::WaitUntil;
      if (named && std::ranges::count(names, other.signal) == 0) names.push_back(other.signal);
    }
    const auto number = std::ranges::find(names, name) - names.begin();
    if (number >= abi::kMostSignals) {
      state.fail(ErrorKind::Compile,
                 problem("a program may name " + std::to_string(abi::kMostSignals) +
                         " signals; signals count, so one can serve many steps"));
    }
    return state.pool().integer(number);
  }

  void require_array(const Value& value, const std::string& role, bool written) const {
    if (!value.is_array()) {
      state.fail(ErrorKind::Type, problem("its " + role + " must be an array, not a scalar; " +
                                          "take one element as a slice, such as x[i : i + 1]"));
    }
    if (written && !value.data().view.writable) {
      state.fail(ErrorKind::Value, problem("its " + role + " is a read-only view"));
    }
  }

  State& state;
  Site site;

 private:
  static State& state_for(const Value& group, std::vector<Value> operands) {
    operands.push_back(group);
    return builder::state_of(operands);
  }

  Expr word(int position) const {
    return state.let(state.pool().load(group_, {state.pool().integer(position)}));
  }

  /// A box of the buffer that covers the view.
  void add_box(const Value& array, std::vector<Expr>& values) const {
    ir::Pool& pool = state.pool();
    for (const auto& [low, high] : builder::box_of(array)) {
      values.push_back(low ? low : pool.integer(0));
      values.push_back(high ? high + 1 : pool.integer(abi::kWholeAxis));
    }
  }

  void append(const ir::Buffer* source, const ir::Buffer* target, const std::vector<Expr>& values,
              const ir::Buffer* counts = nullptr) {
    ir::Pool& pool = state.pool();
    if (site.kind != Kind::Put && site.kind != Kind::Get) site.dtype = source->dtype;
    std::vector<Site>& sites = state.function()->signature.sites;
    const auto number = std::ranges::find(sites, site) - sites.begin();
    if (number == std::ssize(sites)) sites.push_back(site);

    const ir::Buffer*& order = state.order_buffers[site.group];
    if (order == nullptr) {
      order = pool.temporary("the order of " + group_->name, DType::UInt8,
                             {pool.integer(abi::kOrderRows), pool.integer(abi::kOrderColumns)});
    }
    ir::Exchange exchange{static_cast<int>(number),
                          {group_, order, source, target},
                          {rank(), size(), pool.integer(std::ssize(source->shape)),
                           pool.integer(std::ssize(target->shape))}};
    if (counts != nullptr) exchange.buffers.push_back(counts);
    exchange.values.insert(exchange.values.end(), values.begin(), values.end());
    state.append(std::move(exchange));
  }

  const ir::Buffer* group_;
};

/// The result of a collective on `x`, without the axis that it was given if it had none.
Value shaped_like(const Value& x, const Value& result) {
  if (x.ndim() > 0) return result;
  if (x.is_array()) return reshape(result, {});
  return x.kind() == Value::Kind::Weak ? item(result(0)) : result(0);
}

}  // namespace

Value declare_group(Builder& builder, std::string name) {
  return builder.array(std::move(name), DType::Int64, {abi::kGroupWords});
}

Value rank(const Value& group) {
  const Communication call(group, {}, {});
  return builder::make_weak(call.state, call.rank());
}

Value size(const Value& group) {
  const Communication call(group, {}, {});
  return builder::make_weak(call.state, call.size());
}

Value all_reduce(const Value& group, const Value& x, Combine combine) {
  Communication call(group, {x}, Kind::AllReduce);
  call.site.combine = combine;
  const ir::Buffer* source = call.whole(x);
  return shaped_like(x, call.collective(source, source->shape, {}));
}

Value all_gather(const Value& group, const Value& x, int axis) {
  Communication call(group, {x}, Kind::AllGather);
  axis = builder::normal_axis(call.state, axis, std::max(x.ndim(), 1));
  const ir::Buffer* source = call.whole(x);
  Extents shape = source->shape;
  shape[axis] = ir::extent(shape[axis] * call.size());
  return call.collective(source, std::move(shape), {call.state.pool().integer(axis)});
}

Value reduce_scatter(const Value& group, const Value& x, Combine combine, int axis) {
  Communication call(group, {x}, Kind::ReduceScatter);
  call.site.combine = combine;
  axis = builder::normal_axis(call.state, axis, x.ndim());
  const ir::Buffer* source = call.whole(x);
  Extents shape = source->shape;
  const Expr part = ir::quotient(shape[axis], call.size());
  call.state.check(
      ir::same(part * call.size(), shape[axis]), ErrorKind::Value,
      call.problem(builder::describe(x, "the array") + ", and axis " + std::to_string(axis) +
                   " does not divide among " + call.size() + " ranks"));
  shape[axis] = ir::extent(part);
  return call.collective(source, std::move(shape), {call.state.pool().integer(axis)});
}

Value broadcast(const Value& group, const Value& x, const Value& root) {
  Communication call(group, {x, root}, Kind::Broadcast);
  const Expr from = call.member(root, "the root");
  const ir::Buffer* source = call.whole(x);
  return shaped_like(x, call.collective(source, source->shape, {from}));
}

Received all_to_all(const Value& group, const Value& x, const Value& counts) {
  Communication call(group, {x, counts}, Kind::AllToAll);
  State& state = call.state;
  if (x.ndim() == 0) state.fail(ErrorKind::Value, call.problem("the array has no axes"));
  if (counts.ndim() != 1 || !is_integer(counts.dtype())) {
    state.fail(ErrorKind::Type, call.problem("counts must be a vector of integers"));
  }
  state.check(ir::same(builder::extents_of(counts)[0], call.size()), ErrorKind::Value,
              call.problem(builder::describe(counts, "counts") + ", but the group has " +
                           call.size() + " ranks"));
  const Value wide = astype(counts, DType::Int64);
  const Expr rows = builder::extents_of(x)[0];
  const std::vector<ir::Axis> axes = builder::axes_over(builder::extents_of(wide));
  const Expr count = builder::element(wide, builder::position_of(axes));
  state.check(
      ir::in_range(count, rows + 1), ErrorKind::Value,
      call.problem(Message("a count is ") + count + ", but the array has " + rows + " rows"), axes);
  const Expr total = builder::integer_of(state, sum(wide));
  state.check(ir::same(total, rows), ErrorKind::Value,
              call.problem(Message("the counts add up to ") + total + ", but the array has " +
                           rows + " rows"));

  // Every rank learns all the counts, so that all cut the exchange into as many tiles.
  const Value matrix = all_gather(group, expand_dims(wide, {0}));
  const Value received = copy(matrix(Slice{}, rank(group)));
  const ir::Buffer* source = call.whole(x);
  Extents shape = source->shape;
  shape[0] = ir::extent(builder::integer_of(state, sum(received)));
  return {call.collective(source, std::move(shape), {}, builder::whole_buffer(matrix)), received};
}

void put(const Value& group, const Value& target, const Value& source, const Value& to) {
  Communication call(group, {target, source, to}, Kind::Put);
  call.require_array(target, "target", true);
  const Expr peer = call.member(to, "the rank");
  if (source.is_array() && source.dtype() == target.dtype() &&
      builder::extents_of(source) == builder::extents_of(target)) {
    return call.copy_between(target, source, peer);
  }
  const Value converted =
      empty(Context(call.state.shared_from_this()), target.shape(), target.dtype());
  assign(converted, {Ellipsis{}}, source);
  call.copy_between(target, converted, peer);
}

Value get(const Value& group, const Value& source, const Value& from) {
  Communication call(group, {source, from}, Kind::Get);
  call.require_array(source, "source", false);
  const Expr peer = call.member(from, "the rank");
  Value result = builder::make_array(
      call.state, call.state.allocate(source.dtype(), builder::extents_of(source)));
  call.copy_between(result, source, peer);
  return result;
}

void signal(const Value& group, const std::string& name, const Value& to, const Value& box) {
  Communication call(group, {to, box}, Kind::Signal);
  call.synchronise(box, {call.member(to, "the rank"), call.signal_number(name)});
}

void wait_until(const Value& group, const std::string& name, const Value& count, const Value& box,
                const std::optional<Value>& source) {
  Communication call(group, {count, box, source.value_or(0)}, Kind::WaitUntil);
  ir::Pool& pool = call.state.pool();
  call.synchronise(box, {pool.integer(source ? 1 : 0),
                         source ? call.member(*source, "the source") : pool.integer(0),
                         call.signal_number(name), builder::integer_of(call.state, count)});
}

}  // namespace tilestitch::dist
