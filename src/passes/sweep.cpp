#include "passes/sweep.h"

#include <algorithm>

#include "passes/group.h"

namespace tilestitch::passes {
namespace {

using namespace ir;
using Role = Sweep::Role;

constexpr std::size_t kMostSweepMembers = 24;
constexpr std::size_t kMostStepsBetween = 24;

bool has_axis(const std::vector<Axis>& axes, const Axis& axis) {
  return std::ranges::find(axes, axis) != axes.end();
}

class SweepFinder {
 public:
  SweepFinder(bool mixed, const Aliases& aliases) : mixed_(mixed), aliases_(aliases) {}

  void add(const Sweep::Step& step) {
    steps_.push_back(step);
    Effects effects = Effects::of(*step.stmt);
    if (step.role == Role::Along) {
      written_in_tasks_.merge(effects.written);
    } else if (step.role != Role::Before) {
      written_later_.merge(effects.written);
      if (step.role == Role::After || step.role == Role::Centred) read_later_.merge(effects.read);
    }
    if (!step.is_member()) return;
    ++members_;
    length_ = steps_.size();
  }

  /// Returns false if the sweep cannot pass the statement.
  bool try_add(const Stmt& stmt) {
    if (members_ >= kMostSweepMembers || steps_.size() - length_ >= kMostStepsBetween) return false;
    const auto* compute = stmt.as<Compute>();
    if (!is_operation(stmt)) {
      const bool simple = stmt.as<Allocate>() || stmt.as<Let>() || stmt.as<Check>() || compute;
      if (!simple || reads(stmt, written_later_) || reads(stmt, written_in_tasks_)) return false;
      add({&stmt, Role::Before});
      return true;
    }
    // A Check of the control program must not pass one of an array.
    if (!compute) return false;
    add(as_member(stmt).value_or(Sweep::Step{&stmt, Role::After}));
    return true;
  }

  Sweep finish() && {
    steps_.resize(length_);
    const std::optional<Axis> rows = shared_rows();
    return {std::move(steps_), rows};
  }

 private:
  bool reads(const Stmt& stmt, const BufferSet& buffers) const {
    return std::ranges::any_of(
        reads_of(stmt), [&](Expr load) { return aliases_.may_alias(load->buffer, buffers); });
  }

  /// The axis along which `stmt` streams an array as a member does, or a member's results.
  std::optional<Axis> shared_axis(const Stmt& stmt) const {
    const std::vector<Expr> own = streams_of(stmt);
    for (const Sweep::Step& step : steps_) {
      if (!step.is_member()) continue;
      std::vector<Expr> elements = streams_of(*step.stmt);
      if (step.role == Role::Along) elements.push_back(step.compute().target);
      for (Expr theirs : elements) {
        for (const Axis& axis : all_axes(stmt)) {
          const auto follows = [&](Expr mine) {
            if (mine == theirs) return axis == step.axis;
            return mine->buffer == theirs->buffer && are_aligned(mine, axis, theirs, step.axis);
          };
          if (axis.extent == step.axis.extent && std::ranges::any_of(own, follows)) return axis;
        }
      }
    }
    return std::nullopt;
  }

  /// Whether two members touch what the other writes in the kernel only at equal points of the
  /// axes.
  bool are_independent(const Sweep::Step& a, const Axis& axis_a, const Sweep::Step& b,
                       const Axis& axis_b) const {
    const auto spares = [&](const Sweep::Step& writer, const Axis& own, const Sweep::Step& other,
                            const Axis& theirs) {
      if (writer.role != Role::Along) return true;
      const Expr target = writer.compute().target;
      std::vector<Expr> touched = reads_of(*other.stmt);
      if (other.role == Role::Along) touched.push_back(other.compute().target);
      return std::ranges::all_of(touched, [&](Expr element) {
        return !aliases_.may_alias(element->buffer, target->buffer) ||
               (element->buffer == target->buffer && are_aligned(element, theirs, target, own));
      });
    };
    return spares(a, axis_a, b, axis_b) && spares(b, axis_b, a, axis_a);
  }

  std::optional<Sweep::Step> as_member(const Stmt& stmt) const {
    using enum Compute::Kind;
    const Compute& compute = *stmt.as<Compute>();
    const bool reduces = compute.kind == Reduce || compute.kind == Matmul;
    const auto axis = reduces || compute.kind == Map ? shared_axis(stmt) : std::nullopt;
    if (!axis) return std::nullopt;
    Sweep::Step step{&stmt, has_axis(compute.inner, *axis) ? Role::Cut : Role::Along, *axis};
    if (step.role == Role::Along) {
      const Buffer* target = compute.target->buffer;
      const bool overtakes =
          aliases_.may_alias(target, written_later_) || aliases_.may_alias(target, read_later_);
      if (overtakes || (reduces && !mixed_)) return std::nullopt;
    }
    if (!std::ranges::all_of(steps_, [&](const Sweep::Step& earlier) {
          return !earlier.is_member() || are_independent(earlier, earlier.axis, step, *axis);
        })) {
      return std::nullopt;
    }
    if (reads(stmt, written_later_)) {
      const auto sum = step.role == Role::Cut ? sum_of_centre(compute) : std::nullopt;
      if (!sum || steps_[*sum].axis != *axis) return std::nullopt;
      return Sweep::Step{&stmt, Role::Centred, *axis, *sum};
    }
    if (step.role == Role::Along || reads(stmt, written_in_tasks_)) return step;
    for (std::size_t i = 0; i < steps_.size(); ++i) {
      if (steps_[i].role != Role::Cut || steps_[i].axis != *axis) continue;
      const Compute& other = steps_[i].compute();
      if (other.kind == compute.kind && other.combine == compute.combine &&
          other.axes == compute.axes && other.inner == compute.inner &&
          other.operands == compute.operands) {
        return Sweep::Step{&stmt, Role::Repeated, *axis, i};
      }
    }
    return step;
  }

  /// The last step that writes a load's buffer, and its operand at that element.
  std::optional<std::pair<std::size_t, Expr>> definition(Expr load) const {
    for (std::size_t i = steps_.size(); load->op == Op::Load && i-- > 0;) {
      const auto* compute = steps_[i].stmt->as<Compute>();
      if (!compute || compute->target->buffer != load->buffer) continue;
      ExprMap<Expr> position;
      for (std::size_t k = 0; k < load->args.size(); ++k) {
        const Expr index = compute->target->args[k];
        if (index->op == Op::Var) position[index] = load->args[k];
      }
      if (substitute(compute->target, position) != load) break;
      return std::pair(i, substitute(compute->operands[0], position));
    }
    return std::nullopt;
  }

  /// If `squares` adds up `(term - sum(term) / count) ** 2`: the step that finds that sum.
  std::optional<std::size_t> sum_of_centre(const Compute& squares) const {
    const auto is_sum = [](const Compute& compute) {
      return compute.kind == Compute::Kind::Reduce && compute.combine == Op::Add;
    };
    const Expr square = squares.operands[0];
    if (!is_sum(squares) || !is_float(square->dtype) || square->op != Op::Multiply ||
        square->args[0] != square->args[1] || square->args[0]->op != Op::Subtract) {
      return std::nullopt;
    }
    const Expr term = square->args[0]->args[0];
    Expr centre = square->args[0]->args[1];
    Expr count = term->pool->integer(1);
    for (const Axis& axis : squares.inner) {
      if (uses(centre, axis.var)) return std::nullopt;
      count = count * axis.extent;
    }
    for (Expr load : loads_in(term)) {
      if (aliases_.may_alias(load->buffer, written_later_)) return std::nullopt;
    }
    if (const auto mean = definition(centre)) {
      if (steps_[mean->first].compute().kind != Compute::Kind::Map) return std::nullopt;
      centre = mean->second;
    }
    if (centre->op != Op::Divide || centre->args[1] != cast(count, centre->dtype)) {
      return std::nullopt;
    }
    const auto sum = definition(centre->args[0]);
    if (!sum || sum->second != term) return std::nullopt;
    const Sweep::Step& step = steps_[sum->first];
    const std::size_t model = step.role == Role::Repeated ? step.model : sum->first;
    const Compute& total = steps_[model].compute();
    const bool matches = steps_[model].role == Role::Cut && is_sum(total) &&
                         total.axes == squares.axes && total.inner == squares.inner;
    return matches ? std::optional(model) : std::nullopt;
  }

  std::optional<Axis> shared_rows() const {
    std::vector<Axis> axes = parallel_axes(*steps_[0].stmt);
    std::erase(axes, steps_[0].axis);
    if (axes.empty()) return std::nullopt;
    const Axis rows = axes[0];
    for (const Sweep::Step& step : steps_) {
      if (!step.is_member()) continue;
      const auto independent = [&](const Sweep::Step& other) {
        return !other.is_member() || are_independent(step, rows, other, rows);
      };
      if (is_matmul(*step.stmt) || step.axis == rows || !has_axis(step.compute().axes, rows) ||
          !std::ranges::all_of(steps_, independent)) {
        return std::nullopt;
      }
    }
    return rows;
  }

  const bool mixed_;
  const Aliases& aliases_;
  std::vector<Sweep::Step> steps_;
  std::size_t members_ = 0;
  std::size_t length_ = 0;  ///< The steps up to the last member.
  BufferSet written_in_tasks_;
  BufferSet written_later_, read_later_;  ///< After the kernel.
};

}  // namespace

bool Sweep::is_mixed() const {
  return std::ranges::any_of(steps, [](const Step& step) {
    return step.role == Role::Along && !step.compute().inner.empty();
  });
}

Sweep find_sweep(const Block& block, std::size_t first, const Axis& axis, bool mixed,
                 const Cutting& cutting) {
  SweepFinder finder(mixed, cutting.aliases);
  const Stmt& stmt = block[first];
  finder.add({&stmt, has_axis(stmt.as<Compute>()->inner, axis) ? Role::Cut : Role::Along, axis});
  for (std::size_t i = first + 1; cutting.target.fuse && i < block.size(); ++i) {
    if (!finder.try_add(block[i])) break;
  }
  return std::move(finder).finish();
}

std::vector<Expr> streams_of(const Stmt& stmt) {
  std::vector<Expr> elements = reads_of(stmt);
  elements.push_back(stmt.as<Compute>()->target);
  const std::vector<Axis> axes = all_axes(stmt);
  std::erase_if(elements, [&](Expr element) {
    return std::ranges::any_of(axes, [&](const Axis& axis) {
      return axis.extent->range.high > 1 && !uses(element, axis.var);
    });
  });
  return elements;
}

Expr bytes_per_step(std::span<const Sweep::Step> steps) {
  Pool& pool = *steps[0].axis.extent->pool;
  Expr total = pool.integer(0);
  BufferSet counted;
  for (const Sweep::Step& step : steps) {
    if (!step.is_member()) continue;
    Expr points = pool.integer(1);
    for (const Axis& axis : all_axes(*step.stmt)) {
      if (axis != step.axis) points = points * axis.extent;
    }
    for (Expr element : streams_of(*step.stmt)) {
      if (counted.insert(element->buffer).second) total = total + points * size_of(element->dtype);
    }
  }
  return greatest(total, 1);
}

}  // namespace tilestitch::passes
