// Writes a sweep as one kernel, and the statements that combine its partial results.
//
//   s = sum(x)                   launch p:  S[p] = sum(x[part p]);  c[p] = S[p] / n[p]
//   m = s / n            ->                 R[p] = sum(x[part p] - c[p])
//   v = sum((x - m) ** 2)                   V[p] = sum((x[part p] - c[p]) ** 2)
//                                s = sum(S);  m = s / n;  d = c - m
//                                v = sum(V + d * (2 * R + n * d))
//
// The last line is exact for any `c`. As `c` is the part's own mean, nothing cancels, and `R` holds
// only what the rounding of `c` left over.
#include <algorithm>

#include "ir/lanes.h"
#include "passes/cost.h"
#include "passes/sweep.h"

namespace tilestitch::passes {
namespace {

using namespace ir;

/// A task takes at least so many rows, so that its partial results are few beside them.
constexpr i64 kShortestPart = 64;

class SweepWriter {
 public:
  SweepWriter(const Sweep& sweep, const Cutting& cutting, Block& before)
      : sweep_(sweep),
        cutting_(cutting),
        pool_(cutting.function.pool),
        first_(sweep.steps[0]),
        control_(cutting.function, before, first_.stmt->place),
        parts_(parts_of_length(first_.axis, part_length(), work_of_members(pool_.integer(1), false),
                               control_)),
        partials_(sweep.steps.size()) {}

  BufferSet write_kernel(const BufferSet& own) {
    Expr tiles = parts_.number.extent;
    Expr cost = parts_.cost;
    const Expr row_work = work_of_members(least(parts_.length, first_.axis.extent), true);
    if (sweep_.rows && !at_most(sweep_.rows->extent, block_length(row_work)).is(1)) {
      blocks_ = parts_of_length(*sweep_.rows, block_length(row_work), row_work, control_);
      tiles = tiles * blocks_->number.extent;
      cost = blocks_->cost;
    }
    add_launch(control_, tiles, cost, reason(), cutting_.aliases, [&](Expr tile, Writer& kernel) {
      part_ = blocks_ ? quotient(tile, blocks_->number.extent) : tile;
      if (blocks_) block_ = modulo(tile, blocks_->number.extent);
      for (std::size_t i = 0; i < sweep_.steps.size(); ++i) add_members(i);
      if (sweep_.is_mixed() && !has(Sweep::Role::Centred)) return write_bands(own, kernel);
      const Span part{part_ * parts_.length, length_of_part(parts_, part_)};
      allocate_scratch(own, part, kernel);
      for (const Member& member : members_) kernel.append(in_tile(member, part));
    });
    BufferSet replaced;
    for (const auto& [buffer, ignored] : scratch_) replaced.insert(buffer);
    return replaced;
  }

  void write_rest(Block& out) const {
    for (std::size_t i = 0; i < sweep_.steps.size(); ++i) {
      const Sweep::Step& step = sweep_.steps[i];
      Writer writer(cutting_.function, out, step.stmt->place);
      switch (step.role) {
        case Sweep::Role::After: writer.append(*step.stmt); break;
        case Sweep::Role::Cut: combine(step, partials_[i].total, writer); break;
        case Sweep::Role::Repeated: combine(step, partials_[step.model].total, writer); break;
        case Sweep::Role::Centred: combine(step, recentred(step, partials_[i]), writer); break;
        default: break;
      }
    }
  }

 private:
  struct Member {
    Stmt stmt;
    Axis axis;  ///< Null if it does not run along the swept axis.
  };

  struct Span {
    Expr begin, length;
  };

  /// What a task holds of a buffer, and the index in that buffer at which it starts.
  struct Scratch {
    const Buffer* buffer;
    std::vector<Expr> origin;
  };

  /// Elements at the part that `part_axis` names.
  struct Partial {
    Expr total, centre, residue;
  };

  bool has(Sweep::Role role) const {
    return std::ranges::count(sweep_.steps, role, &Sweep::Step::role) > 0;
  }

  std::string_view reason() const {
    if (std::ranges::count_if(sweep_.steps, &Sweep::Step::is_member) > 1) {
      return "several operations read each part of a long axis once; later kernels add the parts";
    }
    return "has few results, so it is cut along its inner axis; the next kernel adds the parts";
  }

  /// Of so many steps along the axis, in one of the shared rows or in all. Later members find their
  /// operands in cache, and count half.
  Expr work_of_members(Expr steps, bool one_row) const {
    Expr twice = pool_.integer(0);
    for (const Sweep::Step& step : sweep_.steps) {
      if (!step.is_member() || step.role == Sweep::Role::Repeated) continue;
      const Expr work = work_of(*step.stmt, [&](const Axis& axis) {
        if (axis == step.axis) return steps;
        return one_row && axis == sweep_.rows ? pool_.integer(1) : axis.extent;
      });
      twice = twice + work * (&step == &first_ ? 2 : 1);
    }
    return greatest(quotient(twice, pool_.integer(2)), 1);
  }

  bool lies_along_axis() const {
    return std::ranges::any_of(streams_of(*first_.stmt),
                               [&](Expr element) { return is_contiguous(element, first_.axis); });
  }

  Expr part_length() const {
    const Target& target = cutting_.target;
    const Expr work = work_of_members(pool_.integer(1), lies_along_axis());
    const Expr lines = steps_per_grain(work, target);
    const Compute& first = first_.compute();
    const i64 grains = std::max<i64>(1, target.grain * kShortestPart / kDefaultGrain);
    if (sweep_.is_mixed()) {
      constexpr i64 kEnoughTasks = 16;
      const Expr even = quotient(first_.axis.extent, pool_.integer(kEnoughTasks * 4)) * 4;
      return least(lines, greatest(greatest(even, 4), quotient(pool_.integer(target.grain), work)));
    }
    if (first.kind == Compute::Kind::Matmul) {
      // Writing and adding the partial results should cost little beside the product.
      const Expr side = least(first.axes.back().extent, first.axes.end()[-2].extent);
      return greatest(lines, least(side * 16, grains * kShortestPart));
    }
    const bool has_long_steps = first.inner.size() > 1 && !runs_across_inner(first);
    return has_long_steps ? greatest(quotient(pool_.integer(target.grain), work), 1) : lines;
  }

  /// How many of the shared rows a task takes, given the work of one.
  Expr block_length(Expr work) const {
    const bool in_lanes = std::ranges::any_of(streams_of(*first_.stmt), [&](Expr element) {
      return is_contiguous(element, *sweep_.rows);
    });
    if (in_lanes) return steps_per_grain(work, cutting_.target);
    return greatest(quotient(pool_.integer(cutting_.target.grain), work), 1);
  }

  Axis part_axis(const Sweep::Step& step) const {
    return pool_.axis(step.axis.var->axis, parts_.number.extent);
  }

  Expr allocate_partial(const Sweep::Step& step) {
    const Compute& compute = step.compute();
    std::vector<Axis> axes = compute.axes;
    axes.insert(axes.begin(), part_axis(step));
    return control_.allocate_over(axes, compute.target->buffer->name, compute.target->dtype);
  }

  Expr in_own_part(Expr partial) const {
    std::vector<Expr> index = partial->args;
    index[0] = part_;
    return pool_.load(partial->buffer, std::move(index));
  }

  /// How many terms of each result lie in a part.
  Expr terms_in(const Sweep::Step& step, Expr part) const {
    Expr count = length_of_part(parts_, part);
    for (const Axis& axis : step.compute().inner) {
      if (axis != step.axis) count = count * axis.extent;
    }
    return count;
  }

  void add_members(std::size_t i) {
    const Sweep::Step& step = sweep_.steps[i];
    if (!step.is_member() || step.role == Sweep::Role::Repeated) return;
    Stmt stmt = *step.stmt;
    Compute& compute = *stmt.as<Compute>();
    Partial& partial = partials_[i];
    if (step.role == Sweep::Role::Centred) {
      partial.centre = allocate_partial(step);
      partial.residue = allocate_partial(step);
      const Expr centre = in_own_part(partial.centre);
      const Expr mean = apply(Op::Divide, {in_own_part(partials_[step.model].total),
                                           cast(terms_in(step, part_), centre->dtype)});
      const Compute map{.axes = compute.axes, .target = centre, .operands = {mean}};
      members_.push_back({{map, stmt.place}});
      const Expr distance = apply(Op::Subtract, {compute.operands[0]->args[0]->args[0], centre});
      compute.target = in_own_part(partial.residue);
      compute.operands = {distance};
      members_.push_back({stmt, step.axis});
      compute.operands = {apply(Op::Multiply, {distance, distance})};
    }
    if (step.role != Sweep::Role::Along) {
      partial.total = allocate_partial(step);
      compute.target = in_own_part(partial.total);
    }
    members_.push_back({std::move(stmt), step.axis});
  }

  void allocate_scratch(const BufferSet& own, const Span& span, Writer& writer) {
    for (const Sweep::Step& step : sweep_.steps) {
      if (step.role != Sweep::Role::Along) continue;
      const Expr target = step.compute().target;
      if (!own.contains(target->buffer) || scratch_.contains(target->buffer)) continue;
      std::vector<Expr> shape = target->buffer->shape;
      std::vector<Expr> origin(shape.size(), pool_.integer(0));
      const auto shrink = [&](const Axis& axis, const Span& to) {
        const auto index = std::ranges::find(target->args, axis.var->expr);
        if (std::ranges::count_if(target->args, [&](Expr e) { return uses(e, axis.var); }) != 1 ||
            index == target->args.end()) {
          return false;
        }
        shape[index - target->args.begin()] = to.length;
        origin[index - target->args.begin()] = to.begin;
        return true;
      };
      if (!shrink(step.axis, span)) continue;
      if (blocks_) {
        shrink(blocks_->whole, {block_ * blocks_->length, length_of_part(*blocks_, block_)});
      }
      const Buffer* buffer = writer.allocate(target->buffer->name, target->dtype, std::move(shape));
      scratch_[target->buffer] = {buffer, std::move(origin)};
    }
  }

  Stmt in_tile(Member member, const Span& span) const {
    Stmt stmt = std::move(member.stmt);
    if (member.axis.var) narrow_axis(stmt, member.axis, span.begin, span.length);
    if (blocks_) stmt = blocks_->narrowed(std::move(stmt), block_);
    const auto to_scratch = [&](Expr e) {
      const auto found = e->op == Op::Load ? scratch_.find(e->buffer) : scratch_.end();
      if (found == scratch_.end()) return e;
      std::vector<Expr> index = e->args;
      for (std::size_t i = 0; i < index.size(); ++i) index[i] = index[i] - found->second.origin[i];
      return pool_.load(found->second.buffer, std::move(index));
    };
    for_each_expr(stmt, [&](Expr& e) { e = transform(e, to_scratch); });
    return stmt;
  }

  /// A part may outgrow the cache, so the members take turns on bands of it.
  void write_bands(const BufferSet& own, Writer& kernel) {
    constexpr i64 kRowsAtOnce = 4;
    const Expr room = pool_.integer(cutting_.target.machine.l2_bytes / 4 / kRowsAtOnce);
    const Expr fitting = greatest(quotient(room, bytes_per_step(sweep_.steps)), 1) * kRowsAtOnce;
    const Expr band = control_.let("band", least(fitting, parts_.length), pool_.integer(1));
    const auto is_cut = [](const Member& member) {
      return std::ranges::count(member.stmt.as<Compute>()->inner, member.axis) > 0;
    };
    for (const Member& member : members_) {
      const Compute& compute = *member.stmt.as<Compute>();
      if (!is_cut(member)) continue;
      const Expr start = pool_.constant(identity_of(compute.combine, compute.target->dtype));
      const Compute clear{.axes = compute.axes, .target = compute.target, .operands = {start}};
      kernel.append(in_tile({{clear, member.stmt.place}}, {}));
    }
    const Expr length = length_of_part(parts_, part_);
    For& loop = kernel.loop(pool_.integer(0), ceil_quotient(length, band));
    Writer writer = kernel.in(loop.body);
    const Expr done = loop.var->expr * band;
    const Span span{part_ * parts_.length + done, extent(least(band, length - done))};
    allocate_scratch(own, span, writer);
    for (const Member& member : members_) {
      const bool cut = is_cut(member);
      Stmt stmt = in_tile(member, span);
      Compute& compute = *stmt.as<Compute>();
      const Expr total = compute.target;
      if (cut) compute.target = writer.allocate_over(compute.axes, "band", total->dtype);
      writer.append(stmt);
      if (cut) writer.map(compute.axes, total, apply(compute.combine, {total, compute.target}));
    }
  }

  /// A part's squared distances from the mean of the whole.
  Expr recentred(const Sweep::Step& step, const Partial& partial) const {
    const auto wide = [](Expr e) { return cast(e, DType::Float64); };
    const Expr centre = step.compute().operands[0]->args[0]->args[1];
    const Expr shift = apply(Op::Subtract, {wide(partial.centre), wide(centre)});
    const Expr residue = wide(partial.residue);
    const Expr spread = apply(Op::Multiply, {wide(terms_in(step, part_axis(step).index())), shift});
    const Expr both = apply(Op::Add, {apply(Op::Add, {residue, residue}), spread});
    const Expr own = partial.total;
    const Expr total = apply(Op::Add, {wide(own), apply(Op::Multiply, {shift, both})});
    // Where a part's sum overflowed, its shift is no number.
    const Expr infinity = pool_.constant(identity_of(Op::Minimum, own->dtype));
    return apply(Op::Where, {apply(Op::Equal, {own, infinity}), own, cast(total, own->dtype)});
  }

  void combine(const Sweep::Step& step, Expr partial, Writer& writer) const {
    const Compute& whole = step.compute();
    const Axis part = part_axis(step);
    Compute total{Compute::Kind::Reduce, whole.axes, {part},
                  whole.target,          {partial},  whole.combine};
    // Parts that are added one after another would drift. Those of column sums may: so do NumPy's.
    const bool drifts = partial->dtype == DType::Float32 && whole.combine == Op::Add &&
                        part.extent->range.high > kShortestPart && runs_across_inner(total) &&
                        whole.kind == Compute::Kind::Reduce && !runs_across_inner(whole);
    if (!drifts) return writer.add(std::move(total));
    const Expr wide = writer.allocate_over(whole.axes, whole.target->buffer->name, DType::Float64);
    total.target = wide;
    total.operands = {cast(partial, DType::Float64)};
    writer.add(std::move(total));
    writer.map(whole.axes, whole.target, cast(wide, DType::Float32));
  }

  const Sweep& sweep_;
  const Cutting& cutting_;
  Pool& pool_;
  const Sweep::Step& first_;
  Writer control_;
  const Parts parts_;
  std::optional<Parts> blocks_;    ///< Of the shared rows.
  Expr part_, block_;              ///< Those of a task.
  std::vector<Partial> partials_;  ///< For each step.
  std::vector<Member> members_;
  BufferMap<Scratch> scratch_;
};

}  // namespace

BufferSet write_sweep(const Sweep& sweep, const BufferSet& own, const Cutting& cutting,
                      Block& before, Block& after) {
  SweepWriter writer(sweep, cutting, before);
  BufferSet replaced = writer.write_kernel(own);
  writer.write_rest(after);
  return replaced;
}

}  // namespace tilestitch::passes
