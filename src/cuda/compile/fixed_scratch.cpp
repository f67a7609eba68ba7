#include "cuda/compile/fixed_scratch.h"

#include <algorithm>

namespace tilestitch::cuda {

using namespace ir;

FixedScratch::FixedScratch(const Block& body, i64 room, const BufferSet& skipped) : room_(room) {
  place_in(body, skipped);
}

void FixedScratch::place_in(const Block& block, const BufferSet& skipped) {
  // The positions of the last statements that touch the buffers which this block declares.
  BufferMap<std::size_t> last_use;
  for (std::size_t i = 0; i < block.size(); ++i) {
    if (const auto* allocate = block[i].as<Allocate>()) last_use[allocate->buffer] = i;
    for (const Buffer* buffer : Effects::of(block[i]).touched()) {
      if (last_use.contains(buffer)) last_use[buffer] = i;
    }
  }
  for (std::size_t i = 0; i < block.size(); ++i) {
    const auto* allocate = block[i].as<Allocate>();
    if (allocate && !skipped.contains(allocate->buffer)) place(allocate->buffer);
    for (const Block* inner : blocks_of(block[i])) place_in(*inner, skipped);
    for (const auto& [buffer, last] : last_use) {
      if (last == i) in_use_.erase(buffer);
    }
  }
}

void FixedScratch::place(const Buffer* buffer) {
  constexpr i64 kAlignment = 16;
  i64 bytes = size_of(buffer->dtype);
  for (Expr length : buffer->shape) {
    if (length->range.high > room_) return;
    bytes = std::min(bytes * std::max<i64>(length->range.high, 1), room_ + 1);
  }
  bytes = (bytes + kAlignment - 1) / kAlignment * kAlignment;
  std::set<Place> taken;
  for (const Buffer* other : in_use_) taken.insert(places_.at(other));
  i64 begin = 0;
  for (const Place& other : taken) {
    if (begin + bytes <= other.begin) break;
    begin = other.end;
  }
  if (begin + bytes > room_) return;
  places_[buffer] = {begin, begin + bytes};
  in_use_.insert(buffer);
  bytes_ = std::max(bytes_, begin + bytes);
}

std::optional<i64> FixedScratch::depth_of(const Buffer* buffer) const {
  const auto found = places_.find(buffer);
  return found == places_.end() ? std::nullopt : std::optional(found->second.end);
}

bool FixedScratch::overlap(const Buffer* a, const Buffer* b) const {
  if (!places_.contains(a) || !places_.contains(b)) return false;
  return places_.at(a).begin < places_.at(b).end && places_.at(b).begin < places_.at(a).end;
}

}  // namespace tilestitch::cuda
