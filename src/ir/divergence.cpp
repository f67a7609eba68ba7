#include "ir/divergence.h"

#include <algorithm>

namespace tilestitch::ir {
namespace {

Expr necessary_for(Expr e) {
  if (e->op == Op::And) return necessary_for(e->args[0]);
  if (e->op == Op::Invert && e->args[0]->op == Op::Or)
    return necessary_for(negation(e->args[0]->args[0]));
  return e->op == Op::Or ? either(necessary_for(e->args[0]), necessary_for(e->args[1])) : e;
}

}  // namespace

Divergence::Divergence(const For& loop, const std::vector<const Buffer*>& partials)
    : loop_(loop), varying_{loop.var}, private_(partials.begin(), partials.end()) {
  strides_[loop.var->expr] = loop.step;
  for (const Buffer* partial : partials) declared_[partial] = 0;
  find_confined(loop.body);
  const auto found = [&] { return varying_.size() + private_.size() + divergent_.size(); };
  for (std::size_t known = 0; known != found();) {
    known = found();
    visit(loop.body);
  }
}

void Divergence::find_confined(const Block& block) {
  BufferMap<std::vector<const Stmt*>> readers;
  for (const Stmt& stmt : block) {
    if (const auto* allocate = stmt.as<Allocate>()) readers[allocate->buffer] = {};
    for (const Buffer* buffer : Effects::of(stmt).read) {
      if (readers.contains(buffer)) readers[buffer].push_back(&stmt);
    }
    if (const auto label = label_of(stmt)) inner_labels_.insert(*label);
    for (const Block* inner : blocks_of(stmt)) find_confined(*inner);
  }
  for (const auto& [buffer, stmts] : readers) {
    if (stmts.size() == 1 && label_of(*stmts[0])) confined_[buffer] = stmts[0];
  }
}

bool Divergence::varies(Expr e) const {
  return std::ranges::any_of(e->vars, [&](const Var* var) { return varying_.contains(var); }) ||
         std::ranges::any_of(loads_in(e), [&](Expr load) { return is_private(load->buffer); });
}

std::optional<Expr> Divergence::stride(Expr e) const {
  Expr total = e->pool->integer(0);
  if (!varies(e)) return total;
  if (e->has_load) return std::nullopt;
  for (const Var* var : e->vars) {
    if (!varying_.contains(var)) continue;
    const auto own = strides_.find(var->expr);
    const auto factor = slope(e, var);
    if (own == strides_.end() || !factor || varies(*factor)) return std::nullopt;
    total = total + *factor * own->second;
  }
  return total;
}

bool Divergence::leaves(const Block& block) const {
  const auto* exit = block.empty() ? nullptr : block.back().as<Exit>();
  return exit && !inner_labels_.contains(exit->label);
}

void Divergence::visit(const Block& block) {
  if (leaves(block)) return;
  for (const Stmt& stmt : block) visit(stmt);
}

void Divergence::visit(const Stmt& stmt) {
  if (const auto* allocate = stmt.as<Allocate>()) {
    declared_[allocate->buffer] = regions_.size();
    if (!allocate->buffer->shape.empty()) private_.insert(allocate->buffer);
  } else if (const auto* let = stmt.as<Let>(); let && varies(let->value)) {
    varying_.insert(let->var);
  } else if (stmt.as<Compute>()) {
    visit_store(stmt);
  } else if (const auto* branch = stmt.as<If>()) {
    const bool splits = varies(branch->condition);
    if (splits) regions_.push_back(&stmt);
    visit(branch->yes);
    visit(branch->no);
    if (splits) regions_.pop_back();
  } else if (const auto* exit = stmt.as<Exit>()) {
    const auto target =
        std::ranges::find(labels_, exit->label, &std::pair<Label, std::size_t>::first);
    if (target->second == regions_.size()) return;
    for (auto left = target; left != labels_.end(); ++left) divergent_.insert(left->first);
  } else if (const auto label = label_of(stmt)) {
    visit_labelled(stmt, *label);
  }
}

void Divergence::visit_store(const Stmt& stmt) {
  const Compute& store = *stmt.as<Compute>();
  const Buffer* buffer = store.target->buffer;
  const auto depth = declared_.find(buffer);
  if (depth == declared_.end()) return;
  // A lane that has left the only statement that reads a scalar no longer cares what that holds.
  const bool is_unseen = regions_.size() == depth->second + 1 && confined_.contains(buffer) &&
                         confined_.at(buffer) == regions_.back();
  if (regions_.size() > depth->second && !is_unseen) masked_.insert(&stmt);
  if (needs_mask(stmt) || varies(store.operands[0])) private_.insert(buffer);
}

void Divergence::visit_labelled(const Stmt& stmt, Label label) {
  if (const auto* inner = stmt.as<For>()) {
    if (varies(inner->count)) divergent_.insert(label);
    if (varies(inner->start) || varies(inner->step)) {
      varying_.insert(inner->var);
      strides_.erase(inner->var->expr);
      const auto apart = varies(inner->step) ? std::nullopt : stride(inner->start);
      if (apart) strides_[inner->var->expr] = *apart;
    }
  }
  const bool splits = diverges(label);
  labels_.emplace_back(label, regions_.size());
  if (splits) regions_.push_back(&stmt);
  visit(*blocks_of(stmt)[0]);
  if (splits) regions_.pop_back();
  labels_.pop_back();
}

int Divergence::bytes_of(Expr e, ExprSet& seen) const {
  if (!seen.insert(e).second) return 1;
  int widest = is_half(e->dtype) ? 4 : size_of(e->dtype);
  if (!varies(e)) return widest;
  if (e->op == Op::Load) {
    const Expr offset = offset_of(e);
    const bool is_spaced = is_private(e->buffer) ? !varies(offset) : stride(offset).has_value();
    return is_spaced ? widest : size_of(DType::Int64);
  }
  for (Expr arg : e->args) widest = std::max(widest, bytes_of(arg, seen));
  return widest;
}

int Divergence::element_bytes() const {
  int widest = 1;
  ExprSet seen;
  const auto walk = [&](const auto& self, const Block& block) -> void {
    if (leaves(block)) return;
    for (const Stmt& stmt : block) {
      const auto* inner = stmt.as<For>();
      const auto* store = stmt.as<Compute>();
      if (store && store->kind == Compute::Kind::Scatter) widest = size_of(DType::Int64);
      for_each_expr(stmt, [&](Expr e) {
        const bool is_address = inner && e == inner->start && e != inner->count && stride(e);
        if (varies(e) && !is_address) widest = std::max(widest, bytes_of(e, seen));
      });
      for (const Block* body : blocks_of(stmt)) self(self, *body);
    }
  };
  walk(walk, loop_.body);
  return widest;
}

Expr suspicion_of(Expr condition) { return necessary_for(negation(condition)); }

}  // namespace tilestitch::ir
