#include "passes/loop_parts.h"

#include <algorithm>

#include "ir/clone.h"
#include "passes/footprint.h"
#include "passes/own_buffers.h"
#include "passes/parts.h"
#include "passes/privatise.h"
#include "passes/scalar_nests.h"

namespace tilestitch::passes {
namespace {

using namespace ir;

/// A part is two or three tasks, so it has more than a grain of work.
constexpr i64 kGrainsInAPart = 4;
constexpr i64 kMostParts = 256;
/// A part does at least this much work for each element of the copies that it clears and merges.
constexpr i64 kWorkForACopiedElement = 32;
/// A band of a wavefront has about so many tiles, which is how many can run at once.
constexpr i64 kTilesInABand = 16;
constexpr i64 kNarrowestTile = 128;
constexpr i64 kWidestTile = 1024;
constexpr i64 kGrainsInATile = 8;

constexpr std::string_view kPart = "cut into parts, each with its own copy of what it reduces into";
constexpr std::string_view kTile = "cut into tiles, whose boxes let them run as a wavefront";

class PartWriter {
 public:
  PartWriter(Function& function, const Stmt& stmt, const Verdict& verdict, const LoopWork& work,
             const Target& target, const Aliases& aliases, Writer& writer)
      : function_(function),
        pool_(function.pool),
        stmt_(stmt),
        loop_(*stmt.as<For>()),
        verdict_(verdict),
        work_(work),
        target_(target),
        aliases_(aliases),
        privatiser_(function, verdict.reductions, writer) {}

  void write_ranges(Writer& writer) {
    target_.note_loop(stmt_, kPart);
    Expr work = pool_.integer(kGrainsInAPart * target_.grain);
    // A small grain asks for many tasks, whatever they cost.
    const i64 for_each_copied = std::min(kWorkForACopiedElement, target_.grain - 1);
    for (const Buffer* array : verdict_.accumulated)
      work = work + product(pool_, array->shape) * for_each_copied;
    const Expr least_size =
        greatest(quotient(work, work_.each), ceil_quotient(loop_.count, pool_.integer(kMostParts)));
    const Expr size =
        writer.let("part", work_.task_size(least_size, loop_.count), pool_.integer(1));

    const bool copies_arrays = !verdict_.accumulated.empty();
    If forms{copies_arrays ? below(size * 2, loop_.count) : pool_.boolean(true), {}, {}};
    For& parts = writer.in(forms.yes).loop(pool_.integer(0), ceil_quotient(loop_.count, size));
    const Expr first = parts.var->expr * size;
    const Expr count = least(size, loop_.count - first);
    write_part(part_of(stmt_, first, count), count * work_.each, copies_arrays,
               writer.in(parts.body));
    if (copies_arrays) write_part(stmt_, loop_.count * work_.each, false, writer.in(forms.no));
    writer.add(std::move(forms));
  }

  /// Bands of rows follow each other in program order. So do the tiles of a band, whose rows are
  /// shifted so that no dependence points to an earlier tile.
  void write_tiles(Writer& writer) {
    target_.note_loop(stmt_, kTile);
    const Var* column = sole_inner_loop(loop_)->as<For>()->var;
    const Expr zero = pool_.integer(0);
    const Expr one = pool_.integer(1);
    const ExprMap<Expr> middle{{loop_.var->expr, middle_of(loop_)}};
    const Expr columns = greatest(substitute(column->high - column->low + 1, middle), 1);
    const Expr share = quotient(columns, pool_.integer(kTilesInABand));
    const Expr width = writer.let(
        "width", least(greatest(share, std::min(kNarrowestTile, target_.grain + 1)), kWidestTile),
        one);
    const Expr row_work = greatest(quotient(work_.each, columns), 1) * least(width, columns);
    const Expr fitting = quotient(pool_.integer(kGrainsInATile * target_.grain), row_work);
    const Expr slanted = verdict_.skew == 0
                             ? fitting
                             : least(fitting, quotient(width, pool_.integer(2 * verdict_.skew)));
    const Expr height = writer.let("height", greatest(slanted, 2), one);

    For& bands = writer.loop(zero, ceil_quotient(loop_.count, height));
    const Expr first = bands.var->expr * height;
    const Expr rows = least(height, loop_.count - first);
    const Expr top = loop_.start + first;
    const Ranges band{{loop_.var, {top, top + rows - 1}}};
    const Expr left = bounds(column->low, band).low;
    const Expr across =
        extent(bounds(column->high, band).high - left + 1 + (rows - 1) * verdict_.skew);
    For& tiles = writer.in(bands.body).loop(zero, ceil_quotient(across, width));

    Stmt tile = part_of(stmt_, first, rows);
    const Expr start = left + tiles.var->expr * width - (loop_.var->expr - top) * verdict_.skew;
    clip(tile.as<For>()->body.back(), start, start + width - 1);
    write_part(std::move(tile), rows * row_work, false, writer.in(tiles.body));
  }

 private:
  /// Its variable is made anew, since boxes come from the variable's bounds.
  void clip(Stmt& stmt, Expr first, Expr last) {
    For& loop = *stmt.as<For>();
    const Expr low = greatest(loop.var->low, first);
    const Expr high = least(loop.var->high, last);
    const Var* var = pool_.local(loop.var->name, DType::Int64, low, high);
    Cloner cloner(function_);
    cloner.replace(loop.var->expr, var->expr);
    loop = {loop.label, var, low, loop.step, extent(high - low + 1), cloner.copy(loop.body)};
  }

  void write_part(Stmt part, Expr cost, bool copies_arrays, Writer writer) {
    Cloner cloner(function_);
    std::vector<std::pair<const Buffer*, const Buffer*>> arrays;
    for (const Buffer* array : copies_arrays ? verdict_.accumulated : BufferSet()) {
      const Expr element =
          writer.materialise(axes_of(array), array->name, cast(pool_.integer(0), array->dtype));
      arrays.emplace_back(array, element->buffer);
      cloner.replace(array, element->buffer);
    }
    part = cloner.copy(own_buffers(function_, part, aliases_).stmt);

    const Expr one = pool_.integer(1);
    Launch launch{pool_.local("tile", DType::Int64, one - 1, one - 1),       one, cost, {}, {},
                  verdict_.kind == Verdict::Kind::Wavefront ? kTile : kPart, true};
    BufferMap<Expr> copies;
    for (const auto& [cell, start] : privatiser_.starts()) {
      copies[cell] = writer.allocate_over({}, cell->name, cell->dtype);
      writer.in(launch.body).map({}, copies[cell], start);
    }
    For& own = *part.as<For>();
    privatiser_.redirect(
        own.body, copies,
        iteration_number({.var = own.var, .start = loop_.start, .step = loop_.step}), false);
    launch.accesses =
        accesses_of(own.body, aliases_, {}, {{own.var, span_of(own.start, own.step, own.count)}});
    launch.body.push_back(std::move(part));
    writer.add(std::move(launch));

    if (!copies.empty()) {
      add_launch(writer, one, one, "merges one part of a loop", aliases_,
                 [&](Expr /*tile*/, Writer& body) { privatiser_.merge(copies, body); });
    }
    for (const auto& [array, copy] : arrays) {
      const std::vector<Axis> axes = axes_of(array);
      std::vector<Expr> index;
      for (const Axis& axis : axes) index.push_back(axis.index());
      const Expr element = pool_.load(array, index);
      writer.map(axes, element, apply(Op::Add, {element, pool_.load(copy, index)}));
    }
  }

  std::vector<Axis> axes_of(const Buffer* array) const {
    std::vector<Axis> axes;
    for (const Expr length : array->shape)
      axes.push_back(pool_.axis(static_cast<int>(axes.size()), length));
    return axes;
  }

  Function& function_;
  Pool& pool_;
  const Stmt& stmt_;
  const For& loop_;
  const Verdict& verdict_;
  const LoopWork& work_;
  const Target& target_;
  const Aliases& aliases_;
  const Privatiser privatiser_;
};

}  // namespace

Expr LoopWork::task_size(Expr wanted, Expr count) const {
  Pool& pool = *count->pool;
  const Expr tasks = greatest(quotient(count, pool.integer(fewest)), 1);
  const Expr size =
      greatest(fewest > 1 ? greatest(wanted, ceil_quotient(count, tasks)) : wanted, 1);
  return ceil_quotient(size, at_once) * at_once;
}

void write_parts(Function& function, const Stmt& loop, const Verdict& verdict, const LoopWork& work,
                 const Target& target, const Aliases& aliases, Writer writer) {
  PartWriter parts(function, loop, verdict, work, target, aliases, writer);
  if (verdict.kind == Verdict::Kind::Wavefront) {
    parts.write_tiles(writer);
  } else {
    parts.write_ranges(writer);
  }
}

// Which error comes first would change with the order, so there must be none.
bool can_tile(const Stmt& stmt) {
  const For& loop = *stmt.as<For>();
  const Var* column = sole_inner_loop(loop)->as<For>()->var;
  VarSet read = bound_by(stmt);
  read.erase(loop.var);
  const Ranges rows{{loop.var, span_of(loop.start, loop.step, loop.count)}};
  return !has_check(loop.body) && column->low && column->high && !uses_any(column->low, read) &&
         !uses_any(column->high, read) && bounds(column->low, rows).low &&
         bounds(column->high, rows).high;
}

}  // namespace tilestitch::passes
