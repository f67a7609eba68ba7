#include <algorithm>

#include "grad/normal_form.h"
#include "passes/maps.h"

namespace tilestitch::autodiff {
namespace {

using namespace ir;

/// A gather through the order.
void expand_sort(const Stmt& stmt, Writer& writer) {
  Compute sort = *stmt.as<Compute>();
  const Axes axes = all_axes(stmt);
  const Expr sorted = sort.target;
  sort.kind = Compute::Kind::ArgSort;
  sort.target = writer.allocate_over(axes, "order", DType::Int64);
  const Expr gathered = substitute(sort.operands[0], {{sort.inner[0].var->expr, sort.target}});
  writer.add(std::move(sort));
  writer.map(axes, sorted, gathered);
}

/// A loop along the axis. Of equal extremes the last counts, as in PyTorch.
void expand_scan(const Compute& scan, Writer& writer) {
  Pool& pool = *scan.target->pool;
  const Axis& along = scan.inner[0];
  const auto at = [&](Expr e, Expr place) { return substitute(e, {{along.var->expr, place}}); };
  const Expr zero = pool.integer(0);
  If first{below(zero, along.extent), {}, {}};
  writer.in(first.yes).map(scan.axes, at(scan.target, zero), at(scan.operands[0], zero));
  writer.add(std::move(first));

  For& loop = writer.loop(pool.integer(1), extent(along.extent - 1));
  const Expr before = at(scan.target, loop.var->expr - 1);
  const Expr next = at(scan.operands[0], loop.var->expr);
  const bool is_largest = scan.combine == Op::Maximum;
  const Expr stays =
      either(apply(Op::Less, {is_largest ? next : before, is_largest ? before : next}),
             apply(Op::NotEqual, {before, before}));
  writer.in(loop.body).map(scan.axes, at(scan.target, loop.var->expr),
                           scan.combine == Op::Multiply ? apply(Op::Multiply, {before, next})
                                                        : where(stays, before, next));
}

/// A nest of loops, in which each point is a statement of its own.
void expand_scatter(const Compute& scatter, const Writer& outermost, Block& block) {
  Pool& pool = *scatter.target->pool;
  ExprMap<Expr> point;
  Block* body = &block;
  for (const Axis& axis : scatter.axes) {
    For& loop = outermost.in(*body).loop(pool.integer(0), axis.extent);
    point[axis.var->expr] = loop.var->expr;
    body = &loop.body;
  }
  Writer writer = outermost.in(*body);
  If guarded{writer.let("", substitute(scatter.operands[1], point)), {}, {}};
  Writer inner = writer.in(guarded.yes);
  const Expr named = substitute(scatter.target, point);
  Exprs index = named->args;
  for (Expr& at : index) at = at->has_load ? inner.let("", at) : at;
  const Expr target = pool.load(named->buffer, std::move(index));
  inner.map({}, target, substitute(substitute(scatter.operands[0], point), {{named, target}}));
  writer.add(std::move(guarded));
}

/// Whether it only adds loads and multiplies them by constants.
bool is_sum(Expr e) {
  const auto is_constant = [](Expr operand) { return operand->op == Op::Const; };
  switch (e->op) {
    case Op::Load:
    case Op::Const: return is_float(e->dtype);
    case Op::Multiply:
      return std::ranges::any_of(e->args, is_constant) && std::ranges::all_of(e->args, is_sum);
    case Op::Add:
    case Op::Subtract:
    case Op::Negative: return std::ranges::all_of(e->args, is_sum);
    default: return false;
  }
}

bool is_marked(const Buffer* buffer) {
  const std::string& name = buffer->name;
  return name == kStopped || name == kCotangent || name == kGradient || name.starts_with(kRefused);
}

}  // namespace

void merge_sums(Block& region, const passes::Aliases& aliases, const BufferSet& seen) {
  const auto is_plain_sum = [](const Compute& map) {
    return map.kind == Compute::Kind::Map && !map.axes.empty() && !is_marked(map.target->buffer) &&
           is_sum(map.operands[0]);
  };
  passes::inline_maps_in(region, aliases, [&](const Compute& map, const Stmt& reader) {
    return !seen.contains(map.target->buffer) && is_plain_sum(map) && reader.as<Compute>() &&
           is_plain_sum(*reader.as<Compute>());
  });
}

void expand_primitives(Function& function, Block& region, const Activity& activity) {
  using enum Compute::Kind;
  for_each_block(region, [&](Block& block, bool /*in_kernel*/) {
    Block result;
    for (Stmt& stmt : block) {
      Writer writer(function, result, stmt.place);
      const auto* compute = stmt.as<Compute>();
      const bool is_active = compute && activity.has(compute->target->buffer);
      if (is_active && compute->kind == Sort) {
        expand_sort(stmt, writer);
      } else if (is_active && compute->kind == Scan && compute->combine != Op::Add) {
        expand_scan(*compute, writer);
      } else if (is_active && compute->kind == Scatter &&
                 (compute->axes.empty() ||
                  (reads(stmt, compute->target->buffer) && !accumulated_term(*compute)))) {
        expand_scatter(*compute, writer, result);
      } else {
        writer.append(std::move(stmt));
      }
    }
    block = std::move(result);
  });
}

Block with_versions(Function& function, const Block& block, Activity& activity) {
  Pool& pool = function.pool;
  Block result;
  BufferMap<const Buffer*> latest;
  BufferSet read;
  const auto copy_back = [&](const Buffer* buffer, const std::string& place) {
    if (const auto version = latest.extract(buffer))
      Writer(function, result, place).copy(buffer, version.mapped());
  };
  for (Stmt stmt : block) {
    const Effects effects = Effects::of(stmt);
    read.insert(effects.read.begin(), effects.read.end());
    auto* compute = stmt.as<Compute>();
    const Buffer* target = compute ? compute->target->buffer : nullptr;
    const bool renews = compute && compute->kind == Compute::Kind::Map && !target->shape.empty() &&
                        read.contains(target) && covers_target(*compute);
    if (!compute && !stmt.as<Let>() && !stmt.as<Check>()) {
      for (const Buffer* buffer : effects.touched()) copy_back(buffer, stmt.place);
    } else if (compute && !renews) {
      copy_back(target, stmt.place);
    }
    redirect(stmt, [&](Expr load) {
      const auto found = latest.find(load->buffer);
      return found == latest.end() ? load : pool.load(found->second, load->args);
    });
    if (renews) {
      Writer writer(function, result, stmt.place);
      const Buffer* version = writer.allocate(target->name, target->dtype, target->shape);
      activity.treat_alike(version, target);
      compute->target = pool.load(version, compute->target->args);
      latest[target] = version;
    }
    result.push_back(std::move(stmt));
  }
  while (!latest.empty()) copy_back(latest.begin()->first, block.back().place);
  return result;
}

}  // namespace tilestitch::autodiff
