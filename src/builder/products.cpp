// Matrix and vector products.
#include <algorithm>

#include "builder/broadcast.h"
#include "builder/complex.h"
#include "builder/front_end.h"
#include "builder/promotion.h"
#include "ir/panels.h"
#include "program/packings.h"
#include "tilestitch/ops.h"

namespace tilestitch {

using namespace builder;

namespace {

/// Up to this many multiplications for each matrix, a plain loop beats a matmul kernel.
constexpr i64 kTinyProduct = 128;

/// A matrix product in which a vector stands for a matrix of one row or one column.
class Product {
 public:
  /// With a `formula` for its elements, only the shape of `b` is used.
  Product(State& state, const Value& a, const Value& b, DType dtype, Formula formula = nullptr)
      : state_(state),
        formula_(std::move(formula)),
        dtype_(dtype),
        has_rows_(a.ndim() > 1),
        has_columns_(b.ndim() > 1),
        a_(has_rows_ ? a : expand_dims(a, {0})),
        b_(has_columns_ ? b : expand_dims(b, {1})) {
    const Message shapes =
        "matmul: " + describe(a, "the first operand") + " but " + describe(b, "the second operand");
    const Extents left = extents_of(a_);
    const Extents right = extents_of(b_);
    const Expr depth = equal_length(state, left.back(), right[right.size() - 2],
                                    shapes + "; the inner sizes must match");
    batch_ = broadcast(state, batch_of(a_), batch_of(b_), shapes + "; the batches must broadcast");
    extents_ = batch_;
    extents_.insert(extents_.end(), {left[left.size() - 2], right.back(), depth});
  }

  /// The result, in the dtype that it is accumulated in.
  Value compute() const {
    std::vector<ir::Axis> axes = axes_over(extents_);
    const ir::Axis inner = axes.back();
    const ir::Axis columns = axes[axes.size() - 2];
    const ir::Axis rows = axes[axes.size() - 3];
    const Position batch = position_of({axes.begin(), axes.end() - 3});
    ir::Compute compute{.kind = ir::Compute::Kind::Matmul,
                        .axes = {axes.begin(), axes.end() - 1},
                        .inner = {inner},
                        .operands = {factor(a_, nullptr, batch, rows, inner),
                                     factor(b_, formula_, batch, inner, columns)}};
    axes.resize(batch.size());
    if (has_rows_) axes.push_back(rows);
    if (has_columns_) axes.push_back(columns);
    if (!suits_matmul(rows.extent, columns.extent, inner.extent)) {
      compute.kind = ir::Compute::Kind::Reduce;
      compute.axes = axes;
      compute.operands = {ir::apply(ir::Op::Multiply, compute.operands)};
      if (dtype_ == DType::Bool) compute.combine = ir::Op::Maximum;
    }
    Extents shape;
    for (const ir::Axis& axis : axes) shape.push_back(axis.extent);
    const ir::Buffer* buffer = state_.allocate(arithmetic_dtype(dtype_), shape);
    compute.target = state_.pool().load(buffer, position_of(axes));
    state_.append(std::move(compute));
    return scalar_if_possible(make_array(state_, buffer));
  }

 private:
  static Extents batch_of(const Value& matrix) {
    Extents extents = extents_of(matrix);
    extents.resize(extents.size() - 2);
    return extents;
  }

  bool suits_matmul(Expr rows, Expr columns, Expr depth) const {
    const auto work = (rows * columns * depth).constant();
    return is_float(dtype_) && !(rows.is(1) && columns.is(1)) && (!work || *work > kTinyProduct);
  }

  Expr factor(const Value& matrix, const Formula& formula, const Position& batch, ir::Axis row,
              ir::Axis column) const {
    Position at = broadcast_position(state_, batch_of(matrix), batch_, batch);
    at.insert(at.end(), {row.index(), column.index()});
    const Expr e = formula ? formula(at) : element(matrix, at);
    const bool is_exact = promote(e->dtype, dtype_) == dtype_;
    return ir::cast(is_exact ? e : ir::cast(e, dtype_), arithmetic_dtype(dtype_));
  }

  State& state_;
  Formula formula_;
  DType dtype_;
  bool has_rows_, has_columns_;
  Value a_, b_;
  Extents batch_;
  Extents extents_;  ///< The batch, the rows, the columns and the depth.
};

Value multiply_matrices(const Value& a, const Value& b, std::optional<DType> dtype,
                        const Formula& elements_of_b) {
  State& state = state_of({a, b});
  if (a.ndim() == 0 || b.ndim() == 0) {
    state.fail(ErrorKind::Value, "matmul: an operand is a scalar; use * instead");
  }
  const DType common = promote(a.dtype(), b.dtype());
  const DType result = dtype.value_or(common == DType::BFloat16 ? DType::Float32 : common);
  require_same_kind(state, a.dtype(), result, "matmul");
  require_same_kind(state, b.dtype(), result, "matmul");
  if (is_complex(result)) {
    const auto times = [&](const Value& left, const Value& right) {
      return multiply_matrices(left, right, part_of(result), elements_of_b);
    };
    const Parts x = parts_of(a);
    const Parts y = parts_of(b);
    if (!is_complex(a) && !is_complex(b)) return astype(times(a, b), result);
    if (!is_complex(a)) return by_parts(b, [&](const Value& part) { return times(a, part); });
    if (!is_complex(b)) return by_parts(a, [&](const Value& part) { return times(part, b); });
    return complex_of(
        {times(x.re, y.re) - times(x.im, y.im), times(x.re, y.im) + times(x.im, y.re)});
  }
  return in_dtype(Product(state, a, b, result, elements_of_b).compute(), result);
}

void name_packing(State& state, const Value& array, std::string_view name) {
  const ir::Buffer* buffer = load_of(array, position_of(axes_over(extents_of(array))))->buffer;
  if (buffer->storage != ir::Buffer::Storage::Argument) return;
  state.function()->signature.arrays[buffer->argument].packing = name;
}

}  // namespace

Value matmul(const Value& a, const Value& b, std::optional<DType> dtype) {
  return multiply_matrices(a, b, dtype, nullptr);
}

Value builder::packed_matmul(const Value& x, const Value& panels,
                             const std::optional<Value>& scales, i64 first, i64 count, i64 terms) {
  State& state = state_of({x, panels});
  name_packing(state, panels, panels.dtype() == DType::UInt8 ? kNibblePanels : kPanels);
  if (scales) name_packing(state, *scales, kPanelScales);
  const auto reader = [](const Value& array, const Position& at) {
    return [&](const Position& place) {
      Position whole(at.begin(), at.end() - 2);
      whole.insert(whole.end(), place.begin(), place.end());
      return load_of(array, whole);
    };
  };
  const auto formula = [&](const Position& at) {
    const ir::Panels stored{panels.dtype(), reader(panels, at),
                            reader(scales ? *scales : panels, at)};
    return stored.element(at.back() + first, at.end()[-2]);
  };
  Shape shape = panels.shape();
  shape.erase(shape.end() - 4, shape.end());
  shape.insert(shape.end(), {Value(terms), Value(count)});
  const Value stand_in =
      make_array(state, state.allocate(scales ? DType::Float32 : panels.dtype(), {}));
  return multiply_matrices(x, broadcast_to(stand_in, shape), std::nullopt, formula);
}

Value dot(const Value& a, const Value& b) {
  State& state = state_of({a, b});
  if (a.ndim() == 0 || b.ndim() == 0) return multiply(as_array(state, a), as_array(state, b));
  const DType dtype = promote(a.dtype(), b.dtype());
  if (a.ndim() == 1 || b.ndim() <= 2) return matmul(a, b, dtype);
  // Every row of `a` meets every matrix of `b`.
  std::vector<int> added;
  for (int i = 0; i < b.ndim() - 1; ++i) added.push_back(a.ndim() - 1 + i);
  return copy(squeeze(matmul(expand_dims(a, added), b, dtype), {{-2}}));
}

Value outer(const Value& a, const Value& b) {
  State& state = state_of({a, b});
  return outer(Ufunc::Multiply, along(state, a, std::nullopt).array,
               along(state, b, std::nullopt).array);
}

}  // namespace tilestitch
