// The solvers and factorisations of np.linalg and scipy.linalg, for stacks of matrices.
#include <algorithm>

#include "composite/factorisations.h"
#include "composite/stacks.h"

namespace tilestitch::composite {
namespace {

/// Replaces a copy of the right sides by the solution, in `solve(matrix, sides)`.
Value solved(const Value& a, const Value& b,
             const std::function<void(const Value&, const Value&)>& solve) {
  const Value n = side_of(a);
  if (b.ndim() == 0) fail(a, ErrorKind::Value, "the right side of a system must have an axis");
  const Value sides = b.ndim() == 1 ? b(kAll, NewAxis{}) : b;
  require(sides.shape(-2) == n,
          {"a system of ", n, " equations has a right side of ", sides.shape(-2), " rows"});
  const Context context = context_of(a);
  const Value stack = zeros(context, stacked(a, {1, 1})) + zeros(context, stacked(sides, {1, 1}));
  const Value x = astype(broadcast_to(sides, stacked(stack, {n, sides.shape(-1)})),
                         is_complex(a) || is_complex(b) ? DType::Complex128 : DType::Float64);
  for_matrices({broadcast_to(a, stacked(stack, {n, n})), x},
               [&](const Values& own) { solve(own[0], own[1]); });
  return astype(b.ndim() == 1 ? x(Ellipsis{}, 0) : x, solver_dtype({a, b}));
}

void substitute_if_regular(const Value& a, const Value& b, Triangle triangle) {
  for_each(a.shape(0),
           [&](const Value& i) { require(a(i, i) != 0, {"Singular matrix"}, ErrorKind::LinAlg); });
  substitute(a, b, triangle);
}

Value solve(const Value& a, const Value& b) {
  return solved(a, b, [](const Value& matrix, const Value& x) {
    const Value n = matrix.shape(0);
    const Value both = concatenate({as_double(matrix), x}, 1);
    eliminate(both);
    assign(x, both(kAll, Slice{n}));
    substitute_if_regular(both(kAll, Slice{0, n}), x, Triangle::Upper);
  });
}

Value identity_for(const Value& a, DType dtype) {
  return eye(context_of(a), side_of(a), a.shape(-2), 0, dtype);
}

Value inverse(const Value& a) { return solve(a, identity_for(a, solver_dtype({a}))); }

/// The sign of each determinant, and the logarithm of its size.
Values log_determinant(const Value& a) {
  side_of(a);
  const Value signs =
      empty(context_of(a), stacked(a, {}), is_complex(a) ? DType::Complex128 : DType::Float64);
  const Value logarithms = empty(context_of(a), signs.shape());
  for_matrices({a, signs, logarithms}, [](const Values& own) {
    const Value u = as_double(own[0]);
    const Value parity = eliminate(u);
    const Value pivots = main_diagonal(u);
    const Value is_singular = any(pivots == 0);
    const Value turns = is_complex(u) ? sign(pivots) : where(pivots < 0, -1.0, 1.0);
    assign(own[1], where(is_singular, 0.0, parity * prod(turns)));
    assign(own[2], where(is_singular, -kInfinity, sum(log(absolute(pivots)))));
  });
  return {signs, logarithms};
}

Value determinant(const Value& a) {
  const auto plain = [](const Values& matrices) {
    const Values parts = log_determinant(matrices[0]);
    return Values{astype(parts[0] * exp(parts[1]), solver_dtype(matrices))};
  };
  if (!builder::is_differentiated(a) || !is_float(a.dtype())) return plain({a})[0];
  // Elimination would give a singular matrix a gradient of zero. This raises instead.
  const auto rule = [](const Values& matrices, const Values& results, const Values& cotangents) {
    const Value scale = array_of(results[0] * cotangents[0]);
    return Values{scale(Ellipsis{}, NewAxis{}, NewAxis{}) * transposed(inverse(matrices[0]))};
  };
  return builder::with_rule(context_of(a), plain, rule, {a})[0];
}

Value cholesky(const Value& a, bool upper) {
  const Value n = side_of(a);
  // Long rows that lie a power of two apart would share a few sets of each cache.
  const Value spare = select(n % 128 == 0, 8, 0);
  const Value factor =
      empty(context_of(a), stacked(a, {n, n + spare}),
            is_complex(a) ? DType::Complex128 : DType::Float64)(Ellipsis{}, Slice{0, n});
  assign(factor, upper ? a : transposed(a));
  for_matrices({factor}, [](const Values& own) { factor_positive(own[0]); });
  return astype(upper ? triu(factor) : tril(transposed(factor)), solver_dtype({a}));
}

Object qr(const Value& a, const std::string& mode) {
  expect(a, "mode", mode, {"reduced", "complete", "r"});
  stacked(a, {});
  const Value height = a.shape(-2);
  const Value count = mode == "complete" ? height : lesser_of(height, a.shape(-1));
  const Value columns = builder::without_gradient(as_double(transposed(a)), "np.linalg.qr");
  const DType dtype = solver_dtype({a});
  const Value q = empty(context_of(a), stacked(a, {mode == "r" ? 0 : height, count}), dtype);
  for_matrices({columns, q}, [&](const Values& own) {
    const Value scales = reflect(own[0]);
    if (mode != "r") assign(own[1], transpose(reflections(own[0], scales, count)));
  });
  const Value r = astype(triu(transposed(columns)(Ellipsis{}, Slice{0, count}, kAll)), dtype);
  return mode == "r" ? Object(r) : object_of(Values{q, r});
}

Value matrix_power(const Value& a, int exponent) {
  if (exponent == 0) return copy(broadcast_to(identity_for(a, a.dtype()), a.shape()));
  side_of(a);
  Value square = exponent < 0 ? inverse(a) : a;
  Maybe result;
  for (int bits = std::abs(exponent); bits > 0; bits /= 2) {
    if (bits % 2 == 1) result = result ? matmul(*result, square) : square;
    if (bits > 1) square = matmul(square, square);
  }
  return *result;
}

const Value& checked(const Value& x, bool must_be_finite) {
  if (must_be_finite) require(isfinite(x), {"array must not contain infs or NaNs"});
  return x;
}

Value solve_triangular(const Value& a, const Value& b, const Object& trans, bool lower,
                       bool has_unit_diagonal, bool /*may_overwrite*/, bool finite) {
  const auto* letter = std::get_if<std::string>(&trans.held);
  if (letter != nullptr) expect(a, "trans", *letter, {"N", "T", "C"});
  const int form = letter != nullptr ? static_cast<int>(std::string_view("NTC").find(*letter))
                                     : converted<int>(context_of(a), trans);
  const bool turns = form != 0;
  const Triangle triangle = lower != turns ? Triangle::Lower : Triangle::Upper;
  return solved(checked(a, finite), checked(b, finite), [&](const Value& given, const Value& x) {
    const Value matrix = as_double(form == 2 ? adjoint(given) : turns ? transpose(given) : given);
    if (has_unit_diagonal) return substitute(matrix, x, triangle, true);
    substitute_if_regular(matrix, x, triangle);
  });
}

Value solve_factored(const Object& pair, const Value& b, bool /*may_overwrite*/, bool finite) {
  if (pair.items().size() != 2) fail(b, ErrorKind::Value, "cho_solve takes a pair (c, lower)");
  const Value c = converted<Value>(context_of(b), pair.items()[0]);
  const bool lower = converted<bool>(context_of(b), pair.items()[1]);
  return solved(checked(c, finite), checked(b, finite), [&](const Value& given, const Value& x) {
    const Value upper = as_double(lower ? adjoint(given) : given);
    substitute(adjoint(upper), x, Triangle::Lower);
    substitute(upper, x, Triangle::Upper);
  });
}

}  // namespace

void define_solvers(const Topic& define) {
  define("linalg.solve", "a, b", solve);
  define("linalg.inv", "a", inverse);
  define("linalg.det", "a", determinant);
  define("linalg.slogdet", "a", [](const Value& a) {
    const Values parts = log_determinant(a);
    const DType dtype = solver_dtype({a});
    return Values{scalar_of(astype(parts[0], dtype)), scalar_of(astype(parts[1], part_of(dtype)))};
  });
  define("linalg.cholesky", "a, *, upper=False", cholesky);
  define("linalg.qr", "a, mode='reduced'", qr);
  define("linalg.matrix_power", "a, n", matrix_power);
  define("linalg.tensorsolve", "a, b", [](const Value& a, const Value& b) {
    const Shape shape = a.shape();
    const Shape unknowns(shape.begin() + std::min(b.ndim(), a.ndim()), shape.end());
    const Value n = product_of(a, unknowns);
    require(a.size() == n * n, {"tensorsolve: the system is not square"}, ErrorKind::LinAlg);
    return reshape(solve(reshape(copy(a), {n, n}), flat(b)), unknowns);
  });
  define("linalg.tensorinv", "a, ind=2", [](const Value& a, int split) {
    if (split <= 0) fail(a, ErrorKind::Value, "tensorinv: ind must be positive");
    Shape shape = a.shape();
    const auto middle = shape.begin() + std::min(split, a.ndim());
    const Shape square{product_of(a, {shape.begin(), middle}),
                       product_of(a, {middle, shape.end()})};
    std::rotate(shape.begin(), middle, shape.end());
    return reshape(inverse(reshape(copy(a), square)), shape);
  });
  define("scipy.linalg.solve_triangular",
         "a, b, trans=0, lower=False, unit_diagonal=False, overwrite_b=False, check_finite=True",
         solve_triangular);
  define("scipy.linalg.cho_solve", "c_and_lower, b, overwrite_b=False, check_finite=True",
         solve_factored);
  define("scipy.linalg.cholesky", "a, lower=False, overwrite_a=False, check_finite=True",
         [](const Value& a, bool lower, bool /*may_overwrite*/, bool finite) {
           return cholesky(checked(a, finite), !lower);
         });
  define("scipy.linalg.solve", "a, b, *, check_finite=True",
         [](const Value& a, const Value& b, bool finite) {
           return solve(checked(a, finite), checked(b, finite));
         });
  define("scipy.linalg.inv", "a, *, check_finite=True",
         [](const Value& a, bool finite) { return inverse(checked(a, finite)); });
  define("scipy.linalg.det", "a, *, check_finite=True", [](const Value& a, bool finite) {
    return scalar_of(as_double(use("np.linalg.det", {checked(a, finite)})));
  });
  const auto as_numpys = [](const std::string& name, const Value& a, bool finite,
                            const Keywords& keywords = {}) {
    return call_named(context_of(a), "np.linalg." + name, {checked(a, finite)}, keywords);
  };
  define("scipy.linalg.svd", "a, full_matrices=True, compute_uv=True, *, check_finite=True",
         [=](const Value& a, bool is_full, bool wants_vectors, bool finite) {
           return as_numpys("svd", a, finite,
                            {{"full_matrices", is_full}, {"compute_uv", wants_vectors}});
         });
  for (const std::string name : {"eigh", "eigvalsh", "svdvals", "pinv"}) {
    define("scipy.linalg." + name, "a, *, check_finite=True",
           [=](const Value& a, bool finite) { return as_numpys(name, a, finite); });
  }
  define("scipy.linalg.cho_factor", "a, lower=False, overwrite_a=False, check_finite=True",
         [](const Value& a, bool lower, bool /*may_overwrite*/, bool finite) {
           return Values{cholesky(checked(a, finite), !lower), context_of(a).adopt(lower)};
         });
}

}  // namespace tilestitch::composite
