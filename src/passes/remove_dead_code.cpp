// Removes what no result, argument or check depends on.
#include <algorithm>
#include <unordered_map>

#include "ir/walk.h"
#include "passes/passes.h"

namespace tilestitch::passes {
namespace {

using namespace ir;

/// Finds the scalars that feed only each other, as one that a loop updates and nothing else reads.
class IdleCells {
 public:
  explicit IdleCells(const Block& body) {
    for_each_stmt(body, [&](const Stmt& stmt) {
      if (const auto* let = stmt.as<Let>()) {
        definitions_[let->var].push_back(&stmt);
      } else if (const Buffer* cell = stored_in(stmt)) {
        definitions_[cell].push_back(&stmt);
      } else {
        pending_.push_back(&stmt);
      }
    });
    for (const Buffer* buffer : Effects::of(body).escaped) use(buffer);
    while (!pending_.empty()) {
      const Stmt& stmt = *pending_.back();
      pending_.pop_back();
      for (const Var* var : vars_of(stmt)) use(var);
      if (!blocks_of(stmt).empty()) continue;
      for (const Buffer* buffer : Effects::of(stmt).read) use(buffer);
    }
  }

  bool is_idle_store(const Stmt& stmt) const { return definitions_.contains(stored_in(stmt)); }

 private:
  static const Buffer* stored_in(const Stmt& stmt) {
    const Buffer* target = stmt.as<Compute>() ? stmt.as<Compute>()->target->buffer : nullptr;
    const bool is_cell =
        target && target->shape.empty() && target->storage == Buffer::Storage::Temporary;
    return is_cell ? target : nullptr;
  }

  void use(const void* name) {
    if (const auto used = definitions_.extract(name)) {
      pending_.insert(pending_.end(), used.mapped().begin(), used.mapped().end());
    }
  }

  /// Of each variable and cell that has not been seen to be used.
  std::unordered_map<const void*, std::vector<const Stmt*>> definitions_;
  std::vector<const Stmt*> pending_;
};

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
    std::erase_if(launch.accesses, [&](const Access& a) {
      return !touched.contains(a.buffer) && !is_turn(a.buffer);
    });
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
    if (const auto* allocate = stmt.as<Allocate>()) {
      return !mentioned_.contains(allocate->buffer) && !is_turn(allocate->buffer);
    }
    if (const auto* compute = stmt.as<Compute>()) {
      const Buffer* target = compute->target->buffer;
      const bool own =
          target->storage == Buffer::Storage::Temporary && !given_away_.contains(target);
      return own && !is_call(stmt) && !needed_.contains(target);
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
  const IdleCells idle(function.body);
  for_each_block(function.body, [&](Block& block, bool /*in_kernel*/) {
    std::erase_if(block, [&](const Stmt& stmt) { return idle.is_idle_store(stmt); });
  });
  Sweeper(function.body).sweep(function.body);
}

}  // namespace tilestitch::passes
