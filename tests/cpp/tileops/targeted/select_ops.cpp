// Compiled once for each instruction set.
#include "../select_ops.h"

#include "tileops/select.h"

namespace tilestitch::tile::TILESTITCH_TARGET {
namespace {

template <class T, int N = lanes_for(sizeof(T))>
i64 find_nonzero(const T* x, i64 count) {
  return find_first<N>(count,
                       [&](i64 i, auto lanes) { return cast<Bool8>(load<N>(x + i, lanes)); });
}

template <class T, int N = lanes_for(sizeof(T))>
void keep_nonzero(const T* x, i64 count, T* out, i64 room) {
  const auto value = [&](i64 i, auto lanes) { return load<N>(x + i, lanes); };
  const auto test = [&](i64 i, auto lanes) { return cast<Bool8>(value(i, lanes)); };
  compress<N, N>(count, out, room, test, value);
}

template <class T>
constexpr MaskOps<T> kMaskOps{find_nonzero<T>, keep_nonzero<T>};

}  // namespace

extern const SelectOps kSelectOps{kMaskOps<i8>, kMaskOps<u16>, kMaskOps<f32>, kMaskOps<i64>};

}  // namespace tilestitch::tile::TILESTITCH_TARGET
