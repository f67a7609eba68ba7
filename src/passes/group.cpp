#include "passes/group.h"

#include <algorithm>

#include "passes/build.h"
#include "passes/cost.h"
#include "passes/footprint.h"

namespace tilestitch::passes {
namespace {

using namespace ir;

constexpr std::size_t kMostMembers = 24;
constexpr i64 kFewPoints = 16;
/// A product need not be cut by columns if they are so few, or if its right operand is so small.
constexpr i64 kFewColumns = 64;
constexpr i64 kSmallOperand = 65536;

/// Whether the order of its points matters, to the result or to the error that it raises.
bool is_ordered(const Stmt& stmt) {
  return stmt.as<Check>() || stmt.as<Compute>()->kind == Compute::Kind::Scatter;
}

/// Tiles of a Scatter along an axis that indices choose all claim that axis whole, and so run in
/// order. Along this one they write boxes of their own, which share no cache line.
std::optional<Axis> axis_apart(const Compute& scatter) {
  for (const Axis& axis : independent_axes(scatter)) {
    if (axis.extent->range.high > 1 && !uses(scatter.target->args.back(), axis.var)) return axis;
  }
  return std::nullopt;
}

Expr work_below(const Stmt& stmt, const std::vector<Expr>& lengths) {
  const std::vector<Axis> axes = parallel_axes(stmt);
  return work_of(stmt, [&](const Axis& axis) {
    const auto position = static_cast<std::size_t>(std::ranges::find(axes, axis) - axes.begin());
    return position < std::min(lengths.size(), axes.size()) ? lengths[position] : axis.extent;
  });
}

bool is_narrow_product(const Compute& product) {
  const Expr columns = product.axes.back().extent;
  return columns->range.high <= kFewColumns ||
         (columns * product.inner[0].extent)->range.high <= kSmallOperand;
}

Expr has_enough_bands(const Compute& product) {
  constexpr i64 kRowsOfABand = 48;
  constexpr i64 kEnoughBands = 4;
  Pool& pool = *product.target->pool;
  Expr bands = ceil_quotient(product.axes.end()[-2].extent, pool.integer(kRowsOfABand));
  for (std::size_t i = 0; i + 2 < product.axes.size(); ++i) bands = bands * product.axes[i].extent;
  return at_most(pool.integer(kEnoughBands), bands);
}

Expr bytes_of_result(const Compute& product) {
  Expr bytes = product.target->pool->integer(size_of(product.target->dtype));
  for (const Axis& axis : product.axes) bytes = bytes * axis.extent;
  return bytes;
}

/// Whether a product may be better cut into bands of whole rows, which the next operations use
/// while they are in cache. Each band reads all of the right operand, so that must be shallow.
bool suits_bands(const Compute& product, const Target& target) {
  constexpr i64 kShallowSum = 128;
  return !product.is_cut_by_columns && !target.machine.product_square &&
         product.inner[0].extent->range.high <= kShallowSum && !has_enough_bands(product).is(0) &&
         bytes_of_result(product)->range.high > target.machine.l2_bytes;
}

}  // namespace

std::vector<Axis> parallel_axes(const Stmt& stmt) {
  std::vector<Axis> axes = stmt.as<Check>() ? stmt.as<Check>()->axes : stmt.as<Compute>()->axes;
  std::erase_if(axes, [](const Axis& axis) { return axis.extent->range.high <= 1; });
  if (!is_ordered(stmt) || axes.size() <= 1) return axes;
  const std::optional<Axis> apart =
      stmt.as<Compute>() ? axis_apart(*stmt.as<Compute>()) : std::nullopt;
  return {apart.value_or(axes[0])};
}

bool is_matmul(const Stmt& stmt) {
  return stmt.as<Compute>() && stmt.as<Compute>()->kind == Compute::Kind::Matmul;
}

bool is_fourier(const Stmt& stmt) { return stmt.as<Compute>() && stmt.as<Compute>()->is_fourier(); }

bool are_aligned(Expr a, const Axis& axis_a, Expr b, const Axis& axis_b) {
  for (std::size_t i = 0; i < a->args.size(); ++i) {
    const Expr shift = a->args[i] - axis_a.var->expr;
    const auto is_axis = [](const Var* var) { return var->kind == Var::Kind::Axis; };
    if (!shift->has_load && std::ranges::none_of(shift->vars, is_axis) &&
        shift == b->args[i] - axis_b.var->expr) {
      return true;
    }
  }
  return false;
}

/// Whether `writer` is proved to leave alone an operand of a product, as in a blocked solver.
bool misses(const Compute& reader, Expr load, const Compute& writer) {
  if (load->buffer != writer.target->buffer || reader.kind != Compute::Kind::Matmul) return false;
  std::vector<Axis> axes = writer.axes;
  for (const auto* own : {&reader.axes, &reader.inner}) {
    for (const Axis& axis : *own) {
      const auto shared = std::ranges::find(axes, axis.var, &Axis::var);
      if (shared == axes.end()) {
        axes.push_back(axis);
      } else if (*shared != axis) {
        return false;
      }
    }
  }
  return are_disjoint(load, writer.target, axes);
}

bool is_operation(const Stmt& stmt) {
  if (const auto* compute = stmt.as<Compute>()) {
    return compute->target->buffer->storage != Buffer::Storage::Control;
  }
  return !all_axes(stmt).empty();
}

Locals::Locals(const Block& block) {
  for (const Stmt& stmt : block) {
    for (const Buffer* buffer : Effects::of(stmt).touched()) ++users_[buffer];
    const auto* allocate = stmt.as<Allocate>();
    if (allocate && allocate->buffer->storage == Buffer::Storage::Temporary) {
      declared_.insert(allocate->buffer);
    }
  }
}

BufferSet Locals::private_to(const Block& statements) const {
  BufferSet buffers;
  const Locals inside(statements);
  for (const auto& [buffer, count] : inside.users_) {
    if (declared_.contains(buffer) && count == users_.at(buffer)) buffers.insert(buffer);
  }
  return buffers;
}

void erase_allocations(Block& block, const BufferSet& buffers) {
  std::erase_if(block, [&](const Stmt& stmt) {
    return stmt.as<Allocate>() && buffers.contains(stmt.as<Allocate>()->buffer);
  });
}

Expr Group::work(const std::vector<Expr>& lengths) const {
  Expr total;
  for (const Stmt& member : members_) {
    const Expr part = work_below(member, lengths);
    total = total ? total + part : part;
  }
  return total;
}

Expr Group::lacks_bands(const Stmt& product) const {
  const Compute& compute = *product.as<Compute>();
  Pool& pool = *compute.target->pool;
  const std::vector<Axis> axes = parallel_axes(product);
  if (depth_ == axes.size() || axes[depth_] != compute.axes.back() || is_narrow_product(compute) ||
      !suits_bands(compute, target_)) {
    return pool.boolean(false);
  }
  const Expr is_large = below(pool.integer(target_.machine.l2_bytes / 4), bytes_of_result(compute));
  return both(is_large, negation(has_enough_bands(compute)));
}

void Group::gather(Block block, Block& out, const std::function<void(std::string_view)>& flush) {
  const auto end = [&](std::string_view why) {
    if (!members_.empty()) flush(why);
    members_.clear();
    written_.clear();
  };
  for (Stmt& stmt : block) {
    if (!is_operation(stmt)) {
      if (!may_precede(stmt)) end("ends where the control program takes over");
      out.push_back(std::move(stmt));
    } else if (!try_add(stmt)) {
      end(refusal_);
      try_add(stmt);
    }
  }
  end("ends with its loop body or branch");
}

bool Group::try_add(const Stmt& stmt) {
  std::size_t depth = parallel_axes(stmt).size();
  if (!members_.empty() && !target_.fuse) return refuse("ends because fusion is switched off");
  if (members_.size() >= kMostMembers) return refuse("ends because it holds enough operations");
  if (!members_.empty() && (work({}) + work_of(stmt))->range.high <= target_.grain) {
    depth = 0;
  } else if (!members_.empty()) {
    const std::size_t own_depth = depth;
    if (depth_ == 0)
      return refuse("ends because it is one task, which the next operation outgrows");
    if (is_ordered(stmt) || is_ordered(members_[0])) {
      return refuse("ends because it, or the next, scatters or checks indices, which keeps order");
    }
    bool related = false;
    depth = std::min(depth, depth_);
    for (const Stmt& member : members_) {
      depth = std::min(depth, aligned_depth(member, stmt, related));
    }
    const bool shallower = depth < depth_ || depth < own_depth;
    if (depth == 0 && related) return refuse("ends because the next operation crosses its tiles");
    if (depth == 0 || (shallower && !related)) {
      return refuse("ends because the next operation has another shape, and shares no array");
    }
    const auto keeps = [&](const Stmt& member) { return keeps_enough_tasks(member, depth); };
    if (!keeps(stmt) || !std::ranges::all_of(members_, keeps)) {
      return refuse("ends because fusing the next operation would leave too few tasks");
    }
  }
  depth_ = depth;
  members_.push_back(stmt);
  if (const auto* compute = stmt.as<Compute>()) written_.insert(compute->target->buffer);
  return true;
}

bool Group::may_precede(const Stmt& stmt) const {
  if (stmt.as<Check>() && std::ranges::any_of(members_, [](const Stmt& member) {
        return member.as<Check>() || is_call(member);
      })) {
    return false;
  }
  const bool simple =
      stmt.as<Allocate>() || stmt.as<Let>() || stmt.as<Check>() || stmt.as<Compute>();
  return simple && std::ranges::none_of(reads_of(stmt), [&](Expr load) {
           return aliases_.may_alias(load->buffer, written_);
         });
}

std::size_t Group::aligned_depth(const Stmt& earlier, const Stmt& later, bool& related) const {
  const std::vector<Axis> first = parallel_axes(earlier);
  const std::vector<Axis> second = parallel_axes(later);
  std::size_t depth = 0;
  while (depth < std::min(first.size(), second.size()) &&
         first[depth].extent == second[depth].extent) {
    ++depth;
  }
  const auto conflict = [&](Expr a, Expr b) {
    if (!aliases_.may_alias(a->buffer, b->buffer)) return;
    related = true;
    std::size_t aligned = 0;
    while (aligned < depth && a->buffer == b->buffer &&
           are_aligned(a, first[aligned], b, second[aligned])) {
      ++aligned;
    }
    depth = aligned;
  };
  const Expr earlier_target = earlier.as<Compute>()->target;
  const Expr later_target = later.as<Compute>()->target;
  conflict(earlier_target, later_target);
  for (Expr load : reads_of(later)) conflict(earlier_target, load);
  for (Expr load : reads_of(earlier)) {
    if (!misses(*earlier.as<Compute>(), load, *later.as<Compute>())) conflict(load, later_target);
  }
  return depth;
}

bool Group::keeps_enough_tasks(const Stmt& stmt, std::size_t depth) const {
  const std::vector<Axis> axes = parallel_axes(stmt);
  if (depth == axes.size()) return true;
  const Compute& compute = *stmt.as<Compute>();
  Pool& pool = *compute.target->pool;
  if (is_matmul(stmt) && axes[depth] == compute.axes.back()) {
    return is_narrow_product(compute) || suits_bands(compute, target_);
  }
  const Range work = work_below(stmt, std::vector(depth, pool.integer(1)))->range;
  if (work.high <= target_.grain) return true;
  Expr points = pool.integer(1);
  for (std::size_t i = 0; i < depth; ++i) points = points * axes[i].extent;
  return !is_matmul(stmt) && points->range.high >= kFewPoints &&
         work.low <= target_.worth_splitting();
}

}  // namespace tilestitch::passes
