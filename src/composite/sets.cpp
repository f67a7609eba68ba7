// Distinct values, membership, partitions and sorting by several keys.
#include "composite/kit.h"

namespace tilestitch::composite {
namespace {

/// The last key is the most significant.
Value lexical_order(const Values& keys, int axis) {
  if (keys.empty()) throw Error(ErrorKind::Type, "lexsort needs a key");
  Value order = argsort(keys[0], axis);
  for (std::size_t i = 1; i < keys.size(); ++i) {
    order = take_along_axis(order, argsort(take_along_axis(keys[i], order, axis), axis), axis);
  }
  return order;
}

/// Runs of equal items of `x`, once it is sorted along its first axis.
struct Runs {
  Runs(const Value& x, bool equal_nan)
      : order(order_of(x)),
        sorted(x.ndim() == 1 ? sort(x) : x(order)),
        begins(ones(context_of(x), {x.shape(0)}, DType::Bool)) {
    const Value later = sorted(Slice{1});
    const Value earlier = sorted(Slice{0, -1});
    Value differs = later != earlier;
    if (equal_nan && x.ndim() == 1) differs = differs & equal(earlier, earlier);
    assign(begins(Slice{1}), x.ndim() == 1 ? differs : any(differs, 1));
  }

  static Value order_of(const Value& x) {
    if (x.ndim() == 1) return argsort(x);
    return lexical_order(converted<Values>(context_of(x), flip(transpose(x), {{0}})), 0);
  }

  Value values() const { return sorted(begins); }
  Value firsts() const { return order(begins); }
  Value inverse() const {
    Value labels = empty(context_of(order), order.shape(), DType::Int64);
    assign(labels, {order}, cumsum(begins) - 1);
    return labels;
  }
  Value counts() const {
    const Value starts = flatnonzero(begins);
    const Value edges = concatenate({starts, full(context_of(starts), {1}, begins.shape(0))});
    return edges(indices_to(starts.shape(0)) + 1) - starts;
  }

  Value order, sorted, begins;
};

Object unique(const Value& x, bool gives_firsts, bool gives_inverse, bool gives_counts,
              MaybeAxis axis, bool equal_nan) {
  const bool by_rows = axis && x.ndim() > 1;
  const Value items = by_rows ? moveaxis(x, *axis, 0) : flat(x);
  Shape shape = items.shape();
  const Value width = product_of(x, {shape.begin() + 1, shape.end()});
  const Runs runs(by_rows ? reshape(copy(items), {shape[0], width}) : items, equal_nan);
  Values results{runs.values()};
  shape[0] = results[0].shape(0);
  if (by_rows) results[0] = copy(moveaxis(reshape(results[0], shape), 0, *axis));
  if (gives_firsts) results.push_back(runs.firsts());
  if (gives_inverse) results.push_back(axis ? runs.inverse() : reshape(runs.inverse(), x.shape()));
  if (gives_counts) results.push_back(runs.counts());
  return results.size() == 1 ? Object(results[0]) : object_of(results);
}

Value distinct(const Value& x) { return Runs(flat(x), true).values(); }

Value is_member(const Value& x, const Value& tested) {
  const Value sorted = sort(flat(tested));
  const Value wanted = array_of(x);
  return array_of((searchsorted(sorted, wanted, Side::Right) > searchsorted(sorted, wanted)) &
                  equal(wanted, wanted));
}

/// A whole sort is one of the orders that a partition may give.
Value checked_for_partition(const Value& a, const Value& kth, MaybeAxis axis) {
  if (is_float(kth.dtype()))
    fail(a, ErrorKind::Type, "the index of a partition must be an integer");
  const Value length = axis ? a.shape(*axis) : a.size();
  require(((kth >= -length) & (kth < length)) | (a.size() == 0),
          {"kth is out of bounds for ", length});
  return a;
}

}  // namespace

void define_sets(const Topic& define) {
  define("unique",
         "ar, return_index=False, return_inverse=False, return_counts=False, axis=None, *, "
         "equal_nan=True",
         unique);
  define("unique_values", "x",
         [](const Value& x) { return unique(x, false, false, false, {}, false); });
  define("unique_counts", "x",
         [](const Value& x) { return unique(x, false, false, true, {}, false); });
  define("unique_inverse", "x",
         [](const Value& x) { return unique(x, false, true, false, {}, false); });
  define("unique_all", "x", [](const Value& x) { return unique(x, true, true, true, {}, false); });
  define("isin", "element, test_elements, assume_unique=False, invert=False",
         [](const Value& x, const Value& tested, bool /*assume_unique*/, bool inverts) {
           return array_of(is_member(x, tested) != inverts);
         });
  define("union1d", "ar1, ar2", [](const Value& a, const Value& b) {
    return distinct(concatenate({flat(a), flat(b)}));
  });
  const std::string pair = "ar1, ar2, assume_unique=False";
  define("intersect1d", pair, [](const Value& a, const Value& b, bool /*assume_unique*/) {
    const Value own = distinct(astype(array_of(a), result_type({array_of(a), array_of(b)})));
    return own(is_member(own, b));
  });
  define("setdiff1d", pair, [](const Value& a, const Value& b, bool is_unique) {
    const Value own = is_unique ? flat(a) : distinct(a);
    return own(~is_member(own, b));
  });
  define("setxor1d", pair, [](const Value& a, const Value& b, bool /*assume_unique*/) {
    const Runs runs(concatenate({distinct(a), distinct(b)}), false);
    return runs.values()(runs.counts() == 1);
  });
  define("sort_complex", "a", [](const Value& x) {
    const bool is_small = is_integer(x.dtype()) && size_of(x.dtype()) <= 2;
    return astype(sort(x), is_complex(x) ? x.dtype()
                           : is_small    ? DType::Complex64
                                         : DType::Complex128);
  });
  define("lexsort", "keys, axis=-1", lexical_order);
  const std::string partition = "a, kth, axis=-1";
  define("partition", partition, [](const Value& a, const Value& kth, MaybeAxis axis) {
    return sort(checked_for_partition(a, kth, axis), axis);
  });
  define(".partition", partition, [](const Value& a, const Value& kth, int axis) {
    assign(a, sort(checked_for_partition(a, kth, axis), axis));
    return Object();
  });
  define("argpartition .argpartition", partition,
         [](const Value& a, const Value& kth, MaybeAxis axis) {
           return argsort(checked_for_partition(a, kth, axis), axis);
         });
}

}  // namespace tilestitch::composite
