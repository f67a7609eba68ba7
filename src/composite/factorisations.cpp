#include "composite/factorisations.h"

namespace tilestitch::composite {
namespace {

constexpr int kBlock = 64;
constexpr int kMostUnrolled = 4;

using Step = std::function<void(const Value&)>;

bool is_at_most(const Value& count, int bound) {
  const auto known = count.constant();
  return known && known->integer <= bound;
}

void for_steps(const Value& count, const Step& body) {
  if (!is_at_most(count, kMostUnrolled)) return for_each(count, body);
  for (int i = 0; i < count.constant()->integer; ++i) body(context_of(count).adopt(i));
}

/// `body` gets the start and the end of each block.
void for_blocks(const Value& length, const std::function<void(const Value&, const Value&)>& body) {
  if (is_at_most(length, kBlock)) return body(context_of(length).adopt(0), length);
  for_each(quotient(length + (kBlock - 1), kBlock),
           [&](const Value& i) { body(i * kBlock, lesser_of(i * kBlock + kBlock, length)); });
}

/// Runs `body` on a copy of each strip of a wide matrix, so that threads share them, in cache.
void for_strips(const Value& wide, const std::function<void(const Value&)>& body) {
  constexpr int kWidth = 128;
  for_each(quotient(wide.shape(1) + (kWidth - 1), kWidth), [&](const Value& i) {
    const Value strip = wide(kAll, Slice{i * kWidth, i * kWidth + kWidth});
    const Value own = copy(strip);
    body(own);
    assign(strip, own);
  });
}

void deduct(const Value& target, const Value& amount) {
  call(Ufunc::Subtract, {target, amount}, {.out = target});
}

void divide_by(const Value& target, const Value& divisor) {
  call(Ufunc::Divide, {target, divisor}, {.out = target});
}

/// Of two vectors of one length.
void exchange(const Value& a, const Value& b) {
  for_steps(a.shape(0), [&](const Value& i) {
    const Value first = a(i);
    assign(a, {i}, b(i));
    assign(b, {i}, first);
  });
}

}  // namespace

Value eliminate(const Value& a) {
  const Value n = a.shape(0);
  const Value sign = ones(context_of(a), {});
  for_blocks(n, [&](const Value& start, const Value& end) {
    const Slice block{start, end};
    const Value beside = a(Slice{start}, Slice{end});
    // Its columns are searched and updated, so they are made rows.
    const Value panel = copy(transpose(a(Slice{start}, block)));
    for_steps(panel.shape(0), [&](const Value& j) {
      const Slice later{j + 1};
      const Value best = j + to_int(argmax(absolute(panel(j, Slice{j}))));
      when(best != j, [&] {
        exchange(panel(kAll, j), panel(kAll, best));
        exchange(beside(j), beside(best));
        assign(sign, -sign);
      });
      const Value pivot = panel(j, j);
      divide_by(panel(j, later), where(pivot == 0, 1.0, pivot));
      deduct(panel(later, later), outer(panel(later, j), panel(j, later)));
    });
    const Value width = panel.shape(0);
    assign(a(block, block), transpose(panel(kAll, Slice{0, width})));
    const Value top = beside(Slice{0, width});
    if (is_at_most(n, kBlock)) return substitute(a(block, block), top, Triangle::Lower, true);
    for_strips(top, [&](const Value& strip) {
      for_steps(width, [&](const Value& i) {
        deduct(strip(i), matmul(panel(Slice{0, i}, i), strip(Slice{0, i})));
      });
    });
    deduct(beside(Slice{width}), matmul(transpose(panel(kAll, Slice{width})), copy(top)));
  });
  return sign();
}

void substitute(const Value& a, const Value& b, Triangle triangle, bool has_unit_diagonal) {
  const Value n = a.shape(0);
  const bool is_lower = triangle == Triangle::Lower;
  for_blocks(n, [&](const Value& first, const Value& last) {
    const Value start = is_lower ? first : n - last;
    const Value end = is_lower ? last : n - first;
    for_steps(end - start, [&](const Value& step) {
      const Value i = is_lower ? start + step : end - 1 - step;
      const Slice solved = is_lower ? Slice{start, i} : Slice{i + 1, end};
      const Value rest = b(i) - matmul(a(i, solved), b(solved));
      assign(b(i), has_unit_diagonal ? rest : rest / a(i, i));
    });
    if (is_at_most(n, kBlock)) return;
    const Slice block{start, end};
    const Slice open = is_lower ? Slice{end} : Slice{0, start};
    deduct(b(open), matmul(a(open, block), copy(b(block))));
  });
}

void factor_positive(const Value& a) {
  const Value n = a.shape(0);
  for_blocks(n, [&](const Value& start, const Value& end) {
    const Value band = a(Slice{start, end}, Slice{start});
    if (!is_at_most(n, kBlock)) {
      const Value above = a(Slice{0, start}, Slice{start});
      deduct(band, matmul(conjugate(transpose(above(kAll, Slice{0, end - start}))), above));
    }
    const Slice first{0, end - start};
    const Value corner = is_at_most(n, kBlock) ? band : copy(band(kAll, first));
    const auto reduced = [&](const Value& rows, const Value& i) {
      return rows(i) - matmul(conjugate(corner(Slice{0, i}, i)), rows(Slice{0, i}));
    };
    for_steps(band.shape(0), [&](const Value& i) {
      const Value row = reduced(corner(kAll, Slice{i}), i);
      const Value pivot = real_part(row(0));
      require(logical_not(pivot <= 0), {"Matrix is not positive definite"}, ErrorKind::LinAlg);
      assign(corner(i, Slice{i}), row / sqrt(pivot));
      if (is_complex(a)) assign(corner, {i, i}, sqrt(pivot));
    });
    if (is_at_most(n, kBlock)) return;
    assign(band(kAll, first), corner);
    for_strips(band(kAll, Slice{end - start}), [&](const Value& strip) {
      for_steps(band.shape(0),
                [&](const Value& i) { assign(strip(i), reduced(strip, i) / corner(i, i)); });
    });
  });
}

Value make_reflector(const Value& vector) {
  const Value scale = zeros(context_of(vector), {}, vector.dtype());
  const Value tail = vector(Slice{1});
  const Value peak = reduce(Reduction::Max, absolute(tail), {.initial = 0});
  when(is_complex(vector) ? (peak != 0) | (parts_of(vector(0)).im != 0) : peak != 0, [&] {
    const Value head = vector(0);
    const Value rest = peak * sqrt(sum(squared_size(tail / select(peak == 0, 1.0, peak))));
    const Value length = -copysign(hypot(absolute(head), rest), real_part(head));
    assign(scale, (length - head) / length);
    assign(vector, {0}, length);
    divide_by(tail, head - length);
  });
  return scale();
}

void reflect_rows(const Value& rows, const Value& tail, const Value& scale) {
  const Value heads = rows(kAll, 0);
  const Value tails = rows(kAll, Slice{1});
  const Value shares = scale * (heads + matmul(tails, conjugate(tail)));
  deduct(heads, shares);
  deduct(tails, outer(shares, tail));
}

Value reflect(const Value& columns) {
  Value scales =
      empty(context_of(columns), {lesser_of(columns.shape(0), columns.shape(1))}, columns.dtype());
  for_each(scales.shape(0), [&](const Value& j) {
    assign(scales, {j}, make_reflector(columns(j, Slice{j})));
    reflect_rows(columns(Slice{j + 1}, Slice{j}), copy(columns(j, Slice{j + 1})),
                 conjugate(scales(j)));
  });
  return scales;
}

Value reflections(const Value& columns, const Value& scales, const Value& count) {
  Value rows = eye(context_of(columns), count, columns.shape(1), 0, columns.dtype());
  for_each(scales.shape(0), [&](const Value& step) {
    const Value j = scales.shape(0) - 1 - step;
    reflect_rows(rows(Slice{j}, Slice{j}), columns(j, Slice{j + 1}), scales(j));
  });
  return rows;
}

}  // namespace tilestitch::composite
