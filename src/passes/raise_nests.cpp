// Turns a nest of scalar loops into array statements where those run better: if it holds a matrix
// product, or if the machine's tasks have many threads and no lanes.
//
//   for i: for k: for j:                     t[i, j] = sum over k of a[i, k] * b[k, j]
//     c[i, j] += a[i, k] * b[k, j]     ->    c[i, j] += t[i, j]
#include <algorithm>

#include "passes/build.h"
#include "passes/dependence.h"
#include "passes/interior.h"
#include "passes/passes.h"
#include "passes/scalar_nests.h"

namespace tilestitch::passes {
namespace {

using namespace ir;

constexpr int kMostLevels = 5;
/// The multiply-adds below which a call of the tile library costs more than it saves.
constexpr i64 kSmallestProduct = 4096;

class Raiser {
 public:
  Raiser(Function& function, const Stmt& nest, const Aliases& aliases)
      : function_(function), pool_(function.pool), aliases_(aliases), changing_(bound_by(nest)) {}

  /// Only Allocates and Computes.
  std::optional<Block> raise(const Stmt& stmt, int depth) {
    const For& loop = *stmt.as<For>();
    if (depth == kMostLevels || uses_any(loop.count, changing_) ||
        uses_any(loop.start, changing_) || !loop.step.constant()) {
      return std::nullopt;
    }
    std::optional<Block> body = raise(loop.body, depth + 1);
    if (!body) return std::nullopt;
    const Axis axis = pool_.axis(depth, loop.count);
    for (Stmt& inner : *body)
      substitute_in(inner, {{loop.var->expr, loop.start + loop.step * axis.index()}});
    const Effects effects = Effects::of(loop.body);
    const bool carries = std::ranges::any_of(effects.written, [&](const Buffer* buffer) {
      return buffer->shape.empty() && !effects.declared.contains(buffer);
    });
    if (!carries && conflicts_of(stmt, aliases_).empty()) return spread(std::move(*body), axis);
    return body->size() == 1 ? add_up(body->front(), axis) : std::nullopt;
  }

 private:
  std::optional<Block> raise(const Block& block, int depth) {
    Block result;
    ExprMap<Expr> reads;
    ExprSet stale;
    for (const Stmt& stmt : block) {
      Block part{stmt};
      if (stmt.as<For>()) {
        auto raised = raise(stmt, depth);
        if (!raised) return std::nullopt;
        part = std::move(*raised);
      } else if (const auto* local = stmt.as<Allocate>()) {
        if (!local->buffer->shape.empty()) return std::nullopt;
      } else if (!stmt.as<Let>() && !scalar_store(stmt)) {
        return std::nullopt;
      }
      for (Stmt& each : part) {
        if (!read_in_place(each, reads, stale)) return std::nullopt;
        if (!each.as<Let>()) result.push_back(std::move(each));
      }
    }
    return result;
  }

  /// Puts what variables were read from in their place. False if that has since been written.
  bool read_in_place(Stmt& stmt, ExprMap<Expr>& reads, ExprSet& stale) const {
    const auto is_stale = [&](const Var* var) { return stale.contains(var->expr); };
    if (std::ranges::any_of(vars_of(stmt), is_stale)) return false;
    substitute_in(stmt, reads);
    if (const auto* let = stmt.as<Let>()) reads[let->var->expr] = let->value;
    const auto* compute = stmt.as<Compute>();
    for (const auto& [var, value] : reads) {
      for (const Expr load : compute ? loads_in(value) : std::vector<Expr>()) {
        if (aliases_.may_alias(load->buffer, compute->target->buffer)) stale.insert(var);
      }
    }
    return !compute || loads_in(compute->target).size() == 1;
  }

  /// Runs each statement for all of `axis` before the next. Each temporary gets that axis too.
  Block spread(Block body, const Axis& axis) {
    BufferMap<const Buffer*> widened;
    for (Stmt& stmt : body) {
      if (auto* local = stmt.as<Allocate>()) {
        std::vector<Expr> shape = local->buffer->shape;
        shape.insert(shape.begin(), axis.extent);
        const Buffer* wide =
            pool_.temporary(local->buffer->name, local->buffer->dtype, std::move(shape));
        widened[std::exchange(local->buffer, wide)] = wide;
        continue;
      }
      rewrite(stmt, [&](Expr node) {
        if (node->op != Op::Load || !widened.contains(node->buffer)) return node;
        std::vector<Expr> index = node->args;
        index.insert(index.begin(), axis.index());
        return pool_.load(widened.at(node->buffer), std::move(index));
      });
      std::vector<Axis>& axes = stmt.as<Compute>()->axes;
      axes.insert(axes.begin(), axis);
    }
    return body;
  }

  std::optional<Block> add_up(const Stmt& stmt, const Axis& axis) {
    const auto* map = stmt.as<Compute>();
    const Expr value = map ? map->operands[0] : Expr();
    if (!map || map->kind != Compute::Kind::Map || uses(map->target, axis.var) ||
        (value->op != Op::Add && value->op != Op::Subtract) || is_half(value->dtype)) {
      return std::nullopt;
    }
    const int side = value->args[0] == map->target || value->op == Op::Subtract ? 0 : 1;
    const Expr term = value->args[1 - side];
    const auto is_total = [&](Expr load) {
      return aliases_.may_alias(load->buffer, map->target->buffer);
    };
    if (value->args[side] != map->target || std::ranges::any_of(loads_in(term), is_total))
      return std::nullopt;
    Block result;
    Writer writer(function_, result, stmt.place);
    const Expr sum = writer.allocate_over(map->axes, map->target->buffer->name, term->dtype);
    writer.add(Compute{Compute::Kind::Reduce, map->axes, {axis}, sum, {term}, Op::Add});
    writer.map(map->axes, map->target, apply(value->op, {map->target, sum}));
    return result;
  }

  Function& function_;
  Pool& pool_;
  const Aliases& aliases_;
  const VarSet changing_;
};

/// The multiply-adds of the products among the statements.
Expr product_work(Function& function, const Block& block) {
  Expr total = function.pool.integer(0);
  for (Stmt stmt : block) {
    find_product(stmt);
    if (!stmt.as<Compute>() || stmt.as<Compute>()->kind != Compute::Kind::Matmul) continue;
    std::vector<Expr> lengths;
    for (const Axis& axis : all_axes(stmt)) lengths.push_back(least(axis.extent, kSmallestProduct));
    total = total + product(function.pool, lengths);
  }
  return total;
}

bool try_to_raise(Function& function, Stmt& stmt, const Target& target, const Aliases& aliases) {
  const bool wants_any = target.machine.threads_per_task > 1;
  const Block& body = stmt.as<For>()->body;
  if (has_array_operation(body) || !(wants_any || has_loop(body))) return false;
  const Effects effects = Effects::of(stmt);
  if (!effects.rebound.empty() || !effects.exits.empty() || effects.returns ||
      effects.has_opaque_tasks)
    return false;
  const Interior interior = Interior::of(function, stmt, aliases);
  std::optional<Block> arrays = Raiser(function, interior.loop, aliases).raise(interior.loop, 0);
  if (!arrays) return false;
  Expr pays = interior.covers_all();
  if (!wants_any)
    pays = both(pays,
                at_most(function.pool.integer(kSmallestProduct), product_work(function, *arrays)));
  if (pays.is(0)) return false;
  target.note_loop(stmt, wants_any ? "raised to array operations" : "raised to a matrix product");
  stmt.as<For>()->is_rare = true;
  If forms{pays, std::move(*arrays), {stmt}};
  stmt.node = std::move(forms);
  return true;
}

void raise_in(Function& function, Block& block, const Target& target, const Aliases& aliases) {
  for (Stmt& stmt : block) {
    if (stmt.as<For>() && try_to_raise(function, stmt, target, aliases)) continue;
    for (Block* inner : blocks_of(stmt)) raise_in(function, *inner, target, aliases);
  }
}

}  // namespace

void raise_nests(Function& function, const Target& target) {
  raise_in(function, function.body, target, Aliases(function));
}

}  // namespace tilestitch::passes
