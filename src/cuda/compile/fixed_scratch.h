// Gives the scratch whose size has a small bound a constant place in shared memory. Its address
// then takes no register, and its loads are not generic.
#pragma once

#include "ir/walk.h"

namespace tilestitch::cuda {

class FixedScratch {
 public:
  /// Places what fits in `room` bytes, but for `skipped`. Buffers that are not in use at once may
  /// overlap.
  FixedScratch(const ir::Block& body, ir::i64 room, const ir::BufferSet& skipped);

  /// How far below the end of shared memory it begins, if it has a place.
  std::optional<ir::i64> depth_of(const ir::Buffer* buffer) const;
  bool overlap(const ir::Buffer* a, const ir::Buffer* b) const;
  ir::i64 bytes() const { return bytes_; }

 private:
  struct Place {
    ir::i64 begin, end;
    auto operator<=>(const Place&) const = default;  // NOLINT(modernize-use-nullptr)
  };

  void place_in(const ir::Block& block, const ir::BufferSet& skipped);
  void place(const ir::Buffer* buffer);

  const ir::i64 room_;
  ir::i64 bytes_ = 0;
  ir::BufferMap<Place> places_;
  ir::BufferSet in_use_;
};

}  // namespace tilestitch::cuda
