// Keeps what products have packed of an array that never changes, for as long as it lives.
#pragma once

#include "tileops/library.h"

namespace tilestitch::tile {

/// A constant starts at a multiple of this, and nothing else lies before the next one past its end.
inline constexpr Index kConstantAlignment = Index{1} << 18;

/// Names one packed form of a part of a constant.
struct StripKey {
  const void* first;
  Index rows, columns, row_bytes, column_bytes;
  Index form;  ///< Tells apart element types and layouts.
};

class Keeper {
 public:
  /// The memory must not change until this is destroyed, and no product may be reading it then.
  Keeper(const void* data, Index bytes);
  Keeper(const Keeper&) = delete;
  Keeper& operator=(const Keeper&) = delete;
  ~Keeper();

  /// That of the constant which holds the address, or null. It takes no lock.
  static Keeper* of(const void* address);

  /// The strip's `bytes`, which `fill` is asked to write at the first use. Null if they would take
  /// the packed forms past about twice the size of the constant, or if memory has run out.
  const void* strip(const StripKey& key, Index bytes, void (*fill)(const void*, void* to),
                    const void* context);
  Index kept_bytes() const;

 private:
  struct Strip;
  struct State;
  State* state_;
};

}  // namespace tilestitch::tile
