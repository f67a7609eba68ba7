// Units with eight tiles of 16 rows of 64 bytes, that add a product of two tiles to a third.
//
// Row `k` of the right tile has, for each of 16 columns, the terms that meet word `k` of a left
// row. Bfloat16s are flushed as in `half_dots.h`.
#pragma once

#include "tileops/library/half_dots.h"

namespace tilestitch::tile::TILESTITCH_TARGET {

constexpr Index kTileRows = 16;
constexpr Index kTileRowBytes = 64;
constexpr Index kTileBytes = kTileRows * kTileRowBytes;

/// What AMX computes. Tests run the kernels on this model.
class MatrixUnitModel {
 public:
  template <int Tile>
  void zero() {
    __builtin_memset(tiles_[Tile], 0, kTileBytes);
  }
  template <int Tile>
  void load(const void* from) {
    __builtin_memcpy(tiles_[Tile], from, kTileBytes);
  }
  template <int Tile>
  void store(void* to) {
    __builtin_memcpy(to, tiles_[Tile], kTileBytes);
  }
  template <class Term, int Sums, int Left, int Right>
  void add() {
    static_assert(Sums != Left && Sums != Right && Left != Right);
    add<Term>(tiles_[Sums], tiles_[Left], tiles_[Right]);
  }

 private:
  using Rows = u32[kTileRows][kTileRows];

  template <class Term>
  __attribute__((noinline)) static void add(Rows& sums, const Rows& left, const Rows& right) {
    for (int i = 0; i < kTileRows; ++i) {
      for (int j = 0; j < kTileRows; j += kWidth<u32>) {
        auto sum = read_lanes<Wide<u32>>(&sums[i][j], Full{});
        for (int k = 0; k < kTileRows; ++k) {
          const Wide<u32> a = splat<kWidth<u32>>(left[i][k]);
          const auto b = read_lanes<Wide<u32>>(&right[k][j], Full{});
          if constexpr (__is_same(Term, i8)) {
            for (int shift = 0; shift < 32; shift += 8) {
              sum += Wide<u32>((Wide<i32>(a << shift) >> 24) * (Wide<i32>(b << shift) >> 24));
            }
          } else {
            sum = Wide<u32>(HalfDotsModel::add(Wide<f32>(sum), Wide<f32>(a), Wide<f32>(b)));
          }
        }
        write_lanes(&sums[i][j], sum, Full{});
      }
    }
  }

  Rows tiles_[8];
};

#if defined(TILESTITCH_AVX512) && !defined(TILESTITCH_VECTOR_BYTES)
#define TILESTITCH_MATRIX_UNIT 1

/// AMX. The tiles are this thread's while an object lives.
class MatrixUnit {
 public:
  MatrixUnit() {
    struct alignas(64) Configuration {
      u8 palette = 1, start_row = 0, reserved[14] = {};
      u16 row_bytes[16] = {64, 64, 64, 64, 64, 64, 64, 64};
      u8 rows[16] = {16, 16, 16, 16, 16, 16, 16, 16};
    };
    static constexpr Configuration kWholeTiles;
    asm volatile("ldtilecfg %0" : : "m"(kWholeTiles));
  }
  MatrixUnit(const MatrixUnit&) = delete;
  MatrixUnit& operator=(const MatrixUnit&) = delete;
  /// Tiles that are in use slow every switch of context, and keep the core from sleeping deeply.
  ~MatrixUnit() { asm volatile("tilerelease"); }

  template <int Tile>
  TILESTITCH_INLINE void zero() {
    asm volatile("tilezero %%tmm%c0" : : "i"(Tile));
  }
  template <int Tile>
  TILESTITCH_INLINE void load(const void* from) {
    asm volatile("tileloadd (%0,%1,1), %%tmm%c2"
                 :
                 : "r"(from), "r"(kTileRowBytes), "i"(Tile)
                 : "memory");
  }
  template <int Tile>
  TILESTITCH_INLINE void store(void* to) {
    asm volatile("tilestored %%tmm%c2, (%0,%1,1)"
                 :
                 : "r"(to), "r"(kTileRowBytes), "i"(Tile)
                 : "memory");
  }
  template <class Term, int Sums, int Left, int Right>
  TILESTITCH_INLINE void add() {
    if constexpr (__is_same(Term, i8)) {
      asm volatile("tdpbssd %%tmm%c2, %%tmm%c1, %%tmm%c0" : : "i"(Sums), "i"(Left), "i"(Right));
    } else {
      asm volatile("tdpbf16ps %%tmm%c2, %%tmm%c1, %%tmm%c0" : : "i"(Sums), "i"(Left), "i"(Right));
    }
  }
};
#endif

}  // namespace tilestitch::tile::TILESTITCH_TARGET
