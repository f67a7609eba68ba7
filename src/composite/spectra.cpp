// The functions of np.linalg that rest on eigenvalues or singular values.
#include "composite/rotations.h"
#include "composite/schur.h"
#include "composite/stacks.h"

namespace tilestitch::composite {
namespace {

/// Divides a matrix by the size of its largest element, and gives that.
Value normalise(const Value& a) {
  const Value peak = reduce(Reduction::Max, absolute(a), {.initial = 0});
  Value scale = scalar_of(where(peak == 0, 1.0, peak));
  assign(a, builder::without_gradient(a / scale, "eigenvalues or singular values"));
  return scale;
}

Values eigenpairs(const Value& a, const std::string& triangle, bool wants_vectors) {
  expect(a, "UPLO", triangle, {"L", "U", "l", "u"});
  const Value n = side_of(a);
  const Value values = empty(context_of(a), stacked(a, {n}), part_of(solver_dtype({a})));
  const Value vectors =
      empty(context_of(a), stacked(a, {wants_vectors ? n : 0, n}), solver_dtype({a}));
  for_matrices({a, values, vectors}, [&](const Values& own) {
    const Value half = as_double(triangle == "L" || triangle == "l" ? own[0] : adjoint(own[0]));
    const Value whole = tril(half, -1) + adjoint(tril(half, -1)) + triu(tril(real_part(half)));
    const Value work = copy(transpose(whole));
    const Value scale = normalise(work);
    const Spectrum found = diagonalise(work, wants_vectors);
    const Value order = argsort(found.values);
    assign(own[1], found.values(order) * scale);
    if (found.left) assign(own[2], transpose((*found.left)(order)));
  });
  return {values, vectors};
}

/// As from LAPACK, a vector has the length 1, and its largest element is real.
Values general_eigenpairs(const Value& a, bool wants_vectors) {
  if (!is_complex(a)) {
    fail(a, ErrorKind::Compile,
         "whether eig and eigvals of a real matrix are real or complex depends on the data; "
         "convert it with `.astype(complex)`, or use `eigh` if it is symmetric");
  }
  const Value n = side_of(a);
  require(isfinite(a), {"Array must not contain infs or NaNs"}, ErrorKind::LinAlg);
  const Value values = empty(context_of(a), stacked(a, {n}), a.dtype());
  const Value vectors = empty(context_of(a), stacked(a, {wants_vectors ? n : 0, n}), a.dtype());
  for_matrices({a, values, vectors}, [&](const Values& own) {
    const Value work = as_double(own[0]);
    const Value scale = normalise(work);
    const Value basis = triangulate(work, wants_vectors);
    assign(own[1], main_diagonal(work) * scale);
    if (!wants_vectors) return;
    when(n > 0, [&] {
      const Value columns = matmul(basis, vectors_of_triangle(work));
      const Value peaks = take_along_axis(columns, argmax(absolute(columns), 0, true), 0);
      assign(own[2], columns * conjugate(sign(peaks)) / sqrt(sum(squared_size(columns), 0)));
    });
  });
  return {values, vectors};
}

enum class Vectors : std::uint8_t { None, Reduced, Full };

/// U, S and Vh, in double precision.
Values singular(const Value& a, Vectors wanted) {
  const Context context = context_of(a);
  stacked(a, {});
  const Value m = a.shape(-2);
  const Value n = a.shape(-1);
  const Value fewer = lesser_of(m, n);
  const auto count_of = [&](const Value& length) {
    return wanted == Vectors::None ? Value(0) : wanted == Vectors::Full ? length : fewer;
  };
  const DType dtype = is_complex(a) ? DType::Complex128 : DType::Float64;
  const Values results{empty(context, stacked(a, {m, count_of(m)}), dtype),
                       empty(context, stacked(a, {fewer})),
                       empty(context, stacked(a, {count_of(n), n}), dtype)};
  for_matrices({a, results[0], results[1], results[2]}, [&](const Values& own) {
    // Slices let the sides of the choice that is not taken have any lengths.
    const auto fill = [](const Value& target, const Value& source) {
      assign(target(Slice{0, source.shape(0)}, Slice{0, source.shape(1)}), source);
    };
    const Value work = empty(context, {fewer, greater_of(m, n)}, dtype);
    when(m >= n, [&] { fill(work, transpose(own[0])); });
    when(m < n, [&] { fill(work, own[0]); });
    const Value scale = normalise(work);
    require(isfinite(scale), {"SVD did not converge"}, ErrorKind::LinAlg);
    const Spectrum found =
        decompose(work, wanted == Vectors::None ? Maybe() : count_of(work.shape(1)));
    const Value order = argsort(-absolute(found.values));
    assign(own[2], absolute(found.values(order)) * scale);
    if (!found.left || !found.right) return;
    const Value& longer = *found.left;
    assign(longer(Slice{0, fewer}), longer(order));
    const Value shorter = (*found.right)(order)*copysign(1.0, found.values(order))(kAll, NewAxis{});
    when(m >= n, [&] { fill(own[1], transpose(longer)), fill(own[3], shorter); });
    when(m < n, [&] { fill(own[1], transpose(shorter)), fill(own[3], longer); });
  });
  return results;
}

Value singular_values(const Value& a) {
  return astype(singular(a, Vectors::None)[1], part_of(solver_dtype({a})));
}

Value largest(const Value& values) {
  return reduce(Reduction::Max, values, {{{-1}}, true, {}, 0, 0});
}

/// The share of the largest singular value below which the others are noise.
Value default_cutoff(const Value& a, DType dtype) {
  const double epsilon = dtype == DType::Float32 ? std::numeric_limits<float>::epsilon()
                                                 : std::numeric_limits<double>::epsilon();
  return epsilon * greater_of(a.shape(-2), a.shape(-1));
}

Value for_each_value(const Value& of_matrix) { return array_of(of_matrix)(Ellipsis{}, NewAxis{}); }

/// Zero for those that are noise.
Value reciprocals(const Value& values, const Value& cutoff) {
  return where(values > for_each_value(cutoff) * largest(values), 1 / values, 0.0);
}

Value pseudo_inverse(const Value& a, const Maybe& rcond, bool /*is_hermitian*/, const Maybe& rtol) {
  const Values parts = singular(a, Vectors::Reduced);
  const Value shares =
      reciprocals(parts[1], rcond.value_or(rtol.value_or(context_of(a).adopt(1e-15))));
  return astype(matmul(adjoint(parts[2]), for_each_value(shares) * adjoint(parts[0])),
                solver_dtype({a}));
}

Values least_squares(const Value& a, const Value& b, const Maybe& rcond) {
  if (a.ndim() != 2 || b.ndim() < 1 || b.ndim() > 2) {
    fail(a, ErrorKind::LinAlg, "lstsq takes a matrix, and a vector or a matrix");
  }
  require(a.shape(0) == b.shape(0), {"lstsq: incompatible dimensions"}, ErrorKind::LinAlg);
  const Value sides = as_double(b.ndim() == 1 ? b(kAll, NewAxis{}) : b);
  const Values parts = singular(a, Vectors::Reduced);
  const Value cutoff = rcond ? where(*rcond < 0, std::numeric_limits<double>::epsilon() / 2, *rcond)
                             : default_cutoff(a, DType::Float64);
  const Value shares = reciprocals(parts[1], cutoff);
  const Value x =
      matmul(adjoint(parts[2]), for_each_value(shares) * matmul(adjoint(parts[0]), sides));
  const Value rank = astype(sum(shares != 0), DType::Int32);
  const Value misses = sum(squared_size(sides - matmul(as_double(a), x)), 0);
  const Value has_misses = (rank == a.shape(1)) & (a.shape(0) > a.shape(1));
  const DType dtype = solver_dtype({a, b});
  return {astype(b.ndim() == 1 ? x(kAll, 0) : x, dtype),
          astype(misses(Slice{0, to_int(has_misses) * misses.shape(0)}), part_of(dtype)), rank,
          astype(parts[1], part_of(dtype))};
}

Value condition_number(const Value& x, const Object& order) {
  require(x.shape(-1) * x.shape(-2) > 0, {"cond is not defined on empty arrays"},
          ErrorKind::LinAlg);
  const auto* number = std::get_if<Value>(&order.held);
  const Value power = number != nullptr ? to_float(context_of(x).adopt(*number)) : Value(0.0);
  const double known = order.held.index() == 0 ? 2 : power.constant().value_or(Scalar()).real;
  if (std::abs(known) == 2) {
    const Value values = singular_values(x);
    const Value least = values(Ellipsis{}, -1);
    if (known < 0) return least / values(Ellipsis{}, 0);
    return scalar_of(where(least == 0, kInfinity, values(Ellipsis{}, 0) / least));
  }
  const Value is_singular =
      array_of(call_named(context_of(x), "np.linalg.slogdet", {x}).items()[0].value() == 0);
  const Value regular = where(is_singular(Ellipsis{}, NewAxis{}, NewAxis{}),
                              eye(context_of(x), side_of(x), x.shape(-1), 0, x.dtype()), x);
  const auto norm = [&](const Value& m) {
    return use("np.linalg.matrix_norm", {m}, {{"ord", order}});
  };
  return scalar_of(where(is_singular, kInfinity, norm(x) * norm(use("np.linalg.inv", {regular}))));
}

}  // namespace

void define_spectra(const Topic& define) {
  define("linalg.eigh", "a, UPLO='L'",
         [](const Value& a, const std::string& triangle) { return eigenpairs(a, triangle, true); });
  define("linalg.eigvalsh", "a, UPLO='L'", [](const Value& a, const std::string& triangle) {
    return eigenpairs(a, triangle, false)[0];
  });
  define("linalg.svdvals", "x", singular_values);
  define("linalg.svd", "a, full_matrices=True, compute_uv=True, hermitian=False",
         [](const Value& a, bool is_full, bool wants_vectors, bool /*is_hermitian*/) {
           if (!wants_vectors) return Object(singular_values(a));
           Values parts = singular(a, is_full ? Vectors::Full : Vectors::Reduced);
           const DType dtype = solver_dtype({a});
           for (Value& part : parts) part = astype(part, is_complex(part) ? dtype : part_of(dtype));
           return object_of(parts);
         });
  define("linalg.pinv", "a, rcond=None, hermitian=False, *, rtol=None", pseudo_inverse);
  define("linalg.lstsq", "a, b, rcond=None", least_squares);
  define("linalg.matrix_rank", "A, tol=None, hermitian=False, *, rtol=None",
         [](const Value& a, const Maybe& tol, bool /*is_hermitian*/, const Maybe& rtol) {
           if (a.ndim() < 2) return to_int(any(a != 0));
           const Value values = singular_values(a);
           return sum(values > (tol ? for_each_value(*tol)
                                    : largest(values) * for_each_value(rtol.value_or(
                                                            default_cutoff(a, values.dtype())))),
                      -1);
         });
  define("linalg.cond", "x, p=None", condition_number);
  define("linalg.eig", "a", [](const Value& a) { return general_eigenpairs(a, true); });
  define("linalg.eigvals", "a", [](const Value& a) { return general_eigenpairs(a, false)[0]; });
}

}  // namespace tilestitch::composite
