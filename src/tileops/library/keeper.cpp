#include "tileops/library/keeper.h"

#include <array>
#include <atomic>
#include <bit>
#include <cstdint>
#include <cstring>
#include <new>
#include <vector>

namespace tilestitch::tile {
namespace {

constexpr std::align_val_t kAlignment{64};
/// Each strip counts for at least this much, which bounds their number.
constexpr Index kLeastStripBytes = 4096;

/// Of one granule of `kConstantAlignment` bytes. A constant owns its granules, so whoever finds the
/// granule of an operand here is using that constant, and its keeper is alive.
struct Owner {
  std::atomic<std::uintptr_t> granule;
  std::atomic<Keeper*> keeper;
};

/// Granules 64 GiB apart share an entry. The later is then packed at each use, like any array.
std::array<Owner, 1 << 18> owners;

std::uintptr_t granule_of(const void* address) {
  return reinterpret_cast<std::uintptr_t>(address) / kConstantAlignment;
}

Owner& owner_of(std::uintptr_t granule) { return owners[granule % owners.size()]; }

}  // namespace

struct alignas(64) Keeper::Strip {
  StripKey key;

  void* data() { return this + 1; }
};

struct Keeper::State {
  std::uintptr_t first, last;  ///< Granules.
  Index budget;
  /// Open addressing. It is never more than half full, and an entry is written once.
  std::vector<std::atomic<Strip*>> strips;
  std::atomic<Index> used = 0;
};

Keeper::Keeper(const void* data, Index bytes) {
  // A weight may be multiplied from either side, and strips are padded.
  const Index budget = bytes * 9 / 4 + kConstantAlignment;
  const std::size_t entries = std::bit_ceil<std::size_t>(2 * budget / kLeastStripBytes);
  state_ = new State{granule_of(data), granule_of(static_cast<const char*>(data) + bytes - 1),
                     budget, std::vector<std::atomic<Strip*>>(entries)};
  for (std::uintptr_t granule = state_->first; granule <= state_->last; ++granule) {
    Keeper* none = nullptr;
    Owner& owner = owner_of(granule);
    if (owner.keeper.compare_exchange_strong(none, this)) owner.granule = granule;
  }
}

Keeper::~Keeper() {
  for (std::uintptr_t granule = state_->first; granule <= state_->last; ++granule) {
    Owner& owner = owner_of(granule);
    if (owner.keeper != this) continue;
    owner.granule = 0;
    owner.keeper = nullptr;
  }
  for (const auto& strip : state_->strips) operator delete(strip.load(), kAlignment);
  delete state_;
}

Keeper* Keeper::of(const void* address) {
  const Owner& owner = owner_of(granule_of(address));
  return owner.granule == granule_of(address) ? owner.keeper.load() : nullptr;
}

const void* Keeper::strip(const StripKey& key, Index bytes, void (*fill)(const void*, void*),
                          const void* context) {
  const Index cost = bytes + kLeastStripBytes;
  Strip* made = nullptr;
  auto at = reinterpret_cast<std::uintptr_t>(key.first) * 0x9e3779b97f4a7c15 >> 32;
  for (;; ++at) {
    std::atomic<Strip*>& entry = state_->strips[at % state_->strips.size()];
    Strip* found = entry;
    if (found == nullptr && made == nullptr) {
      if ((state_->used += cost) <= state_->budget) {
        made = static_cast<Strip*>(operator new(sizeof(Strip) + bytes, kAlignment, std::nothrow));
      }
      if (made == nullptr) {
        state_->used -= cost;
        return nullptr;
      }
      made->key = key;
      fill(context, made->data());
    }
    if (found == nullptr && entry.compare_exchange_strong(found, made)) return made->data();
    if (std::memcmp(&found->key, &key, sizeof key) != 0) continue;
    if (made != nullptr) {  // Another thread was quicker.
      operator delete(made, kAlignment);
      state_->used -= cost;
    }
    return found->data();
  }
}

Index Keeper::kept_bytes() const { return state_->used; }

}  // namespace tilestitch::tile
