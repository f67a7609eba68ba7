// Cuts a heavy task that runs a sequential loop into bands of rows, where no row needs another.
//
//   launch t:                                 launch (t, band):
//     for j:                                    for j:
//       p[:, j] -= p[:, :j] @ d[j, :j]            p[band, j] -= p[band, :j] @ d[j, :j]
//
// Every band follows the same control flow, and computes for itself whatever has no rows.
#include <algorithm>

#include "ir/clone.h"
#include "passes/build.h"
#include "passes/cost.h"
#include "passes/footprint.h"
#include "passes/passes.h"

namespace tilestitch::passes {
namespace {

using namespace ir;

constexpr i64 kBandUnit = 32;
/// With less work than this in a band, a statement spends its time on starting.
constexpr i64 kLeastStatementWork = 2048;

constexpr std::string_view kBanded =
    "cut into bands: its iterations depend on each other, but its rows do not";

/// The body of a chunk of one iteration, or else the chunk.
Block without_single_iteration(Function& function, const Block& body) {
  const auto* loop = body.size() == 1 ? body[0].as<For>() : nullptr;
  if (!loop || !loop->count.is(1) || !Effects::of(loop->body).exits.empty()) return body;
  Cloner cloner(function);
  cloner.replace(loop->var->expr, loop->start);
  return cloner.copy(loop->body);
}

/// The first axis of the statements of a kernel, if they can all be cut along it.
class Rows {
 public:
  Rows(const Block& body, const Aliases& aliases)
      : body_(body), aliases_(aliases), effects_(Effects::of(body)) {
    add_ranges(body, {}, ranges_);
    for_each_stmt(body, [&](const Stmt& stmt) {
      const auto* compute = stmt.as<Compute>();
      if (length || !compute || compute->axes.empty() || is_own(compute->target)) return;
      length = compute->axes[0].extent;
    });
  }

  bool are_independent() {
    if (!length || length->range.high <= kBandUnit || varies(length) || !effects_.rebound.empty())
      return false;
    bool holds = true;
    for_each_stmt(body_, [&](const Stmt& stmt) { holds = holds && note_write(stmt); });
    for_each_stmt(body_, [&](const Stmt& stmt) {
      for (Expr load : reads_of(stmt)) holds = holds && keeps_to_its_row(stmt, load);
      if (const auto* compute = stmt.as<Compute>())
        holds = holds && keeps_to_its_row(stmt, compute->target);
    });
    return holds;
  }

  /// Null for a statement that every band runs whole.
  const Axis* axis_of(const Stmt& stmt) const {
    const auto* compute = stmt.as<Compute>();
    const bool has_rows = compute && !compute->axes.empty() && compute->axes[0].extent == length;
    return has_rows ? compute->axes.data() : nullptr;
  }

  /// The most that one statement does for one row, if there is a bound.
  Expr work_of_row() const {
    Expr most = length->pool->integer(1);
    for_each_stmt(body_, [&](const Stmt& stmt) {
      const Axis* rows = axis_of(stmt);
      if (!rows || !most) return;
      const auto one_row = [&](const Axis& axis) {
        return axis == *rows ? length->pool->integer(1) : axis.extent;
      };
      const Expr work = bounds(work_of(stmt, one_row), ranges_).high;
      most = work ? greatest(most, work) : Expr();
    });
    return most;
  }

  Expr length;

 private:
  /// Row `r` of a written buffer is at `shift + r` along its axis `dim`.
  struct Written {
    std::size_t dim;
    Expr shift;
  };

  bool is_own(Expr element) const { return effects_.declared.contains(element->buffer); }
  bool varies(Expr e) const {
    const auto is_bound = [&](const Var* var) { return ranges_.contains(var); };
    return e->has_load || std::ranges::any_of(e->vars, is_bound);
  }

  bool note_write(const Stmt& stmt) {
    using enum Compute::Kind;
    const auto* compute = stmt.as<Compute>();
    const Axis* rows = axis_of(stmt);
    if (!compute || !rows) return !compute || is_own(compute->target);
    // Each band of a product of matrices would pack the right one again.
    const bool is_by_vector = compute->kind == Matmul && compute->axes.back().extent.is(1);
    if (compute->kind != Map && compute->kind != Reduce && !is_by_vector) return false;
    const Expr target = compute->target;
    // Bands of the last axis would share cache lines.
    const std::size_t dims = target->args.size() - (is_own(target) ? 0 : 1);
    for (std::size_t dim = 0; dim < dims; ++dim) {
      const Expr shift = target->args[dim] - rows->var->expr;
      if (varies(shift)) continue;
      written_.emplace(target->buffer, Written{dim, shift});
      return aliases_.partners(target->buffer).empty();
    }
    return false;
  }

  bool keeps_to_its_row(const Stmt& stmt, Expr element) const {
    const auto found = written_.find(element->buffer);
    if (found == written_.end()) return true;
    const auto [dim, shift] = found->second;
    const Expr row = element->args[dim];
    if (const Axis* rows = axis_of(stmt); rows && row - rows->var->expr == shift) return true;
    if (stmt.as<Compute>() && stmt.as<Compute>()->target == element) return false;
    return are_apart(bounds(row, ranges_), {shift, shift + length - 1});
  }

  const Block& body_;
  const Aliases& aliases_;
  const Effects effects_;
  Ranges ranges_;
  BufferMap<Written> written_;
};

void cut_into_bands(Function& function, Launch& launch, const Target& target,
                    const Aliases& aliases, Writer& writer) {
  Pool& pool = function.pool;
  if (launch.cost->range.high <= target.worth_splitting() || !has_array_operation(launch.body))
    return;
  Block body = without_single_iteration(function, launch.body);
  Rows rows(body, aliases);
  const auto repeats = [](const Stmt& stmt) { return stmt.as<For>() || stmt.as<Loop>(); };
  if (std::ranges::none_of(body, repeats) || !rows.are_independent()) return;
  const Ranges all_tiles{{launch.tile, {pool.integer(0), launch.tiles - 1}}};
  const Expr row_work = rows.work_of_row();
  const Expr most_work = row_work ? bounds(row_work, all_tiles).high : Expr();
  const Expr most_rows = bounds(rows.length, all_tiles).high;
  if (!most_work || !most_rows) return;

  const Expr wanted = greatest(quotient(launch.cost, pool.integer(target.worth_splitting())), 1);
  const Expr fewest =
      quotient(pool.integer(std::min(kLeastStatementWork, target.grain)), most_work);
  const Expr units =
      ceil_quotient(greatest(ceil_quotient(most_rows, wanted), fewest), pool.integer(kBandUnit));
  const Expr one = pool.integer(1);
  const Expr height = writer.let("band", greatest(units, 1) * kBandUnit, one);
  const Expr bands = writer.let("bands", greatest(ceil_quotient(most_rows, height), 1), one);
  const Expr tiles = launch.tiles * bands;
  const Var* tile = pool.local("tile", DType::Int64, pool.integer(0), tiles - 1);

  // The band may be empty, where this tile has fewer rows than the largest.
  const Expr first = modulo(tile->expr, bands) * height;
  const Expr length = extent(least(height, rows.length - first));
  for_each_block(body, [&](Block& block, bool /*in_kernel*/) {
    for (Stmt& stmt : block) {
      if (const Axis* axis = rows.axis_of(stmt)) narrow_axis(stmt, *axis, first, length);
    }
  });
  Cloner cloner(function);
  cloner.replace(launch.tile->expr, quotient(tile->expr, bands));
  launch = {tile, tiles, quotient(launch.cost, bands), {}, cloner.copy(body), kBanded, true};
  launch.accesses = accesses_of(launch.body, aliases);
}

}  // namespace

void band_loops(Function& function, const Target& target) {
  // The threads of a GPU's block already share the rows.
  if (target.machine.threads_per_task > 1) return;
  const Aliases aliases(function);
  for_each_block(function.body, [&](Block& block, bool in_kernel) {
    if (in_kernel) return;
    Block result;
    for (Stmt& stmt : block) {
      Writer writer(function, result, stmt.place);
      auto* launch = stmt.as<Launch>();
      if (launch && launch->is_loop && launch->body.size() == 1 && launch->body[0].as<For>())
        cut_into_bands(function, *launch, target, aliases, writer);
      writer.append(std::move(stmt));
    }
    block = std::move(result);
  });
}

}  // namespace tilestitch::passes
