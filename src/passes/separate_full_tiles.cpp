// Gives the innermost loops of chunks a second body for full tiles, where every length that has a
// small bound reaches it. There trip counts and strides are constants, and no vector is partial.
#include <algorithm>

#include "ir/clone.h"
#include "passes/passes.h"

namespace tilestitch::passes {
namespace {

using namespace ir;

constexpr i64 kLongestTile = 256;

bool is_tile_length(Expr length) {
  return length->op == Op::Extent && length->range.high <= kLongestTile;
}

void separate(Function& function, For& loop) {
  // The lengths must be known where the two paths part: before the first array is made or used.
  const auto split = std::ranges::find_if(loop.body, [](const Stmt& stmt) {
    const auto* allocate = stmt.as<Allocate>();
    return std::ranges::any_of(all_axes(stmt),
                               [](const Axis& axis) { return is_tile_length(axis.extent); }) ||
           (allocate && std::ranges::any_of(allocate->buffer->shape, is_tile_length));
  });
  const Block tail(split, loop.body.end());
  VarSet later;
  std::set<Expr> lengths;
  bool triangular = false;
  bool vector_length = false;
  for_each_stmt(tail, [&](const Stmt& stmt) {
    if (const auto* let = stmt.as<Let>()) later.insert(let->var);
    const std::vector<Axis> axes = all_axes(stmt);
    for (const Axis& axis : axes) {
      const auto unknown = [&](const Var* var) { return later.contains(var); };
      if (!is_tile_length(axis.extent) || std::ranges::any_of(axis.extent->vars, unknown)) continue;
      // A length that follows the loop's own count, as in a triangle, is seldom full.
      triangular |=
          uses(axis.extent, loop.var) && loop.step.is(1) && loop.count->range.high <= kLongestTile;
      lengths.insert(axis.extent);
      vector_length |= axis == axes.back();
    }
  });
  if (has_loop(tail) || triangular || !vector_length) return;

  Cloner cloner(function);
  Expr full = function.pool.boolean(true);
  for (Expr length : lengths) {
    const Expr bound = function.pool.integer(length->range.high);
    full = both(full, same(length, bound));
    cloner.replace(length, bound);
  }
  const std::string place = split->place;
  loop.body.erase(split, loop.body.end());
  loop.body.push_back({If{full, cloner.copy(tail), tail}, place});
}

}  // namespace

void separate_full_tiles(Function& function, const Target& target) {
  if (target.machine.vector_bytes == 0) return;
  for_each_block(function.body, [&](Block& block, bool in_kernel) {
    for (Stmt& stmt : block) {
      if (auto* loop = stmt.as<For>(); loop && in_kernel) separate(function, *loop);
    }
  });
}

}  // namespace tilestitch::passes
