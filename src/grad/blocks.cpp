#include <algorithm>
#include <utility>

#include "grad/reverse.h"
#include "grad/saving.h"
#include "grad/statements.h"
#include "ir/clone.h"

namespace tilestitch::autodiff {
namespace {

using namespace ir;

using Start = Sweeps::Start;

class BlockReverser {
 public:
  /// Unless it `runs_whole`, it has run before, and only what the reverse needs runs again.
  BlockReverser(Context& context, const Block& block, bool runs_whole)
      : context_(context),
        function_(context.function),
        block_(block),
        runs_whole_(runs_whole),
        adjoints(function_, context.stores) {
    for (const Stmt& stmt : block) {
      if (const auto* made = stmt.as<Allocate>()) own.insert(made->buffer);
      if (const auto* let = stmt.as<Let>(); let && context.activity.has(let->var->expr))
        own.insert(adjoints.element_for(let->var->expr)->buffer);
    }
    for (const Buffer* buffer : own) adjoints.forget(buffer);
  }

  /// Goes through the statements from the last to the first.
  void differentiate() {
    pieces_.resize(block_.size() + 1);
    Writer start(function_, pieces_.back().backward, block_.back().place);
    for (const Buffer* buffer : own) {
      const Buffer* list = context_.journals.subject_of(buffer);
      if (list && is_active(list))
        adjoints.adopt(list, context_.journals.new_gradient(list, start));
    }
    for (std::size_t k = block_.size(); k-- > 0;) differentiate(block_[k], pieces_[k]);
  }

  /// Puts the pieces together. `last` ends the reverse, and reads only gradients.
  Sweeps assemble(Block last) {
    std::vector<Needs> needs;
    Needs live = context_.needs_of(last);
    BufferMap<std::size_t> first_reader;
    for (const Sweeps& piece : pieces_) {
      needs.push_back(context_.needs_of(piece.backward));
      live.add_names(needs.back());
      for (const Buffer* buffer : needs.back().contents)
        first_reader.emplace(buffer, needs.size() - 1);
    }
    Sweeps all;
    for (std::size_t k = pieces_.size(); k-- > 0;) {
      Sweeps& piece = pieces_[k];
      if (!runs_whole_) {
        if (piece.start == Start::After) live.add(needs[k]);
        if (context_.kept && k < block_.size() && piece.is_plain &&
            live.provides(outer_writes(Effects::of(block_[k])))) {
          piece.forward = context_.kept->recall(block_[k]);
        }
        piece.forward = live.slice(piece.forward);
        if (piece.start != Start::After) live.add(needs[k]);
      }
      const auto is_read_later = [&](const Buffer* buffer) {
        return first_reader.contains(buffer) && first_reader.at(buffer) < k;
      };
      if (k < block_.size()) live.add(context_.needs_of(protect(k, needs[k], is_read_later)));
      append(all.backward, std::move(piece.backward));
    }
    for (Sweeps& piece : pieces_) append(all.forward, std::move(piece.forward));
    append(all.backward, std::move(last));
    return all;
  }

 private:
  bool is_active(const Buffer* buffer) const {
    return is_float(buffer->dtype) && context_.activity.has(buffer);
  }

  void differentiate(const Stmt& stmt, Sweeps& piece) {
    piece.forward = {stmt};
    Writer writer(function_, piece.backward, stmt.place);
    if (const Block* rule = rule_of(stmt)) {
      reverse_rule(function_, *rule, context_.activity, adjoints, writer);
    } else if (blocks_of(stmt).empty()) {
      reverse_statement(stmt, context_.activity, adjoints, context_.kept, writer);
      const auto* compute = stmt.as<Compute>();
      if (compute && compute->inner.empty() && reads(stmt, compute->target->buffer))
        piece.start = Start::Before;
    } else if (store_gradients_for(stmt, writer)) {
      differentiate_nested(stmt, piece, writer);
    }
  }

  /// Gives false if nothing that a loop or branch writes has a gradient.
  bool store_gradients_for(const Stmt& stmt, Writer& writer) {
    const Effects effects = Effects::of(stmt);
    const auto matters = [&](const Buffer* b) { return is_active(b) && !adjoints.is_zero(b); };
    if (std::ranges::none_of(outer_writes(effects), matters)) return false;
    for (const Buffer* buffer : effects.touched()) {
      if (is_active(buffer) && !effects.declared.contains(buffer)) adjoints.store(buffer, writer);
    }
    const VarSet inner = bound_in({stmt});
    for_each_stmt(stmt, [&](const Stmt& part) {
      if (!part.as<Let>() && !part.as<Compute>()) return;
      for (const Var* var : vars_of(part)) {
        if (!inner.contains(var) && context_.activity.has(var->expr))
          adjoints.stored(adjoints.element_for(var->expr), writer);
      }
    });
    return true;
  }

  void differentiate_nested(const Stmt& stmt, Sweeps& piece, Writer& writer) {
    const auto again = [&](const Block& block) {
      return Cloner(function_).copy(reverse_block(context_, block));
    };
    const std::optional<Label> label = label_of(stmt);
    piece.start = Start::Before;
    if (!label) {
      const If& branch = *stmt.as<If>();
      writer.add(If{branch.condition, again(branch.yes), again(branch.no)});
    } else if (context_.trips.contains(*label)) {
      Kept* const outer = std::exchange(context_.kept, nullptr);
      append(piece.backward, again(as_counted_loop(stmt, context_.trips.at(*label))));
      context_.kept = outer;
    } else {
      Block stores = std::move(piece.backward);
      piece = reverse_loop(context_, stmt, runs_whole_);
      piece.backward.insert(piece.backward.begin(), stores.begin(), stores.end());
    }
  }

  /// A loop that has ended early, now that the number of its iterations is known.
  Block as_counted_loop(const Stmt& stmt, Expr trips) const {
    Block block;
    For& loop = Writer(function_, block, stmt.place).loop(function_.pool.integer(0), trips);
    if (const auto* original = stmt.as<For>()) {
      loop.var = original->var;
      loop.start = original->start;
      loop.step = original->step;
    }
    loop.body = *blocks_of(stmt)[0];
    loop.body.pop_back();
    return block;
  }

  /// Saves what a piece overwrites of all that it, or the reverse of an earlier statement, reads.
  /// Gives the code that saves.
  Block protect(std::size_t k, const Needs& needs, const auto& is_read_later) {
    Block& forward = pieces_[k].forward;
    Block& backward = pieces_[k].backward;
    const Stmt& stmt = block_[k];
    const BufferSet changed = Effects::of(forward).written;
    const BufferSet repeated = Effects::of(backward).written;
    Block saves, before;
    Writer saver(function_, saves, stmt.place);
    for (const Buffer* buffer : context_.restorable(outer_writes(Effects::of(stmt)))) {
      const bool first = pieces_[k].start == Start::Before && changed.contains(buffer) &&
                         needs.contents.contains(buffer);
      const bool last = is_read_later(buffer) &&
                        (repeated.contains(buffer) || (changed.contains(buffer) && !first));
      if (!first && !last) continue;
      const Box box = Box::written_by(stmt, buffer, true);
      const Saved saved{saver.allocate(buffer->name, buffer->dtype, box.lengths)};
      saved.save(box, function_.pool, saver);
      for (Block* to : {first ? &before : nullptr, last ? &backward : nullptr}) {
        if (!to) continue;
        Writer writer = saver.in(*to);
        saved.restore(box, function_.pool, context_.journals, writer);
      }
    }
    forward.insert(forward.begin(), saves.begin(), saves.end());
    backward.insert(backward.begin(), before.begin(), before.end());
    return saves;
  }

  Context& context_;
  Function& function_;
  const Block& block_;
  bool runs_whole_;
  std::vector<Sweeps> pieces_;  ///< One for each statement, and one for the start of the reverse.

 public:
  Adjoints adjoints;
  BufferSet own;
};

}  // namespace

Needs Context::needs_of(const Block& block) const {
  Needs needs = no_needs();
  needs.step_over(block);
  return needs;
}

BufferSet Context::restorable(BufferSet written) const {
  std::erase_if(written, [&](const Buffer* buffer) {
    return settled.contains(buffer) || !journals.can_save(buffer);
  });
  return written;
}

Sweeps reverse_region(Context& context, const Block& block, const Region& region) {
  Pool& pool = context.function.pool;
  BlockReverser reverser(context, block, true);
  Adjoints& adjoints = reverser.adjoints;
  for (const Buffer* buffer : Effects::of(block).touched()) adjoints.forget(buffer);
  for (std::size_t i = 0; i < region.inputs.size(); ++i) {
    adjoints.forget(region.inputs[i]);
    context.stores.of[region.inputs[i]] = region.gradients[i];
  }
  Block last;
  Writer writer(context.function, last, block.back().place);
  const Expr one = real(pool, 1, widened(region.objective->dtype));
  adjoints.add({pool.load(region.objective, {}), {}, one}, writer);
  reverser.differentiate();
  for (const Buffer* input : region.inputs) adjoints.store(input, writer);
  return reverser.assemble(std::move(last));
}

Block reverse_block(Context& context, const Block& block) {
  if (block.empty()) return {};
  const Block renamed = with_versions(context.function, block, context.activity);
  BlockReverser reverser(context, renamed, false);
  reverser.differentiate();
  Block last;
  Writer writer(context.function, last, block.back().place);
  reverser.adjoints.store_all_but(reverser.own, writer);
  Sweeps sweeps = reverser.assemble(std::move(last));
  append(sweeps.forward, std::move(sweeps.backward));
  return std::move(sweeps.forward);
}

}  // namespace tilestitch::autodiff
