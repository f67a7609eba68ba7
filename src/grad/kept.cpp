#include "grad/kept.h"

#include <algorithm>

#include "grad/adjoints.h"

namespace tilestitch::autodiff {
namespace {

using namespace ir;

/// A shorter sum is as quick to repeat as its result is to store and load.
constexpr i64 kShortestSum = 64;
/// So many outer products at once already pay for a pass over the gradient.
constexpr i64 kMostAtOnce = 32;
/// A smaller gradient stays in the first cache.
constexpr i64 kSmallestMatrix = 4096;
/// So many results of unbounded length have equal shares of their room.
constexpr int kMostRagged = 4;

Box whole(const Buffer* buffer, Pool& pool) {
  return {buffer, Exprs(buffer->shape.size(), pool.integer(0)), buffer->shape};
}

bool is_long_product(const Stmt& stmt) {
  const auto* product = stmt.as<Compute>();
  return product && product->kind == Compute::Kind::Matmul && covers_target(*product) &&
         product->inner[0].extent->range.high >= kShortestSum;
}

Axes others(Axes axes, const Axes& kept) {
  std::erase_if(axes, [&](const Axis& axis) {
    return axis.extent.is(1) || std::ranges::count(kept, axis) > 0;
  });
  return axes;
}

}  // namespace

Kept::Kept(Function& function, const Journals& journals, const Stmt& loop, const Rows& rows,
           Expr is_kept, Expr ragged_bytes)
    : function_(function),
      journals_(journals),
      rows_(rows),
      is_kept_(is_kept),
      bytes_(function.pool.integer(0)),
      ragged_bytes_(ragged_bytes),
      effects_(Effects::of(loop)),
      varying_(bound_in({loop})) {
  passes::add_ranges({loop}, {}, ranges_);
  for_each_stmt(loop, [&](const Stmt& stmt) {
    for (const Buffer* buffer : buffers_written_by(stmt)) ++writers_[buffer];
  });
}

std::optional<Exprs> Kept::largest_shape(const Buffer* buffer) const {
  if (!effects_.declared.contains(buffer) || !journals_.group_of(buffer).empty() ||
      is_reservation(buffer)) {
    return std::nullopt;
  }
  Exprs shape;
  for (Expr length : buffer->shape) {
    const Expr most = bounds(length, ranges_).high;
    shape.push_back(!most || most == length ? most : extent(most));
  }
  return shape;
}

Expr Kept::make_room(const Buffer* buffer, Exprs& shape) {
  Pool& pool = function_.pool;
  const auto open = std::ranges::find(shape, Expr());
  if (open == shape.end()) {
    bytes_ = bytes_ + product(pool, shape) * size_of(buffer->dtype);
    return pool.boolean(true);
  }
  ++ragged_results_;
  *open = pool.integer(1);
  const Expr slice = greatest(product(pool, shape) * size_of(buffer->dtype), 1);
  const Expr share = quotient(ragged_bytes_, greatest(rows_.count, 1) * kMostRagged);
  *open = extent(quotient(share, slice));
  return at_most(buffer->shape[open - shape.begin()], *open);
}

Block Kept::recall(const Stmt& stmt) {
  const BufferSet made = outer_writes(Effects::of(stmt));
  const bool is_costly = stmt.as<For>() || (is_long_product(stmt) && writers_[*made.begin()] == 1);
  const bool may_be_ragged = ragged_bytes_ && !stmt.as<For>() && ragged_results_ < kMostRagged;
  const auto has_room = [&](const Buffer* buffer) {
    const std::optional<Exprs> shape = largest_shape(buffer);
    return shape && std::ranges::count(*shape, Expr()) <= (may_be_ragged ? 1 : 0);
  };
  if (!is_costly || !std::ranges::all_of(made, has_room)) return {stmt};

  If way{is_kept_, {}, {stmt}};
  Writer loader(function_, way.yes, stmt.place);
  for (const Buffer* buffer : made) {
    Exprs shape = largest_shape(buffer).value_or(Exprs());
    way.condition = both(is_kept_, make_room(buffer, shape));
    shape.insert(shape.begin(), rows_.count);
    const Saved saved{
        loader.in(allocations_).allocate("kept " + buffer->name, buffer->dtype, shape),
        {rows_.row}};
    saved.restore(whole(buffer, function_.pool), function_.pool, journals_, loader);
    results_.push_back({buffer, label_of(stmt), saved, way.condition});
  }
  return {Stmt{std::move(way), stmt.place}};
}

void Kept::record(Block& body) const {
  if (results_.empty()) return;
  for_each_block(body, [&](Block& block, bool /*in_kernel*/) {
    Block result;
    for (Stmt& stmt : block) {
      const Writer writer(function_, result, stmt.place);
      If records;
      Writer saver = writer.in(records.yes);
      const auto* compute = stmt.as<Compute>();
      for (const auto& [buffer, loop, saved, is_kept] : results_) {
        if (loop ? loop != label_of(stmt) : !compute || compute->target->buffer != buffer) continue;
        records.condition = both(is_kept, rows_.is_on);
        saved.save(whole(buffer, function_.pool), function_.pool, saver);
      }
      result.push_back(std::move(stmt));
      if (!records.yes.empty()) writer.in(result).add(std::move(records));
    }
    block = std::move(result);
  });
}

bool Kept::can_defer(Expr element, const Axes& axes, Expr a, Expr b) const {
  const Axes kept = axes_of(element, axes);
  const Axes summed = others(axes, kept);
  // The reverse has versions of what the loop writes, which the loop itself does not read.
  const auto is_constant = [&](Expr load) {
    return effects_.read.contains(load->buffer) && !effects_.written.contains(load->buffer) &&
           !effects_.declared.contains(load->buffer);
  };
  if (kept.size() != 2 || summed.size() > 1 || varies(element) ||
      !std::ranges::all_of(loads_in(element), is_constant) ||
      !passes::is_strided_load(element, kept) || !are_distinct(element, kept).is(1)) {
    return false;
  }
  const auto is_fixed = [&](const Axis& axis) { return !varies(axis.extent); };
  const auto has_one_factor = [&](const Axis& axis) {
    return uses(a, axis.var) != uses(b, axis.var);
  };
  return std::ranges::all_of(axes, is_fixed) && std::ranges::all_of(kept, has_one_factor) &&
         uses(a, kept[0].var) != uses(a, kept[1].var) && a->dtype == b->dtype &&
         a->dtype == widened(element->dtype) &&
         point_count(function_.pool, summed)->range.high <= kMostAtOnce &&
         point_count(function_.pool, kept)->range.high >= kSmallestMatrix;
}

void Kept::defer(Expr gradient, const Axes& axes, Expr a, Expr b, Writer& writer) {
  Pool& pool = function_.pool;
  const Axes kept = axes_of(gradient, axes);
  const Axes summed = others(axes, kept);
  Deferred deferred{gradient, kept, point_count(pool, summed), {}, {}};
  const Expr row = rows_.row * deferred.depth + point_number(pool, summed);
  If way{is_kept_, {}, {}};
  for (const std::size_t side : {0, 1}) {
    const Axis& axis = kept[side];
    const Buffer* factors = writer.in(allocations_)
                                .allocate("factors of " + gradient->buffer->name, gradient->dtype,
                                          {rows_.count * deferred.depth, axis.extent});
    bytes_ = bytes_ + deferred.depth * axis.extent * size_of(gradient->dtype);
    Axes own = summed;
    own.push_back(axis);
    writer.in(way.yes).map(own, pool.load(factors, {row, axis.index()}), uses(a, axis.var) ? a : b);
    deferred.factors[side] = factors;
  }
  Writer at_once = writer.in(way.no);
  const Expr sum = sum_over_others(axes, kept, apply(Op::Multiply, {a, b}), at_once);
  at_once.map(kept, gradient, added(gradient, sum));
  deferred.place = way.no.back().place;
  writer.add(std::move(way));
  deferred_.push_back(std::move(deferred));
}

Block Kept::before(Expr count) const {
  Block block;
  for (const Deferred& deferred : deferred_) {
    // An iteration that takes another branch leaves its rows as they are.
    If clears{is_kept_, {}, {}};
    Writer writer(function_, clears.yes, deferred.place);
    for (const Buffer* factors : deferred.factors) {
      const Axes axes = axes_over(function_.pool, {count * deferred.depth, factors->shape[1]});
      const Expr target = function_.pool.load(factors, index_of(axes));
      writer.map(axes, target, like(target, 0));
    }
    writer.in(block).add(std::move(clears));
  }
  return block;
}

Block Kept::after(Expr count) const {
  Pool& pool = function_.pool;
  Block block;
  for (const auto& [gradient, kept, depth, factors, place] : deferred_) {
    const Axes axes = axes_over(pool, {kept[0].extent, kept[1].extent, count * depth});
    const Axes own{axes[0], axes[1]};
    const Expr target = substitute(
        gradient, {{kept[0].var->expr, axes[0].index()}, {kept[1].var->expr, axes[1].index()}});
    If adds{is_kept_, {}, {}};
    Writer writer(function_, adds.yes, place);
    const Expr sum = writer.allocate_over(own, "", gradient->dtype);
    writer.add(Compute{Compute::Kind::Matmul,
                       own,
                       {axes[2]},
                       sum,
                       {pool.load(factors[0], {axes[2].index(), axes[0].index()}),
                        pool.load(factors[1], {axes[2].index(), axes[1].index()})}});
    writer.map(own, target, added(target, sum));
    writer.in(block).add(std::move(adds));
  }
  return block;
}

}  // namespace tilestitch::autodiff
