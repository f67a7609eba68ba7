// Selections by equal masks get one count, so that they are known to have the same length.
//
//   let a = count of x > 0;  let b = count of x > 0        let a = count of x > 0
//   check a and b broadcast                          =>
//   map {k < broadcast(a, b)} ...                          map {k < a} ...
#include <algorithm>

#include "ir/clone.h"
#include "passes/aliases.h"
#include "passes/maps.h"
#include "passes/passes.h"
#include "passes/selection.h"

namespace tilestitch::passes {
namespace {

using namespace ir;

/// Larger masks are compared by the arrays that hold their parts.
constexpr int kLargestComparedCost = 64;

/// What still holds at a point of the program.
struct KnownMasks {
  BufferMap<Compute> maps;            ///< That filled whole temporaries, in terms of other arrays.
  std::vector<Selection> selections;  ///< With their masks in the same terms.

  Expr expand(Expr e) const {
    return transform(e, [&](Expr node) {
      const auto map = node->op == Op::Load ? maps.find(node->buffer) : maps.end();
      return map == maps.end() ? node : value_at(map->second, node);
    });
  }

  void forget(const BufferSet& changed, const Aliases& aliases) {
    const auto meets = [&](Expr load) { return aliases.may_alias(load->buffer, changed); };
    const auto is_stale = [&](Expr e) { return std::ranges::any_of(loads_in(e), meets); };
    std::erase_if(maps, [&](const auto& map) {
      return meets(map.second.target) || is_stale(map.second.operands[0]);
    });
    std::erase_if(selections, [&](const Selection& known) { return is_stale(known.mask); });
  }
};

/// Makes the statements after its Let use `count` in place of the selection's own.
void use_count(Function& function, Block& block, const Selection& selection, const Var* count) {
  const auto own = std::ranges::find_if(block, [&](const Stmt& stmt) {
    return stmt.as<Let>() && stmt.as<Let>()->var == selection.count;
  });
  if (own == block.end()) return;
  Cloner cloner(function);
  cloner.replace(selection.count->expr, count->expr);
  for (auto stmt = own + 1; stmt != block.end(); ++stmt) *stmt = cloner.copy(*stmt);
}

void share_in(Function& function, Block& block, KnownMasks known, Aliases& aliases) {
  for (std::size_t i = 0; i < block.size(); ++i) {
    if (std::optional<Selection> selection = Selection::ending_at(block, i)) {
      selection->mask = known.expand(selection->mask);
      const auto twin = std::ranges::find_if(known.selections, [&](const Selection& other) {
        return other.mask == selection->mask && other.source == selection->source;
      });
      if (twin == known.selections.end()) {
        known.selections.push_back(*selection);
      } else {
        use_count(function, block, *selection, twin->count);
        aliases = Aliases(function);
      }
    }
    Stmt& stmt = block[i];
    const Effects effects = Effects::of(stmt);
    known.forget(effects.written, aliases);
    known.forget(effects.rebound, aliases);
    for (Block* inner : blocks_of(stmt)) share_in(function, *inner, known, aliases);

    const auto* map = stmt.as<Compute>();
    if (!map || map->kind != Compute::Kind::Map || !defines_whole_buffer(*map)) continue;
    Compute expanded = *map;
    expanded.operands = {known.expand(map->operands[0])};
    const Buffer* buffer = map->target->buffer;
    // A Map of a buffer's own old elements says nothing about the new ones.
    if (buffer->storage == Buffer::Storage::Temporary && !aliases.may_alias(buffer, effects.read) &&
        cost_of(expanded.operands[0]) <= kLargestComparedCost) {
      known.maps[buffer] = std::move(expanded);
    }
  }
}

}  // namespace

void share_selections(Function& function, const Target& target) {
  if (!target.fuse || !has_selection(function.body)) return;
  Aliases aliases(function);
  share_in(function, function.body, {}, aliases);
  simplify(function, target);
}

}  // namespace tilestitch::passes
