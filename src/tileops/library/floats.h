// Chooses how to compute a product of floats, from its extents and strides, and whether `b` is a
// constant.
#pragma once

#include "tileops/library/dot.h"
#include "tileops/library/outer.h"

namespace tilestitch::tile::TILESTITCH_TARGET {

/// The most elements of a thin operand that are copied at once. The last quarter of the workspace
/// is left for the callers of `multiply_blocks`.
template <class T>
constexpr Index kCopiedElements = kWorkspaceBytes / 8 / sizeof(T);
constexpr Index kMostDotRows = 40;
/// A product narrower than a vector passes over `b` once for each row, if they are so few.
constexpr Index kNarrowRows = 4;

/// A dot product pays for each result, and transposing `b` for each of its elements, unless it is a
/// constant, whose panels are kept and read as they are.
template <class T, class B, class Unit>
bool has_few_rows(const Operands<T, B, Unit>& p) {
  constexpr Index kFewestKeptRows = 9;
  if (__is_same(T, B) && p.c.rows >= kFewestKeptRows && p.c.columns >= kPanelColumns<T> &&
      Keeper::of(p.b.data) != nullptr) {
    return false;
  }
  return p.c.rows <= smaller(kMostDotRows, kDotRows + p.b.rows / kWidth<T>);
}

/// Dot products, after copying a thin operand that does not run along the summed axis.
template <class T, class B>
void copy_and_dot(const Operands<T, B>& p, bool copy_a, T* workspace) {
  const Index thin = copy_a ? p.c.rows : p.c.columns;
  const Index depth = kCopiedElements<T> / thin / kWidth<T> * kWidth<T>;
  for (Index k = 0; k < p.b.rows; k += depth) {
    Operands<T, B> part = p.depth_range(k, depth);
    const Index stride = round_up(part.b.rows, kWidth<T>);
    if (copy_a) {
      part.a = pack(part.a, workspace, stride);
      dot_products(part);
    } else {
      const Block<const T> b = pack(part.b.transposed(), workspace, stride).transposed();
      dot_products(Operands<T, T>{part.a, b, part.c, part.adds});
    }
  }
}

/// Outer products on `b` in place, after copying a thin `a` that does not run along the summed
/// axis.
template <class T, class B>
void copy_and_stream(const Operands<T, B>& p, T* workspace) {
  T* const copy = workspace + kWorkspaceBytes / sizeof(T) / 2;
  const Index depth = kCopiedElements<T> / p.c.rows / kWidth<T> * kWidth<T>;
  for (Index k = 0; k < p.b.rows; k += depth) {
    Operands<T, B> part = p.depth_range(k, depth);
    part.a = pack(part.a, copy, round_up(part.b.rows, kWidth<T>));
    outer_direct(part, workspace);
  }
}

template <class T, class B>
void multiply_blocks(const Operands<T, B>& p, T* workspace) {
  const Index rows = p.c.rows;
  const Index depth = p.b.rows;
  const bool a_runs = p.a.has_adjacent_columns();
  const bool few_rows = has_few_rows(p);
  // Outer products would leave half of the lanes empty.
  const bool few_columns = 2 * p.c.columns <= kWidth<T> && depth >= 4 * kWidth<T>;
  if (rows == 1 && 2 * depth <= kWidth<T> && p.b.column_stride != 1) return outer_rows(p);
  if (p.b.column_stride == 1 && p.c.columns > 1 && p.c.columns < kWidth<T> && rows <= kNarrowRows) {
    return outer_narrow(p);
  }
  if (p.b.has_adjacent_rows() && depth > 2 && (few_rows || (few_columns && a_runs))) {
    return a_runs ? dot_products(p) : copy_and_dot(p, true, workspace);
  }
  if (few_columns && a_runs) return copy_and_dot(p, false, workspace);
  if (p.b.column_stride == 1 && rows <= 2 * kOuterRows) {
    return a_runs ? outer_direct(p, workspace) : copy_and_stream(p, workspace);
  }
  if constexpr (__is_same(T, B)) {
    // An operand times its own transpose. The bits are those of the general method.
    if (p.a.data == p.b.data && rows == p.c.columns && p.a.row_stride == p.b.column_stride &&
        p.a.column_stride == p.b.row_stride && rows > 1) {
      return outer_symmetric(p, workspace);
    }
  }
  outer_packed(p, workspace);
}

/// A matrix times a column is that column's transpose, a row, times the matrix's transpose.
template <class T>
void multiply_by_vector(const Operands<T, T>& p, T* workspace) {
  if (p.c.row_stride == 1) {
    return multiply_blocks<T, T>({p.b.transposed(), p.a.transposed(), p.c.transposed(), p.adds},
                                 workspace);
  }
  T* const sums = workspace + kWorkspaceBytes / sizeof(T) * 3 / 4;
  for (Index first = 0; first < p.c.rows; first += kCopiedElements<T>) {
    const Operands<T, T> part = p.row_range(first, kCopiedElements<T>);
    const Block<T> row{sums, 1, part.c.rows, 0, 1};
    multiply_blocks<T, T>({p.b.transposed(), part.a.transposed(), row, p.adds}, workspace);
    for (Index i = 0; i < part.c.rows; ++i) *part.c.at(i, 0) = sums[i];
  }
}

template <class T, class B>
void matmul(const Product& product, void* workspace) {
  if (finish_if_empty<T>(product)) return;
  const Operands<T, B> p{block_of<T>(product.a, product.m, product.k),
                         block_of<B>(product.b, product.k, product.n), result_of<T>(product),
                         false};
  if constexpr (__is_same(T, B)) {
    if (product.n == 1 && product.m > 1) return multiply_by_vector(p, static_cast<T*>(workspace));
  }
  multiply_blocks(p, static_cast<T*>(workspace));
}

}  // namespace tilestitch::tile::TILESTITCH_TARGET
