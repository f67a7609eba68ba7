// The meaning of each operation on single elements, for constant folding and the interpreter.
#include "ir/evaluate.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <string>

#include "ir/op.h"
#include "tilestitch/errors.h"

namespace tilestitch::ir {
namespace {

using std::int64_t;
using std::uint64_t;

constexpr int kDoubleFraction = 52;
constexpr uint64_t low_bits(int count) { return ~uint64_t{0} >> (64 - count); }

/// The fields of an IEEE float narrower than a double.
struct Format {
  int exponent, fraction;

  int bias() const { return (1 << (exponent - 1)) - 1; }
  uint64_t infinity() const { return low_bits(exponent) << fraction; }
};

Format format_of(DType dtype) {
  if (dtype == DType::Float16) return {5, 10};
  return {8, dtype == DType::BFloat16 ? 7 : 23};
}

// A NaN keeps its payload both ways, so that copying one through a `Scalar` changes no bit.
uint64_t encode(double value, Format format) {
  const uint64_t sign = uint64_t{std::signbit(value)} << (format.exponent + format.fraction);
  if (std::isnan(value)) {
    const uint64_t payload =
        (std::bit_cast<uint64_t>(value) >> (kDoubleFraction - format.fraction)) &
        low_bits(format.fraction);
    return sign | format.infinity() | std::max<uint64_t>(payload, 1);
  }
  if (std::isinf(value)) return sign | format.infinity();
  if (value == 0) return sign;
  const int exponent = std::max(std::ilogb(value), 1 - format.bias());
  const auto digits =
      static_cast<uint64_t>(std::rint(std::ldexp(std::abs(value), format.fraction - exponent)));
  // The leading digit adds one to the exponent field, and a carry out of it adds another.
  const auto field = static_cast<uint64_t>(exponent + format.bias() - 1);
  return sign | std::min((field << format.fraction) + digits, format.infinity());
}

double decode(uint64_t bits, Format format) {
  const uint64_t fraction = bits & low_bits(format.fraction);
  const uint64_t field = (bits >> format.fraction) & low_bits(format.exponent);
  const uint64_t sign = (bits >> (format.exponent + format.fraction)) & 1;
  if (field == low_bits(format.exponent)) {
    return std::bit_cast<double>((sign << 63) | (low_bits(11) << kDoubleFraction) |
                                 (fraction << (kDoubleFraction - format.fraction)));
  }
  const uint64_t digits = field == 0 ? fraction : fraction | (uint64_t{1} << format.fraction);
  const int exponent = std::max(static_cast<int>(field), 1) - format.bias() - format.fraction;
  const double magnitude = std::ldexp(static_cast<double>(digits), exponent);
  return sign != 0 ? -magnitude : magnitude;
}

Scalar truth(bool value) { return Scalar::of_integer(value, DType::Bool); }

Scalar rounded(double value, DType dtype) {
  if (dtype == DType::Float64) return Scalar::of_real(value);
  if (dtype == DType::Float32) return Scalar::of_real(static_cast<float>(value), dtype);
  // NumPy rounds a double to float16 once, but ml_dtypes rounds it to float32 first.
  if (dtype == DType::BFloat16) value = static_cast<float>(value);
  return from_bits(encode(value, format_of(dtype)), dtype);
}

/// NumPy leaves a float that does not fit to the processor; this is what x86-64 gives.
uint64_t truncated(double value, DType dtype) {
  if (dtype == DType::UInt64 && value >= 0x1p63) {
    return value < 0x1p64 ? static_cast<uint64_t>(value) : 0;
  }
  const bool wide = size_of(dtype) == 8 || dtype == DType::UInt32;
  if (std::abs(value) < (wide ? 0x1p63 : 0x1p31)) {
    return static_cast<uint64_t>(static_cast<int64_t>(value));
  }
  return uint64_t{1} << (wide ? 63 : 31);
}

template <class Integer>
Scalar integer_to_float(Integer value, DType dtype) {
  if (dtype == DType::Float64) return Scalar::of_real(static_cast<double>(value));
  return rounded(static_cast<float>(value), dtype);
}

Scalar convert(Scalar x, DType dtype) {
  if (x.dtype == dtype) return x;
  if (is_float(x.dtype)) {
    if (dtype == DType::Bool) return truth(x.real != 0);
    return is_float(dtype) ? rounded(x.real, dtype) : from_bits(truncated(x.real, dtype), dtype);
  }
  const auto bits = static_cast<uint64_t>(x.integer);
  if (dtype == DType::Bool) return truth(bits != 0);
  if (!is_float(dtype)) return from_bits(bits, dtype);
  return is_signed(x.dtype) ? integer_to_float(x.integer, dtype) : integer_to_float(bits, dtype);
}

[[noreturn]] void undefined(Op op) {
  throw InternalError("cannot evaluate " + std::string(info(op).name) + " on these operands");
}

template <class T>
bool compare(Op op, T a, T b) {
  switch (op) {
    case Op::Equal: return a == b;
    case Op::NotEqual: return a != b;
    case Op::Less: return a < b;
    default: return a <= b;
  }
}

template <class Real>
Real float_remainder(Real a, Real b) {
  const Real rest = std::fmod(a, b);
  if (rest == 0) return std::copysign(Real{0}, b);
  return (rest < 0) != (b < 0) ? rest + b : rest;
}

/// Agrees with `float_remainder`, which `floor(a / b)` does not: 1 // 0.1 is 9.
template <class Real>
Real float_floor_divide(Real a, Real b) {
  if (b == 0) return a / b;
  const Real rest = std::fmod(a, b);
  const bool round_down = rest != 0 && (rest < 0) != (b < 0);
  const Real near_whole = (a - rest) / b - (round_down ? 1 : 0);
  if (near_whole == 0) return std::copysign(Real{0}, a / b);
  const Real whole = std::floor(near_whole);
  return near_whole - whole > Real{0.5} ? whole + 1 : whole;
}

template <class Real>
Real on_floats(Op op, Real a, Real b) {
  switch (op) {
    case Op::Negative: return -a;
    case Op::Absolute: return std::abs(a);
    case Op::Sqrt: return std::sqrt(a);
    case Op::Exp: return std::exp(a);
    case Op::Exp2: return std::exp2(a);
    case Op::Expm1: return std::expm1(a);
    case Op::Log: return std::log(a);
    case Op::Log2: return std::log2(a);
    case Op::Log1p: return std::log1p(a);
    case Op::Sin: return std::sin(a);
    case Op::Cos: return std::cos(a);
    case Op::Tan: return std::tan(a);
    case Op::Tanh: return std::tanh(a);
    case Op::Erf: return std::erf(a);
    case Op::Arcsin: return std::asin(a);
    case Op::Arccos: return std::acos(a);
    case Op::Arctan: return std::atan(a);
    case Op::Sinh: return std::sinh(a);
    case Op::Cosh: return std::cosh(a);
    case Op::Arcsinh: return std::asinh(a);
    case Op::Arccosh: return std::acosh(a);
    case Op::Arctanh: return std::atanh(a);
    case Op::Cbrt: return std::cbrt(a);
    case Op::Erfc: return std::erfc(a);
    case Op::Gamma: return std::tgamma(a);
    case Op::LogGamma: return std::lgamma(a);
    case Op::Floor: return std::floor(a);
    case Op::Ceil: return std::ceil(a);
    case Op::Rint: return std::rint(a);
    case Op::Trunc: return std::trunc(a);
    case Op::Add: return a + b;
    case Op::Subtract: return a - b;
    case Op::Multiply: return a * b;
    case Op::Divide: return a / b;
    case Op::FloorDivide: return float_floor_divide(a, b);
    case Op::Remainder: return float_remainder(a, b);
    case Op::Power: return std::pow(a, b);
    case Op::Arctan2: return std::atan2(a, b);
    case Op::Hypot: return std::hypot(a, b);
    case Op::Fmod: return std::fmod(a, b);
    case Op::Maximum: return std::isnan(a) || a > b ? a : b;
    case Op::Minimum: return std::isnan(a) || a < b ? a : b;
    default: undefined(op);
  }
}

uint64_t integer_power(uint64_t base, uint64_t exponent) {
  uint64_t result = 1;
  for (; exponent != 0; exponent >>= 1, base *= base) {
    if ((exponent & 1) != 0) result *= base;
  }
  return result;
}

/// The operations that do not depend on the sign, in 64 bits; the caller wraps the result.
uint64_t on_bits(Op op, uint64_t a, uint64_t b) {
  switch (op) {
    case Op::Negative: return -a;
    case Op::Invert: return ~a;
    case Op::Add: return a + b;
    case Op::Subtract: return a - b;
    case Op::Multiply: return a * b;
    case Op::And: return a & b;
    case Op::Or: return a | b;
    case Op::Xor: return a ^ b;
    case Op::LeftShift: return b < 64 ? a << b : 0;
    default: undefined(op);
  }
}

uint64_t on_unsigned(Op op, uint64_t a, uint64_t b) {
  switch (op) {
    case Op::Absolute: return a;
    case Op::FloorDivide: return b == 0 ? 0 : a / b;
    case Op::Remainder: return b == 0 ? 0 : a % b;
    case Op::Power: return integer_power(a, b);
    case Op::Maximum: return std::max(a, b);
    case Op::Minimum: return std::min(a, b);
    case Op::RightShift: return b < 64 ? a >> b : 0;
    default: return on_bits(op, a, b);
  }
}

uint64_t on_signed(Op op, int64_t a, int64_t b) {
  const auto bits = [](int64_t value) { return static_cast<uint64_t>(value); };
  const auto rounds_down = [&] { return a % b != 0 && (a < 0) != (b < 0); };
  switch (op) {
    case Op::Absolute: return a < 0 ? -bits(a) : bits(a);
    case Op::FloorDivide:
      // Dividing the lowest value by -1 would trap.
      if (b == 0 || b == -1) return bits(a) * bits(b);
      return bits(a / b - (rounds_down() ? 1 : 0));
    case Op::Remainder: return b == 0 || b == -1 ? 0 : bits(a % b + (rounds_down() ? b : 0));
    case Op::Power: return b < 0 ? 0 : integer_power(bits(a), bits(b));
    case Op::Maximum: return bits(std::max(a, b));
    case Op::Minimum: return bits(std::min(a, b));
    case Op::RightShift: return bits(a >> std::min<uint64_t>(bits(b), 63));
    default: return on_bits(op, bits(a), bits(b));
  }
}

/// Arithmetic or a comparison. A unary operation ignores `b`.
Scalar arithmetic(Op op, Scalar a, Scalar b) {
  const DType dtype = a.dtype;
  if (is_float(dtype)) {
    if (is_comparison(op)) return truth(compare(op, a.real, b.real));
    if (dtype == DType::Float64) return Scalar::of_real(on_floats(op, a.real, b.real));
    return rounded(on_floats(op, static_cast<float>(a.real), static_cast<float>(b.real)), dtype);
  }
  if (is_signed(dtype)) {
    if (is_comparison(op)) return truth(compare(op, a.integer, b.integer));
    return from_bits(on_signed(op, a.integer, b.integer), dtype);
  }
  const auto left = static_cast<uint64_t>(a.integer);
  const auto right = static_cast<uint64_t>(b.integer);
  if (is_comparison(op)) return truth(compare(op, left, right));
  const uint64_t bits = on_unsigned(op, left, right);
  return from_bits(dtype == DType::Bool ? bits & 1 : bits, dtype);
}

}  // namespace

uint64_t bits_of(Scalar value) {
  if (value.dtype == DType::Float64) return std::bit_cast<uint64_t>(value.real);
  if (is_float(value.dtype)) return encode(value.real, format_of(value.dtype));
  return static_cast<uint64_t>(value.integer) & low_bits(8 * size_of(value.dtype));
}

Scalar from_bits(uint64_t bits, DType dtype) {
  if (dtype == DType::Float64) return Scalar::of_real(std::bit_cast<double>(bits));
  if (is_float(dtype)) return Scalar::of_real(decode(bits, format_of(dtype)), dtype);
  const int spare = 64 - 8 * size_of(dtype);
  const uint64_t raised = bits << spare;
  if (dtype == DType::Bool) return truth(raised != 0);
  return Scalar::of_integer(is_signed(dtype) ? static_cast<int64_t>(raised) >> spare
                                             : static_cast<int64_t>(raised >> spare),
                            dtype);
}

Scalar evaluate(Op op, DType result, std::span<const Scalar> operands) {
  const Scalar a = operands.front();
  const Scalar b = operands.back();
  int64_t unused = 0;
  switch (op) {
    case Op::Cast: return convert(a, result);
    case Op::Bitcast: return from_bits(bits_of(a), result);
    case Op::Where:
    case Op::Choice: return a.integer != 0 ? operands[1] : b;
    case Op::Product: return arithmetic(Op::Multiply, a, b);
    case Op::Quotient: return arithmetic(Op::FloorDivide, a, b);
    case Op::Modulo: return arithmetic(Op::Remainder, a, b);
    case Op::Least: return arithmetic(Op::Minimum, a, b);
    case Op::Greatest: return arithmetic(Op::Maximum, a, b);
    case Op::Extent: return Scalar::of_integer(std::max<int64_t>(a.integer, 0));
    case Op::AtMost: return truth(a.integer <= b.integer);
    case Op::Same: return truth(a.integer == b.integer);
    case Op::SumFits: return truth(!__builtin_add_overflow(a.integer, b.integer, &unused));
    case Op::ProductFits: return truth(!__builtin_mul_overflow(a.integer, b.integer, &unused));
    case Op::InRange: return truth(0 <= a.integer && a.integer < b.integer);
    default: return arithmetic(op, a, b);
  }
}

Scalar identity_of(Op combine, DType dtype) {
  if (combine == Op::Add || combine == Op::Multiply) {
    return convert(Scalar::of_integer(combine == Op::Add ? 0 : 1), dtype);
  }
  const bool lowest = combine == Op::Maximum;
  if (is_float(dtype)) {
    constexpr double kInfinity = std::numeric_limits<double>::infinity();
    return Scalar::of_real(lowest ? -kInfinity : kInfinity, dtype);
  }
  const uint64_t lowest_bits = is_signed(dtype) ? uint64_t{1} << (8 * size_of(dtype) - 1) : 0;
  return from_bits(lowest ? lowest_bits : ~lowest_bits, dtype);
}

}  // namespace tilestitch::ir
