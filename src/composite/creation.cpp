// Functions that make grids, windows and special matrices.
#include <algorithm>
#include <numbers>

#include "composite/kit.h"

namespace tilestitch::composite {
namespace {

Value triangle(const Value& rows, const Maybe& columns, const Value& k, DType dtype) {
  return tril(ones(context_of(rows), {rows, columns.value_or(rows)}, dtype), k);
}

Values triangle_indices(const Value& rows, const Value& k, const Maybe& columns, bool is_lower) {
  const Value below = triangle(rows, columns, is_lower ? integer(k) : integer(k) - 1, DType::Bool);
  return nonzero(is_lower ? below : ~below);
}

/// `shape` takes positions that run evenly from -1 to 1.
Value window(const Value& length, const std::function<Value(const Value&)>& shape) {
  const Value count = integer(length);
  const Value steps = astype(indices_to(count) * 2 - (count - 1), DType::Float64);
  return where(count == 1, 1.0, shape(steps / greater_of(count - 1, 1)));
}

void define_windows(const Topic& define) {
  constexpr double kPi = std::numbers::pi;
  const std::pair<const char*, std::function<Value(const Value&)>> windows[] = {
      {"bartlett", [](const Value& t) { return 1 - absolute(t); }},
      {"hanning", [=](const Value& t) { return 0.5 + 0.5 * cos(kPi * t); }},
      {"hamming", [=](const Value& t) { return 0.54 + 0.46 * cos(kPi * t); }},
      {"blackman",
       [=](const Value& t) { return 0.42 + 0.5 * cos(kPi * t) + 0.08 * cos(2 * kPi * t); }}};
  for (const auto& [name, shape] : windows) {
    define(name, "M", [shape = shape](const Value& length) { return window(length, shape); });
  }
  define("kaiser", "M, beta", [](const Value& length, const Value& beta) {
    return window(length, [&](const Value& t) {
      return use("np.i0", {beta * sqrt(1 - t * t)}) / use("np.i0", {astype(beta, DType::Float64)});
    });
  });
}

}  // namespace

void define_creation(const Topic& define) {
  define_windows(define);
  define("tri", "N, M=None, k=0, dtype=None",
         [](const Value& rows, const Maybe& columns, const Value& k, MaybeDType dtype) {
           return triangle(rows, columns, k, dtype.value_or(DType::Float64));
         });
  for (const bool is_lower : {true, false}) {
    const std::string name = is_lower ? "tril_indices" : "triu_indices";
    define(name, "n, k=0, m=None", [=](const Value& n, const Value& k, const Maybe& m) {
      return triangle_indices(n, k, m, is_lower);
    });
    define(name + "_from", "arr, k=0", [=](const Value& x, const Value& k) {
      if (x.ndim() != 2) fail(x, ErrorKind::Value, name + "_from takes a matrix");
      return triangle_indices(x.shape(0), k, x.shape(1), is_lower);
    });
  }
  define("diag_indices", "n, ndim=2", [](const Value& n, int rank) {
    return Values(std::clamp(rank, 0, kMaxRank), indices_to(n));
  });
  define("diag_indices_from", "arr", [](const Value& x) {
    if (x.ndim() < 2) fail(x, ErrorKind::Value, "diag_indices_from needs two axes");
    for (const Value& length : x.shape())
      require(length == x.shape(0), {"all axes must be of equal length"});
    return Values(x.ndim(), indices_to(x.shape(0)));
  });
  define("diagflat", "v, k=0", [](const Value& v, const Value& offset) {
    const Value k = integer(offset);
    const Value side = v.size() + greater_of(k, -k);
    const Value at = indices_to(v.size());
    Value result = zeros(context_of(v), {side, side}, v.dtype());
    assign(result, {at + greater_of(-k, 0), at + greater_of(k, 0)}, flat(v));
    return result;
  });
  define("meshgrid", "*xi, indexing='xy', sparse=False",
         [](const Values& vectors, const std::string& indexing, bool is_sparse) {
           if (indexing != "xy" && indexing != "ij") {
             throw Error(ErrorKind::Value, "meshgrid: indexing must be 'xy' or 'ij'");
           }
           const int rank = static_cast<int>(vectors.size());
           Values grids;
           for (int i = 0; i < rank; ++i) {
             const bool swaps = indexing == "xy" && rank > 1 && i < 2;
             grids.push_back(on_axis(flat(vectors[i]), swaps ? 1 - i : i, rank));
           }
           if (is_sparse) return grids;
           grids = broadcast_together(grids);
           for (Value& grid : grids) grid = copy(grid);
           return grids;
         });
  define("indices", "dimensions, dtype=None", [](const Numbers& shape, MaybeDType dtype) {
    const int rank = static_cast<int>(shape.each.size());
    Values grids;
    for (int axis = 0; axis < rank; ++axis) {
      grids.push_back(broadcast_to(on_axis(indices_to(shape.each[axis]), axis, rank), shape.each));
    }
    return astype(stack(grids), dtype.value_or(DType::Int64));
  });
  define(
      "logspace", "start, stop, num=50, endpoint=True, base=10.0",
      [](const Value& start, const Value& stop, const Value& count, bool ends, const Value& base) {
        return power(base, linspace(context_of(start), start, stop, count, ends));
      });
  define("geomspace", "start, stop, num=50, endpoint=True",
         [](const Value& first, const Value& last, const Value& count, bool ends) {
           const Value start = as_double(first);
           const Value stop = as_double(last);
           require((start != 0) & (stop != 0), {"a geometric sequence cannot include zero"});
           const Value exponents = linspace(context_of(start), log10(absolute(start)),
                                            log10(stop / sign(start)), count, ends);
           const Value at = indices_to(count);
           const Value terms = sign(start) * power(10.0, exponents);
           return where(at == 0, start, ends ? where(at == count - 1, stop, terms) : terms);
         });
  define("vander", "x, N=None, increasing=False", [](const Value& x, const Maybe& n, bool rises) {
    if (x.ndim() != 1) fail(x, ErrorKind::Value, "vander takes a vector");
    const Value one = astype(context_of(x).adopt(1), DType::Int64);
    const Value factors = where(indices_to(n.value_or(x.shape(0))) == 0, one, x(kAll, NewAxis{}));
    const Value powers = cumprod(factors, 1);
    return rises ? powers : copy(flip(powers, {{1}}));
  });
}

}  // namespace tilestitch::composite
