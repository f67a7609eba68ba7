// Task formation for loops. A loop whose body is not worth splitting moves into a kernel, a chunk
// of consecutive iterations to a task. Any other loop is walked by the control program. Where sizes
// decide, both forms are made, and the control program chooses.
#include <algorithm>

#include "ir/clone.h"
#include "passes/aliases.h"
#include "passes/build.h"
#include "passes/footprint.h"
#include "passes/interior.h"
#include "passes/loop_facts.h"
#include "passes/loop_parts.h"
#include "passes/loop_search.h"
#include "passes/own_buffers.h"
#include "passes/passes.h"
#include "passes/scalar_nests.h"
#include "passes/schedule_loops.h"
#include "passes/sink_reads.h"

namespace tilestitch::passes {
namespace {

using namespace ir;

/// An iteration of this much work pays for the control program's reading its cost.
constexpr i64 kWorthReading = 128;
/// An iteration of a grain over this pays for tasks of its own, and needs no chunked form.
constexpr i64 kMostTasksPerGrain = 64;
/// So many iterations are tasks enough, however much each could be split.
constexpr i64 kManyIterations = 64;
constexpr i64 kManySteps = 1024;

constexpr std::string_view kOneTask =
    "one task: its iterations depend on each other, and each is too small to split";
constexpr std::string_view kEvenChunks =
    "chunked: an iteration is too small to split, so a task runs a grain of them";
constexpr std::string_view kIrregularChunks =
    "chunked by cost: iterations are small and differ, so control adds them up to a grain";

/// How a statement would run as a kernel.
struct Plan {
  enum class Form : std::uint8_t { OneTask, Parts, Chunks };

  Form form;
  Readable reads;     ///< What the control program reads to find boxes and costs.
  Estimate estimate;  ///< Of the one task, or of one iteration.
  bool irregular;     ///< The control program must look at each iteration.
};

Plan::Form form_for(const Stmt& stmt, const Verdict& verdict) {
  using enum Verdict::Kind;
  if (!stmt.as<For>() || stmt.as<For>()->is_rare) return Plan::Form::OneTask;
  if (verdict.kind == Reduction || verdict.kind == Scatter ||
      (verdict.kind == Wavefront && can_tile(stmt))) {
    return Plan::Form::Parts;
  }
  // A chain of chunks would only drag its arrays from one core's cache to another's.
  const bool is_chain = verdict.kind == Sequential && !has_array_operation(stmt.as<For>()->body);
  return verdict.is_one_task || is_chain ? Plan::Form::OneTask : Plan::Form::Chunks;
}

Plan plan_kernel(const Stmt& stmt, Plan::Form form, Pool& pool, const Aliases& aliases,
                 const Target& target) {
  const For* loop = form == Plan::Form::OneTask ? nullptr : stmt.as<For>();
  const Block body = loop ? loop->body : Block{stmt};
  const Expr repeats = loop ? loop->count : pool.integer(1);
  Readable reads = Readable::of(body, loop ? loop->var : nullptr, aliases);
  const Estimate exact = Estimate::of(body, reads.vars, repeats, aliases);

  VarSet wanted;
  const auto want = [&](Expr e, bool each_iteration) {
    if (e && ((each_iteration && form == Plan::Form::Chunks) || !reads.varies(e)))
      wanted.insert(e->vars.begin(), e->vars.end());
  };
  want(exact.width, exact.least_work >= kWorthReading);
  // Even chunks are not worth a transfer for each length.
  if (loop && target.machine.control_shares_memory) {
    want(exact.work, exact.least_work >= kWorthReading);
  }
  const bool arrays = has_array_operation(body);
  for (const Access& access : accesses_of(body, aliases, reads.vars)) {
    for (const Interval& interval : access.box) {
      if (!access.write) break;
      want(interval.low, arrays);
      want(interval.high, arrays);
    }
  }
  reads.keep(std::move(wanted));

  Estimate estimate = Estimate::of(body, reads.vars, repeats, aliases);
  const bool reads_each =
      std::ranges::any_of(reads.vars, [&](const Var* var) { return reads.varying.contains(var); });
  // Where scalars differ only with the counter, as in a triangle, the middle stands for all.
  if (loop && !reads_each && (!arrays || form == Plan::Form::Parts)) {
    for (Expr* e : {&estimate.work, &estimate.width})
      *e = substitute(*e, {{loop->var->expr, middle_of(*loop)}});
  }
  const bool irregular = reads_each || reads.varies(estimate.work) || reads.varies(estimate.width);
  return {form, std::move(reads), estimate, irregular};
}

class Chunker {
 public:
  Chunker(Function& function, const Target& target)
      : function_(function), pool_(function.pool), target_(target), aliases_(function) {}

  /// Inside the walked one of two forms, choices are `settled` at compile time.
  void visit(Block& block, bool settled) {
    if (!target_.machine.control_shares_memory) sink_reads(block, aliases_);
    Block result;
    for (Stmt& stmt : block) {
      if (const auto* let = stmt.as<Let>()) in_scope_.insert(let->var);
      if (!fits_kernel(stmt) || !try_kernel(stmt, settled, result)) {
        result.push_back(walk(std::move(stmt), settled));
      }
    }
    block = std::move(result);
  }

 private:
  Stmt walk(Stmt stmt, bool settled) {
    if (const auto* loop = stmt.as<For>()) in_scope_.insert(loop->var);
    for (Block* block : blocks_of(stmt)) visit(*block, settled);
    return stmt;
  }

  bool fits_kernel(const Stmt& stmt) const {
    if (!label_of(stmt)) return false;
    const bool loops = !stmt.as<Scope>() || has_loop(stmt.as<Scope>()->body);
    if (!loops) return false;
    const Effects effects = Effects::of(stmt);
    if (effects.has_opaque_tasks) {
      bool is_native = false;
      for_each_stmt(stmt, [&](const Stmt& inner) { is_native |= inner.as<Task>() != nullptr; });
      return walked(stmt, is_native ? "walked: each native call on arrays is a task"
                                    : "walked: it communicates with other ranks");
    }
    if (!effects.exits.empty() || effects.returns) {
      return walked(stmt, "walked: it may return, or leave an outer loop");
    }
    return can_own_buffers(stmt, aliases_, in_scope_) ||
           walked(stmt, "walked: it rebinds arrays that a kernel could not keep apart");
  }

  bool walked(const Stmt& stmt, std::string_view why) const {
    if (!stmt.as<Scope>()) target_.note_loop(stmt, why);
    return false;
  }

  bool try_kernel(Stmt& stmt, bool settled, Block& out) {
    const Verdict verdict = Verdict::of(stmt, aliases_);
    const auto* loop = stmt.as<For>();
    const bool is_rare = loop && loop->is_rare;
    const bool is_scalar = loop && !has_array_operation(loop->body);
    if (is_scalar && !is_rare && try_interior(stmt, verdict, settled, out)) return true;
    Plan plan = plan_kernel(stmt, form_for(stmt, verdict), pool_, aliases_, target_);
    Expr small = at_most(plan.estimate.width, pool_.integer(target_.worth_splitting()));
    if (is_rare || (verdict.kind == Verdict::Kind::Wavefront && plan.form == Plan::Form::Parts)) {
      small = pool_.boolean(true);
    } else if (is_scalar && verdict.is_wide() && plan.form != Plan::Form::OneTask) {
      small = either(small, at_most(pool_.integer(kManyIterations), loop->count));
    }
    if (!small.constant()) {
      // The estimate of one task covers all its iterations, which may be far too many to walk.
      const bool may_be_tiny = is_scalar || (plan.form == Plan::Form::OneTask && loop &&
                                             loop->count->range.low > kManySteps);
      if (!may_be_tiny && plan.estimate.least_work * kMostTasksPerGrain >= target_.grain) {
        return walked(stmt, "walked: even its smallest iteration pays for tasks of its own");
      }
      if (settled) small = pool_.boolean(plan.form != Plan::Form::OneTask && verdict.is_wide());
    }
    if (small.is(0)) return walked(stmt, "walked: its body has enough work to be cut into tasks");
    if (!small.is(1))
      target_.note_loop(stmt, "compiled in two forms, and sizes choose at run time");

    hoist_invariant_reads(stmt, plan.reads, out);
    Writer writer(function_, out, stmt.place);
    if (plan.irregular) {
      write_irregular_chunks(stmt, plan, small, writer);
      return true;
    }
    If forms{small, {}, {}};
    const bool is_little =
        loop && (plan.estimate.work * loop->count)->range.high <= target_.worth_splitting();
    if (plan.form == Plan::Form::Chunks) {
      write_even_chunks(stmt, work_of_iteration(stmt, plan.estimate), writer.in(forms.yes));
    } else if (plan.form == Plan::Form::Parts && !is_little) {
      write_parts(function_, stmt, verdict, work_of_iteration(stmt, plan.estimate), target_,
                  aliases_, writer.in(forms.yes));
    } else {
      Writer one = writer.in(forms.yes);
      write_one_task(after_looking_ahead(stmt, one), plan, one);
    }
    if (!small.is(1)) forms.no.push_back(walk(std::move(stmt), true));
    writer.add(std::move(forms));
    return true;
  }

  /// Checks may be all that keeps a loop in order. Then its interior is a loop of its own, between
  /// its two borders.
  bool try_interior(const Stmt& stmt, const Verdict& verdict, bool settled, Block& out) {
    const bool may_gain =
        verdict.kind == Verdict::Kind::Wavefront || verdict.kind == Verdict::Kind::Sequential;
    if (!may_gain || !has_check(stmt.as<For>()->body) || !Effects::of(stmt).rebound.empty())
      return false;
    const Interior interior = Interior::of(function_, stmt, aliases_);
    if (form_for(interior.loop, Verdict::of(interior.loop, aliases_)) != Plan::Form::Parts)
      return false;
    Block loops;
    Writer writer(function_, loops, stmt.place);
    const Expr count = stmt.as<For>()->count;
    const auto [first, length] = interior.clamped();
    Stmt border = stmt;
    border.as<For>()->is_rare = true;
    if (!first.is(0))
      writer.append(Cloner(function_).copy(part_of(border, pool_.integer(0), first)));
    writer.append(part_of(interior.loop, first, length));
    if (first + length != count)
      writer.append(part_of(border, first + length, count - first - length));
    visit(loops, settled);
    std::ranges::move(loops, std::back_inserter(out));
    return true;
  }

  /// The statement, without the iterations that a search at its start has been found to pass.
  Stmt after_looking_ahead(Stmt stmt, Writer& writer) const {
    Stmt& first = stmt.as<Scope>() ? stmt.as<Scope>()->body.front() : stmt;
    const auto* loop = first.as<For>();
    if (!loop || loop->is_rare || !target_.machine.control_shares_memory || !only_searches(first))
      return stmt;
    const Estimate whole = Estimate::of({first}, {}, pool_.integer(1), aliases_);
    if (whole.work->range.high <= 4 * target_.worth_splitting()) return stmt;
    Estimate each = Estimate::of(loop->body, {}, loop->count, aliases_);
    each.work = substitute(each.work, {{loop->var->expr, middle_of(*loop)}});
    const Expr skipped =
        write_search(function_, first, work_of_iteration(first, each), target_, aliases_, writer);
    first = part_of(first, skipped, extent(loop->count - skipped));
    return stmt;
  }

  LoopWork work_of_iteration(const Stmt& stmt, const Estimate& estimate) const {
    const Pace pace =
        Pace::of(function_, own_buffers(function_, stmt, aliases_).stmt, target_, aliases_);
    // A small grain asks for many tasks, even if they leave lanes empty.
    const Expr at_once = pool_.integer(std::min(pace.at_once, target_.grain));
    return {greatest(quotient(estimate.work, pool_.integer(pace.speed_up)), 1),
            pace.when ? choice(pace.when, at_once, pool_.integer(1)) : at_once,
            std::min(pace.fewest, target_.grain)};
  }

  void hoist_invariant_reads(Stmt& stmt, Readable& reads, Block& out) {
    const auto invariant = [&](const Stmt& inner) {
      const auto* let = inner.as<Let>();
      return let && reads.vars.contains(let->var) && !reads.varying.contains(let->var);
    };
    for_each_block(*blocks_of(stmt)[0],
                   [&](Block& block, bool /*in_kernel*/) { std::erase_if(block, invariant); });
    for (const Stmt& let : reads.lets) {
      if (!invariant(let)) continue;
      out.push_back(let);
      in_scope_.insert(let.as<Let>()->var);
    }
    std::erase_if(reads.lets, invariant);
  }

  Launch start_launch(const Stmt& loop, std::string_view why, Expr tiles, Expr cost) {
    target_.note_loop(loop, why);
    const Var* tile = pool_.local("tile", DType::Int64, pool_.integer(0), tiles - 1);
    return {tile, tiles, cost, {}, {}, why, true};
  }

  void write_one_task(const Stmt& stmt, const Plan& plan, Writer writer) {
    Owned owned = own_buffers(function_, stmt, aliases_);
    Launch launch = start_launch(stmt, kOneTask, pool_.integer(1), plan.estimate.work);
    launch.body.push_back(std::move(owned.stmt));
    launch.accesses = accesses_of(launch.body, aliases_);
    const auto* loop = stmt.as<For>();
    If guard{loop ? below(pool_.integer(0), loop->count) : pool_.boolean(true),
             std::move(owned.before),
             {}};
    writer.in(guard.yes).add(std::move(launch));
    std::ranges::move(owned.after, std::back_inserter(guard.yes));
    writer.add(std::move(guard));
  }

  void write_even_chunks(const Stmt& stmt, const LoopWork& iteration, Writer writer) {
    const For& loop = *stmt.as<For>();
    const Expr work = iteration.each;
    const Expr fitting = quotient(pool_.integer(target_.grain), work);
    const Expr size =
        writer.let("chunk", iteration.task_size(fitting, loop.count), pool_.integer(1));
    Launch launch = start_launch(stmt, kEvenChunks, ceil_quotient(loop.count, size), work * size);
    const Expr first = launch.tile->expr * size;
    const Expr count = size.is(1) ? size : least(size, loop.count - first);
    launch.body.push_back(own_buffers(function_, part_of(stmt, first, count), aliases_).stmt);
    const For& chunk = *launch.body[0].as<For>();
    launch.accesses = accesses_of(chunk.body, aliases_, {},
                                  {{chunk.var, span_of(chunk.start, chunk.step, count)}});
    writer.add(std::move(launch));
  }

  /// The control program looks ahead, adding up costs and boxes, until it has a grain of work or
  /// meets an iteration that is not `small`. It walks such an iteration.
  void write_irregular_chunks(const Stmt& stmt, const Plan& plan, Expr small, Writer& writer) {
    const For& loop = *stmt.as<For>();
    const Expr zero = pool_.integer(0);
    const Expr next = writer.materialise({}, "next", zero);
    Loop chunks{function_.new_label(), {}};
    Writer chunk = writer.in(chunks.body);
    const auto exit_if = [&](Writer& in, Expr condition, Label label) {
      in.add(If{condition, {Stmt{Exit{label}, stmt.place}}, {}});
    };
    const Expr first = chunk.let("first", next, zero);
    exit_if(chunk, at_most(loop.count, first), chunks.label);

    For look{function_.new_label(), loop.var,       loop.start + loop.step * first, loop.step,
             loop.count - first,    plan.reads.lets};
    Writer step = writer.in(look.body);
    exit_if(step, negation(small), look.label);
    std::vector<Access> accesses = accesses_of(loop.body, aliases_, plan.reads.vars);
    const std::vector<std::pair<Expr*, Expr>> hulls =
        track_hulls(accesses, plan.reads, chunk, step);
    step.map({}, next, step.let("next", next) + 1);
    const Expr work = chunk.materialise({}, "work", zero);
    const Expr total = step.let("work", work) + work_of_iteration(stmt, plan.estimate).each;
    step.map({}, work, total);
    exit_if(step, at_most(pool_.integer(target_.grain), total), look.label);
    chunk.add(std::move(look));

    const Expr count = chunk.let("next", next) - first;
    If forms{small.is(1) ? small : below(zero, count), {}, {}};
    Writer launched = writer.in(forms.yes);
    for (const auto& [end, hull] : hulls) *end = launched.let("end", hull);
    Launch launch =
        start_launch(stmt, kIrregularChunks, pool_.integer(1), launched.let("work", work));
    launch.accesses = std::move(accesses);
    launch.body.push_back(own_buffers(function_, part_of(stmt, first, count), aliases_).stmt);
    launched.add(std::move(launch));
    if (!small.is(1)) {
      forms.no.push_back(walk(part_of(stmt, first, pool_.integer(1)), true));
      writer.in(forms.no).map({}, next, first + 1);
    }
    chunk.add(std::move(forms));
    writer.add(std::move(chunks));
  }

  /// Gives each end of a box that varies a scalar, which `step` widens to cover the iteration.
  std::vector<std::pair<Expr*, Expr>> track_hulls(std::vector<Access>& accesses,
                                                  const Readable& reads, Writer& chunk,
                                                  Writer& step) {
    constexpr i64 kFar = i64{1} << 62;
    std::vector<std::pair<Expr*, Expr>> hulls;
    const auto track = [&](Expr& end, bool low) {
      if (!reads.varies(end)) return;
      const Expr hull = chunk.materialise({}, "end", pool_.integer(low ? kFar : -kFar));
      const Expr so_far = step.let("end", hull);
      step.map({}, hull, low ? least(so_far, end) : greatest(so_far, end));
      hulls.emplace_back(&end, hull);
    };
    for (Access& access : accesses) {
      for (Interval& interval : access.box) {
        track(interval.low, true);
        track(interval.high, false);
      }
    }
    return hulls;
  }

  Function& function_;
  Pool& pool_;
  const Target& target_;
  const Aliases aliases_;
  VarSet in_scope_;
};

}  // namespace

void chunk_loops(Function& function, const Target& target) {
  const Aliases aliases(function);
  for_each_stmt(function.body, [&](const Stmt& stmt) {
    const bool is_described = stmt.as<Loop>() || (stmt.as<For>() && !stmt.as<For>()->is_rare);
    if (is_described && target.loop_notes)
      target.note_loop(stmt, Verdict::of(stmt, aliases).describe());
  });
  Chunker(function, target).visit(function.body, false);
}

}  // namespace tilestitch::passes
