// Functions that view, join, split and repeat arrays.
#include <algorithm>
#include <numeric>

#include "builder/front_end.h"
#include "composite/kit.h"

namespace tilestitch::composite {
namespace {

Object one_or_all(const Values& arrays, const std::function<Value(const Value&)>& change) {
  Values changed;
  std::ranges::transform(arrays, std::back_inserter(changed), change);
  return changed.size() == 1 ? Object(changed[0]) : object_of(changed);
}

Value in_three_axes(const Value& x) { return x.ndim() > 2 ? x : expand_dims(with_rank(x, 2), {2}); }

Values split_unevenly(const Value& x, const Object& cuts, int axis, bool must_be_even) {
  const auto places = converted<Numbers>(context_of(x), cuts);
  if (places.is_sequence) return split_at(x, places.each, axis);
  const int count = converted<int>(context_of(x), cuts);
  if (must_be_even) return split(x, count, axis);
  if (count <= 0) fail(x, ErrorKind::Value, "the number of sections must be positive");
  const Value length = x.shape(axis);
  Values ends;
  for (int i = 1; i < count; ++i) {
    ends.push_back(quotient(length, count) * i + lesser_of(length % count, i));
  }
  return split_at(x, ends, axis);
}

/// With Python ints in place of its numbers.
Object truncated(const Context& context, const Object& given) {
  if (const auto* x = std::get_if<Value>(&given.held))
    return x->ndim() > 0 ? *x : to_int(context.adopt(*x));
  Object::Sequence items = given.items();
  for (Object& item : items) item = truncated(context, item);
  return items;
}

Value roll_along(const Value& x, const Value& shift, int axis) {
  const Value length = x.shape(axis);
  const Value cut = length - shift % greater_of(length, 1);
  Value result = empty(context_of(x), x.shape(), x.dtype());
  assign(along(result, axis, Slice{0, length - cut}), along(x, axis, Slice{cut, length}));
  assign(along(result, axis, Slice{length - cut, length}), along(x, axis, Slice{0, cut}));
  return builder::ordered_like(result, {x});
}

Value diagonal_of(const Value& x, const Value& offset, int first, int second) {
  if (x.ndim() < 2) fail(x, ErrorKind::Value, "a diagonal needs two axes");
  std::vector<int> order{axis_in(x, first), axis_in(x, second)};
  if (order[0] == order[1]) fail(x, ErrorKind::Value, "axis1 and axis2 cannot be the same");
  for (int axis = 0; axis < x.ndim(); ++axis) {
    if (axis != order[0] && axis != order[1]) order.push_back(axis);
  }
  const Value k = integer(offset);
  return builder::diagonal(transpose(x, order)(Slice{greater_of(-k, 0)}, Slice{greater_of(k, 0)}));
}

/// How deeply the lists nest, and the rank of the array that they make.
std::pair<int, int> depth_and_rank(const Object& blocks) {
  if (const auto* x = std::get_if<Value>(&blocks.held)) return {0, x->ndim()};
  int depth = 0;
  int rank = 0;
  for (const Object& item : blocks.items()) {
    const auto [own_depth, own_rank] = depth_and_rank(item);
    depth = std::max(depth, own_depth);
    rank = std::max(rank, own_rank);
  }
  return {depth + 1, std::max(rank, depth + 1)};
}

Value assembled(const Object& blocks, int depth, int rank) {
  if (depth == 0) return with_rank(blocks.value(), rank);
  Values parts;
  for (const Object& item : blocks.items()) parts.push_back(assembled(item, depth - 1, rank));
  return concatenate(parts, -depth);
}

void define_views(const Topic& define) {
  for (const int rank : {1, 2}) {
    define(rank == 1 ? "atleast_1d" : "atleast_2d", "*arys", [rank](const Values& arrays) {
      return one_or_all(arrays, [&](const Value& x) { return with_rank(x, rank); });
    });
  }
  define("atleast_3d", "*arys",
         [](const Values& arrays) { return one_or_all(arrays, in_three_axes); });
  define("flipud", "m", [](const Value& m) { return flip(m, {{0}}); });
  define("fliplr", "m", [](const Value& m) { return flip(m, {{1}}); });
  define("matrix_transpose linalg.matrix_transpose", "x",
         [](const Value& x) { return swapaxes(x, -1, -2); });
  define("rollaxis", "a, axis, start=0", [](const Value& a, int axis, int start) {
    start += start < 0 ? a.ndim() : 0;
    return moveaxis(a, axis, start - (axis_in(a, axis) < start ? 1 : 0));
  });
  define("rot90", "m, k=1, axes=None", [](const Value& m, int k, const Axes& plane) {
    const std::vector<int> axes = plane.value_or(std::vector{0, 1});
    if (axes.size() != 2) fail(m, ErrorKind::Value, "rot90 takes two axes");
    const Value both = flip(m, axes);
    const int turns = (k % 4 + 4) % 4;
    if (turns % 2 == 0) return turns == 0 ? m : both;
    return swapaxes(flip(m, {{axes[turns == 1 ? 1 : 0]}}), axes[0], axes[1]);
  });
  define("diagonal .diagonal", "a, offset=0, axis1=0, axis2=1", diagonal_of);
  define("linalg.diagonal", "x, *, offset=0",
         [](const Value& x, const Value& offset) { return diagonal_of(x, offset, -2, -1); });
  define("broadcast_arrays", "*args", broadcast_together);
  define("broadcast_shapes", "*args", [](const Object& shapes) {
    Values arrays;
    for (const Object& shape : shapes.items()) {
      const auto* items = std::get_if<Object::Sequence>(&shape.held);
      if (items != nullptr && items->empty()) continue;
      const Context context = context_of((items != nullptr ? items->front() : shape).value());
      arrays.push_back(empty(context, converted<Numbers>(context, shape).each, DType::Bool));
    }
    return arrays.empty() ? Shape() : broadcast_together(arrays)[0].shape();
  });
  define("lib.stride_tricks.as_strided", "x, shape, strides, subok=False, writeable=True",
         [](const Value& x, const Numbers& shape, const Numbers& strides, bool /*keeps_class*/,
            bool /*may_write*/) {
           return builder::strided_view(array_of(x), shape.each, strides.each);
         });
  define("unstack", "x, *, axis=0", [](const Value& x, int axis) {
    return converted<Values>(context_of(x), moveaxis(x, axis, 0));
  });
  define("array_split", "ary, indices_or_sections, axis=0",
         [](const Value& x, const Object& cuts, int axis) {
           return split_unevenly(x, cuts, axis, false);
         });
  for (const auto& [name, axis] : {std::pair("vsplit", 0), {"hsplit", 1}, {"dsplit", 2}}) {
    define(name, "ary, indices_or_sections", [axis = axis](const Value& x, const Object& cuts) {
      if (axis == 0 && x.ndim() < 2) fail(x, ErrorKind::Value, "vsplit needs two axes");
      return split_unevenly(x, cuts, axis == 1 && x.ndim() == 1 ? 0 : axis, true);
    });
  }
  define("trim_zeros", "filt, trim='fb'", [](const Value& x, const std::string& trim) {
    expect(x, "trim", trim, {"fb", "bf", "f", "b"});
    if (x.ndim() != 1) fail(x, ErrorKind::Compile, "np.trim_zeros is supported for vectors");
    const Value length = x.shape(0);
    const Value at = indices_to(length);
    const Value first = reduce(Reduction::Min, where(x != 0, at, length), {.initial = length});
    const Value end = reduce(Reduction::Max, where(x != 0, at + 1, 0), {.initial = 0});
    return x(Slice{trim == "b" ? Maybe() : first, trim == "f" ? Maybe() : end});
  });
}

void define_copies(const Topic& define) {
  define("append", "arr, values, axis=None", [](const Value& x, const Value& more, MaybeAxis axis) {
    return concatenate({array_of(x), array_of(more)}, axis);
  });
  define("column_stack", "tup", [](Values columns) {
    for (Value& x : columns) x = x.ndim() > 1 ? x : transpose(with_rank(x, 2));
    return concatenate(columns, 1);
  });
  define("block", "arrays", [](const Object& blocks) {
    const auto [depth, rank] = depth_and_rank(blocks);
    return copy(assembled(blocks, depth, rank));
  });
  define("dstack", "tup", [](Values layers) {
    std::ranges::transform(layers, layers.begin(), in_three_axes);
    return concatenate(layers, 2);
  });
  define("roll", "a, shift, axis=None", [](const Value& a, const Object& by, const Axes& axes) {
    const auto shift = converted<Numbers>(context_of(a), truncated(context_of(a), by));
    const std::vector<int> each = axes.value_or(std::vector{0});
    const std::size_t count = each.size() == 1 ? shift.each.size() : each.size();
    if (shift.each.size() != 1 && shift.each.size() != count) {
      fail(a, ErrorKind::Value, "roll: shift and axis have different lengths");
    }
    Value x = axes ? a : flat(a);
    for (std::size_t i = 0; i < count; ++i) {
      x = roll_along(x, shift.each[i % shift.each.size()], each[i % each.size()]);
    }
    return count == 0 ? copy(a) : axes ? x : reshape(x, a.shape());
  });
  define("tile", "A, reps", [](const Value& a, Numbers reps) {
    const Value x = with_rank(a, static_cast<int>(reps.each.size()));
    reps.each.insert(reps.each.begin(), x.ndim() - reps.each.size(), Value(1));
    std::vector<Index> spread;
    Shape pairs;
    Shape shape;
    for (int axis = 0; axis < x.ndim(); ++axis) {
      spread.insert(spread.end(), {NewAxis{}, kAll});
      pairs.insert(pairs.end(), {reps.each[axis], x.shape(axis)});
      shape.push_back(x.shape(axis) * reps.each[axis]);
    }
    return reshape(copy(broadcast_to(array_of(subscript(x, spread)), pairs)), shape);
  });
  define("resize", "a, new_shape", [](const Value& a, const Numbers& shape) {
    const Value zero = zeros(context_of(a), {1}, a.dtype());
    const Value places = indices_to(product_of(a, shape.each)) % greater_of(a.size(), 1);
    return reshape(concatenate({flat(a), zero})(places), shape.each);
  });
  define("delete", "arr, obj, axis=None", [](const Value& a, const Value& places, MaybeAxis axis) {
    const Value x = axis ? a : flat(a);
    const Value kept = ones(context_of(a), {x.shape(axis.value_or(0))}, DType::Bool);
    const bool is_empty_list =
        places.ndim() == 1 && places.shape(0).constant() && is_float(places.dtype());
    if (is_empty_list)
      require(places.shape(0) == 0, {"indices must be integers"}, ErrorKind::Index);
    if (!is_empty_list) assign(kept, {places}, false);
    return along(x, axis.value_or(0), kept);
  });
  define("insert", "arr, obj, values, axis=None",
         [](const Value& a, const Value& places, const Value& values, MaybeAxis given) {
           const Value x = given ? a : flat(a);
           const int axis = axis_in(x, given.value_or(0));
           const Value length = x.shape(axis);
           require((places >= -length) & (places <= length),
                   {"insert: an index is out of bounds for a length of ", length},
                   ErrorKind::Index);
           Value more = with_rank(astype(array_of(values), x.dtype()), x.ndim());
           if (places.ndim() == 0) more = moveaxis(more, 0, axis);
           // One place takes all the values.
           const Value count = select(places.size() == 1, more.shape(axis), places.size());
           Value at = astype(broadcast_to(flat(places), {count}), DType::Int64);
           at = where(at < 0, at + length, at);
           update_at(Ufunc::Add, at, {argsort(at)}, indices_to(count));
           Shape shape = x.shape();
           shape[axis] = length + count;
           Value result = empty(context_of(x), shape, x.dtype());
           const Value is_old = ones(context_of(x), {shape[axis]}, DType::Bool);
           assign(is_old, {at}, false);
           std::vector<Index> items(axis + 1, kAll);
           items.back() = at;
           assign(result, items, more);
           items.back() = is_old;
           assign(result, items, x);
           return result;
         });
}

}  // namespace

void define_arranging(const Topic& define) {
  define_views(define);
  define_copies(define);
}

}  // namespace tilestitch::composite
