// The passes, one file each. `pipeline.cpp` lists their order.
#pragma once

#include "ir/function.h"

namespace tilestitch::passes {

/// What a pass decided about a statement, and why, for `explain`.
struct Note {
  std::string place;
  std::string_view text;  ///< A literal.
  bool operator==(const Note&) const = default;
};

/// A GPU's thread block, as far as it decides tiles.
struct BlockTarget {
  ir::i64 product_side;   ///< Of the square of a product's results that it computes at once.
  ir::i64 few_rows;       ///< A product with no more rows than this only streams its right operand.
  ir::i64 scratch_bytes;  ///< What it has without help from the control program.
  ir::i64 sort_bytes;     ///< The scratch of a sort, for each key.
};

/// What the passes tune for. It is all that their result depends on.
struct Target {
  ir::i64 grain;
  bool fuse = true;
  std::vector<Note>* loop_notes = nullptr;
  std::optional<BlockTarget> block = std::nullopt;  ///< Absent where a core runs each task.

  void note_loop(const ir::Stmt& loop, std::string_view text) const {
    if (loop_notes) loop_notes->push_back({loop.place, text});
  }

  /// Work up to this size runs better in one task than in several.
  ir::i64 worth_splitting() const { return 4 * grain; }
};

void simplify(ir::Function& function, const Target& target);
void remove_dead_code(ir::Function& function, const Target& target);
void inline_maps(ir::Function& function, const Target& target);
void find_products(ir::Function& function, const Target& target);
void trim_sorts(ir::Function& function, const Target& target);
void chunk_loops(ir::Function& function, const Target& target);
void separate_full_tiles(ir::Function& function, const Target& target);
void hoist_checks(ir::Function& function, const Target& target);
void raise_loops(ir::Function& function, const Target& target);
void place_scalars(ir::Function& function, const Target& target);
void split_reductions(ir::Function& function, const Target& target);
void split_ops(ir::Function& function, const Target& target);
void clear_lazily(ir::Function& function, const Target& target);
void name_kernels(ir::Function& function, const Target& target);
void lower_kernels(ir::Function& function, const Target& target);
void mark_final_stores(ir::Function& function, const Target& target);
void release_buffers(ir::Function& function, const Target& target);
void provide_scratch(ir::Function& function, const Target& target);

}  // namespace tilestitch::passes
