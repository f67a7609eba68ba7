// Reductions and running reductions.
#include <algorithm>
#include <array>

#include "builder/complex.h"
#include "builder/promotion.h"
#include "ir/search.h"
#include "tilestitch/ops.h"

namespace tilestitch {

using namespace builder;

namespace {

using ir::Op;

/// A count can be moved by this much without wrapping.
constexpr i64 kFarthest = i64{1} << 62;

std::string name_of(Reduction reduction) {
#define TILESTITCH_REDUCTION(enumerator, function) #function,
  constexpr std::array kNames{TILESTITCH_REDUCTIONS(TILESTITCH_REDUCTION)};
#undef TILESTITCH_REDUCTION
  return kNames.at(static_cast<std::size_t>(reduction));
}

/// Sums and products of small integers are 64 bits wide.
DType total_dtype(DType dtype) {
  if (is_inexact(dtype)) return dtype;
  return is_unsigned(dtype) ? DType::UInt64 : DType::Int64;
}

/// Adding and multiplying bools are "or" and "and".
Op combine_for(Op combine, DType dtype) {
  if (dtype != DType::Bool || combine == Op::Maximum || combine == Op::Minimum) return combine;
  return combine == Op::Add ? Op::Maximum : Op::Minimum;
}

/// The elements of `x` as `dtype`, in the dtype that those are accumulated in.
Formula terms_of(const Value& x, DType dtype) {
  return [=](const Position& at) {
    return ir::cast(ir::cast(element(x, at), dtype), arithmetic_dtype(dtype));
  };
}

/// One array and the axes to reduce it over.
class Reducer {
 public:
  Reducer(const Value& x, const ReduceOptions& options)
      : state_(state_of({x})),
        x_(as_array(state_, x)),
        reduced_(listed_axes(state_, options.axis, x.ndim())),
        keepdims_(options.keepdims) {
    for (int axis = 0; axis < x.ndim(); ++axis) {
      if (reduced_[axis]) lengths_.push_back(extents_of(x)[axis]);
    }
  }

  Value fold(Op combine, DType dtype) const {
    return in_dtype(over(combine_for(combine, dtype), terms_of(x_, dtype), keepdims_), dtype);
  }

  Value mean(DType dtype) const { return in_dtype(average(dtype, keepdims_), dtype); }

  /// In the arithmetic dtype of `dtype`.
  Value variance(DType dtype, i64 ddof) const {
    const Value centre = average(dtype, true);
    const Formula terms = terms_of(x_, dtype);
    const auto squared_distance = [&](const Position& at) {
      const Expr distance = ir::apply(Op::Subtract, {terms(at), beside(centre, at)});
      return ir::apply(Op::Multiply, {distance, distance});
    };
    return over(Op::Add, squared_distance, keepdims_) /
           make_weak(state_, ir::greatest(count() - std::clamp(ddof, -kFarthest, kFarthest), 0));
  }

  /// The first position, among the reduced elements in row-major order, that has the extreme.
  Value position_of_extreme(Op combine) const {
    if (x_.dtype() == DType::Bool) {
      const Value first = first_position([&](const Position& at) {
        return combine == Op::Maximum ? element(x_, at) : ir::negation(element(x_, at));
      });
      // If no element is the extreme of bools, all are equal.
      ir::Pool& pool = state_.pool();
      return tabulate_or_scalar(state_, extents_of(first), [&](const Position& at) {
        const Expr found = first.is_array() ? element(first, at) : scalar_of(state_, first);
        const Expr none = ir::apply(Op::Equal, {found, pool.integer(ir::kNoPosition)});
        return ir::apply(Op::Where, {none, pool.integer(0), found});
      });
    }
    const Formula terms = terms_of(x_, x_.dtype());
    const Value extreme = over(combine, terms, true);
    const Value first = first_position([&](const Position& at) {
      const Expr term = terms(at);
      const Expr hit = ir::apply(Op::Equal, {term, beside(extreme, at)});
      return is_float(term->dtype) ? ir::either(hit, ir::apply(Op::NotEqual, {term, term})) : hit;
    });
    return ordered(first, c_order(first.ndim()));
  }

  void require_elements(const std::string& what) const {
    for (const Expr length : lengths_) {
      state_.check(ir::below(state_.pool().integer(0), length), ErrorKind::Value,
                   what + " of a zero-size array: " + describe(x_, "it"));
    }
  }

 private:
  Expr count() const { return ir::product(state_.pool(), lengths_); }

  Value over(Op combine, const Formula& formula, bool keepdims) const {
    const AxisOrder order = order_like({x_}, x_.ndim());
    return scalar_if_possible(
        ordered(reduce_over(state_, combine, extents_of(x_), reduced_, keepdims, formula),
                keepdims ? order : without_axes(order, reduced_)));
  }

  Value first_position(const Formula& hit) const {
    const auto candidate = [&](const Position& at) {
      Expr flat = state_.pool().integer(0);
      for (std::size_t axis = 0; axis < at.size(); ++axis) {
        if (reduced_[axis]) flat = flat * extents_of(x_)[axis] + at[axis];
      }
      return ir::position_if(hit(at), flat);
    };
    return over(Op::Minimum, candidate, keepdims_);
  }

  Value average(DType dtype, bool keepdims) const {
    return over(Op::Add, terms_of(x_, dtype), keepdims) / make_weak(state_, count());
  }

  /// The element of a result with kept axes that position `at` went into.
  Expr beside(const Value& result, Position at) const {
    if (!result.is_array()) return ir::cast(scalar_of(state_, result), result.dtype());
    for (std::size_t axis = 0; axis < at.size(); ++axis) {
      if (reduced_[axis]) at[axis] = state_.pool().integer(0);
    }
    return element(result, at);
  }

  State& state_;
  Value x_;
  std::vector<bool> reduced_;
  bool keepdims_;
  Extents lengths_;  ///< Of the reduced axes.
};

Value spread(Reduction reduction, const Reducer& reducer, const Value& x, DType dtype, i64 ddof) {
  if (!is_float(dtype)) {
    state_of({x}).fail(ErrorKind::Type, name_of(reduction) + " needs a floating-point dtype");
  }
  const Value variance = reducer.variance(dtype, ddof);
  return in_dtype(reduction == Reduction::Std ? sqrt(variance) : variance, dtype);
}

Value running(Ufunc ufunc, Op combine, const Value& x, std::optional<int> axis,
              std::optional<DType> asked) {
  State& state = state_of({x});
  const Along line = along(state, x, axis);
  const DType dtype = asked.value_or(total_dtype(x.dtype()));
  if (is_complex(dtype)) return complex_running(ufunc, in_dtype(line.array, dtype), line.axis);
  const Value totals =
      compute_along(state, ir::Compute::Kind::Scan, extents_of(line.array), line.axis,
                    terms_of(parts_of(line.array).re, dtype), combine_for(combine, dtype));
  return in_dtype(ordered_like(totals, {line.array}), dtype);
}

}  // namespace

Value reduce(Reduction reduction, const Value& x, const ReduceOptions& options) {
  using enum Reduction;
  if ((reduction == ArgMax || reduction == ArgMin) && options.axis && options.axis->size() != 1) {
    state_of({x}).fail(ErrorKind::Type, name_of(reduction) + " takes one axis, or none");
  }
  if (is_complex(x) || is_complex(options.dtype.value_or(x.dtype())))
    return complex_reduce(reduction, x, options);
  const Reducer reducer(x, options);
  const DType total = options.dtype.value_or(total_dtype(x.dtype()));
  const DType real = options.dtype.value_or(is_float(x.dtype()) ? x.dtype() : DType::Float64);
  const Op extreme = reduction == Max || reduction == ArgMax ? Op::Maximum : Op::Minimum;
  switch (reduction) {
    case Sum: return reducer.fold(Op::Add, total);
    case Prod: return reducer.fold(Op::Multiply, total);
    case Any: return reducer.fold(Op::Add, DType::Bool);
    case All: return reducer.fold(Op::Multiply, DType::Bool);
    case Mean: return reducer.mean(real);
    case Var:
    case Std: return spread(reduction, reducer, x, real, options.ddof);
    case Max:
    case Min:
      if (options.initial) {
        const Value start = astype(adopt(state_of({x}), *options.initial), x.dtype());
        const Value found = reducer.fold(extreme, x.dtype());
        return reduction == Max ? maximum(start, found) : minimum(start, found);
      }
      reducer.require_elements(name_of(reduction));
      return reducer.fold(extreme, x.dtype());
    case ArgMax:
    case ArgMin:
      reducer.require_elements(name_of(reduction));
      return reducer.position_of_extreme(extreme);
  }
  throw InternalError("unknown reduction");
}

Value accumulate(Ufunc ufunc, const Value& x, int axis) {
  if (ufunc != Ufunc::Maximum && ufunc != Ufunc::Minimum) {
    state_of({x}).fail(ErrorKind::Compile, "accumulate takes maximum or minimum");
  }
  return running(ufunc, ufunc == Ufunc::Maximum ? Op::Maximum : Op::Minimum, x, axis, x.dtype());
}

Value cumsum(const Value& x, std::optional<int> axis, std::optional<DType> dtype) {
  return running(Ufunc::Add, Op::Add, x, axis, dtype);
}

Value cumprod(const Value& x, std::optional<int> axis, std::optional<DType> dtype) {
  return running(Ufunc::Multiply, Op::Multiply, x, axis, dtype);
}

}  // namespace tilestitch
