#include "builder/promotion.h"

#include <algorithm>
#include <cmath>

#include "tilestitch/ops.h"

namespace tilestitch::builder {
namespace {

enum class Category : std::uint8_t { Boolean, Integer, Float, Complex };

Category category_of(DType dtype) {
  if (dtype == DType::Bool) return Category::Boolean;
  if (is_complex(dtype)) return Category::Complex;
  return is_float(dtype) ? Category::Float : Category::Integer;
}

/// Each family of integers is declared in order of size.
DType of_size(DType smallest, int bytes) {
  return static_cast<DType>(static_cast<int>(smallest) +
                            std::countr_zero(static_cast<unsigned>(bytes)));
}

DType promote_integers(DType a, DType b) {
  if (is_signed(a) == is_signed(b)) return std::max(a, b);
  const auto [with_sign, without] = std::minmax(a, b);
  if (without == DType::UInt64) return DType::Float64;
  return of_size(DType::Int8, std::max(size_of(with_sign), 2 * size_of(without)));
}

Expr float_fits(Expr value, DType dtype) {
  const double end = std::ldexp(1, 8 * size_of(dtype) - (is_signed(dtype) ? 1 : 0));
  const Expr lowest = number(*value->pool, is_signed(dtype) ? -end : 0, DType::Float64);
  const Expr whole = ir::apply(ir::Op::Trunc, {value});
  return ir::both(ir::apply(ir::Op::LessEqual, {lowest, whole}),
                  ir::apply(ir::Op::Less, {whole, number(*value->pool, end, DType::Float64)}));
}

}  // namespace

DType promote(DType a, DType b) {
  if (a == b) return a;
  const auto [low, high] = std::minmax(a, b);
  if (low == DType::Bool) return high;
  if (is_complex(high)) {
    return promote(part_of(low), part_of(high)) == DType::Float32 ? DType::Complex64
                                                                  : DType::Complex128;
  }
  if (!is_float(high)) return promote_integers(a, b);
  if (size_of(low) == 1) return high;
  return std::max({float_for(low), high, DType::Float32});
}

DType float_for(DType dtype) {
  if (is_inexact(dtype)) return dtype;
  if (size_of(dtype) == 1) return DType::Float16;
  return size_of(dtype) == 2 ? DType::Float32 : DType::Float64;
}

DType unsigned_of_size(int bytes) { return of_size(DType::UInt8, bytes); }

DType arithmetic_dtype(DType dtype) {
  if (dtype == DType::Bool) return DType::UInt8;
  return is_half(dtype) ? DType::Float32 : dtype;
}

Value in_dtype(const Value& x, DType dtype) { return x.dtype() == dtype ? x : astype(x, dtype); }

void require_same_kind(const State& state, DType from, DType to, const std::string& what) {
  if (category_of(from) <= category_of(to) && !(is_signed(from) && is_unsigned(to))) return;
  state.fail(ErrorKind::Type, what + ": cannot cast " + std::string(name_of(from)) + " to " +
                                  std::string(name_of(to)) + " with casting rule 'same_kind'");
}

Expr integer_fits(Expr value, DType dtype) {
  ir::Pool& pool = *value->pool;
  if (dtype == DType::Bool) return ir::in_range(ir::cast(value, DType::Int64), pool.integer(2));
  const Expr highest = pool.constant(ir::identity_of(ir::Op::Minimum, dtype));
  if (value->dtype == DType::UInt64) {
    return ir::apply(ir::Op::LessEqual, {value, ir::cast(highest, DType::UInt64)});
  }
  const Expr lowest = pool.integer(ir::identity_of(ir::Op::Maximum, dtype).integer);
  if (dtype == DType::UInt64) return ir::at_most(lowest, value);
  return ir::both(ir::at_most(lowest, value), ir::at_most(value, ir::cast(highest, DType::Int64)));
}

void check_fits(State& state, const Value& value, DType dtype) {
  if (!is_weak(value) || !is_integer(dtype) || value.dtype() == DType::Bool) return;
  const Expr e = scalar_of(state, value);
  const std::string rest = " is out of bounds for " + std::string(name_of(dtype));
  if (is_float(value.dtype())) {
    // Tested first, so that the usual case costs one comparison.
    const Expr limit =
        e->pool->constant(Scalar::of_real(std::ldexp(1.0, 8 * size_of(dtype) - 1), e->dtype));
    const Expr is_small = is_signed(dtype)
                              ? ir::apply(ir::Op::Less, {ir::apply(ir::Op::Absolute, {e}), limit})
                              : e->pool->boolean(false);
    state.check(ir::either(is_small, ir::apply(ir::Op::Equal, {e, e})), ErrorKind::Value,
                "cannot convert float NaN to integer");
    state.check(ir::either(is_small, float_fits(e, dtype)), ErrorKind::Overflow,
                name_or(value, "a float") + rest);
    return;
  }
  const Message shown = e->dtype == DType::Int64 ? Message(e) : Message("of 2**63 or more");
  state.check(integer_fits(e, dtype), ErrorKind::Overflow, "Python integer " + shown + rest);
}

}  // namespace tilestitch::builder

namespace tilestitch {

DType result_type(const std::vector<Value>& values) {
  using builder::category_of;
  DType strong = DType::Bool;
  DType weak = DType::Bool;
  for (const Value& value : values) {
    if (builder::is_weak(value)) {
      weak = std::max(weak, value.dtype());
    } else {
      strong = builder::promote(strong, value.dtype());
    }
  }
  if (is_complex(weak) && is_float(strong)) return builder::promote(strong, DType::Complex64);
  return category_of(weak) > category_of(strong) ? weak : strong;
}

}  // namespace tilestitch
