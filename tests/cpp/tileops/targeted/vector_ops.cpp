// Compiled once for each instruction set.
#include "../vector_ops.h"

#include "tileops/elementwise.h"

namespace tilestitch::tile::TILESTITCH_TARGET {
namespace {

template <class T>
constexpr int kStep = kVectorBytes / sizeof(T);

template <int N, class Body>
TILESTITCH_INLINE void each_vector(int count, Body body) {
  int i = 0;
  for (; i + N <= count; i += N) body(i, Full{});
  if (i < count) body(i, count - i);
}

template <class V>
[[gnu::noinline]] V evaluate(Function function, V x) {
  if constexpr (kIsFloat<V>) {
    switch (function) {
#define TILESTITCH_CASE(name) \
  case Function::name: return name(x);
      TILESTITCH_TESTED_FUNCTIONS(TILESTITCH_CASE)
    }
  }
  __builtin_trap();
}

template <class V>
[[gnu::noinline]] V evaluate(Binary op, V a, V b) {
  if (op == Binary::FloorDivide) return floor_divide(a, b);
  if (op == Binary::Remainder) return remainder(a, b);
  if (op == Binary::Power) return power(a, b);
  if (op == Binary::Maximum) return maximum(a, b);
  if (op == Binary::Minimum) return minimum(a, b);
  if constexpr (kIsFloat<V>) {
    if (op == Binary::Arctan2) return arctan2(a, b);
    return where(bitwise_and(cast<Bool8>(cast<f32>(b)), less(a, b)), a, b);
  } else {
    if (op == Binary::LeftShift) return left_shift(a, b);
    if (op == Binary::RightShift) return right_shift(a, b);
    return where(bitwise_and(cast<Bool8>(cast<i8>(b)), less(a, b)), a, b);
  }
}

template <class T, int N = kStep<T>>
void apply(Function function, const T* x, T* out, int count) {
  each_vector<N>(count, [&](int i, auto lanes) {
    store<N>(out + i, evaluate(function, load<N>(x + i, lanes)), lanes);
  });
}

template <class T, int N = kStep<T>>
void combine(Binary op, const T* a, const T* b, T* out, int count) {
  each_vector<N>(count, [&](int i, auto lanes) {
    store<N>(out + i, evaluate(op, load<N>(a + i, lanes), load<N>(b + i, lanes)), lanes);
  });
}

template <class T, int N = kStep<f64>>
void round(const T* x, F16* f16, BF16* bf16, Bool8* nonzero, int count) {
  each_vector<N>(count, [&](int i, auto lanes) {
    const auto v = load<N>(x + i, lanes);
    store<N>(f16 + i, cast<F16>(v), lanes);
    store<N>(bf16 + i, cast<BF16>(v), lanes);
    store<N>(nonzero + i, cast<Bool8>(v), lanes);
  });
}

template <class From, class To, int N = kStep<To>>
void cast_all(const From* x, To* out, int count) {
  each_vector<N>(
      count, [&](int i, auto lanes) { store<N>(out + i, cast<To>(load<N>(x + i, lanes)), lanes); });
}

template <class T, int N = kStep<T>>
void copy(const T* from, i64 from_stride, T* to, i64 to_stride, int count) {
  const auto with_strides = [&](i64 in, i64 out) TILESTITCH_LAMBDA {
    each_vector<N>(count, [&](int i, auto lanes) TILESTITCH_LAMBDA {
      store_strided<N>(to + i * out, out, load_strided<N>(from + i * in, in, lanes), lanes);
    });
  };
  // Constant strides have paths of their own.
  if (from_stride == 2 && to_stride == -1) return with_strides(2, -1);
  if (from_stride == -1 && to_stride == 1) return with_strides(-1, 1);
  with_strides(from_stride, to_stride);
}

template <class T, int N = kStep<i64>>
void gather_all(const T* from, const i64* offsets, T* to, int count) {
  each_vector<N>(count, [&](int i, auto lanes) {
    const auto wild = first_lanes(load<N>(offsets + i, lanes), lanes, i64{1} << 44);
    store<N>(to + i, gather<N>(from, wild, lanes), lanes);
  });
}

template <class T, int N = kStep<T>>
T sum(const T* x, int count) {
  auto total = splat<N>(T{0});
  each_vector<N>(count, [&](int i, auto lanes) {
    total = add(total, first_lanes(load<N>(x + i, lanes), lanes, T{0}));
  });
  return reduce_add(total);
}

template <class T, int N = kStep<T>>
T greatest(const T* x, int count) {
  auto most = splat<N>(x[0]);
  each_vector<N>(count, [&](int i, auto lanes) {
    most = maximum(most, first_lanes(load<N>(x + i, lanes), lanes, x[0]));
  });
  return reduce_maximum(most);
}

template <class T>
constexpr NumberOps<T> kOps{apply<T>,      combine<T>, round<T>,   copy<T>,
                            gather_all<T>, sum<T>,     greatest<T>};

}  // namespace

extern const VectorOps kVectorOps{
    kOps<i8>,  kOps<u16>,          kOps<i32>,          kOps<i64>,          kOps<f32>,
    kOps<f64>, cast_all<F16, f32>, cast_all<i64, f64>, cast_all<u64, f64>, cast_all<f64, i64>};

}  // namespace tilestitch::tile::TILESTITCH_TARGET
