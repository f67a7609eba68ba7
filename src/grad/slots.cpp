// Where no write could tell, a slot becomes an array of its own, and a Rebind a copy. Otherwise
// all that may be one memory become rows of one array, and each name holds the number of its row.
#include <algorithm>

#include "grad/normal_form.h"

namespace tilestitch::autodiff {
namespace {

using namespace ir;

[[noreturn]] void refuse_replaced_list(const Stmt& stmt) {
  refuse(stmt, "a list, dict or set that a loop or branch replaces",
         "make it once, before the loop, and change it in place");
}

/// A slot whose lengths depend on the path. It only takes buffers and hands them on.
bool is_holder(const Buffer* buffer) {
  return buffer->storage == Buffer::Storage::Slot &&
         std::ranges::any_of(buffer->shape, [](Expr length) {
           return length->var && length->var->kind == Var::Kind::Local &&
                  length->var->name == "length";
         });
}

/// Finds the writes to a buffer that another name may hold by then.
void find_shared_writes(const Block& block, const passes::Aliases& aliases, BufferSet& given,
                        BufferMap<const Stmt*>& found) {
  for (const Stmt& stmt : block) {
    const bool repeats = stmt.as<For>() || stmt.as<Loop>();
    if (repeats || stmt.as<Rebind>()) given.merge(Effects::of(stmt).escaped);
    if (const auto* allocate = stmt.as<Allocate>()) given.erase(allocate->buffer);
    for (const Buffer* written : buffers_written_by(stmt)) {
      const bool is_held = written->storage == Buffer::Storage::Slot || given.contains(written);
      if (is_held && !aliases.partners(written).empty()) found.emplace(written, &stmt);
    }
    for (const Block* inner : blocks_of(stmt)) find_shared_writes(*inner, aliases, given, found);
  }
}

/// All that Rebinds connect with one buffer.
BufferSet family_of(const Buffer* buffer, const Block& region) {
  BufferSet family{buffer};
  for (std::size_t known = 0; known != family.size();) {
    known = family.size();
    for_each_stmt(region, [&](const Stmt& stmt) {
      const auto* rebind = stmt.as<Rebind>();
      for (std::size_t i = 0; rebind && i < rebind->slots.size(); ++i) {
        if (family.contains(rebind->slots[i]) || family.contains(rebind->sources[i]))
          family.insert({rebind->slots[i], rebind->sources[i]});
      }
    });
  }
  return family;
}

class Stack {
 public:
  /// `changed` are the members from outside that may be written.
  Stack(Function& function, BufferSet family, BufferSet changed, Stmt culprit)
      : function_(function),
        pool_(function.pool),
        family_(std::move(family)),
        changed_(std::move(changed)),
        culprit_(std::move(culprit)) {}

  /// It lives in the innermost block that declares all its members, from the first of them on.
  void install(Block& block) {
    const auto declares = [&](const Stmt& stmt) { return !members_of(Effects::of(stmt)).empty(); };
    const auto first = std::ranges::find_if(block, declares);
    const BufferSet inner = members_of(Effects::of(block));
    for (Block* nested : blocks_of(*first)) {
      if (members_of(Effects::of(*nested)) == inner) return install(*nested);
    }
    Block rest(std::make_move_iterator(first), std::make_move_iterator(block.end()));
    block.erase(first, block.end());
    Writer writer(function_, block, culprit_.place);
    // Slots that only pass arrays from outside around need no rows of their own.
    const auto is_slot = [](const Buffer* made) { return made->storage == Buffer::Storage::Slot; };
    count_ = std::ssize(family_) - (std::ranges::all_of(inner, is_slot) ? std::ssize(inner) : 0);
    allocate(rest, *inner.begin(), writer);
    for (const Buffer* member : family_) {
      if (inner.contains(member)) continue;
      rows_.emplace(member, pool_.integer(std::ssize(rows_)));
      copy(writer, member, true);
    }
    for (const Buffer* member : inner) rows_[member] = new_cell(writer, "row", pool_.integer(0));
    for_each_block(rest, [&](Block& part, bool /*in_kernel*/) {
      Block result;
      for (Stmt& stmt : part) rewrite(std::move(stmt), result);
      part = std::move(result);
    });
    append(block, std::move(rest));
    for (const Buffer* member : changed_) copy(writer, member, false);
  }

 private:
  BufferSet members_of(Effects effects) const {
    std::erase_if(effects.declared, [&](const Buffer* made) { return !family_.contains(made); });
    return std::move(effects.declared);
  }

  /// Where no length is known to suffice, the rows are interleaved in a reservation.
  void allocate(const Block& rest, const Buffer* model, Writer& writer) {
    const VarSet later = bound_in(rest);
    Exprs shape{pool_.integer(count_)};
    for (std::size_t dim = 0; dim < model->shape.size(); ++dim) {
      Expr most;
      for (const Buffer* member : family_) {
        const Expr length = member->shape[dim];
        if (is_reservation(member)) refuse_replaced_list(culprit_);
        is_flat_ |= is_holder(member);
        if (!uses_any(length, later)) most = most ? greatest(most, length) : length;
      }
      is_flat_ |= !most;
      shape.push_back(most);
    }
    if (is_flat_) shape = reservation(pool_, "", model->dtype)->shape;
    stack_ = writer.allocate(model->name, model->dtype, shape);
  }

  Expr element(Expr row, Expr load) const {
    if (is_flat_) {
      Expr number = pool_.integer(0);
      for (std::size_t dim = 0; dim < load->args.size(); ++dim)
        number = join_index(number, load->buffer->shape[dim], load->args[dim]);
      return pool_.load(stack_, {number * count_ + row});
    }
    Exprs index = load->args;
    index.insert(index.begin(), row);
    return pool_.load(stack_, std::move(index));
  }

  void copy(Writer& writer, const Buffer* member, bool in) const {
    const Axes axes = axes_over(pool_, member->shape);
    const Expr own = pool_.load(member, index_of(axes));
    const Expr stacked = element(rows_.at(member), own);
    writer.map(axes, in ? stacked : own, in ? own : stacked);
  }

  Expr row_now(const Buffer* member, Writer& writer) const {
    if (rows_.at(member).constant()) return rows_.at(member);
    const Var* row = pool_.local(std::string(kRowOfName), DType::Int64, pool_.integer(0),
                                 pool_.integer(count_ - 1));
    writer.add(Let{row, rows_.at(member)});
    return row->expr;
  }

  /// There are as many rows as names, so one is held by no other.
  void take_free_row(const Buffer* member, Writer& writer) const {
    Expr fits = is_flat_ ? at_most(product(pool_, member->shape) * count_, stack_->shape[0])
                         : pool_.boolean(true);
    for (std::size_t dim = 0; !is_flat_ && dim < member->shape.size(); ++dim)
      fits = both(fits, at_most(member->shape[dim], stack_->shape[dim + 1]));
    writer.add(Check{{}, fits, ErrorKind::Value, {"a carried array has outgrown its room"}, {}});
    Exprs held;
    for (const Buffer* other : family_) {
      if (other != member) held.push_back(row_now(other, writer));
    }
    Expr free = pool_.integer(0);
    for (i64 row = 1; row < std::ssize(family_); ++row) {
      Expr is_held = pool_.boolean(false);
      for (Expr other : held) is_held = either(is_held, same(other, pool_.integer(row)));
      free = choice(is_held, free, pool_.integer(row));
    }
    writer.map({}, rows_.at(member), free);
  }

  void rewrite(Stmt stmt, Block& result) const {
    Writer writer(function_, result, stmt.place);
    if (const auto* made = stmt.as<Allocate>(); made && family_.contains(made->buffer)) {
      if (made->buffer->storage != Buffer::Storage::Slot) take_free_row(made->buffer, writer);
      return;
    }
    if (auto* rebind = stmt.as<Rebind>()) {
      Rebind others;
      std::vector<std::pair<Expr, Expr>> moves;
      for (std::size_t i = 0; i < rebind->slots.size(); ++i) {
        if (family_.contains(rebind->slots[i])) {
          moves.emplace_back(rows_.at(rebind->slots[i]), row_now(rebind->sources[i], writer));
        } else {
          others.slots.push_back(rebind->slots[i]);
          others.sources.push_back(rebind->sources[i]);
        }
      }
      for (const auto& [cell, row] : moves) writer.map({}, cell, row);
      *rebind = std::move(others);
    }
    for (const Buffer* named : buffers_named_by(stmt)) {
      if (family_.contains(named))
        refuse(stmt, "this use of an array that is written under two names", "pass a copy");
    }
    BufferMap<Expr> now;
    redirect(stmt, [&](Expr load) {
      if (!family_.contains(load->buffer)) return load;
      Expr& row = now[load->buffer];
      if (!row) row = row_now(load->buffer, writer);
      return element(row, load);
    });
    writer.append(std::move(stmt));
  }

  Function& function_;
  Pool& pool_;
  BufferSet family_, changed_;
  Stmt culprit_;
  const Buffer* stack_ = nullptr;
  i64 count_ = 0;  ///< Of rows.
  bool is_flat_ = false;
  BufferMap<Expr> rows_;  ///< A cell, or a constant for a member from outside.
};

void stack_shared(Function& function, Block& region, const passes::Aliases& aliases) {
  BufferSet given;
  BufferMap<const Stmt*> shared;
  find_shared_writes(region, aliases, given, shared);
  const Effects effects = Effects::of(region);
  std::vector<Stack> stacks;
  BufferSet seen;
  for (const auto& [buffer, stmt] : shared) {
    const BufferSet family = family_of(buffer, region);
    if (family.size() == 1 || seen.contains(buffer)) continue;
    seen.insert(family.begin(), family.end());
    BufferSet changed = family;
    std::erase_if(changed, [&](const Buffer* member) {
      return effects.declared.contains(member) || !aliases.may_alias(member, effects.written);
    });
    stacks.emplace_back(function, family, changed, *stmt);
  }
  for (Stack& stack : stacks) stack.install(region);
}

/// A holder is a reservation, with the elements of what it was last given in row-major order.
void copy_for_rebind(Pool& pool, const Stmt& stmt, const BufferSet& holders, Writer& writer) {
  const auto& [slots, given] = *stmt.as<Rebind>();
  std::vector<const Buffer*> sources = given;
  for (const Buffer*& source : sources) {
    if (is_reservation(source) && !holders.contains(source)) refuse_replaced_list(stmt);
    if (std::ranges::count(slots, source) == 0) continue;
    const Buffer* before = writer.allocate(source->name, source->dtype, source->shape);
    writer.copy(before, source);
    source = before;
  }
  for (std::size_t i = 0; i < slots.size(); ++i) {
    const Buffer* shaped = holders.contains(slots[i]) ? sources[i] : slots[i];
    const Axes axes = axes_over(pool, shaped->shape);
    const auto element = [&](const Buffer* buffer) {
      return pool.load(buffer,
                       holders.contains(buffer) ? Exprs{point_number(pool, axes)} : index_of(axes));
    };
    writer.map(axes, element(slots[i]), element(sources[i]));
  }
}

}  // namespace

void remove_slots(Function& function, Block& region, const passes::Aliases& aliases) {
  Pool& pool = function.pool;
  BufferSet slots = Effects::of(region).declared;
  std::erase_if(slots, [](const Buffer* made) { return made->storage != Buffer::Storage::Slot; });
  stack_shared(function, region, aliases);

  BufferSet holders;
  for (const Buffer* slot : slots) {
    Buffer& own = pool.edit(slot);
    if (is_holder(slot)) {
      holders.insert(slot);
      own.shape = reservation(pool, "", slot->dtype)->shape;
    }
    own.storage = Buffer::Storage::Temporary;
    own.layout = {};
  }
  const auto dense_stride = [&](Expr e) {
    const bool is_stale = e->op == Op::Stride && slots.contains(e->buffer);
    return is_stale ? pool.stride(e->buffer, static_cast<int>(e->value.integer)) : e;
  };
  for_each_block(region, [&](Block& block, bool /*in_kernel*/) {
    Block result;
    for (Stmt& stmt : block) {
      Writer writer(function, result, stmt.place);
      for_each_expr(stmt, [&](Expr& e) { e = transform(e, dense_stride); });
      if (stmt.as<Rebind>()) {
        copy_for_rebind(pool, stmt, holders, writer);
      } else {
        writer.append(std::move(stmt));
      }
    }
    block = std::move(result);
  });
}

}  // namespace tilestitch::autodiff
