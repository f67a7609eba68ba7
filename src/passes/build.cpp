#include "passes/build.h"

#include <algorithm>

namespace tilestitch::passes {

using namespace ir;

const Buffer* Writer::allocate(std::string name, DType dtype, std::vector<Expr> shape) {
  const Buffer* buffer = function_.pool.temporary(std::move(name), dtype, std::move(shape));
  add(Allocate{buffer});
  return buffer;
}

void Writer::map(std::vector<Axis> axes, Expr target, Expr value) {
  add(Compute{.axes = std::move(axes), .target = target, .operands = {value}});
}

void Writer::copy(const Buffer* to, const Buffer* from) {
  Pool& pool = function_.pool;
  std::vector<Axis> axes;
  std::vector<Expr> index;
  for (Expr length : to->shape) {
    axes.push_back(pool.axis(static_cast<int>(axes.size()), length));
    index.push_back(axes.back().index());
  }
  map(std::move(axes), pool.load(to, index), pool.load(from, index));
}

Expr Writer::allocate_over(const std::vector<Axis>& axes, std::string name, DType dtype) {
  std::vector<Expr> shape;
  std::vector<Expr> index;
  for (const Axis& axis : axes) {
    shape.push_back(axis.extent);
    index.push_back(axis.index());
  }
  return function_.pool.load(allocate(std::move(name), dtype, std::move(shape)), std::move(index));
}

Expr Writer::materialise(const std::vector<Axis>& axes, std::string name, Expr value) {
  const Expr element = allocate_over(axes, std::move(name), value->dtype);
  map(axes, element, value);
  return element;
}

Expr Writer::let(std::string name, Expr value, Expr low) {
  if (value->op == Op::Const) return value;
  const bool bounded = value->dtype == DType::Int64 && value->range.high != Range::kHighest;
  const Expr high = bounded ? function_.pool.integer(value->range.high) : Expr();
  const Var* var = function_.pool.local(std::move(name), value->dtype, low, high);
  add(Let{var, value});
  return var->expr;
}

For& Writer::loop(Expr start, Expr count) {
  Pool& pool = function_.pool;
  const Var* var = pool.local("at", DType::Int64, start, start + count - 1);
  add(For{function_.new_label(), var, start, pool.integer(1), count, {}});
  return *block_.back().as<For>();
}

void substitute_in(Stmt& stmt, const ExprMap<Expr>& replacements) {
  for_each_expr(stmt, [&](Expr& e) { e = substitute(e, replacements); });
}

void narrow_axis(Stmt& stmt, const Axis& axis, Expr begin, Expr length) {
  const Axis old = axis;
  const Axis narrowed = length->pool->axis(old.var->axis, length);
  substitute_in(stmt, {{old.var->expr, begin + narrowed.index()}});
  if (auto* compute = stmt.as<Compute>()) {
    std::ranges::replace(compute->axes, old, narrowed);
    std::ranges::replace(compute->inner, old, narrowed);
  } else {
    std::ranges::replace(stmt.as<Check>()->axes, old, narrowed);
  }
}

bool is_contiguous(Expr load, const Axis& axis) {
  const auto step = slope(offset_of(load), axis.var);
  // A stride of 0 or 1 is that of an axis that may broadcast.
  return step && (*step)->range.high == 1 && (*step)->range.low >= 0;
}

std::vector<Axis> independent_axes(const Compute& scatter) {
  std::vector<Axis> axes = scatter.axes;
  std::erase_if(axes, [&](const Axis& axis) {
    return std::ranges::none_of(scatter.target->args, [&](Expr index) {
      const auto step = slope(index, axis.var);
      const auto also_uses = [&](const Axis& other) {
        return other != axis && uses(index, other.var);
      };
      return step && step->constant() && !step->is(0) &&
             std::ranges::none_of(scatter.axes, also_uses);
    });
  });
  return axes;
}

Expr uncast(Expr e) { return e->op == Op::Cast ? uncast(e->args[0]) : e; }

bool is_strided_load(Expr e, const std::vector<Axis>& axes) {
  if (e->op != Op::Load) return false;
  const Expr offset = offset_of(e);
  return std::ranges::all_of(axes, [&](const Axis& axis) {
    const auto step = slope(offset, axis.var);
    return step &&
           std::ranges::none_of(axes, [&](const Axis& other) { return uses(*step, other.var); });
  });
}

}  // namespace tilestitch::passes
