// The same memory in another shape or dtype: a view where NumPy's is one, else a copy.
#include <algorithm>
#include <span>

#include "builder/complex.h"
#include "builder/promotion.h"
#include "tilestitch/ops.h"

namespace tilestitch {

using namespace builder;

namespace {

enum class Answer : std::uint8_t { No, Unknown, Yes };

/// Consecutive axes, leaving out those of length 1.
using Axes = std::vector<int>;

/// Old axes that hold the same elements as some new axes.
struct Group {
  Axes from, to;
};

Axes long_axes(const Extents& extents) {
  Axes axes;
  for (int axis = 0; axis < std::ssize(extents); ++axis) {
    if (!extents[axis].is(1)) axes.push_back(axis);
  }
  return axes;
}

Extents lengths_of(const Extents& extents, std::span<const int> axes) {
  Extents lengths;
  for (const int axis : axes) lengths.push_back(extents[axis]);
  return lengths;
}

/// Takes groups off the front of `rest` for as long as their sizes are the same expression.
std::vector<Group> take_groups(ir::Pool& pool, const Extents& from, const Extents& to,
                               Group& rest) {
  std::vector<Group> groups;
  const auto take_one = [&] {
    for (auto i = rest.from.begin(); i != rest.from.end(); ++i) {
      for (auto j = rest.to.begin(); j != rest.to.end(); ++j) {
        Group group{{rest.from.begin(), i + 1}, {rest.to.begin(), j + 1}};
        if (ir::product(pool, lengths_of(from, group.from)) !=
            ir::product(pool, lengths_of(to, group.to))) {
          continue;
        }
        rest = {{i + 1, rest.from.end()}, {j + 1, rest.to.end()}};
        groups.push_back(std::move(group));
        return true;
      }
    }
    return false;
  };
  while (take_one()) {
  }
  return groups;
}

Group reversed(Group group) {
  std::ranges::reverse(group.from);
  std::ranges::reverse(group.to);
  return group;
}

/// Groups that match from the front, those that match from the back, and all that lies between.
std::vector<Group> groups_of(ir::Pool& pool, const Extents& from, const Extents& to) {
  Group rest{long_axes(from), long_axes(to)};
  std::vector<Group> groups = take_groups(pool, from, to, rest);
  rest = reversed(rest);
  for (const Group& group : take_groups(pool, from, to, rest)) groups.push_back(reversed(group));
  groups.push_back(reversed(rest));
  return groups;
}

/// Whether `stride == expected`. An answer of No matters only if the axes are longer than 1.
Answer stride_is(Expr stride, Expr expected, const Extents& lengths) {
  const Expr equal = ir::same(stride, expected);
  if (equal.is(1)) return Answer::Yes;
  const auto is_long = [](Expr length) { return length->range.low > 1; };
  return equal.is(0) && std::ranges::all_of(lengths, is_long) ? Answer::No : Answer::Unknown;
}

/// Whether one stride walks through the axes.
Answer can_merge(const View& view, const Axes& axes) {
  Answer answer = Answer::Yes;
  for (std::size_t i = 1; i < axes.size(); ++i) {
    const Expr outer = view.axes[axes[i - 1]].extent;
    const Expr inner = view.axes[axes[i]].extent;
    answer = std::min(answer, stride_is(view.strides[axes[i - 1]], view.strides[axes[i]] * inner,
                                        {outer, inner}));
  }
  return answer;
}

/// The strides of a complex array count its parts.
i64 unit_stride_of(const Value& x) { return is_complex(x) ? 2 : 1; }

Answer is_contiguous(const View& view, const Axes& axes, i64 step) {
  if (axes.empty()) return Answer::Yes;
  const Expr length = view.axes[axes.back()].extent;
  const Answer unit = stride_is(view.strides[axes.back()], length->pool->integer(step), {length});
  return std::min(unit, can_merge(view, axes));
}

/// `x` itself if both our strides and NumPy's allow a view, and else a copy.
Value view_or_copy(const Value& x, const std::function<Answer(const View&)>& allows_view,
                   const std::string& what) {
  State& state = state_of({x});
  View view = x.data().view;
  const Answer ours = allows_view(view);
  const std::optional<std::vector<Expr>> strides = numpy_strides(x);
  if (strides) view.strides = *strides;
  const Answer numpys = strides ? allows_view(view) : Answer::Unknown;
  if (numpys != Answer::No && std::min(ours, numpys) != Answer::Yes) {
    return assumed_copy(x, what + " of " + name_or(x, "an array"));
  }
  return state.numpy_orders.rely_on(state, x, numpys == Answer::Yes);
}

Value regroup(const Value& x, const Extents& extents, const std::vector<Group>& groups) {
  ir::Pool& pool = state_of({x}).pool();
  std::vector<Expr> strides(extents.size(), pool.integer(0));
  for (const Group& group : groups) {
    Expr stride = group.from.empty() ? pool.integer(0) : x.data().view.strides[group.from.back()];
    for (auto axis = group.to.rbegin(); axis != group.to.rend(); ++axis) {
      strides[*axis] = stride;
      stride = stride * extents[*axis];
    }
  }
  return remap(x, extents, strides, [&](const Position& at) {
    Position source(x.ndim(), pool.integer(0));
    for (const Group& group : groups) {
      Expr flat = pool.integer(0);
      for (const int axis : group.to) flat = flat * extents[axis] + at[axis];
      const Position parts = unravel(flat, lengths_of(extents_of(x), group.from));
      for (std::size_t i = 0; i < parts.size(); ++i) source[group.from[i]] = parts[i];
    }
    return source;
  });
}

/// `size / known`, with the factors that both have cancelled first.
Expr remaining_length(ir::Pool& pool, Extents size, Extents known) {
  std::erase_if(known, [&](Expr factor) {
    const auto found = std::ranges::find_if(
        size, [&](Expr length) { return !factor.is(0) && ir::modulo(length, factor).is(0); });
    if (found == size.end()) return false;
    *found = *found == factor ? pool.integer(1) : ir::quotient(*found, factor);
    return true;
  });
  return ir::extent(ir::quotient(ir::product(pool, size), ir::product(pool, known)));
}

/// Works out a length of -1, and checks that the number of elements stays the same.
Extents new_extents(State& state, const Value& x, Shape shape) {
  ir::Pool& pool = state.pool();
  Extents given;
  for (const Value& length : shape) given.push_back(integer_of(state, length));
  const Message error =
      "cannot reshape: " + describe(x, "the array") + ", which does not fit " + shape_text(given);
  const auto is_unknown = [](Expr length) { return length.constant().value_or(0) < 0; };
  if (std::ranges::count_if(given, is_unknown) > 1) {
    state.fail(ErrorKind::Value, "reshape: can only specify one unknown dimension");
  }
  const auto unknown = std::ranges::find_if(given, is_unknown) - given.begin();
  if (unknown < std::ssize(given)) shape.erase(shape.begin() + unknown);
  Extents extents = checked_shape(state, shape);
  if (unknown < std::ssize(given)) {
    state.require(ir::below(pool.integer(0), ir::product(pool, extents)), ErrorKind::Value, error);
    extents.insert(extents.begin() + unknown, remaining_length(pool, extents_of(x), extents));
  }
  state.require(ir::same(ir::product(pool, extents), integer_of(state, x.size())), ErrorKind::Value,
                error);
  return extents;
}

/// The element at `at` of `x` seen as a dtype of another size, on a little-endian machine.
Expr repacked(const Value& x, Position at, DType dtype) {
  using ir::Op;
  ir::Pool& pool = state_of({x}).pool();
  const int from = size_of(x.dtype());
  const int to = size_of(dtype);
  const DType wide = unsigned_of_size(std::max(from, to));
  const Expr last = at.back();
  const auto bits_at = [&](Expr index) {
    at.back() = index;
    return ir::cast(reinterpret(element(x, at), unsigned_of_size(from)), wide);
  };
  Expr bits = number(pool, 0, wide);
  if (from > to) {
    const Expr ratio = pool.integer(from / to);
    const Expr shift = ir::cast(ir::modulo(last, ratio) * (8 * to), wide);
    bits = ir::apply(Op::RightShift, {bits_at(ir::quotient(last, ratio)), shift});
  }
  for (int part = 0; part < to / from; ++part) {
    const Expr piece = bits_at(last * (to / from) + part);
    const Expr shift = number(pool, 8 * from * part, wide);
    bits = ir::apply(Op::Or, {bits, ir::apply(Op::LeftShift, {piece, shift})});
  }
  return reinterpret(ir::cast(bits, unsigned_of_size(to)), dtype);
}

/// `x.view(dtype)`, where either is complex.
Value complex_view(const Value& x, DType dtype) {
  State& state = state_of({x});
  const std::string what =
      "the view of " + name_or(x, "an array") + " as " + std::string(name_of(dtype));
  if (x.ndim() == 0) state.fail(ErrorKind::Compile, what + " needs an axis");
  const Expr is_short = ir::at_most(extents_of(x).back(), state.pool().integer(1));
  state.require(ir::either(is_short, ir::same(x.data().view.strides.back(),
                                              state.pool().integer(unit_stride_of(x)))),
                ErrorKind::Value, what + " needs a contiguous last axis");
  if (is_complex(x)) {
    Extents extents = extents_of(x);
    extents.back() = ir::extent(extents.back() * 2);
    const int last = x.ndim() - 1;
    std::vector<Group> groups{{{last, last + 1}, {last}}};
    for (int axis = 0; axis < last; ++axis) groups.push_back({{axis}, {axis}});
    return view(regroup(as_pairs(x), extents, groups), dtype);
  }
  const Value parts = view(x, part_of(dtype));
  Shape shape = parts.shape();
  shape.back() = operate(Ufunc::FloorDivide, {shape.back(), 2});
  shape.emplace_back(2);
  return from_pairs(assumed_copy(reshape(parts, shape), what));
}

}  // namespace

Value reshape(const Value& x, const Shape& shape) {
  State& state = state_of({x});
  const Value array = as_array(state, x);
  const Extents extents = new_extents(state, array, shape);
  const std::vector<Group> groups = groups_of(state.pool(), extents_of(array), extents);
  if (std::ranges::all_of(groups, [](const Group& group) { return group.from.size() < 2; })) {
    return regroup(array, extents, groups);
  }
  const auto merges = [&](const View& view) {
    Answer answer = Answer::Yes;
    for (const Group& group : groups) answer = std::min(answer, can_merge(view, group.from));
    return answer;
  };
  return regroup(view_or_copy(array, merges, "the reshape"), extents, groups);
}

Value ascontiguousarray(const Value& x) {
  if (x.ndim() == 0) return reshape(x, {1});
  const Axes axes = long_axes(extents_of(x));
  return view_or_copy(
      x, [&](const View& view) { return is_contiguous(view, axes, unit_stride_of(x)); },
      "the contiguous form");
}

Value ravel(const Value& x) { return reshape(ascontiguousarray(x), {-1}); }

Value view(const Value& x, DType dtype) {
  State& state = state_of({x});
  const int from = size_of(x.dtype());
  if (dtype == x.dtype()) return x;
  if (is_complex(x) || is_complex(dtype)) return complex_view(x, dtype);
  if (from == size_of(dtype)) {
    if (x.is_array()) return make_view(state, x.data().view, dtype, x.name());
    return make_scalar(state, reinterpret(ir::cast(scalar_of(state, x), x.dtype()), dtype), dtype);
  }
  const Message error = "cannot view " + std::string(name_of(x.dtype())) + " as " +
                        std::string(name_of(dtype)) + ": " + describe(x, "the array") +
                        ", and its last axis must be contiguous and a whole number of elements";
  if (x.ndim() == 0) state.fail(ErrorKind::Value, error);
  ir::Pool& pool = state.pool();
  Extents extents = extents_of(x);
  const Expr one = pool.integer(1);
  const Expr has_one = ir::either(ir::at_most(extents.back(), one),
                                  ir::same(integer_of(state, x.size()), pool.integer(0)));
  state.require(ir::either(has_one, ir::same(x.data().view.strides.back(), one)), ErrorKind::Value,
                error);
  const Expr bytes = extents.back() * from;
  extents.back() = ir::extent(ir::quotient(bytes, pool.integer(size_of(dtype))));
  state.require(ir::same(extents.back() * size_of(dtype), bytes), ErrorKind::Value, error);
  Value result =
      tabulate(state, extents, [&](const Position& at) { return repacked(x, at, dtype); });
  state.assume_copy(x.data().view.buffer, whole_buffer(result),
                    "the view of " + name_or(x, "an array") + " as " + std::string(name_of(dtype)));
  return result;
}

}  // namespace tilestitch
