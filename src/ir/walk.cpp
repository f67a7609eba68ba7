#include "ir/walk.h"

#include <algorithm>

namespace tilestitch::ir {
namespace {

template <class BlockType, class StmtType>
std::vector<BlockType*> inner_blocks(StmtType& stmt) {
  if (auto* branch = stmt.template as<If>()) return {&branch->yes, &branch->no};
  return std::visit(
      [](auto& node) -> std::vector<BlockType*> {
        if constexpr (requires { node.body; }) return {&node.body};
        return {};
      },
      stmt.node);
}

template <class StmtType, class Visit>
void own_exprs(StmtType& stmt, const Visit& visit) {
  const auto each = [&](auto&... exprs) { ((exprs ? visit(exprs) : void()), ...); };
  const auto all = [&](auto& exprs) { std::ranges::for_each(exprs, each); };
  const auto extents = [&](auto& axes) {
    for (auto& axis : axes) visit(axis.extent);
  };
  const auto boxes = [&](auto& accesses) {
    for (auto& access : accesses) {
      for (auto& interval : access.box) each(interval.low, interval.high);
    }
  };
  if (auto* let = stmt.template as<Let>()) {
    each(let->value);
  } else if (auto* compute = stmt.template as<Compute>()) {
    extents(compute->axes);
    extents(compute->inner);
    each(compute->target);
    all(compute->operands);
  } else if (auto* check = stmt.template as<Check>()) {
    extents(check->axes);
    each(check->condition);
    all(check->values);
  } else if (auto* exchange = stmt.template as<Exchange>()) {
    all(exchange->values);
  } else if (auto* task = stmt.template as<Task>()) {
    each(task->address);
    for (auto& argument : task->arguments) each(argument.value);
    boxes(task->accesses);
  } else if (auto* loop = stmt.template as<For>()) {
    each(loop->start, loop->step, loop->count);
  } else if (auto* branch = stmt.template as<If>()) {
    each(branch->condition);
  } else if (auto* result = stmt.template as<Return>()) {
    for (auto& output : result->outputs) {
      each(output.scalar, output.offset);
      all(output.shape);
      all(output.strides);
    }
  } else if (auto* launch = stmt.template as<Launch>()) {
    each(launch->tiles, launch->cost);
    boxes(launch->accesses);
  }
}

void add_effects(Effects& effects, const Stmt& stmt) {
  for (Expr load : reads_of(stmt)) effects.read.insert(load->buffer);
  if (const auto* compute = stmt.as<Compute>()) effects.written.insert(compute->target->buffer);
  if (is_opaque(stmt)) {
    effects.has_opaque_tasks = true;
    for (const Buffer* buffer : buffers_named_by(stmt)) effects.read.insert(buffer);
    for (const Buffer* buffer : buffers_written_by(stmt)) effects.written.insert(buffer);
  }
  if (const auto* launch = stmt.as<Launch>()) {
    // The turn is the one buffer that a task may claim without touching it.
    for (const Access& access : launch->accesses) {
      if (is_turn(access.buffer)) effects.read.insert(access.buffer);
    }
  }
  if (const auto* allocate = stmt.as<Allocate>()) effects.declared.insert(allocate->buffer);
  if (const auto* exit = stmt.as<Exit>()) effects.exits.insert(exit->label);
  if (const auto* rebind = stmt.as<Rebind>()) {
    effects.rebound.insert(rebind->slots.begin(), rebind->slots.end());
    effects.escaped.insert(rebind->sources.begin(), rebind->sources.end());
  }
  if (const auto* result = stmt.as<Return>()) {
    effects.returns = true;
    for (const Output& output : result->outputs) {
      if (output.buffer) effects.escaped.insert(output.buffer);
    }
  }
  for (const Block* block : blocks_of(stmt)) {
    for (const Stmt& inner : *block) add_effects(effects, inner);
  }
  if (const auto label = label_of(stmt)) effects.exits.erase(*label);
}

}  // namespace

std::vector<Block*> blocks_of(Stmt& stmt) { return inner_blocks<Block>(stmt); }
std::vector<const Block*> blocks_of(const Stmt& stmt) { return inner_blocks<const Block>(stmt); }

std::optional<Label> label_of(const Stmt& stmt) {
  if (const auto* loop = stmt.as<For>()) return loop->label;
  if (const auto* loop = stmt.as<Loop>()) return loop->label;
  if (const auto* scope = stmt.as<Scope>()) return scope->label;
  return std::nullopt;
}

void for_each_stmt(const Stmt& stmt, const std::function<void(const Stmt&)>& visit) {
  visit(stmt);
  for (const Block* block : blocks_of(stmt)) for_each_stmt(*block, visit);
}

void for_each_stmt(const Block& block, const std::function<void(const Stmt&)>& visit) {
  for (const Stmt& stmt : block) for_each_stmt(stmt, visit);
}

void for_each_block(Block& block, const std::function<void(Block&, bool)>& visit, bool in_kernel) {
  for (Stmt& stmt : block) {
    for (Block* inner : blocks_of(stmt)) {
      for_each_block(*inner, visit, in_kernel || stmt.as<Launch>());
    }
  }
  visit(block, in_kernel);
}

void for_each_expr(Stmt& stmt, const std::function<void(Expr&)>& visit) { own_exprs(stmt, visit); }

void for_each_expr(const Stmt& stmt, const std::function<void(Expr)>& visit) {
  own_exprs(stmt, visit);
}

std::vector<Expr> reads_of(const Stmt& stmt) {
  std::vector<Expr> reads;
  const auto add = [&](Expr e) {
    for (Expr load : loads_in(e)) {
      if (std::ranges::find(reads, load) == reads.end()) reads.push_back(load);
    }
  };
  if (const auto* compute = stmt.as<Compute>()) {
    std::ranges::for_each(compute->operands, add);
    std::ranges::for_each(compute->target->args, add);
  } else if (stmt.as<Let>() || stmt.as<Check>()) {
    for_each_expr(stmt, add);
  }
  return reads;
}

std::vector<const Buffer*> buffers_named_by(const Stmt& stmt) {
  if (const auto* exchange = stmt.as<Exchange>()) return exchange->buffers;
  if (const auto* rebind = stmt.as<Rebind>()) return rebind->sources;
  std::vector<const Buffer*> buffers;
  if (const auto* task = stmt.as<Task>()) {
    for (const Access& access : task->accesses) buffers.push_back(access.buffer);
  }
  if (const auto* result = stmt.as<Return>()) {
    for (const Output& output : result->outputs) {
      if (output.buffer) buffers.push_back(output.buffer);
    }
  }
  return buffers;
}

std::vector<const Buffer*> buffers_written_by(const Stmt& stmt) {
  if (const auto* compute = stmt.as<Compute>()) return {compute->target->buffer};
  if (const auto* exchange = stmt.as<Exchange>()) {
    return {exchange->buffers[abi::kOrder], exchange->buffers[abi::kTarget]};
  }
  std::vector<const Buffer*> buffers;
  if (const auto* task = stmt.as<Task>()) {
    for (const Access& access : task->accesses) {
      if (access.write) buffers.push_back(access.buffer);
    }
  }
  return buffers;
}

std::vector<Axis> all_axes(const Stmt& stmt) {
  if (const auto* check = stmt.as<Check>()) return check->axes;
  const auto* compute = stmt.as<Compute>();
  if (!compute) return {};
  std::vector<Axis> axes = compute->axes;
  axes.insert(axes.end(), compute->inner.begin(), compute->inner.end());
  return axes;
}

bool has_loop(const Block& block) {
  bool found = false;
  for_each_stmt(block, [&](const Stmt& stmt) { found |= stmt.as<For>() || stmt.as<Loop>(); });
  return found;
}

bool has_array_operation(const Block& block) {
  bool found = false;
  for_each_stmt(block, [&](const Stmt& stmt) { found |= !all_axes(stmt).empty(); });
  return found;
}

std::vector<Expr> costly_invariants(const Stmt& loop) {
  constexpr int kLibraryCall = 100;
  constexpr std::size_t kMostHoisted = 16;
  if (has_array_operation(*blocks_of(loop)[0])) return {};
  VarSet changing;
  std::vector<Expr> found;
  ExprSet seen;
  const auto search = [&](const auto& self, Expr e) -> void {
    if (!seen.insert(e).second || found.size() == kMostHoisted) return;
    const bool divides = e->op == Op::Quotient || e->op == Op::Modulo;
    const bool is_costly = divides || (info(e->op).cost > 1 && info(e->op).cost < kLibraryCall);
    const auto changes = [&](const Var* var) { return changing.contains(var); };
    if (is_costly && !e->has_load && std::ranges::none_of(e->vars, changes))
      return found.push_back(e);
    for (const Expr arg : e->args) self(self, arg);
  };
  for_each_stmt(loop, [&](const Stmt& stmt) {
    if (const auto* let = stmt.as<Let>()) changing.insert(let->var);
    if (const auto* counted = stmt.as<For>()) changing.insert(counted->var);
    for_each_expr(stmt, [&](Expr e) { search(search, e); });
  });
  return found;
}

Effects Effects::of(const Stmt& stmt) {
  Effects effects;
  add_effects(effects, stmt);
  return effects;
}

Effects Effects::of(const Block& block) {
  Effects effects;
  for (const Stmt& stmt : block) add_effects(effects, stmt);
  return effects;
}

BufferSet Effects::touched() const {
  BufferSet all = read;
  for (const BufferSet* set : {&written, &rebound, &escaped}) all.insert(set->begin(), set->end());
  return all;
}

VarSet vars_of(const Stmt& stmt) {
  VarSet vars;
  const auto add = [&](Expr e) { vars.insert(e->vars.begin(), e->vars.end()); };
  for_each_expr(stmt, [&](Expr e) {
    add(e);
    for (Expr load : loads_in(e)) std::ranges::for_each(load->buffer->shape, add);
  });
  if (const auto* allocate = stmt.as<Allocate>();
      allocate && allocate->buffer->storage != Buffer::Storage::Slot) {
    std::ranges::for_each(allocate->buffer->shape, add);
  }
  if (const auto* loop = stmt.as<For>(); loop && loop->var->low && loop->var->high) {
    add(loop->var->low);
    add(loop->var->high);
  }
  return vars;
}

}  // namespace tilestitch::ir
