// A tiled Cholesky factorisation whose tasks are calls of LAPACK and BLAS. The loops are written in
// their plain order, and the views that each call is given decide what may run together.
#include <tilestitch/tilestitch.h>

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <iostream>
#include <stdexcept>
#include <vector>

// Fortran passes the length of each text after the other arguments.
// NOLINTBEGIN(readability-identifier-naming)
extern "C" {
void dpotrf_(const char* triangle, const int* n, double* a, const int* lda, int* info, std::size_t);
void dtrsm_(const char* side, const char* triangle, const char* transposed, const char* diagonal,
            const int* m, const int* n, const double* alpha, const double* a, const int* lda,
            double* b, const int* ldb, std::size_t, std::size_t, std::size_t, std::size_t);
void dgemm_(const char* a_transposed, const char* b_transposed, const int* m, const int* n,
            const int* k, const double* alpha, const double* a, const int* lda, const double* b,
            const int* ldb, const double* beta, double* c, const int* ldc, std::size_t,
            std::size_t);
}
// NOLINTEND(readability-identifier-naming)

namespace ts = tilestitch;

namespace {

constexpr int kTile = 64;
constexpr double kOne = 1;
constexpr double kMinusOne = -1;

/// A tile as Fortran sees it, which is transposed: our lower triangle is its upper one.
template <class T>
struct Matrix {
  explicit Matrix(const ts::ArrayRef& tile)
      : data(ts::data_of<T>(tile)),
        rows(static_cast<int>(tile.shape[1])),
        columns(static_cast<int>(tile.shape[0])),
        pitch(static_cast<int>(tile.strides[0])) {}

  T* data;
  int rows, columns, pitch;
};

void factor(const ts::Arguments& tiles) {
  const Matrix<double> a(tiles.arrays[0]);
  int info = 0;
  dpotrf_("U", &a.rows, a.data, &a.pitch, &info, 1);
  if (info != 0) throw std::domain_error("the matrix is not positive definite");
}

void divide(const ts::Arguments& tiles) {
  const Matrix<const double> a(tiles.arrays[0]);
  const Matrix<double> b(tiles.arrays[1]);
  dtrsm_("L", "U", "T", "N", &b.rows, &b.columns, &kOne, a.data, &a.pitch, b.data, &b.pitch, 1, 1,
         1, 1);
}

void deduct(const ts::Arguments& tiles) {
  const Matrix<const double> a(tiles.arrays[0]);
  const Matrix<const double> b(tiles.arrays[1]);
  const Matrix<double> c(tiles.arrays[2]);
  dgemm_("T", "N", &c.rows, &c.columns, &a.rows, &kMinusOne, a.data, &a.pitch, b.data, &b.pitch,
         &kOne, c.data, &c.pitch, 1, 1);
}

/// Leaves the factor in the lower triangle, and returns the logarithm of the determinant.
ts::Function cholesky() {
  ts::Builder b;
  const ts::Value a = b.array("a", ts::DType::Float64, {ts::kDynamic, ts::kDynamic});
  const ts::Value n = a.shape(0);
  b.check(a.shape(1) == n, {"the matrix must be square"});
  const auto tile = [&](const ts::Value& row, const ts::Value& column) {
    return a(ts::Slice{row, row + kTile}, ts::Slice{column, column + kTile});
  };
  b.for_range({0, n, kTile}, {}, [&](const ts::Value& k) {
    ts::call_native(b, "dpotrf", factor, {ts::Written{tile(k, k)}});
    b.for_range({k + kTile, n, kTile}, {}, [&](const ts::Value& i) {
      ts::call_native(b, "dtrsm", divide, {tile(k, k), ts::Written{tile(i, k)}});
      b.for_range({k + kTile, i + 1, kTile}, {}, [&](const ts::Value& j) {
        ts::call_native(b, "dgemm", deduct, {tile(j, k), tile(i, k), ts::Written{tile(i, j)}});
      });
    });
  });
  // The program's own operations mix freely with the calls.
  ts::Value total = 0.0;
  b.for_range({0, n}, {total}, [&](const ts::Value& i) { total += 2 * ts::log(a(i, i)); });
  return b.finish({total});
}

/// The factor of the matrix `4 * (1 + min(i, j))` is all twos.
bool run_and_check(const ts::Program& program, std::int64_t n) {
  std::vector<double> a(n * n);
  for (std::int64_t i = 0; i < n * n; ++i)
    a[i] = 4 * static_cast<double>(1 + std::min(i / n, i % n));
  const auto results = ts::run_with(program, {}, ts::array_ref(a, {n, n}));

  const double expected = static_cast<double>(n) * std::log(4.0);
  bool right = std::abs(ts::number_of<double>(results[0]) - expected) < 1e-9;
  for (std::int64_t i = 0; i < n * n; ++i)
    right = right && (i % n > i / n || std::abs(a[i] - 2) < 1e-9);
  std::cout << n << " x " << n << ": " << (right ? "right" : "WRONG") << '\n';
  return right;
}

}  // namespace

int main() {
  try {
    const ts::Program program = ts::compile(cholesky());
    return run_and_check(program, 1) && run_and_check(program, 50) && run_and_check(program, 700)
               ? 0
               : 1;
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
