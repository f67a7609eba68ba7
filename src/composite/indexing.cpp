// Functions that compute indices, or read and write through them.
#include "composite/kit.h"

namespace tilestitch::composite {
namespace {

Values unravelled(const Value& indices, const Shape& shape) {
  if (is_float(indices.dtype())) fail(indices, ErrorKind::Type, "indices must be integers");
  Value rest = astype(scalar_of(array_of(indices)), DType::Int64);
  require(rest >= 0, {"unravel_index: an index is negative"});
  Values parts;
  for (auto length = shape.rbegin(); length != shape.rend(); ++length) {
    parts.insert(parts.begin(), remainder(rest, *length));
    rest = floor_divide(rest, *length);
  }
  require((rest == 0) & (product_of(indices, shape) > 0),
          {"unravel_index: an index is out of bounds for the shape"});
  return parts;
}

/// `x.flat[places] = values`, whose values repeat.
Object put_flat(const Value& x, const Value& places, const Value& values) {
  const Value size = x.size();
  const Value at = astype(flat(places), DType::Int64);
  require((at >= -size) & (at < size), {"an index is out of bounds for a size of ", size},
          ErrorKind::Index);
  when((values.size() > 0) & (at.size() > 0), [&] {
    const Value target = with_rank(x, 1);
    const Values parts = unravelled(where(at < 0, at + size, at), target.shape());
    const Value repeated = flat(values)(indices_to(at.size()) % values.size());
    assign(target, {parts.begin(), parts.end()}, repeated);
  });
  return {};
}

Value compress(const Value& condition, const Value& x, MaybeAxis axis) {
  if (condition.ndim() != 1) fail(x, ErrorKind::Value, "compress takes a condition of one axis");
  return take(x, flatnonzero(condition), axis);
}

Values open_mesh(const Values& vectors) {
  const int rank = static_cast<int>(vectors.size());
  Values mesh;
  for (const Value& x : vectors) {
    if (x.ndim() != 1) fail(x, ErrorKind::Value, "ix_ takes vectors");
    const Value places = x.dtype() == DType::Bool ? flatnonzero(x) : x;
    mesh.push_back(on_axis(places, static_cast<int>(mesh.size()), rank));
  }
  return mesh;
}

}  // namespace

void define_indexing(const Topic& define) {
  define("ix_", "*args", open_mesh);
  define("argwhere", "a", [](const Value& x) { return stack(nonzero(x), 1); });
  define("unravel_index", "indices, shape", [](const Value& indices, const Numbers& shape) {
    return unravelled(indices, shape.each);
  });
  define("ravel_multi_index", "multi_index, dims", [](const Values& parts, const Numbers& shape) {
    if (parts.size() != shape.each.size() || parts.empty()) {
      throw Error(ErrorKind::Value, "ravel_multi_index needs one index for each axis");
    }
    Value place = astype(context_of(parts[0]).adopt(0), DType::Int64);
    for (std::size_t axis = 0; axis < parts.size(); ++axis) {
      require((parts[axis] >= 0) & (parts[axis] < shape.each[axis]),
              {"a coordinate is out of range"});
      place = place * shape.each[axis] + astype(parts[axis], DType::Int64);
    }
    return place;
  });
  define("put_along_axis", "arr, indices, values, axis",
         [](const Value& x, const Value& indices, const Value& values, int axis) {
           Values ranges;
           for (const Value& length : x.shape()) ranges.push_back(indices_to(length));
           Values mesh = open_mesh(ranges);
           mesh[axis_in(x, axis)] = indices;
           assign(x, {mesh.begin(), mesh.end()}, values);
           return Object();
         });
  define("fill_diagonal", "a, val", [](const Value& x, const Value& values) {
    if (x.ndim() < 2) fail(x, ErrorKind::Value, "fill_diagonal needs two axes");
    Value length = x.shape(0);
    for (const Value& other : x.shape()) length = lesser_of(length, other);
    const Value at = indices_to(length);
    const Value repeated =
        values.ndim() == 0 ? values : flat(values)(at % greater_of(values.size(), 1));
    assign(x, std::vector<Index>(x.ndim(), at), repeated);
    return Object();
  });
  define("put .put", "a, ind, v", put_flat);
  define("place", "arr, mask, vals", [](const Value& x, const Value& mask, const Value& values) {
    require(mask.size() == x.size(), {"place: the mask and the array must have the same size"});
    const Value places = flatnonzero(mask);
    require((values.size() > 0) | (places.size() == 0), {"place: there are no values to insert"});
    return put_flat(x, places, values);
  });
  define("putmask", "a, mask, values", [](const Value& x, const Value& mask, const Value& values) {
    require(mask.size() == x.size(), {"putmask: the mask and the array must have the same size"});
    const Value places = flatnonzero(mask);
    when(values.size() > 0, [&] { put_flat(x, places, flat(values)(places % values.size())); });
    return Object();
  });
  define("extract", "condition, arr",
         [](const Value& condition, const Value& x) { return take(x, flatnonzero(condition)); });
  define("compress", "condition, a, axis=None", compress);
  define(".compress", "a, condition, axis=None",
         [](const Value& x, const Value& condition, MaybeAxis axis) {
           return compress(condition, x, axis);
         });
  define("choose .choose", "a, choices", [](const Value& which, const Values& choices) {
    require((which >= 0) & (which < choices.size()), {"choose: an entry names no choice"});
    const DType dtype = result_type(choices);
    Value result = astype(choices.at(0), dtype);
    for (std::size_t i = 0; i < choices.size(); ++i) {
      result = where(equal(which, i), astype(choices[i], dtype), result);
    }
    return scalar_of(result);
  });
}

}  // namespace tilestitch::composite
