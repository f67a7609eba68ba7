#include "tileops/library/keeper.h"

#include <array>
#include <atomic>
#include <bit>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <new>
#include <vector>

namespace tilestitch::tile {
namespace {

constexpr std::align_val_t kAlignment{64};
/// Each strip counts for at least this much, which bounds their number.
constexpr Index kLeastStripBytes = 4096;

/// The keeper of each granule of `kConstantAlignment` bytes, in tables that are made as needed and
/// never freed. A constant owns its granules, so whoever finds a keeper for an operand is using
/// that constant, and the keeper is alive.
using Table = std::array<Keeper*, 1 << 18>;
std::array<std::atomic<Table*>, 1 << 16> tables;  // They cover addresses of 52 bits.

std::uintptr_t granule_of(const void* address) {
  return reinterpret_cast<std::uintptr_t>(address) / kConstantAlignment;
}

std::atomic<Table*>& table_of(std::uintptr_t granule) {
  return tables[granule / std::tuple_size_v<Table> % tables.size()];
}

Keeper*& entry_of(Table& table, std::uintptr_t granule) { return table[granule % table.size()]; }

void provide_table(std::uintptr_t granule) {
  if (table_of(granule) != nullptr) return;
  // Unlike `new`, this leaves the pages untouched.
  auto* const made = static_cast<Table*>(std::calloc(1, sizeof(Table)));
  if (made == nullptr) throw std::bad_alloc();
  if (Table* none = nullptr; !table_of(granule).compare_exchange_strong(none, made))
    std::free(made);
}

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

  void assign(Keeper* keeper) const {
    for (std::uintptr_t granule = first; granule <= last; ++granule) {
      entry_of(*table_of(granule), granule) = keeper;
    }
  }
};

Keeper::Keeper(const void* data, Index bytes) {
  const std::uintptr_t first = granule_of(data);
  const std::uintptr_t last = granule_of(static_cast<const char*>(data) + bytes - 1);
  for (std::uintptr_t granule = first; granule <= last; ++granule) provide_table(granule);
  // A weight may be multiplied from either side, and strips are padded.
  const Index budget = bytes * 9 / 4 + kConstantAlignment;
  const std::size_t entries = std::bit_ceil<std::size_t>(2 * budget / kLeastStripBytes);
  state_ = new State{first, last, budget, std::vector<std::atomic<Strip*>>(entries)};
  state_->assign(this);
}

Keeper::~Keeper() {
  state_->assign(nullptr);
  for (const auto& strip : state_->strips) operator delete(strip.load(), kAlignment);
  delete state_;
}

Keeper* Keeper::of(const void* address) {
  Table* const table = table_of(granule_of(address));
  return table != nullptr ? entry_of(*table, granule_of(address)) : nullptr;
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
