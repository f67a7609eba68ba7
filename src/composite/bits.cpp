// Functions of the bits of numbers.
#include "composite/kit.h"

namespace tilestitch::composite {
namespace {

/// The neighbour of each float on the side of `toward`.
Value next_after(const Value& from, const Value& toward) {
  const DType dtype = as_inexact(add(from, toward)).dtype();
  const Values both = broadcast_together({astype(from, dtype), astype(toward, dtype)});
  const Value x = copy(both[0]);
  const Value& y = both[1];
  const DType bits = size_of(dtype) == 2   ? DType::Int16
                     : size_of(dtype) == 4 ? DType::Int32
                                           : DType::Int64;
  const Value start = view(copy(where(x == 0, copysign(x, y), x)), bits);
  const Value stepped =
      view(copy(where(((x < y) == (x > 0)) | (x == 0), start + 1, start - 1)), dtype);
  return scalar_of(where(isnan(x) | isnan(y), x + y, where(x == y, y, stepped)));
}

Values fraction_and_exponent(const Value& a) {
  constexpr int kFractionBits = 52;
  constexpr int kLift = 64;  // Makes a subnormal number normal.
  const Value x = copy(astype(a, DType::Float64));
  const Value is_tiny = absolute(x) < 0x1p-1000;
  const Value bits = view(where(is_tiny, x * 0x1p64, x), DType::Int64);
  const Value exponent = ((bits >> kFractionBits) & 0x7ff) - 1022;
  const Value fraction = view(array_of(bits - (exponent << kFractionBits)), DType::Float64);
  const Value is_plain = isfinite(x) & (x != 0);
  return {scalar_of(astype(where(is_plain, fraction, x), as_inexact(a).dtype())),
          scalar_of(astype(where(is_plain, exponent - is_tiny * kLift, 0), DType::Int32))};
}

Value count_of_ones(const Value& x) {
  if (is_inexact(x.dtype())) fail(x, ErrorKind::Type, "bitwise_count takes integers");
  Value bits =
      astype(x.dtype() == DType::UInt64 ? x : absolute(astype(x, DType::Int64)), DType::UInt64);
  bits = bits - ((bits >> 1) & 0x5555555555555555);
  bits = (bits & 0x3333333333333333) + ((bits >> 2) & 0x3333333333333333);
  bits = (bits + (bits >> 4)) & 0x0f0f0f0f0f0f0f0f;
  return astype(multiply(bits, 0x0101010101010101) >> 56, DType::UInt8);
}

/// Where each of the 8 bits of a byte lies.
Value bit_places(const Value& x, const std::string& order) {
  expect(x, "bitorder", order, {"big", "little"});
  const Value places = arange(context_of(x), 0, 8, 1, DType::UInt8);
  return order == "big" ? 7 - places : places;
}

Value packed(const Value& a, MaybeAxis axis, const std::string& order) {
  if (is_inexact(a.dtype())) fail(a, ErrorKind::Type, "packbits takes integers or bools");
  const Value x = axis ? moveaxis(a, *axis, -1) : flat(a);
  Shape shape = x.shape();
  const Value bytes = quotient(shape.back() + 7, 8);
  shape.back() = bytes * 8;
  const Value bits = zeros(context_of(x), shape, DType::UInt8);
  assign(along(bits, -1, Slice{0, x.shape(-1)}), x != 0);
  shape.back() = bytes;
  shape.emplace_back(8);
  const Value sums = reduce(Reduction::Sum, reshape(bits, shape) << bit_places(x, order),
                            {{{-1}}, false, DType::UInt8});
  return copy(moveaxis(sums, -1, axis.value_or(-1)));
}

Value unpacked(const Value& a, MaybeAxis axis, const Maybe& count, const std::string& order) {
  if (a.dtype() != DType::UInt8) fail(a, ErrorKind::Type, "unpackbits takes uint8");
  const Value x = axis ? moveaxis(a, *axis, -1) : flat(a);
  Shape shape = x.shape();
  const Value length = shape.back() = shape.back() * 8;
  const Value bits = reshape(copy((x(Ellipsis{}, NewAxis{}) >> bit_places(x, order)) & 1), shape);
  if (count) shape.back() = select(*count < 0, length + integer(*count), integer(*count));
  const Value result = zeros(context_of(x), shape, DType::UInt8);
  const Slice common{0, lesser_of(length, shape.back())};
  assign(along(result, -1, common), along(bits, -1, common));
  return copy(moveaxis(result, -1, axis.value_or(-1)));
}

}  // namespace

void define_bits(const Topic& define) {
  define("ldexp", "x1, x2", [](const Value& a, const Value& exponent) {
    if (is_float(exponent.dtype())) fail(a, ErrorKind::Type, "ldexp takes an integer exponent");
    // Only the last product can round.
    const Value x = astype(a, DType::Float64);
    const Value n = clip(astype(exponent, DType::Float64), -2200.0, 2200.0);
    const Value last = clip(n, -1022.0, 1023.0);
    const Value half = trunc((n - last) / 2);
    return astype(x * exp2(half) * exp2(n - last - half) * exp2(last), as_inexact(a).dtype());
  });
  define("nextafter", "x1, x2", next_after);
  define("frexp", "x", fraction_and_exponent);
  define("spacing", "x", [](const Value& a) {
    const Value x = as_inexact(a);
    const Value away = astype(where(x < 0, -kInfinity, kInfinity), x.dtype());
    return next_after(x, x.dtype() == DType::Float16 ? absolute(away) : away) - x;
  });
  define("bitwise_count", "x", count_of_ones);
  define("packbits", "a, axis=None, bitorder='big'", packed);
  define("unpackbits", "a, axis=None, count=None, bitorder='big'", unpacked);
}

}  // namespace tilestitch::composite
