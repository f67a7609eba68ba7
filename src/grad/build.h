// Small pieces of IR that all parts of the transformation make or look for.
#pragma once

#include <string>
#include <vector>

#include "passes/build.h"

namespace tilestitch::autodiff {

using ir::Axis;
using ir::Block;
using ir::Buffer;
using ir::BufferSet;
using ir::Compute;
using ir::Expr;
using ir::i64;
using ir::Stmt;
using passes::Writer;
using Axes = std::vector<Axis>;
using Exprs = std::vector<Expr>;

/// The variable that says which row of an array a name holds, where slots have become rows. One
/// statement uses two of them only for names that are known to differ.
inline constexpr std::string_view kRowOfName = "the row of a name";

/// Throws a CompileError at the statement's place.
[[noreturn]] void refuse(const Stmt& stmt, const std::string& what, const std::string& advice);

/// Gradients of half types are kept in float32.
constexpr DType widened(DType dtype) { return is_half(dtype) ? DType::Float32 : dtype; }
Expr real(ir::Pool& pool, double value, DType dtype);
/// A constant of the dtype of `e`.
inline Expr like(Expr e, double value) { return real(*e->pool, value, e->dtype); }
inline Expr where(Expr condition, Expr yes, Expr no) {
  return ir::apply(ir::Op::Where, {condition, yes, no});
}
/// `a + b`, where null stands for zero.
Expr added(Expr a, Expr b);

Axes axes_over(ir::Pool& pool, const Exprs& shape);
Exprs index_of(const Axes& axes);
/// The number of a point in row-major order, and the number of points.
Expr point_number(ir::Pool& pool, const Axes& axes);
Expr point_count(ir::Pool& pool, const Axes& axes);
/// A temporary that has only been described, of `kReservedBytes`.
const Buffer* reservation(ir::Pool& pool, std::string name, DType dtype);
/// Allocates a scalar with a first value, and gives its load.
Expr new_cell(Writer& writer, std::string name, Expr value);
/// The element that a Scatter names, or the first of its buffer where its guard fails.
Expr guarded_target(const Compute& compute);

/// The axes whose points name the elements that it writes.
Axes target_axes(const Compute& compute);
/// Whether the points of `axes` name each element of a buffer once.
bool is_whole(Expr element, const Axes& axes);
/// Whether it gives all of its target new values. Its operands may read the old ones.
bool covers_target(const Compute& compute);
bool reads(const Stmt& stmt, const Buffer* buffer);
/// The term of `target = target + term`, if the statement is that and the term is free of target.
Expr accumulated_term(const Compute& compute);
/// The body of a rule by hand, or null.
const Block* rule_of(const Stmt& stmt);
/// What it writes, less what it declares itself.
BufferSet outer_writes(const ir::Effects& effects);
/// The variables that its Lets and loops bind, at any depth.
ir::VarSet bound_in(const Block& block);
bool uses_any(Expr e, const ir::VarSet& vars);

/// Rewrites the loads and the target of one statement.
void redirect(Stmt& stmt, const std::function<Expr(Expr load)>& change);
void append(Block& to, Block from);

}  // namespace tilestitch::autodiff
