#include "tileops/library/tables.h"

#include <cmath>
#include <map>
#include <memory>
#include <new>
#include <numbers>
#include <tuple>

namespace tilestitch::tile {
namespace {

constexpr std::align_val_t kTableAlignment{64};
constexpr Index kMostKeptBytes = Index{64} << 20;

struct Tables {
  struct Free {
    void operator()(void* data) const { operator delete(data, kTableAlignment); }
  };
  std::map<std::tuple<TableKind, Index, int, int>, std::unique_ptr<void, Free>> all;
  Index bytes = 0;
};

thread_local Tables kept_tables;

}  // namespace

KeptTable kept_table(TableKind kind, Index length, int real_bytes, int lanes, Index bytes) {
  auto& table = kept_tables.all[{kind, length, real_bytes, lanes}];
  if (table) return {table.get(), false};
  table.reset(operator new(bytes, kTableAlignment));
  kept_tables.bytes += bytes;
  return {table.get(), true};
}

bool with_tables(void (*work)(void*), void* argument) {
  if (kept_tables.bytes > kMostKeptBytes) kept_tables = {};
  try {
    work(argument);
    return true;
  } catch (const std::bad_alloc&) {
    kept_tables = {};  // One may be half filled.
    return false;
  }
}

// The angle is brought within an eighth of a turn of an axis in integers, which loses nothing.
Root root_of_unity(Index k, Index n) {
  k %= n;
  const Index quarter = (8 * k + n) / (2 * n);
  const double angle =
      std::numbers::pi / 2 * static_cast<double>(4 * k - quarter * n) / static_cast<double>(n);
  const double c = std::cos(angle);
  const double s = std::sin(angle);
  switch (quarter % 4) {
    case 0: return {c, -s};
    case 1: return {-s, -c};
    case 2: return {-c, s};
    default: return {s, c};
  }
}

}  // namespace tilestitch::tile
