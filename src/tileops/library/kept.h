// How kernels ask for the packed strips of a constant.
#pragma once

#include "tileops/library/block.h"
#include "tileops/library/keeper.h"

namespace tilestitch::tile::TILESTITCH_TARGET {

/// Tiles of many rows start at multiples of this, so they find the same strips at every size.
constexpr Index kKeptColumns = 64;
constexpr Index kShortestKeptSum = 32;

/// The `count` elements that `fill` makes of `b` in that `layout`, or null if `b` is no constant.
template <class T, class B, class Fill>
const T* kept_strip(const Block<const B>& b, Index layout, Index count, const Fill& fill) {
  Keeper* const keeper = Keeper::of(b.data);
  if (keeper == nullptr) return nullptr;
  constexpr Index kSize = sizeof(B);
  constexpr Index kTypes = (sizeof(T) * 16 + kSize) * 2 + __is_same(B, F16);
  const StripKey key{b.data,
                     b.rows,
                     b.columns,
                     b.row_stride * kSize,
                     b.column_stride * kSize,
                     layout * 1024 + kTypes};
  const auto call = [](const void* context, void* to) {
    (*static_cast<const Fill*>(context))(static_cast<T*>(to));
  };
  return static_cast<const T*>(keeper->strip(key, count * sizeof(T), call, &fill));
}

}  // namespace tilestitch::tile::TILESTITCH_TARGET
