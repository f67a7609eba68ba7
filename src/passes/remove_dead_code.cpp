// Removes what no result, argument or check depends on.
#include <algorithm>

#include "ir/walk.h"
#include "passes/passes.h"

namespace tilestitch::passes {
namespace {

using namespace ir;

class Sweeper {
 public:
  explicit Sweeper(const Block& body) : given_away_(Effects::of(body).escaped) {}

  /// Walks backwards, so that a whole dead chain goes in one sweep.
  void sweep(Block& block) {
    Block kept;
    for (auto stmt = block.rbegin(); stmt != block.rend(); ++stmt) {
      // A later iteration may read what this one writes.
      if (stmt->as<For>() || stmt->as<Loop>() || stmt->as<Launch>()) note_outer_reads(*stmt);
      for (Block* inner : blocks_of(*stmt)) sweep(*inner);
      if (auto* launch = stmt->as<Launch>()) trim_accesses(*launch);
      if (is_dead(*stmt)) continue;
      note_uses(*stmt);
      kept.push_back(std::move(*stmt));
    }
    std::ranges::reverse(kept);
    block = std::move(kept);
  }

 private:
  static void trim_accesses(Launch& launch) {
    const BufferSet touched = Effects::of(launch.body).touched();
    std::erase_if(launch.accesses, [&](const Access& a) { return !touched.contains(a.buffer); });
  }

  void note_outer_reads(const Stmt& loop) {
    Effects effects = Effects::of(loop);
    effects.read.merge(effects.escaped);
    for (const Buffer* buffer : effects.read) {
      if (!effects.declared.contains(buffer)) needed_.insert(buffer);
    }
  }

  void note_uses(const Stmt& stmt) {
    vars_.merge(vars_of(stmt));
    if (!blocks_of(stmt).empty()) return;
    Effects effects = Effects::of(stmt);
    mentioned_.merge(effects.touched());
    needed_.merge(effects.read);
    needed_.merge(effects.escaped);
  }

  bool is_dead(const Stmt& stmt) const {
    if (const auto* let = stmt.as<Let>()) return !vars_.contains(let->var);
    if (const auto* allocate = stmt.as<Allocate>()) return !mentioned_.contains(allocate->buffer);
    if (const auto* compute = stmt.as<Compute>()) {
      const Buffer* target = compute->target->buffer;
      const bool own =
          target->storage == Buffer::Storage::Temporary && !given_away_.contains(target);
      return own && !needed_.contains(target);
    }
    const auto blocks = blocks_of(stmt);
    return !blocks.empty() && !stmt.as<Loop>() &&
           std::ranges::all_of(blocks, [](const Block* block) { return block->empty(); });
  }

  BufferSet given_away_;
  BufferSet needed_, mentioned_;
  VarSet vars_;
};

}  // namespace

void remove_dead_code(Function& function, const Target& /*target*/) {
  Sweeper(function.body).sweep(function.body);
}

}  // namespace tilestitch::passes
