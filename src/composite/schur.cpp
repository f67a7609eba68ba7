#include "composite/schur.h"

#include "composite/factorisations.h"
#include "composite/stacks.h"

namespace tilestitch::composite {
namespace {

constexpr double kNoise = std::numeric_limits<double>::epsilon();
constexpr int kMostSweepsForEachValue = 100;
constexpr int kSweepsBeforeAJolt = 10;

/// Clears all below the first subdiagonal.
void to_hessenberg(const Value& a, const Value& basis) {
  for_each(a.shape(0) - 2, [&](const Value& j) {
    const Slice later{j + 1};
    const Value column = copy(a(later, j));
    const Value scale = make_reflector(column);
    const Value tail = column(Slice{1});
    reflect_rows(transpose(a(later)), tail, conjugate(scale));
    for (const Value& x : {a, basis}) reflect_rows(x(kAll, later), conjugate(tail), scale);
    assign(a(Slice{j + 2}, j), 0);
  });
}

/// The eigenvalue of the 2 by 2 block that ends at `k` which is nearer to its last element.
Value nearer_eigenvalue(const Value& a, const Value& k) {
  const Value half = (a(k - 1, k - 1) - a(k, k)) / 2;
  const Value product = a(k - 1, k) * a(k, k - 1);
  const Value root = sqrt(half * half + product);
  const Value larger =
      select(absolute(half + root) < absolute(half - root), half - root, half + root);
  return a(k, k) - select(larger == 0, 0, product / larger);
}

/// (x, y) becomes (c x + s y, conj(c) y - conj(s) x), in each place of two vectors.
void mix(const Value& first, const Value& second, const Value& c, const Value& s) {
  for_each(first.shape(0), [&](const Value& i) {
    const Value x = first(i);
    const Value y = second(i);
    assign(first, {i}, c * x + s * y);
    assign(second, {i}, conjugate(c) * y - conjugate(s) * x);
  });
}

/// One QR step on rows `low` to `high`, by rotations that chase a bulge down the subdiagonal.
void sweep(const Value& a, const Value& basis, const Value& low, const Value& high,
           const Value& shift) {
  for_each(high - low, [&](const Value& i) {
    const Value k = low + i;
    const Value column = greater_of(k - 1, low);
    const Value x = a(k, column) - select(i == 0, shift, 0);
    const Value y = a(k + 1, column);
    const Value length = hypot(absolute(x), absolute(y));
    const Value c = select(length == 0, 1, x / length);
    const Value s = select(length == 0, 0, y / length);
    mix(a(k, Slice{column}), a(k + 1, Slice{column}), conjugate(c), conjugate(s));
    when(i > 0, [&] { assign(a, {k + 1, column}, 0); });
    for (const Value& m : {a(Slice{0, k + 3}), basis}) mix(m(kAll, k), m(kAll, k + 1), c, s);
  });
}

}  // namespace

Value triangulate(const Value& a, bool wants_basis) {
  const Value n = a.shape(0);
  Value basis = eye(context_of(a), wants_basis ? n : 0, n, 0, a.dtype());
  to_hessenberg(a, basis);
  const Value last = full(context_of(a), {}, n - 1);
  const Value sweeps = zeros(context_of(a), {}, DType::Int64);
  const auto is_joined = [&](const Value& k) {
    return absolute(a(k, k - 1)) >
           kNoise * (absolute(a(k, k)) + absolute(a(k - 1, k - 1)) + kNoise);
  };
  const auto step = [&] {
    const Value high = to_int(last);
    const Value start = copy(last);
    while_holds(
        a, [&] { return (start > 0) & is_joined(to_int(start)); },
        [&] { assign(start, start - 1); });
    const Value low = to_int(start);
    when(low > 0, [&] { assign(a, {low, low - 1}, 0); });
    assign(sweeps, select(low == high, 0, sweeps + 1));
    when(low == high, [&] { assign(last, high - 1); });
    when(low < high, [&] {
      require(sweeps <= kMostSweepsForEachValue, {"Eigenvalues did not converge"},
              ErrorKind::LinAlg);
      // The usual shift makes no progress on a permutation.
      const Value jolt = a(high, high) + absolute(a(high, high - 1)) * std::complex(0.75, 0.25);
      sweep(a, basis, low, high,
            select(sweeps % kSweepsBeforeAJolt == 0, jolt, nearer_eigenvalue(a, high)));
    });
  };
  while_holds(
      a, [&] { return last > 0; }, step);
  return basis;
}

Value vectors_of_triangle(const Value& t) {
  const Value n = t.shape(0);
  Value x = eye(context_of(t), n, n, 0, t.dtype());
  for_each(n - 1, [&](const Value& step) {
    const Value i = n - 2 - step;
    const Slice later{i + 1};
    const Value gaps = main_diagonal(t)(later) - t(i, i);
    assign(x(i, later),
           matmul(t(i, later), x(later, later)) / where(absolute(gaps) < kNoise, kNoise, gaps));
    // Equal eigenvalues make a column grow by 1 / kNoise in each row.
    assign(x(Slice{i}, later), x(Slice{i}, later) / maximum(absolute(x(i, later)), 1));
  });
  return x;
}

}  // namespace tilestitch::composite
