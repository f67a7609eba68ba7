// A loop whose tape would be large runs in stretches, and keeps a checkpoint before each:
//
//   for each stretch:   checkpoint; run it with the tape
//   for each, from the last:
//     unless it is the last:  go back to its checkpoint; run it with the tape
//     for each iteration, from the last:  undo it; reverse it
#include "grad/loop_order.h"
#include "grad/reverse.h"
#include "grad/tape.h"
#include "ir/clone.h"

namespace tilestitch::autodiff {
namespace {

using namespace ir;

/// A tape grows beyond this only where more checkpoints would take more room than they save.
constexpr i64 kTapeBytes = i64{8} << 20;

class LoopReverser {
 public:
  LoopReverser(Context& context, const Stmt& stmt)
      : context_(context),
        function_(context.function),
        pool_(function_.pool),
        stmt_(stmt),
        loop_(*stmt.as<For>()),
        zero_(pool_.integer(0)),
        count_(extent(loop_.count)),
        row_(pool_.local("row")->expr),
        rows_(pool_.local("rows", DType::Int64, pool_.integer(1), greatest(count_, 1))) {}

  Sweeps reverse() {
    Block body = reverse_block(context_, loop_.body);
    const BufferSet taped = written_and_needed_by(body);
    if (taped.empty()) {
      const bool descends = !iterations_commute(body, loop_.var);
      return {{stmt_}, iterate(body, zero_, count_, descends)};
    }
    const Tape tape(function_, context_.journals, stmt_, taped, rows_->expr, row_);
    Block step = tape.undo();
    const BufferSet repeated = Effects::of(body).written;
    append(step, std::move(body));
    append(step, tape.undo_again(repeated));
    if ((count_ * tape.bytes_of_row())->range.high > kTapeBytes) return in_stretches(tape, step);

    Sweeps sweeps;
    Writer(function_, sweeps.forward, stmt_.place).add(Let{rows_, greatest(count_, 1)});
    append(sweeps.forward, tape.allocations());
    append(sweeps.forward, iterate(tape.body(), zero_, count_, false));
    sweeps.backward = iterate(step, zero_, count_, true);
    return sweeps;
  }

 private:
  BufferSet written_and_needed_by(const Block& block) const {
    BufferSet buffers = context_.restorable(outer_writes(Effects::of(stmt_)));
    const Needs needs = context_.needs_of(block);
    std::erase_if(buffers, [&](const Buffer* buffer) { return !needs.contents.contains(buffer); });
    return buffers;
  }

  /// A loop that runs a copy of `body` for `count` iterations from `first`.
  Block iterate(const Block& body, Expr first, Expr count, bool descends) const {
    Block block;
    For& loop = Writer(function_, block, stmt_.place).loop(zero_, count);
    const Expr row = descends ? count - 1 - loop.var->expr : loop.var->expr;
    Cloner cloner(function_);
    cloner.replace(row_, row);
    cloner.replace(loop_.var->expr, loop_.start + (first + row) * loop_.step);
    loop.body = cloner.copy(body);
    return block;
  }

  /// The same for stretch number `stretch`.
  Block iterate(const Block& body, Expr stretch, bool descends) const {
    const Expr first = stretch * rows_->expr;
    return iterate(body, first, extent(least(rows_->expr, count_ - first)), descends);
  }

  /// With `sqrt(count * checkpoint / row)` rows, the tape and the checkpoints together are least.
  Expr rows_for(Expr row_bytes, Expr checkpoint_bytes) const {
    const auto wide = [](Expr e) { return cast(e, DType::Float64); };
    const Expr row = greatest(row_bytes, 1);
    const Expr share = apply(Op::Divide, {wide(checkpoint_bytes), wide(row)});
    const Expr balanced = apply(Op::Sqrt, {apply(Op::Multiply, {wide(count_), share})});
    const Expr rows =
        greatest(quotient(pool_.integer(kTapeBytes), row), cast(balanced, DType::Int64));
    return greatest(least(rows, count_), 1);
  }

  Sweeps in_stretches(const Tape& tape, const Block& step) const {
    Sweeps sweeps;
    Writer forward(function_, sweeps.forward, stmt_.place);
    const Expr last = quotient(greatest(count_ - 1, 0), rows_->expr);
    For& back = forward.in(sweeps.backward).loop(zero_, last + 1);
    const Expr stretch = last - back.var->expr;
    Block reversed = iterate(step, stretch, true);
    const Block again = context_.needs_of(reversed).slice(iterate(tape.body(), stretch, false));

    std::vector<Box> boxes;
    Expr bytes = zero_;
    for (const Buffer* buffer : written_and_needed_by(again)) {
      boxes.push_back(Box::written_by(stmt_, buffer));
      bytes = bytes + boxes.back().bytes(pool_);
    }
    forward.add(Let{rows_, rows_for(tape.bytes_of_row(), bytes)});
    append(sweeps.forward, tape.allocations());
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
    append(ahead.body, iterate(tape.body(), ahead.var->expr, false));
    append(repeat.yes, again);
    forward.in(back.body).add(std::move(repeat));
    append(back.body, std::move(reversed));
    return sweeps;
  }

  Context& context_;
  Function& function_;
  Pool& pool_;
  const Stmt& stmt_;
  const For& loop_;
  Expr zero_, count_;
  Expr row_;         ///< It stands for the number of an iteration in its stretch.
  const Var* rows_;  ///< The length of a stretch.
};

}  // namespace

Sweeps reverse_loop(Context& context, const Stmt& loop) {
  const BufferSet outer = context.settled;
  for (const Buffer* buffer : outer_writes(Effects::of(loop))) {
    if (context.journals.can_save(buffer) && reads_only_final_values(loop, buffer))
      context.settled.insert(buffer);
  }
  Sweeps sweeps = LoopReverser(context, loop).reverse();
  context.settled = outer;
  return sweeps;
}

}  // namespace tilestitch::autodiff
