// Cuts a statement along its inner axis where its other axes would give too few tasks. A reduction
// or a product becomes a sweep, which its neighbours may join; scans and sorts have their own ways.
//
//   s = sum(x[i, :])     ->      if rows are few and long:
//   y = s / n                      launch p:  S[p, i] = sum(x[i, part p])
//                                  s = sum(S[:, i]);  y = s / n
//                                else:
//                                  s = sum(x[i, :]);  y = s / n
//
// The test is made at run time only if the shapes leave it open. Both forms then hold the whole
// group of operations that `split-ops` would fuse, so the second loses nothing.
#include <algorithm>

#include "ir/clone.h"
#include "ir/lanes.h"
#include "ir/panels.h"
#include "passes/cost.h"
#include "passes/group.h"
#include "passes/sweep.h"

namespace tilestitch::passes {
namespace {

using namespace ir;

constexpr i64 kFewResults = 16;

Expr points_of(Pool& pool, const std::vector<Axis>& axes) {
  Expr points = pool.integer(1);
  for (const Axis& axis : axes) points = points * axis.extent;
  return points;
}

bool is_matrix(const Buffer& buffer) {
  return std::ranges::count_if(buffer.shape, [](Expr length) { return length->range.high > 1; }) >
         1;
}

/// Whether a product is a vector times a matrix whose rows are its steps along the summed axis.
bool adds_rows(const Stmt& product) {
  const Compute& compute = *product.as<Compute>();
  const std::vector<Expr> matrices = streams_of(product);
  const auto lies_along = [&](const Axis& axis) { return is_contiguous(matrices[0], axis); };
  return !matrices.empty() && !lies_along(compute.inner[0]) &&
         std::ranges::any_of(compute.axes, lies_along);
}

bool streams_rows(const Stmt& product) {
  const std::vector<Axis>& axes = product.as<Compute>()->axes;
  return (axes.back().extent.is(1) || axes.end()[-2].extent.is(1)) && adds_rows(product);
}

/// Roughly how many tasks the results of a product make.
Expr tasks_of_product(const Stmt& product) {
  constexpr i64 kTallTile = 256;
  constexpr i64 kWideTile = 64;
  constexpr i64 kDotProducts = 8;
  constexpr i64 kStreamedColumns = 2048;
  const std::vector<Axis>& axes = product.as<Compute>()->axes;
  Pool& pool = *axes[0].extent->pool;
  const auto tiles = [&](Expr length, i64 size) {
    return greatest(ceil_quotient(length, pool.integer(size)), 1);
  };
  const Expr rows = axes.end()[-2].extent;
  const Expr columns = axes.back().extent;
  const Expr batch = greatest(points_of(pool, {axes.begin(), axes.end() - 2}), 1);
  if (rows.is(1) || columns.is(1)) {
    return batch * tiles(rows * columns, adds_rows(product) ? kStreamedColumns : kDotProducts);
  }
  return batch * tiles(rows, kTallTile) * tiles(columns, kWideTile);
}

/// The inner axis of a Reduce to cut: the first that gives enough parts, or else the longest.
Axis axis_to_cut(const Compute& compute) {
  return *std::ranges::max_element(compute.inner, {}, [](const Axis& axis) {
    return std::min(axis.extent->range.high, 4 * kFewResults);
  });
}

/// Makes two inner axes one where memory allows, so that the parts need not follow the rows.
void flatten_inner_axes(Compute& compute) {
  Pool& pool = *compute.target->pool;
  while (compute.inner.size() > 1) {
    const Axis outer = compute.inner[0];
    const Axis inner = compute.inner[1];
    const Axis flat = pool.axis(outer.var->axis, outer.extent * inner.extent);
    if (!continues(compute.operands[0], outer, inner)) return;
    const Expr value =
        substitute(compute.operands[0], {{outer.var->expr, quotient(flat.index(), inner.extent)},
                                         {inner.var->expr, modulo(flat.index(), inner.extent)}});
    const auto is_strided = [&](Expr load) { return is_strided_load(load, {flat}); };
    if (!std::ranges::all_of(loads_in(value), is_strided)) return;
    compute.operands = {value};
    compute.inner.erase(compute.inner.begin());
    compute.inner[0] = flat;
  }
}

/// The statements, after the Allocates of the buffers that only they touch. Those join `moved`.
Block with_own_buffers(const Block& statements, const Locals& locals, BufferSet& moved) {
  Block block;
  for (const Buffer* buffer : locals.private_to(statements)) {
    block.push_back({Allocate{buffer}, statements[0].place});
    moved.insert(buffer);
  }
  block.insert(block.end(), statements.begin(), statements.end());
  return block;
}

BufferSet private_to_members(const Sweep& sweep, const Locals& locals) {
  Block members;
  for (const Sweep::Step& step : sweep.steps) {
    if (step.is_member()) members.push_back(*step.stmt);
  }
  return locals.private_to(members);
}

class Cutter {
 public:
  explicit Cutter(const Cutting& cutting)
      : cutting_(cutting), pool_(cutting.function.pool), grain_(cutting.target.grain) {}

  /// Writes the mixed sweeps. They go first, while the sums over all of an array still have its
  /// rows.
  Block mix(Block block) { return write_sweeps(std::move(block), false, true); }

  /// Cuts what is sure to need it, or all that may if `eager`.
  Block cut(Block block, bool eager) {
    for (Stmt& stmt : block) stmt = flattened(std::move(stmt), eager);
    return write_sweeps(std::move(block), eager, false);
  }

  /// Gives two forms to each group in which sizes decide.
  Block choose_at_run_time(Block block) {
    const auto is_open = [&](const Stmt& stmt) { return !need(stmt).is(0) || is_matmul(stmt); };
    if (std::ranges::none_of(block, is_open)) return block;
    const Locals locals(block);
    BufferSet moved;
    Block out;
    Group group(cutting_.aliases, cutting_.target);
    group.gather(std::move(block), out, [&](std::string_view /*why*/) {
      If forms{pool_.boolean(false), {}, {}};

      for (const Stmt& member : group.members()) {
        forms.condition = either(forms.condition, need(member));
        if (is_matmul(member)) forms.condition = either(forms.condition, group.lacks_bands(member));
      }
      if (forms.condition.is(0)) {
        out.insert(out.end(), group.members().begin(), group.members().end());
        return;
      }
      const std::string place = group.members()[0].place;
      forms.no = with_own_buffers(group.members(), locals, moved);
      forms.yes = Cloner(cutting_.function).copy(forms.no);
      for (Stmt& stmt : forms.yes) {
        if (is_matmul(stmt)) stmt.as<Compute>()->is_cut_by_columns = true;
      }
      forms.yes = cut(std::move(forms.yes), true);
      out.push_back({std::move(forms), place});
    });
    erase_allocations(out, moved);
    return out;
  }

 private:
  Block write_sweeps(Block block, bool eager, bool mixed) {
    const Locals locals(block);
    BufferSet moved;
    Block out;
    for (std::size_t i = 0; i < block.size();) {
      if (const auto sweep = best_sweep(block, i, out, locals, eager, mixed)) {
        // What follows the kernel may be cut in turn, and may join the statements after it.
        const Block rest = write(*sweep, locals, moved, out);
        const auto first = block.begin() + static_cast<std::ptrdiff_t>(i);
        block.insert(block.erase(first, first + std::ssize(sweep->steps)), rest.begin(),
                     rest.end());
        continue;
      }
      Stmt& stmt = block[i++];
      Writer writer(cutting_.function, out, stmt.place);
      if (mixed || !is_needed(stmt, eager)) {
        writer.append(std::move(stmt));
      } else if (stmt.as<Compute>()->kind == Compute::Kind::Scan) {
        split_scan(stmt, cutting_, writer);
      } else {
        split_sort(stmt, cutting_, writer);
      }
    }
    erase_allocations(out, moved);
    return out;
  }

  /// When a statement should be cut. It is true wherever cutting costs little if sizes turn out
  /// small, since one form compiles sooner than two.
  Expr need(const Stmt& stmt) const {
    using enum Compute::Kind;
    constexpr i64 kLongColumn = 256;
    const Expr never = pool_.boolean(false);
    const auto* compute = stmt.as<Compute>();
    if (!compute || compute->inner.empty() || axis_to_cut(*compute).extent->range.high <= 1 ||
        work_of(stmt)->range.high <= 2 * grain_ || reads_partials(stmt)) {
      return never;
    }
    const auto exceeds = [&](Expr e, i64 bound) { return below(pool_.integer(bound), e); };
    const auto settled = [&](Expr few, Expr heavy) {
      return few.is(1) && !heavy.is(0) ? few : both(few, heavy);
    };
    const Expr few = below(points_of(pool_, compute->axes), pool_.integer(kFewResults));
    const Expr length = points_of(pool_, compute->inner);
    switch (compute->kind) {
      case Reduce: {
        if (few.is(1)) return few;
        if (runs_across_inner(*compute)) return exceeds(length, std::min(grain_, kLongColumn));
        // The members of a fused group would each fetch a row that outgrows the cache.
        const Expr outgrows = exceeds(length, 4 * std::max(grain_, kDefaultGrain));
        return either(both(few, exceeds(length, grain_ / 4)), outgrows);
      }
      case Matmul:
        if (packed_operand(*compute)) return never;  // Its panels are read whole.
        // Parts of whole rows read memory in order, where tiles of columns would skip through it.
        return settled(below(tasks_of_product(stmt), pool_.integer(kFewResults)),
                       exceeds(length, grain_ / (streams_rows(stmt) ? 64 : 8)));
      case Scan:
        // Regrouping a product of floats could meet zero times infinity.
        if (compute->combine == Op::Multiply && is_float(compute->target->dtype)) return never;
        // With its results in lanes, one pass is faster than the three that parts take.
        if (runs_across_inner(*compute)) return never;
        return both(few, exceeds(length, 2 * grain_));
      case Sort:
      case ArgSort:
        if (compute->kept != 0 || !cutting_.target.machine.merges_runs) return never;
        return both(few, exceeds(length, grain_ / 4 + 2));
      default: return never;
    }
  }

  bool is_needed(const Stmt& stmt, bool eager) const {
    const Expr needed = need(stmt);
    return eager ? !needed.is(0) : needed.is(1);
  }

  Stmt flattened(Stmt stmt, bool eager) const {
    auto* compute = stmt.as<Compute>();
    if (compute && compute->kind == Compute::Kind::Reduce && is_needed(stmt, eager) &&
        !runs_across_inner(*compute)) {
      flatten_inner_axes(*compute);
    }
    return stmt;
  }

  bool reads_partials(const Stmt& stmt) const {
    return std::ranges::any_of(reads_of(stmt),
                               [&](Expr load) { return partials_.contains(load->buffer); });
  }

  /// When the rows of a mixed sweep are short enough for a few to stay in cache.
  Expr fits_cache(const Sweep& sweep) const {
    return at_most(bytes_per_step(std::span(sweep.steps).first(1)),
                   pool_.integer(cutting_.target.machine.l2_bytes / 8));
  }

  /// Whether a Cut streams what the first member does, or what then need never be whole.
  bool saves_a_pass(const Sweep& sweep, const Locals& locals) const {
    const std::vector<Expr> arrays = streams_of(*sweep.steps[0].stmt);
    if (arrays.empty()) return false;
    BufferSet in_bands = private_to_members(sweep, locals);
    std::erase_if(in_bands, [](const Buffer* buffer) { return !is_matrix(*buffer); });
    // One such array costs less than the bands do, whose loads overlap with no arithmetic.
    if (in_bands.size() < 2) in_bands.clear();
    return std::ranges::any_of(sweep.steps, [&](const Sweep::Step& step) {
      if (step.role != Sweep::Role::Cut) return false;
      // A total that can ignore the rows is quicker that way, even in a pass of its own.
      const bool needs_rows =
          flattened(*step.stmt, false).as<Compute>()->inner == step.compute().inner;
      return std::ranges::any_of(streams_of(*step.stmt), [&](Expr element) {
        const auto is_same = [&](Expr other) { return other->buffer == element->buffer; };
        return in_bands.contains(element->buffer) ||
               (needs_rows && std::ranges::any_of(arrays, is_same));
      });
    });
  }

  bool is_worth_writing(const Sweep& sweep, const Locals& locals, bool eager) const {
    if (sweep.is_mixed()) {
      const Sweep::Step& first = sweep.steps[0];
      const auto lies_along = [&](Expr element) { return is_contiguous(element, first.axis); };
      return work_of(*first.stmt)->range.high > 2 * grain_ &&
             std::ranges::none_of(streams_of(*first.stmt), lies_along) &&
             saves_a_pass(sweep, locals) && !fits_cache(sweep).is(0);
    }
    return std::ranges::any_of(sweep.steps, [&](const Sweep::Step& step) {
      return step.role == Sweep::Role::Cut && step.axis == axis_to_cut(step.compute()) &&
             is_needed(*step.stmt, eager);
    });
  }

  /// Whether the last operation so far makes an array that `stmt` streams, and so may fuse with it.
  static bool follows_producer(const Stmt& stmt, const Block& out) {
    const auto last = std::find_if(out.rbegin(), out.rend(), [](const Stmt& earlier) {
      return !earlier.as<Allocate>() && !earlier.as<Let>();
    });
    return last != out.rend() && last->as<Compute>() &&
           std::ranges::any_of(streams_of(stmt), [&](Expr element) {
             return element->buffer == last->as<Compute>()->target->buffer;
           });
  }

  std::optional<Sweep> best_sweep(const Block& block, std::size_t first, const Block& out,
                                  const Locals& locals, bool eager, bool mixed) const {
    using enum Compute::Kind;
    const auto* compute = block[first].as<Compute>();
    if (!compute || (compute->kind != Map && compute->kind != Reduce && compute->kind != Matmul) ||
        all_axes(block[first]).empty() || work_of(block[first])->range.high <= grain_ ||
        reads_partials(block[first])) {
      return std::nullopt;
    }
    for (const Axis& axis : all_axes(block[first])) {
      const bool along = std::ranges::count(compute->axes, axis) > 0;
      if (axis.extent->range.high <= 1) continue;
      if (along && ((compute->kind != Map && !mixed) || follows_producer(block[first], out)))
        continue;
      Sweep sweep = find_sweep(block, first, axis, mixed, cutting_);
      if (sweep.is_mixed() == mixed && is_worth_writing(sweep, locals, eager)) return sweep;
    }
    return std::nullopt;
  }

  /// Appends the kernel, and gives what must follow it.
  Block write(const Sweep& sweep, const Locals& locals, BufferSet& moved, Block& out) {
    Block plain;
    for (const Sweep::Step& step : sweep.steps) {
      (step.role == Sweep::Role::Before ? out : plain).push_back(*step.stmt);
    }
    const Expr fits = sweep.is_mixed() ? fits_cache(sweep) : pool_.boolean(true);
    if (fits.is(1)) return write_kernel(sweep, locals, moved, out);

    If forms{fits, {}, {}};
    const Block whole = with_own_buffers(plain, locals, moved);
    forms.yes.assign(whole.begin(), whole.end() - std::ssize(plain));
    BufferSet in_scratch;
    const Block rest = cut(write_kernel(sweep, locals, in_scratch, forms.yes), false);
    forms.yes.insert(forms.yes.end(), rest.begin(), rest.end());
    erase_allocations(forms.yes, in_scratch);
    forms.no = choose_at_run_time(cut(Cloner(cutting_.function).copy(whole), false));
    out.push_back({std::move(forms), plain[0].place});
    return {};
  }

  Block write_kernel(const Sweep& sweep, const Locals& locals, BufferSet& in_scratch, Block& out) {
    const std::size_t known = out.size();
    Block rest;
    in_scratch.merge(write_sweep(sweep, private_to_members(sweep, locals), cutting_, out, rest));
    for (std::size_t i = known; i < out.size(); ++i) {
      if (const auto* allocate = out[i].as<Allocate>()) partials_.insert(allocate->buffer);
    }
    return rest;
  }

  const Cutting& cutting_;
  Pool& pool_;
  const i64 grain_;
  BufferSet partials_;  ///< What combines these is not cut again.
};

}  // namespace

void split_reductions(Function& function, const Target& target) {
  const Aliases aliases(function);
  const Cutting cutting{function, target, aliases};
  for_each_block(function.body, [&](Block& block, bool in_kernel) {
    if (in_kernel) return;
    Cutter cutter(cutting);
    block = cutter.choose_at_run_time(cutter.cut(cutter.mix(std::move(block)), false));
  });
}

}  // namespace tilestitch::passes
