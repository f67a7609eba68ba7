// The passes, one file each. `pipeline.cpp` lists their order.
#pragma once

#include "ir/function.h"
#include "ir/machine.h"

namespace tilestitch::passes {

/// What a pass decided about a statement, and why, for `explain`.
struct Note {
  std::string place;
  std::string text;
  bool operator==(const Note&) const = default;
};

/// What the passes tune for. It is all that their result depends on.
struct Target {
  ir::i64 grain;
  bool fuse = true;
  std::vector<Note>* loop_notes = nullptr;
  ir::Machine machine;

  void note_loop(const ir::Stmt& loop, std::string_view text) const {
    if (loop_notes) loop_notes->push_back({loop.place, std::string(text)});
  }

  /// Work up to this size runs better in one task than in several.
  ir::i64 worth_splitting() const { return 4 * grain; }
};

void split_pairs(ir::Function& function, const Target& target);
void simplify(ir::Function& function, const Target& target);
void remove_dead_code(ir::Function& function, const Target& target);
void share_selections(ir::Function& function, const Target& target);
void fuse_selections(ir::Function& function, const Target& target);
void inline_maps(ir::Function& function, const Target& target);
void forward_views(ir::Function& function, const Target& target);
void find_searches(ir::Function& function, const Target& target);
void normalise_loops(ir::Function& function, const Target& target);
void raise_nests(ir::Function& function, const Target& target);
void find_products(ir::Function& function, const Target& target);
/// The same for one statement.
void find_product(ir::Stmt& stmt);
void compose_operands(ir::Function& function, const Target& target);
void trim_sorts(ir::Function& function, const Target& target);
void chunk_loops(ir::Function& function, const Target& target);
void band_loops(ir::Function& function, const Target& target);
void separate_full_tiles(ir::Function& function, const Target& target);
void schedule_loops(ir::Function& function, const Target& target);
void split_selections(ir::Function& function, const Target& target);
void split_searches(ir::Function& function, const Target& target);
void privatise_scatters(ir::Function& function, const Target& target);
void place_scalars(ir::Function& function, const Target& target);
void split_reductions(ir::Function& function, const Target& target);
void split_ops(ir::Function& function, const Target& target);
void stage_scatters(ir::Function& function, const Target& target);
void clear_lazily(ir::Function& function, const Target& target);
void launch_native_calls(ir::Function& function, const Target& target);
void name_kernels(ir::Function& function, const Target& target);
void mark_final_stores(ir::Function& function, const Target& target);
void release_buffers(ir::Function& function, const Target& target);

}  // namespace tilestitch::passes
