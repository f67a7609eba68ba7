#include "grad/activity.h"

#include <algorithm>

namespace tilestitch::autodiff {
namespace {

using namespace ir;
using Values = std::vector<const void*>;

constexpr const char* kGiveARule =
    "pass its inputs to a function with a `custom_gradient`, or through `stop_gradient`";

/// What one statement makes from what.
struct Flow {
  const Stmt* stmt;
  Values made, from;
  Values bits;  ///< Those of `from` that it takes apart, or hands to other code.
  bool has_kink = false;

  void read(Expr e, bool as_bits, ExprSet& seen) {
    if (!seen.insert(e).second) return;
    if (e->op == Op::Load || e->op == Op::Var) {
      from.push_back(e->var ? static_cast<const void*>(e->var) : e->buffer);
      if (as_bits) bits.push_back(from.back());
      return;
    }
    ExprSet fresh;
    const bool splits = e->op == Op::Bitcast && !as_bits;
    for (std::size_t i = 0; i < e->args.size(); ++i) {
      if (passes_change(e, i)) read(e->args[i], as_bits || splits, splits ? fresh : seen);
    }
  }
  void read(Expr e) {
    ExprSet seen;
    read(e, false, seen);
    has_kink |= autodiff::has_kink(e);
  }
};

Flow flow_of_rule(const Stmt& stmt) {
  Flow flow{&stmt};
  BufferSet named;
  for (const Stmt& inner : *rule_of(stmt)) {
    const auto* copy = inner.as<Compute>();
    const Buffer* target = copy ? copy->target->buffer : nullptr;
    if (copy && target->name == kCotangent) flow.made.push_back(copy->operands[0]->buffer);
    if (copy && target->name == kGradient && named.insert(target).second)
      flow.from.push_back(copy->operands[0]->buffer);
  }
  return flow;
}

void add_flows(const Block& block, std::vector<Flow>& flows) {
  for (const Stmt& stmt : block) {
    Flow flow{&stmt};
    if (rule_of(stmt)) {
      flows.push_back(flow_of_rule(stmt));
      continue;
    }
    if (const auto* let = stmt.as<Let>()) {
      flow.made = {let->var};
      flow.read(let->value);
    } else if (const auto* compute = stmt.as<Compute>()) {
      const bool is_silent = is_call(stmt) && !compute->returns;
      if (is_silent || compute->kind == Compute::Kind::ArgSort ||
          compute->target->buffer->name == kStopped) {
        continue;
      }
      flow.made = {compute->target->buffer};
      for (Expr operand : compute->operands) flow.read(operand);
    } else if (const auto* exchange = stmt.as<Exchange>()) {
      flow.made = {exchange->buffers[abi::kTarget]};
      flow.from = {exchange->buffers[abi::kSource]};
    } else if (const auto* task = stmt.as<Task>()) {
      for (const auto& [buffer, write, box] : task->accesses) {
        if (is_turn(buffer)) continue;
        flow.from.push_back(buffer);
        if (write) flow.made.push_back(buffer);
      }
      for (const Task::Argument& argument : task->arguments) flow.read(argument.value);
    }
    if (!flow.made.empty()) flows.push_back(std::move(flow));
    for (const Block* inner : blocks_of(stmt)) add_flows(*inner, flows);
  }
}

bool any_in(const Values& values, const std::unordered_set<const void*>& set) {
  return std::ranges::any_of(values, [&](const void* value) { return set.contains(value); });
}

/// Adds to `set` all that lies downstream of it, or upstream.
void spread(std::unordered_set<const void*>& set, const std::vector<Flow>& flows, bool downstream) {
  for (std::size_t known = 0; known != set.size();) {
    known = set.size();
    for (std::size_t i = 0; i < flows.size(); ++i) {
      const Flow& flow = flows[downstream ? i : flows.size() - 1 - i];
      const Values& next = downstream ? flow.made : flow.from;
      if (any_in(downstream ? flow.from : flow.made, set)) set.insert(next.begin(), next.end());
    }
  }
}

void require_derivative(const Function& function, const Stmt& stmt) {
  const auto* compute = stmt.as<Compute>();
  if (is_call(stmt)) refuse(stmt, "a native function", kGiveARule);
  if (const auto* task = stmt.as<Task>())
    refuse(stmt, "the native function " + task->name, kGiveARule);
  if (compute && compute->is_fourier()) refuse(stmt, "a Fourier transform", kGiveARule);
  if (compute && compute->target->buffer->name.starts_with(kRefused))
    refuse(stmt, compute->target->buffer->name.substr(kRefused.size()), kGiveARule);
  if (const auto* exchange = stmt.as<Exchange>()) {
    const dist::Site& site = function.signature.sites[exchange->site];
    if (site.kind != dist::Site::Kind::AllReduce)
      refuse(stmt, std::string(site.name()), kGiveARule);
    if (site.combine != dist::Combine::Sum || is_half(site.dtype))
      refuse(stmt, "an all_reduce that is not a sum of float32 or float64", kGiveARule);
  }
}

}  // namespace

bool passes_change(Expr e, std::size_t operand) {
  if (e->dtype == DType::Bool || e->args[operand]->dtype == DType::Bool) return false;
  if (e->op == Op::Cast) return is_float(e->dtype) || !is_float(e->args[0]->dtype);
  const bool is_step = (e->op >= Op::Floor && e->op <= Op::Trunc) || e->op == Op::FloorDivide;
  return !is_step || !is_float(e->dtype);
}

bool has_kink(Expr e) {
  bool found = false;
  for_each_node(e, [&](Expr node) {
    found |= is_float(node->dtype) && (node->op == Op::Where || node->op == Op::Sqrt);
  });
  return found;
}

Activity::Activity(const Function& function, const Block& block, const Region& region)
    : varied_(region.inputs.begin(), region.inputs.end()), useful_{region.objective} {
  std::vector<Flow> flows;
  add_flows(block, flows);
  for (const Flow& flow : flows) {
    if (flow.has_kink) fragile_.insert(flow.from.begin(), flow.from.end());
  }
  spread(varied_, flows, true);
  spread(useful_, flows, false);
  spread(fragile_, flows, false);

  for (const Flow& flow : flows) {
    if (!any_in(flow.from, varied_) || !any_in(flow.made, useful_)) continue;
    const Stmt& stmt = *flow.stmt;
    require_derivative(function, stmt);
    if (any_in(flow.bits, varied_)) refuse(stmt, "the bits of a number", kGiveARule);
  }
}

bool Activity::has(Expr leaf) const {
  return is_float(leaf->dtype) && (leaf->op == Op::Load ? has(leaf->buffer) : has(leaf->var));
}

void Activity::treat_alike(const Buffer* added, const Buffer* model) {
  for (auto* set : {&varied_, &useful_, &fragile_}) {
    if (set->contains(model)) set->insert(added);
  }
}

}  // namespace tilestitch::autodiff
