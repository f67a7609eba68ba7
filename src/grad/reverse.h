// The reverse of blocks and loops.
//
// The reverse of a block first repeats as much of it as the gradients need, and then undoes it
// statement by statement. So it starts from memory as the block found it, and needs no tape. A
// loop that overwrites what its own reverse reads keeps one, in order to get back to each start.
#pragma once

#include "grad/adjoints.h"
#include "grad/kept.h"
#include "grad/needs.h"
#include "grad/normal_form.h"

namespace tilestitch::autodiff {

/// What the parts of one region share.
struct Context {
  ir::Function& function;
  Activity activity;
  const Journals& journals;
  Trips trips;
  Stores stores;
  BufferSet settled;     ///< See `Needs`.
  Expr gradient_bytes;   ///< What a loop keeps in order to save work is in proportion to this.
  Kept* kept = nullptr;  ///< That of the innermost loop that is being reversed.

  Needs no_needs() const { return {journals, settled}; }
  Needs needs_of(const Block& block) const;
  /// Those of `written` whose old values can be, and may have to be, brought back.
  BufferSet restorable(BufferSet written) const;
};

/// `backward` comes after `forward`, and uses what that declares.
struct Sweeps {
  /// The memory that `backward` needs: as `forward` leaves it, as it finds it, or either.
  enum class Start : std::uint8_t { After, Before, Either };

  Block forward, backward;
  Start start = Start::After;
  bool is_plain = true;  ///< Whether `forward` is just the statement.
};

/// For the region itself, whose statements all run.
Sweeps reverse_region(Context& context, const Block& block, const Region& region);
/// For a block that has run before. The gradients of all from outside it are in their stores.
Block reverse_block(Context& context, const Block& block);
/// For a For that runs to its end. Its `forward` may be left out unless it `must_run`.
Sweeps reverse_loop(Context& context, const Stmt& loop, bool must_run);

}  // namespace tilestitch::autodiff
