// A loop whose tape would be large runs in stretches, and keeps a checkpoint before each:
//
//   for each stretch:   checkpoint; run it, and the last with the tape
//   for each, from the last:
//     unless it is the last:  go back to its checkpoint; run it with the tape
//     for each iteration, from the last:  undo it; reverse it
#include <algorithm>
#include <utility>

#include "grad/loop_order.h"
#include "grad/reverse.h"
#include "grad/tape.h"
#include "ir/clone.h"

namespace tilestitch::autodiff {
namespace {

using namespace ir;

/// A loop whose whole tape takes no more than this runs once.
constexpr i64 kWholeTapeBytes = i64{8} << 20;
/// A longer one runs nearly twice anyway, so its tape should stay in the cache. It grows beyond
/// this only where more checkpoints would take more room than they save.
constexpr i64 kShortTapeBytes = i64{256} << 10;
/// A loop with no tape may keep so much to save work, or as much as the gradients take.
constexpr i64 kLeastRoom = i64{64} << 20;

/// Leaves only the side that runs of each branch on a constant.
void decide_branches(Block& body) {
  for_each_block(body, [](Block& block, bool /*in_kernel*/) {
    Block result;
    for (Stmt& stmt : block) {
      auto* branch = stmt.as<If>();
      if (branch && branch->condition.constant()) {
        append(result, std::move(branch->condition.is(1) ? branch->yes : branch->no));
      } else {
        result.push_back(std::move(stmt));
      }
    }
    block = std::move(result);
  });
}

class LoopReverser {
 public:
  LoopReverser(Context& context, const Stmt& stmt, bool must_run)
      : context_(context),
        function_(context.function),
        pool_(function_.pool),
        stmt_(stmt),
        must_run_(must_run),
        loop_(*stmt.as<For>()),
        zero_(pool_.integer(0)),
        yes_(pool_.boolean(true)),
        count_(extent(loop_.count)),
        rows_{pool_.local("rows", DType::Int64, pool_.integer(1), greatest(count_, 1))->expr,
              pool_.local("row")->expr, pool_.local("is_on", DType::Bool)->expr},
        stands_for_kept_(pool_.local("is_kept", DType::Bool)->expr),
        is_kept_(yes_),
        kept_(function_, context.journals, stmt, rows_, stands_for_kept_,
              must_run ? context.gradient_bytes : Expr()) {}

  Sweeps reverse() {
    Kept* const outer = std::exchange(context_.kept, &kept_);
    Block body = reverse_block(context_, loop_.body);
    context_.kept = outer;
    BufferSet taped = written_and_needed_by(body);
    std::erase_if(taped, [&](const Buffer* buffer) {
      return spares_what_is_read(stmt_, iterate(body, zero_, count_, false, yes_), buffer);
    });
    if (taped.empty()) return without_tape(body);

    const Tape tape(function_, context_.journals, stmt_, taped, rows_, body);
    Block step = tape.undo();
    const BufferSet repeated = Effects::of(body).written;
    append(step, std::move(body));
    append(step, tape.undo_again(repeated));
    const Expr bytes = tape.bytes_of_row() + kept_.bytes_of_row();
    Block recording = tape.body();
    kept_.record(recording);

    Sweeps sweeps{.is_plain = false};
    if ((count_ * bytes)->range.high > kWholeTapeBytes)
      return in_stretches(tape, recording, step, bytes);
    Writer(function_, sweeps.forward, stmt_.place).add(Let{rows_.count->var, greatest(count_, 1)});
    append(sweeps.forward, tape.allocations());
    append(sweeps.forward, kept_.allocations());
    append(sweeps.forward, iterate(recording, zero_, count_, false, yes_));
    sweeps.backward = go_back(step, zero_, count_, true);
    return sweeps;
  }

 private:
  Sweeps without_tape(const Block& body) {
    Sweeps sweeps{{stmt_}};
    // Keeping a result saves nothing if the loop would run only for that.
    const Expr bytes = count_ * kept_.bytes_of_row();
    const Expr room = greatest(context_.gradient_bytes, kLeastRoom);
    is_kept_ = must_run_ && !kept_.is_empty() ? at_most(bytes, room) : pool_.boolean(false);
    if (!is_kept_.is(0)) {
      sweeps = {.is_plain = false};
      Writer writer(function_, sweeps.forward, stmt_.place);
      writer.add(Let{rows_.count->var, choice(is_kept_, greatest(count_, 1), pool_.integer(1))});
      append(sweeps.forward, kept_.allocations());
      Block recording = loop_.body;
      kept_.record(recording);
      append(sweeps.forward, iterate(recording, zero_, count_, false, yes_));
    }
    // Each iteration has a row of its own in what is kept.
    Cloner own_row(function_);
    own_row.replace(rows_.row, loop_.var->expr);
    const bool descends = !iterations_commute(decided(body, own_row), loop_.var);
    sweeps.backward = go_back(body, zero_, count_, descends);

    const Needs needs = context_.needs_of(sweeps.backward);
    const auto matters = [&](const Buffer* buffer) {
      return needs.contents.contains(buffer) &&
             (!context_.journals.group_of(buffer).empty() ||
              !spares_what_is_read(stmt_, sweeps.backward, buffer));
    };
    if (sweeps.is_plain && std::ranges::none_of(outer_writes(Effects::of(stmt_)), matters))
      sweeps.start = Sweeps::Start::Either;
    return sweeps;
  }

  BufferSet written_and_needed_by(const Block& block) const {
    BufferSet buffers = context_.restorable(outer_writes(Effects::of(stmt_)));
    const Needs needs = context_.needs_of(block);
    std::erase_if(buffers, [&](const Buffer* buffer) { return !needs.contents.contains(buffer); });
    return buffers;
  }

  /// A copy of a block, with what `cloner` replaces and with the value of `is_kept`.
  Block decided(const Block& block, Cloner cloner) const {
    cloner.replace(stands_for_kept_, is_kept_);
    Block copy = cloner.copy(block);
    decide_branches(copy);
    return copy;
  }

  /// A loop that runs a copy of `body` for `count` iterations from `first`.
  Block iterate(const Block& body, Expr first, Expr count, bool descends, Expr records) const {
    Block block;
    For& loop = Writer(function_, block, stmt_.place).loop(zero_, count);
    const Expr row = descends ? count - 1 - loop.var->expr : loop.var->expr;
    Cloner cloner(function_);
    cloner.replace(rows_.row, row);
    cloner.replace(rows_.is_on, records);
    cloner.replace(loop_.var->expr, loop_.start + (first + row) * loop_.step);
    loop.body = decided(body, cloner);
    return block;
  }

  Block go_back(const Block& step, Expr first, Expr count, bool descends) const {
    Block block = decided(kept_.before(count), Cloner(function_));
    append(block, iterate(step, first, count, descends, yes_));
    append(block, decided(kept_.after(count), Cloner(function_)));
    return block;
  }

  Expr first_of(Expr stretch) const { return stretch * rows_.count; }
  Expr length_of(Expr stretch) const {
    return extent(least(rows_.count, count_ - first_of(stretch)));
  }

  /// With `sqrt(count * checkpoint / row)` rows, the tape and the checkpoints together are least.
  Expr rows_for(Expr row_bytes, Expr checkpoint_bytes) const {
    const auto wide = [](Expr e) { return cast(e, DType::Float64); };
    const Expr row = greatest(row_bytes, 1);
    const Expr share = apply(Op::Divide, {wide(checkpoint_bytes), wide(row)});
    const Expr balanced = apply(Op::Sqrt, {apply(Op::Multiply, {wide(count_), share})});
    const Expr rows =
        greatest(quotient(pool_.integer(kShortTapeBytes), row), cast(balanced, DType::Int64));
    const Expr fits = at_most(count_, quotient(pool_.integer(kWholeTapeBytes), row));
    return greatest(choice(fits, count_, least(rows, count_)), 1);
  }

  Sweeps in_stretches(const Tape& tape, const Block& recording, const Block& step,
                      Expr row_bytes) const {
    Sweeps sweeps{.is_plain = false};
    Writer forward(function_, sweeps.forward, stmt_.place);
    const Expr last = quotient(greatest(count_ - 1, 0), rows_.count);
    For& back = forward.in(sweeps.backward).loop(zero_, last + 1);
    const Expr stretch = last - back.var->expr;
    Block reversed = go_back(step, first_of(stretch), length_of(stretch), true);
    const Block again = context_.needs_of(reversed).slice(
        iterate(recording, first_of(stretch), length_of(stretch), false, yes_));

    std::vector<Box> boxes;
    Expr bytes = zero_;
    for (const Buffer* buffer : written_and_needed_by(again)) {
      boxes.push_back(Box::written_by(stmt_, buffer));
      bytes = bytes + boxes.back().bytes(pool_);
    }
    forward.add(Let{rows_.count->var, rows_for(row_bytes, bytes)});
    append(sweeps.forward, tape.allocations());
    append(sweeps.forward, kept_.allocations());
    std::vector<const Buffer*> rooms;
    for (const Box& box : boxes) {
      Exprs shape = box.lengths;
      shape.insert(shape.begin(), last);
      rooms.push_back(
          forward.allocate("checkpoints of " + box.buffer->name, box.buffer->dtype, shape));
    }

    For& ahead = forward.loop(zero_, last + 1);
    If save{below(ahead.var->expr, last), {}, {}};
    If repeat{below(stretch, last), {}, {}};
    Writer saver = forward.in(save.yes);
    Writer restorer = forward.in(repeat.yes);
    for (std::size_t i = 0; i < boxes.size(); ++i) {
      Saved{rooms[i], {ahead.var->expr}}.save(boxes[i], pool_, saver);
      Saved{rooms[i], {stretch}}.restore(boxes[i], pool_, context_.journals, restorer);
    }
    forward.in(ahead.body).add(std::move(save));
    append(ahead.body, iterate(recording, first_of(ahead.var->expr), length_of(ahead.var->expr),
                               false, at_most(last, ahead.var->expr)));
    append(repeat.yes, again);
    forward.in(back.body).add(std::move(repeat));
    append(back.body, std::move(reversed));
    return sweeps;
  }

  Context& context_;
  Function& function_;
  Pool& pool_;
  const Stmt& stmt_;
  bool must_run_;
  const For& loop_;
  Expr zero_, yes_, count_;
  Rows rows_;
  Expr stands_for_kept_, is_kept_;
  Kept kept_;
};

}  // namespace

Sweeps reverse_loop(Context& context, const Stmt& loop, bool must_run) {
  const BufferSet outer = context.settled;
  for (const Buffer* buffer : outer_writes(Effects::of(loop))) {
    if (context.journals.can_save(buffer) && reads_only_final_values(loop, buffer))
      context.settled.insert(buffer);
  }
  Sweeps sweeps = LoopReverser(context, loop, must_run).reverse();
  context.settled = outer;
  return sweeps;
}

}  // namespace tilestitch::autodiff
