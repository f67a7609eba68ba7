#include "passes/sink_reads.h"

#include <algorithm>
#include <map>

#include "ir/walk.h"

namespace tilestitch::passes {

using namespace ir;

void sink_reads(Block& block, const Aliases& aliases) {
  // For each variable, the loop whose body has all its uses so far. Null if there is no such loop.
  std::map<const Var*, For*> homes;
  const auto note_uses = [&](const Stmt& stmt, For* home) {
    for (const Var* var : vars_of(stmt)) {
      const auto [entry, added] = homes.emplace(var, home);
      if (entry->second != home) entry->second = nullptr;
    }
  };
  const auto is_constant = [&](Expr load) { return aliases.is_constant(load->buffer); };
  Block kept;
  kept.reserve(block.size());  // So that the loops stay where `homes` has them.
  for (auto at = block.rbegin(); at != block.rend(); ++at) {
    if (const auto* let = at->as<Let>(); let && let->value->has_load) {
      For* const home = homes[let->var];
      if (home && std::ranges::all_of(reads_of(*at), is_constant)) {
        note_uses(*at, home);
        home->body.insert(home->body.begin(), std::move(*at));
        continue;
      }
    }
    Stmt& stmt = kept.emplace_back(std::move(*at));
    note_uses(stmt, nullptr);
    // In a loop of scalars, the read would be as much work again.
    For* loop = stmt.as<For>();
    if (loop && !has_array_operation(loop->body)) loop = nullptr;
    for (const Block* body : blocks_of(stmt)) {
      for_each_stmt(*body, [&](const Stmt& inner) { note_uses(inner, loop); });
    }
  }
  block.assign(std::make_move_iterator(kept.rbegin()), std::make_move_iterator(kept.rend()));
}

}  // namespace tilestitch::passes
