#include "ir/clone.h"

namespace tilestitch::ir {

Expr Cloner::copy(Expr e) {
  if (!e) return e;
  if (const auto found = exprs_.find(e); found != exprs_.end()) return found->second;
  Pool& pool = function_.pool;
  std::vector<Expr> args;
  args.reserve(e->args.size());
  for (Expr arg : e->args) args.push_back(copy(arg));
  Expr result;
  if (e->op == Op::Load) {
    result = pool.load(copy(e->buffer), std::move(args));
  } else if (e->op == Op::Stride) {
    result = pool.stride(copy(e->buffer), static_cast<int>(e->value.integer));
  } else if (e->op == Op::Var && e->var->kind == Var::Kind::Axis) {
    result = pool.axis(e->var->axis, copy(e->var->high + 1)).index();
  } else {
    result = with_args(e, std::move(args));
  }
  return exprs_[e] = result;
}

Stmt Cloner::copy(const Stmt& stmt) {
  Stmt result = stmt;
  rename(result);
  return result;
}

Block Cloner::copy(const Block& block) {
  Block result = block;
  for (Stmt& stmt : result) rename(stmt);
  return result;
}

const Var* Cloner::declare(const Var* var) {
  const Var* fresh =
      function_.pool.local(var->name, var->expr->dtype, copy(var->low), copy(var->high));
  exprs_[var->expr] = fresh->expr;
  return fresh;
}

const Buffer* Cloner::declare(const Buffer* buffer) {
  Buffer fresh = *buffer;
  for (Expr& length : fresh.shape) length = copy(length);
  return buffers_[buffer] = function_.pool.add_buffer(std::move(fresh));
}

const Buffer* Cloner::copy(const Buffer* buffer) const {
  const auto found = buffer ? buffers_.find(buffer) : buffers_.end();
  return found == buffers_.end() ? buffer : found->second;
}

void Cloner::rename(Stmt& stmt) {
  if (auto* launch = stmt.as<Launch>()) launch->tile = declare(launch->tile);
  for_each_expr(stmt, [&](Expr& e) { e = copy(e); });
  const auto renew_axes = [&](std::vector<Axis>& axes) {
    for (Axis& axis : axes) axis = function_.pool.axis(axis.var->axis, axis.extent);
  };
  const auto renew_label = [&](Label& label) {
    const Label fresh = function_.new_label();
    labels_[label] = fresh;
    label = fresh;
  };
  std::visit(Overload{
                 [&](Allocate& node) { node.buffer = declare(node.buffer); },
                 [&](Release& node) { node.buffer = copy(node.buffer); },
                 [&](Rebind& node) {
                   for (const Buffer*& slot : node.slots) slot = copy(slot);
                   for (const Buffer*& source : node.sources) source = copy(source);
                 },
                 [&](Let& node) { node.var = declare(node.var); },
                 [&](Compute& node) {
                   renew_axes(node.axes);
                   renew_axes(node.inner);
                 },
                 [&](Check& node) { renew_axes(node.axes); },
                 [&](For& node) {
                   renew_label(node.label);
                   node.var = declare(node.var);
                   if (!node.lanes) return;
                   for (const Buffer*& partial : node.lanes->partials) partial = copy(partial);
                   node.lanes->resume = copy(node.lanes->resume);
                 },
                 [&](Loop& node) { renew_label(node.label); },
                 [&](Scope& node) { renew_label(node.label); },
                 [&](Exit& node) {
                   if (labels_.contains(node.label)) node.label = labels_[node.label];
                 },
                 [](If&) {},
                 [&](Return& node) {
                   for (Output& output : node.outputs) output.buffer = copy(output.buffer);
                 },
                 [&](Exchange& node) {
                   for (const Buffer*& buffer : node.buffers) buffer = copy(buffer);
                 },
                 [&](Task& node) {
                   for (Task::Argument& argument : node.arguments)
                     argument.buffer = copy(argument.buffer);
                   for (Access& access : node.accesses) access.buffer = copy(access.buffer);
                 },
                 [&](Launch& node) {
                   for (Access& access : node.accesses) access.buffer = copy(access.buffer);
                 },
             },
             stmt.node);
  for (Block* block : blocks_of(stmt)) {
    for (Stmt& inner : *block) rename(inner);
  }
}

}  // namespace tilestitch::ir
