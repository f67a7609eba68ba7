#include "grad/tape.h"

#include <algorithm>

namespace tilestitch::autodiff {

using namespace ir;

namespace {

/// A box that lacks no more than this along an axis is as good as a whole one.
constexpr i64 kMargin = 8;

/// Lengths that are known only at run time are taken to be large.
double guess_of_size(const Box& box) {
  constexpr i64 kLarge = 4096;
  double size = 1;
  for (Expr length : box.lengths)
    size *= static_cast<double>(std::min(prove_range(length).high, kLarge));
  return size;
}

bool is_named(const Block& block, const Buffer* buffer) {
  bool found = false;
  for_each_stmt(block, [&](const Stmt& stmt) {
    found |= std::ranges::count(buffers_named_by(stmt), buffer) > 0;
  });
  return found;
}

}  // namespace

Tape::Tape(Function& function, const Journals& journals, const Stmt& loop, BufferSet buffers,
           const Rows& rows, Block& reverse)
    : function_(function),
      journals_(journals),
      place_(loop.place),
      buffers_(std::move(buffers)),
      rows_(rows),
      bytes_(function.pool.integer(0)),
      var_(loop.as<For>()->var),
      inner_(bound_in(loop.as<For>()->body)) {
  passes::add_ranges({loop}, {}, ranges_);
  Writer start(function, body_, place_);
  for (const Buffer* buffer : BufferSet(buffers_)) {
    if (buffer->shape.empty() || is_named(reverse, buffer)) continue;
    const Box read = Box::touched_by(reverse, buffer);
    if (!is_worth_keeping(read, loop.as<For>()->body)) continue;
    const Entry entry{read, room_for(read)};
    save(entry, start);
    for_each_block(reverse, [&](Block& block, bool /*in_kernel*/) {
      for (Stmt& stmt : block) {
        redirect(stmt, [&](Expr load) {
          return load->buffer == buffer ? entry.saved.element(read, load) : load;
        });
      }
    });
    buffers_.erase(buffer);
  }
  for (const Buffer* buffer : buffers_) {
    // Where one statement writes all of it, the others need no room of their own.
    const auto covers = [&](const Stmt& stmt) {
      const auto* compute = stmt.as<Compute>();
      return compute && compute->target->buffer == buffer && covers_target(*compute);
    };
    if (std::ranges::none_of(loop.as<For>()->body, covers)) continue;
    const Box all{buffer, Exprs(buffer->shape.size(), function.pool.integer(0)), buffer->shape};
    fixed_.push_back({all, room_for(all)});
  }
  save_fixed_boxes(loop.as<For>()->body);
  for (const Entry& entry : fixed_) save(entry, start);
  Block recording = record(loop.as<For>()->body, false);
  append(body_, std::move(recording));
}

bool Tape::is_worth_keeping(const Box& read, const Block& body) const {
  const auto is_little_more = [](Expr a, Expr b) {
    return prove_range(a - b).high <= std::min(kMargin, b->range.high / 4);
  };
  // Such a length may be small whatever its bounds are.
  const auto depends_on_data = [](Expr length) {
    return std::ranges::any_of(length->vars, [](const Var* var) {
      return var->kind != Var::Kind::Size && (!var->low || !var->high);
    });
  };
  return std::ranges::any_of(body, [&](const Stmt& stmt) {
    if (!Effects::of(stmt).written.contains(read.buffer)) return false;
    const Box written = Box::written_by(stmt, read.buffer);
    return std::ranges::equal(read.lengths, written.lengths, is_little_more) ||
           (std::ranges::none_of(written.lengths, depends_on_data) &&
            4 * guess_of_size(read) <= guess_of_size(written));
  });
}

void Tape::save(const Entry& entry, Writer& writer) const {
  If records{rows_.is_on, {}, {}};
  Writer inner = writer.in(records.yes);
  entry.saved.save(entry.box, function_.pool, inner);
  writer.add(std::move(records));
}

bool Tape::is_covered(const Box& box) const {
  return std::ranges::any_of(fixed_, [&](const Entry& entry) {
    return entry.box == box || (entry.box.buffer == box.buffer && entry.box.is_whole());
  });
}

void Tape::save_fixed_boxes(const Block& block) {
  const auto moves = [&](Expr e) { return uses(e, var_) || uses_any(e, inner_); };
  for (const Stmt& stmt : block) {
    if (stmt.as<If>()) {
      for (const Block* side : blocks_of(stmt)) save_fixed_boxes(*side);
      continue;
    }
    for (const Buffer* buffer : Effects::of(stmt).written) {
      if (!buffers_.contains(buffer)) continue;
      const Box box = Box::written_by(stmt, buffer);
      if (std::ranges::none_of(box.first, moves) && std::ranges::none_of(box.lengths, moves) &&
          !is_covered(box)) {
        fixed_.push_back({box, room_for(box)});
      }
    }
  }
}

Block Tape::record(const Block& block, bool is_in_branch) {
  Block result;
  for (Stmt stmt : block) {
    Writer writer(function_, result, stmt.place);
    if (stmt.as<If>()) {
      for (Block* side : blocks_of(stmt)) *side = record(*side, true);
    } else {
      for (const Buffer* buffer : Effects::of(stmt).written) {
        if (buffers_.contains(buffer) && !is_covered(Box::written_by(stmt, buffer)))
          record(Box::written_by(stmt, buffer, true), is_in_branch, writer);
      }
    }
    writer.append(std::move(stmt));
  }
  return result;
}

void Tape::record(const Box& box, bool is_in_branch, Writer& writer) {
  Pool& pool = function_.pool;
  Entry entry{box, room_for(box)};
  save(entry, writer);
  for (Exprs* bounds : {&entry.box.first, &entry.box.lengths}) {
    for (Expr& bound : *bounds) {
      if (!uses_any(bound, inner_)) continue;
      const Expr copy = column(DType::Int64);
      writer.map({}, copy, bound);
      bound = copy;
    }
  }
  if (is_in_branch) {
    entry.has_run = column(DType::Bool);
    Writer(function_, body_, place_).map({}, entry.has_run, pool.boolean(false));
    writer.map({}, entry.has_run, pool.boolean(true));
  }
  moving_.push_back(std::move(entry));
}

Saved Tape::room_for(const Box& box) {
  Box largest = box;
  for (std::size_t dim = 0; dim < box.lengths.size(); ++dim) {
    const Expr most = bounds(box.lengths[dim], ranges_).high;
    const Expr all = box.buffer->shape[dim];
    if (most != box.lengths[dim]) largest.lengths[dim] = most ? extent(least(most, all)) : all;
  }
  bytes_ = bytes_ + largest.bytes(function_.pool);
  largest.lengths.insert(largest.lengths.begin(), rows_.count);
  Writer writer(function_, allocations_, place_);
  return {writer.allocate("tape of " + box.buffer->name, box.buffer->dtype, largest.lengths),
          {rows_.row}};
}

Expr Tape::column(DType dtype) {
  bytes_ = bytes_ + size_of(dtype);
  Writer writer(function_, allocations_, place_);
  return function_.pool.load(writer.allocate("tape", dtype, {rows_.count}), {rows_.row});
}

void Tape::restore(const Entry& entry, Block& block) const {
  Writer outer(function_, block, place_);
  If branch{entry.has_run ? outer.let("", entry.has_run) : Expr(), {}, {}};
  Writer writer = outer.in(entry.has_run ? branch.yes : block);
  Box box = entry.box;
  for (Expr& at : box.first) at = at->has_load ? writer.let("", at) : at;
  for (Expr& length : box.lengths)
    length = length->has_load ? extent(writer.let("", length)) : length;
  entry.saved.restore(box, function_.pool, journals_, writer);
  if (entry.has_run) outer.add(std::move(branch));
}

Block Tape::undo() const {
  Block block = undo_again(buffers_);
  for (const Entry& entry : fixed_) restore(entry, block);
  return block;
}

Block Tape::undo_again(const BufferSet& written) const {
  Block block;
  for (auto entry = moving_.rbegin(); entry != moving_.rend(); ++entry) {
    if (written.contains(entry->box.buffer)) restore(*entry, block);
  }
  return block;
}

}  // namespace tilestitch::autodiff
