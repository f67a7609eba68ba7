// Sorting and searching.
#include "builder/complex.h"
#include "builder/promotion.h"
#include "builder/slices.h"
#include "tilestitch/ops.h"

namespace tilestitch {

using namespace builder;

namespace {

using ir::Op;

Value sort_along(ir::Compute::Kind kind, const Value& x, std::optional<int> axis) {
  State& state = state_of({x});
  const Along line = along(state, x, axis);
  return compute_along(state, kind, extents_of(line.array), line.axis, [&](const Position& at) {
    return ir::cast(element(line.array, at), arithmetic_dtype(x.dtype()));
  });
}

/// The order of `sort`, in which NaN comes last.
Expr sorts_before(Expr a, Expr b) {
  const Expr less = ir::apply(Op::Less, {a, b});
  if (!is_float(a->dtype)) return less;
  return ir::either(less, ir::both(ir::apply(Op::Equal, {a, a}), ir::apply(Op::NotEqual, {b, b})));
}

/// The same for several keys, of which the first that differs decides.
Expr sorts_before(const std::vector<Expr>& a, const std::vector<Expr>& b) {
  Expr before = sorts_before(a.back(), b.back());
  for (std::size_t i = a.size() - 1; i-- > 0;) {
    before = ir::either(sorts_before(a[i], b[i]),
                        ir::both(ir::negation(sorts_before(b[i], a[i])), before));
  }
  return before;
}

/// At least the number of binary digits of `size`, and 0 if that is 0.
Expr search_steps(Expr size) {
  const Expr digits = ir::apply(Op::Log2, {ir::cast(size + 1, DType::Float64)});
  return ir::extent(ir::least(ir::cast(digits, DType::Int64) + 1, ir::least(size, 63)));
}

}  // namespace

Value sort(const Value& x, std::optional<int> axis) {
  if (axis) normal_axis(state_of({x}), *axis, x.ndim());
  if (is_complex(x)) return take_along_axis(x, argsort(x, axis), axis);
  return in_dtype(ordered_like(sort_along(ir::Compute::Kind::Sort, x, axis), {x}), x.dtype());
}

Value argsort(const Value& x, std::optional<int> axis) {
  const std::vector<Value> keys = sort_keys(x);
  Value order = sort_along(ir::Compute::Kind::ArgSort, keys.back(), axis);
  for (auto key = keys.rbegin() + 1; key != keys.rend(); ++key) {
    order = take_along_axis(order, argsort(take_along_axis(*key, order, axis), axis), axis);
  }
  return order;
}

// All values are searched in step: each pass decides one binary digit of every position.
Value searchsorted(const Value& sorted, const Value& values, Side side) {
  State& state = state_of({sorted, values});
  if (sorted.ndim() != 1) {
    state.fail(ErrorKind::Value, "searchsorted needs one axis, but " + describe(sorted, "it"));
  }
  ir::Pool& pool = state.pool();
  const DType dtype = arithmetic_dtype(promote(sorted.dtype(), values.dtype()));
  const auto keys_of = [&](const Value& x) {
    return sort_keys(is_complex(dtype) ? in_dtype(x, dtype) : x);
  };
  const auto elements = [&](const std::vector<Value>& arrays, const Position& at) {
    std::vector<Expr> all;
    for (const Value& x : arrays)
      all.push_back(ir::cast(element(as_array(state, x), at), part_of(dtype)));
    return all;
  };
  const Value keys = as_array(state, values);
  const std::vector<Value> sought = keys_of(keys);
  const std::vector<Value> known = keys_of(sorted);
  const Expr size = extents_of(sorted).front();
  const Value found =
      tabulate(state, extents_of(keys), [&](const Position&) { return pool.integer(0); });

  const Expr steps = search_steps(size);
  const ir::Var* digit = pool.local("digit", DType::Int64, pool.integer(0), steps - 1);
  state.open(State::BlockKind::Repeated);
  fill(found, [&](const Position& at) {
    const Expr next = element(found, at) + ir::apply(Op::LeftShift, {pool.integer(1), digit->expr});
    const std::vector<Expr> probe = elements(known, {clamp_index(next - 1, size)});
    const std::vector<Expr> key = elements(sought, at);
    const Expr passed =
        side == Side::Left ? sorts_before(probe, key) : ir::negation(sorts_before(key, probe));
    return ir::apply(Op::Where,
                     {ir::both(ir::at_most(next, size), passed), next, element(found, at)});
  });
  state.append(ir::For{.label = state.function()->new_label(),
                       .var = digit,
                       .start = steps - 1,
                       .step = pool.integer(-1),
                       .count = steps,
                       .body = state.close()});
  return scalar_if_possible(found);
}

std::pair<Value, Value> topk(const Value& x, const Value& k, int axis) {
  State& state = state_of({x, k});
  require_real(x);
  axis = normal_axis(state, axis, x.ndim());
  Extents extents = extents_of(x);
  const Expr size = extents[axis];
  const Expr count = integer_of(state, k);
  state.require(ir::in_range(count, size + 1), ErrorKind::Value,
                Message("topk: k = ") + count + " is out of range for " +
                    axis_text(name_or(x, "the array"), axis, size));
  // A stable sort of the reversed axis, read backwards, puts the lowest position first on ties.
  const Value order = argsort(flip(x, {{axis}}), axis);
  extents[axis] = ir::extent(count);
  const Value positions = tabulate(state, extents, [&](Position at) {
    at[axis] = size - 1 - at[axis];
    return size - 1 - element(order, at);
  });
  const Value values = tabulate(state, extents, [&](Position at) {
    at[axis] = clamp_index(element(positions, at), size);
    return element(x, at);
  });
  return {values, positions};
}

}  // namespace tilestitch
