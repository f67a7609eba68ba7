// Polynomials. Those of np.polynomial have the lowest power first, and the others the highest.
#include "composite/kit.h"

namespace tilestitch::composite {
namespace {

Value coefficients(const Value& p) {
  if (p.ndim() > 1) fail(p, ErrorKind::Value, "a polynomial is a vector of coefficients");
  return with_rank(p, 1);
}

/// Horner's rule. Further axes of the coefficients broadcast with `at`.
Value evaluated(const Value& p, const Value& at) {
  const Value x = array_of(at);
  const Value y = zeros(context_of(x), (x + sum(p, 0)).shape(), result_type({p, x}));
  for_each(p.shape(0), [&](const Value& i) { assign(y, y * x + p(i)); });
  return scalar_of(y);
}

Value combined(Ufunc ufunc, const Value& a, const Value& b) {
  const Value length = greater_of(a.shape(0), b.shape(0));
  const auto padded = [&](const Value& p) {
    Value all = zeros(context_of(p), {length}, p.dtype());
    assign(all(Slice{length - p.shape(0)}), p);
    return all;
  };
  return call(ufunc, {padded(a), padded(b)});
}

/// Without the leading coefficients that `is_zero` marks, but for the last.
Value trimmed(const Value& p, const Value& is_zero) {
  const Value last = greater_of(p.shape(0) - 1, 0);
  return copy(p(Slice{
      reduce(Reduction::Min, where(is_zero, last, indices_to(p.shape(0))), {.initial = last})}));
}
Value trimmed(const Value& p) { return trimmed(p, p == 0); }

/// The quotient, and the dividend with what has been taken from it.
Values divided(const Value& u, const Value& v) {
  const DType dtype = result_type({as_real(u), as_real(v)});
  const Value rest = astype(u, dtype);
  const Value steps = u.shape(0) - v.shape(0) + 1;
  const Value shares = zeros(context_of(u), {greater_of(steps, 1)}, dtype);
  for_each(steps, [&](const Value& k) {
    assign(shares, {k}, rest(k) / v(0));
    const Value part = rest(Slice{k, k + v.shape(0)});
    assign(part, part - shares(k) * v);
  });
  return {shares, rest};
}

Value integrated(Value p, int times, const Value& constants) {
  if (times < 0) fail(p, ErrorKind::Value, "the order of an integral must not be negative");
  const Value each = broadcast_to(constants, {times});
  for (int i = 0; i < times; ++i)
    p = concatenate({p / (p.shape(0) - indices_to(p.shape(0))), each(Slice{i, i + 1})});
  return p;
}

Value differentiated(Value p, int times) {
  if (times < 0) fail(p, ErrorKind::Value, "the order of a derivative must not be negative");
  for (; times > 0; --times) {
    const Value degree = greater_of(p.shape(0) - 1, 0);
    p = p(Slice{0, degree}) * (degree - indices_to(degree));
  }
  return p;
}

Value fitted(const Value& points, const Value& values, const Value& degree, const Maybe& rcond,
             const Maybe& weights) {
  require(degree >= 0, {"expected deg >= 0"});
  const Value x = as_real(points);
  Value terms = use("np.vander", {x, integer(degree) + 1});
  Value y = as_real(values);
  if (weights) {
    terms = terms * on_axis(*weights, 0, 2);
    y = y * on_axis(*weights, 0, y.ndim());
  }
  const Value scale = sqrt(sum(squared_size(terms), 0));
  const Value cutoff =
      rcond.value_or(x.shape(0) * (part_of(x.dtype()) == DType::Float32 ? 0x1p-23 : 0x1p-52));
  const Object found = call_named(context_of(x), "np.linalg.lstsq", {terms / scale, y, cutoff});
  return found.items()[0].value() / on_axis(scale, 0, y.ndim());
}

Value roots(const Value& p) {
  const Value terms = use("np.trim_zeros", {coefficients(p), "f"});
  const Value degree = greater_of(terms.shape(0) - 1, 0);
  const Value companion = eye(context_of(p), degree, degree, -1, as_real(p).dtype());
  when(degree > 0, [&] { assign(companion(0), -terms(Slice{1}) / terms(0)); });
  return use("np.linalg.eigvals", {companion});
}

void define_rising(const Topic& define) {
  const std::string home = "polynomial.polynomial.";
  const auto falling = [](const Value& c) {
    require(c.size() > 0, {"Coefficient array is empty"});
    return trimmed(flip(as_real(coefficients(c))));
  };
  const auto rising = [](const Value& p) { return copy(flip(trimmed(p))); };
  define(home + "polyval", "x, c, tensor=True", [](const Value& x, const Value& c, bool is_tensor) {
    std::vector<int> added;
    for (int i = 0; is_tensor && i < x.ndim(); ++i) added.push_back(-1 - i);
    return evaluated(expand_dims(flip(as_real(with_rank(c, 1)), {{0}}), added), x);
  });
  for (const Ufunc ufunc : {Ufunc::Add, Ufunc::Subtract}) {
    define(home + (ufunc == Ufunc::Add ? "polyadd" : "polysub"), "c1, c2",
           [=](const Value& a, const Value& b) {
             return rising(combined(ufunc, falling(a), falling(b)));
           });
  }
  define(home + "polymul", "c1, c2", [=](const Value& a, const Value& b) {
    return rising(use("np.convolve", {falling(a), falling(b)}));
  });
  define(home + "polydiv", "c1, c2", [=](const Value& a, const Value& b) {
    const Value divisor = falling(b);
    require(divisor(0) != 0, {"division by a zero polynomial"}, ErrorKind::ZeroDivision);
    const Values parts = divided(falling(a), divisor);
    const Value taken = indices_to(parts[1].shape(0)) <= parts[1].shape(0) - divisor.shape(0);
    return Values{copy(flip(parts[0])), rising(where(taken, 0, parts[1]))};
  });
  define(home + "polyint", "c, m=1", [](const Value& c, int times) {
    const Value p = flip(as_real(coefficients(c)));
    const Value integral = astype(flip(integrated(p, times, context_of(c).adopt(0))), p.dtype());
    // NumPy leaves a lone zero as it is.
    return copy(integral(Slice{0, select((p.shape(0) == 1) & all(p == 0), 1, integral.shape(0))}));
  });
  define("polynomial.polyutils.trimseq", "seq",
         [=](const Value& c) { return rising(flip(coefficients(c))); });
}

}  // namespace

void define_polynomials(const Topic& define) {
  define_rising(define);
  define("polyval", "p, x", evaluated);
  for (const Ufunc ufunc : {Ufunc::Add, Ufunc::Subtract}) {
    define(ufunc == Ufunc::Add ? "polyadd" : "polysub", "a1, a2",
           [=](const Value& a, const Value& b) {
             return combined(ufunc, coefficients(a), coefficients(b));
           });
  }
  define("polymul", "a1, a2", [](const Value& a, const Value& b) {
    return use("np.convolve", {trimmed(coefficients(a)), trimmed(coefficients(b))});
  });
  define("polydiv", "u, v", [](const Value& u, const Value& v) {
    require(array_of(u).size() > 0, {"index 0 is out of bounds for axis 0 with size 0"},
            ErrorKind::Index);
    const Values parts = divided(coefficients(u), coefficients(v));
    return Values{parts[0], trimmed(parts[1], absolute(parts[1]) <= 1e-8)};
  });
  define("polyint", "p, m=1, k=0.0", [](const Value& p, int times, const Value& k) {
    return integrated(coefficients(p), times, k);
  });
  define("polyder", "p, m=1",
         [](const Value& p, int times) { return differentiated(coefficients(p), times); });
  define("polyfit", "x, y, deg, rcond=None, *, w=None", fitted);
  define("roots", "p", roots);
}

}  // namespace tilestitch::composite
