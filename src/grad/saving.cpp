#include "grad/saving.h"

#include <algorithm>

#include "passes/footprint.h"

namespace tilestitch::autodiff {
namespace {

using namespace ir;

/// Whether the indices of its target that do not move are in range, even if it has no points.
bool has_sound_indices(const Stmt& stmt) {
  const auto* compute = stmt.as<Compute>();
  const auto hides_emptiness = [](const Axis& axis) {
    return axis.extent->range.high <= 1 && !axis.extent.is(1);
  };
  return compute && compute->kind != Compute::Kind::Scatter &&
         std::ranges::none_of(all_axes(stmt), hides_emptiness);
}

struct Copy {
  Axes axes;
  Expr original, saved;
};

Copy copy_between(const Box& box, const Saved& saved, Pool& pool) {
  const Axes axes = axes_over(pool, box.lengths);
  Exprs place = box.first;
  Exprs own = saved.row;
  for (std::size_t dim = 0; dim < axes.size(); ++dim) {
    place[dim] = place[dim] + axes[dim].index();
    own.push_back(axes[dim].index());
  }
  Copy copy{axes, pool.load(box.buffer, place), pool.load(saved.room, own)};
  std::erase_if(copy.axes, [](const Axis& axis) { return axis.extent.is(1); });
  return copy;
}

}  // namespace

Box Box::written_by(const Stmt& stmt, const Buffer* buffer, bool is_just_there) {
  Box box{buffer};
  passes::Ranges ranges;
  if (!buffer->shape.empty()) passes::add_ranges({stmt}, {}, ranges);
  for (std::size_t dim = 0; dim < buffer->shape.size(); ++dim) {
    const Expr length = buffer->shape[dim];
    const Interval all{length->pool->integer(0), length - 1};
    Interval hull;
    for_each_stmt(stmt, [&](const Stmt& inner) {
      if (std::ranges::count(buffers_written_by(inner), buffer) == 0) return;
      const auto* compute = inner.as<Compute>();
      const Interval own = compute ? bounds(compute->target->args[dim], ranges) : all;
      const Expr low = own.low ? own.low : all.low;
      const Expr high = own.high ? own.high : all.high;
      hull = hull.low ? Interval{least(hull.low, low), greatest(hull.high, high)}
                      : Interval{low, high};
    });
    const bool is_point = is_just_there && has_sound_indices(stmt) &&
                          hull.low == stmt.as<Compute>()->target->args[dim] &&
                          hull.low == hull.high;
    if (!is_point) hull = {greatest(hull.low, 0), least(hull.high, all.high)};
    box.first.push_back(hull.low);
    box.lengths.push_back(hull == all ? length : extent(hull.high - hull.low + 1));
  }
  return box;
}

Box Box::touched_by(const Block& block, const Buffer* buffer) {
  const std::vector<std::vector<Interval>> parts = boxes_in(block, buffer, false);
  Box box{buffer};
  for (std::size_t dim = 0; dim < buffer->shape.size(); ++dim) {
    const Expr length = buffer->shape[dim];
    const Interval all{length->pool->integer(0), length - 1};
    Interval hull = parts.empty() ? all : parts[0][dim];
    for (const auto& part : parts)
      hull = {least(hull.low, part[dim].low), greatest(hull.high, part[dim].high)};
    hull = {greatest(hull.low, 0), least(hull.high, all.high)};
    box.first.push_back(hull.low);
    box.lengths.push_back(hull == all ? length : extent(hull.high - hull.low + 1));
  }
  return box;
}

std::vector<std::vector<Interval>> boxes_in(const Block& block, const Buffer* buffer,
                                            bool only_written) {
  passes::Ranges ranges;
  passes::add_ranges(block, {}, ranges);
  std::vector<std::vector<Interval>> boxes;
  for_each_stmt(block, [&](const Stmt& stmt) {
    // The axes go first, so that `j + i` for `i < n - j` ends at `n - 1`. An axis that has points
    // is as long as the operand of its Extent.
    passes::Ranges axes;
    for (const Axis& axis : all_axes(stmt)) {
      const Expr length = axis.extent->op == Op::Extent ? axis.extent->args[0] : axis.extent;
      axes[axis.var] = {axis.var->low, length - 1};
    }
    const auto add = [&](Expr element) {
      std::vector<Interval> box;
      for (std::size_t dim = 0; dim < buffer->shape.size(); ++dim) {
        const Expr length = buffer->shape[dim];
        auto [low, high] = element ? bounds(element->args[dim], axes) : Interval();
        if (low) low = bounds(low, ranges).low;
        if (high) high = bounds(high, ranges).high;
        box.push_back({low ? low : length->pool->integer(0), high ? high : length - 1});
      }
      if (std::ranges::count(boxes, box) == 0) boxes.push_back(std::move(box));
    };
    for (Expr load : only_written ? Exprs() : reads_of(stmt)) {
      if (load->buffer == buffer) add(load);
    }
    const auto* compute = stmt.as<Compute>();
    if (compute && compute->target->buffer == buffer) add(compute->target);
    if (std::ranges::count(buffers_named_by(stmt), buffer) > 0) add({});
  });
  return boxes;
}

bool Box::is_whole() const {
  return lengths == buffer->shape && std::ranges::all_of(first, [](Expr e) { return e.is(0); });
}

Expr Box::bytes(Pool& pool) const { return product(pool, lengths) * size_of(buffer->dtype); }

Expr Saved::element(const Box& box, Expr original) const {
  Exprs index = row;
  for (std::size_t dim = 0; dim < box.first.size(); ++dim)
    index.push_back(original->args[dim] - box.first[dim]);
  return original->pool->load(room, std::move(index));
}

void Saved::save(const Box& box, Pool& pool, Writer& writer) const {
  const Copy copy = copy_between(box, *this, pool);
  writer.map(copy.axes, copy.saved, copy.original);
}

void Saved::restore(const Box& box, Pool& pool, const Journals& journals, Writer& writer) const {
  const Copy copy = copy_between(box, *this, pool);
  journals.rewind(box.buffer, copy.saved, writer);
  writer.map(copy.axes, copy.original, copy.saved);
}

}  // namespace tilestitch::autodiff
