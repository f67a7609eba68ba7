#include "runtime/pool.h"

#include <algorithm>
#include <utility>

namespace tilestitch::runtime {
namespace {

constexpr std::size_t kMostBusyBlocks = 256;
constexpr std::size_t kNewestTried = 4;
constexpr std::size_t kMostKeptShelves = 64;
/// Free blocks of other sizes may pile up to this, beyond the most that was ever live.
constexpr std::int64_t kMostSpareBytes = std::int64_t{128} << 20;

}  // namespace

void Pool::begin(std::optional<std::int64_t> limit, std::int64_t first_number) {
  limit_ = limit;
  reuse_ = true;
  next_number_ = first_number;
  held_bytes_ = live_bytes_ = replay_bytes_ = peak_bytes_ = peak_live_bytes_ = 0;
}

void Pool::end() {
  // In reverse, so that the next launch gets the same addresses from the cache.
  for (; used_ > 0; --used_) blocks_[used_ - 1]->memory.reset();
  clear_shelves();
}

void Pool::clear_shelves() {
  if (!std::exchange(shelved_, false)) return;
  if (shelves_.size() > kMostKeptShelves) shelves_.clear();
  for (auto& [bytes, shelf] : shelves_) {
    shelf.idle.clear();
    shelf.busy.clear();
  }
}

bool Pool::fence_passed(Block& block) const {
  while (!block.fence.empty() && !graph_.needs_edge(block.fence.back())) block.fence.pop_back();
  return block.fence.empty();
}

/// Fences pass roughly in order, so this need look only at the ends of the shelf.
Block* Pool::take_passed(Shelf& shelf) {
  for (std::size_t age = 1; age <= std::min(shelf.busy.size(), kNewestTried); ++age) {
    const auto at = shelf.busy.end() - static_cast<std::ptrdiff_t>(age);
    if (Block* block = *at; fence_passed(*block)) {
      shelf.busy.erase(at);
      return block;
    }
  }
  for (; !shelf.busy.empty() && fence_passed(*shelf.busy.front()); shelf.busy.pop_front()) {
    shelf.idle.push_back(shelf.busy.front());
  }
  if (shelf.idle.empty()) return nullptr;
  Block* block = shelf.idle.back();
  shelf.idle.pop_back();
  return block;
}

bool Pool::may_grow(const Shelf& shelf, std::int64_t bytes) const {
  if (limit_ && bytes > *limit_ - held_bytes_) return false;
  const std::int64_t spare = held_bytes_ - live_bytes_ - replay_bytes_;
  if (shelf.busy.empty()) return spare <= kMostSpareBytes + peak_live_bytes_;
  // Each size keeps a share of the budget, so large temporaries do not chain all the small ones.
  const std::int64_t budget = heap_ ? kDeviceRunAheadBytes : kRunAheadBytes;
  const bool within_share = bytes * (std::ssize(shelf.busy) + 1) <= budget / 16;
  return shelf.busy.size() < kMostBusyBlocks && (spare + bytes <= budget || within_share);
}

Block* Pool::take(std::int64_t bytes) {
  // Under a limit sizes are exact, so that whatever fits one buffer at a time fits here.
  if (!limit_) bytes = size_class(bytes);
  Shelf& shelf = shelves_[bytes];
  shelved_ = true;
  Block* block = take_passed(shelf);
  if (block == nullptr && may_grow(shelf, bytes)) {
    if (Block* fresh = adopt(bytes, next_number_)) {
      ++next_number_;
      return fresh;
    }
  }
  if (block == nullptr) {
    if (shelf.busy.empty()) return nullptr;
    block = shelf.busy.front();
    shelf.busy.pop_front();
  }
  mark_in_use(*block);
  return block;
}

void Pool::mark_in_use(Block& block) {
  block.in_use = true;
  live_bytes_ += block.bytes;
  peak_live_bytes_ = std::max(peak_live_bytes_, live_bytes_);
}

void Pool::give_back(Block& block, std::span<const TaskId> fence) {
  block.in_use = false;
  block.fence.assign(fence.begin(), fence.end());
  live_bytes_ -= block.bytes;
  if (reuse_) shelves_[block.bytes].busy.push_back(&block);
  shelved_ = true;
}

void Pool::release_unused() {
  for (std::size_t i = used_; i-- > 0;) {
    if (blocks_[i]->in_use) continue;
    blocks_[i]->memory.reset();
    std::swap(blocks_[i], blocks_[--used_]);
  }
  held_bytes_ = live_bytes_;
  replay_bytes_ = 0;
  clear_shelves();
}

Block* Pool::adopt(std::int64_t bytes, std::int64_t number) {
  Memory memory = heap_ ? heap_->acquire(bytes) : acquire_memory(bytes);
  if (!memory) return nullptr;
  if (used_ == blocks_.size()) blocks_.push_back(std::make_unique<Block>());
  Block& block = *blocks_[used_++];
  block.memory = std::move(memory);
  block.bytes = bytes;
  block.number = number;
  block.fence.clear();
  held_bytes_ += bytes;
  peak_bytes_ = std::max(peak_bytes_, held_bytes_);
  mark_in_use(block);
  return &block;
}

std::byte* Pool::hold_for_replay(std::int64_t bytes) {
  Block* block = adopt(bytes, next_number_++);
  if (block == nullptr) return nullptr;
  block->in_use = false;
  live_bytes_ -= bytes;
  replay_bytes_ += bytes;
  return block->memory.get();
}

Block& Pool::block(std::int64_t number) const {
  return **std::ranges::find(blocks(), number, [](const auto& block) { return block->number; });
}

}  // namespace tilestitch::runtime
