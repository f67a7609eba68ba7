#include "grad/copies.h"

#include <algorithm>

namespace tilestitch::autodiff {
namespace {

using namespace ir;

const Compute* map_of(const Stmt& stmt) {
  const auto* compute = stmt.as<Compute>();
  return compute && compute->kind == Compute::Kind::Map ? compute : nullptr;
}

/// For each buffer, the statements of a block that read or write it, at any depth.
BufferMap<std::vector<std::size_t>> touches_in(const Block& block) {
  BufferMap<std::vector<std::size_t>> touches;
  for (std::size_t k = 0; k < block.size(); ++k) {
    for (const Buffer* buffer : Effects::of(block[k]).touched()) touches[buffer].push_back(k);
  }
  return touches;
}

/// A copy pairs each element of the buffer of `whole` with one of `other`. Gives that of `load`.
Expr counterpart(Expr load, Expr whole, Expr other) {
  ExprMap<Expr> point;
  for (std::size_t dim = 0; dim < load->args.size(); ++dim) {
    if (whole->args[dim]->op == Op::Var) point[whole->args[dim]] = load->args[dim];
  }
  return substitute(other, point);
}

void erase_all(Block& block, const std::vector<bool>& gone) {
  Block kept;
  for (std::size_t k = 0; k < block.size(); ++k) {
    if (!gone[k]) kept.push_back(std::move(block[k]));
  }
  block = std::move(kept);
}

/// If a loop adds to each row of a buffer once, makes it store instead.
bool store_rows(For& loop, const Buffer* buffer) {
  const std::vector<std::size_t> touches = touches_in(loop.body)[buffer];
  if (touches.size() != 1 || !map_of(loop.body[touches[0]]) || buffer->shape.empty()) return false;
  Compute& add = *loop.body[touches[0]].as<Compute>();
  const Expr term = accumulated_term(add);
  if (!term || add.target->buffer != buffer) return false;
  const Expr row = add.target->args[0];
  const Expr at = loop.var->expr;
  const bool visits_all = loop.start.is(0) && loop.step.is(1) && loop.count == buffer->shape[0] &&
                          (row == at || row == loop.count - 1 - at);
  Axes axes = add.axes;
  axes.push_back(row->pool->axis(kMaxRank, loop.count));
  Exprs index = add.target->args;
  index[0] = axes.back().index();
  if (!visits_all || !is_whole(row->pool->load(buffer, index), axes)) return false;
  add.operands[0] = term;
  return true;
}

void skip_zeros(Block& block) {
  std::vector<bool> gone(block.size());
  for (const auto& [buffer, touches] : touches_in(block)) {
    const Compute* first = map_of(block[touches[0]]);
    if (touches.size() < 2 || !first || first->target->buffer != buffer || !covers_target(*first) ||
        first->operands[0] != like(first->target, 0)) {
      continue;
    }
    auto* loop = block[touches[1]].as<For>();
    gone[touches[0]] = loop && Effects::of(loop->body).exits.empty() && store_rows(*loop, buffer);
  }
  erase_all(block, gone);
}

/// A sum or a product that is only copied is made where it is copied to.
void skip_temporaries(Block& block) {
  const auto touches = touches_in(block);
  std::vector<bool> gone(block.size());
  for (std::size_t k = 0; k < block.size(); ++k) {
    const auto* made = block[k].as<Allocate>();
    const auto found = made ? touches.find(made->buffer) : touches.end();
    if (found == touches.end() || found->second.size() != 2) continue;
    const std::size_t from = found->second[0];
    const std::size_t to = found->second[1];
    auto* maker = block[from].as<Compute>();
    const Compute* copy = map_of(block[to]);
    if (gone[from] || gone[to] || !maker || maker->inner.empty() || !copy ||
        maker->target->buffer != made->buffer || !covers_target(*maker)) {
      continue;
    }
    const Expr source = copy->operands[0];
    const Block between(block.begin() + from, block.begin() + to);
    const Effects effects = Effects::of(between);
    const Buffer* place = copy->target->buffer;
    if (source->op != Op::Load || source->buffer != made->buffer || !is_whole(source, copy->axes) ||
        !passes::is_strided_load(copy->target, copy->axes) || reads_of(block[to]).size() > 1 ||
        effects.touched().contains(place) || effects.declared.contains(place) ||
        uses_any(copy->target, bound_in(between))) {
      continue;
    }
    maker->target = counterpart(maker->target, source, copy->target);
    gone[k] = gone[to] = true;
  }
  erase_all(block, gone);
}

}  // namespace

void use_original(Block& block, const Buffer* input, const passes::Aliases& aliases) {
  const std::vector<std::size_t> touches = touches_in(block)[input];
  const Compute* first = touches.empty() ? nullptr : map_of(block[touches[0]]);
  if (!first || input->shape.empty() || first->operands[0]->op != Op::Load) return;
  const Compute copy = *first;
  const Expr original = copy.operands[0];
  const Compute* last = touches.size() > 1 ? map_of(block[touches.back()]) : nullptr;
  const bool is_copied_back = last && last->target == original && last->operands[0] == copy.target;

  // Other arguments may be copies of the same array, which nothing writes then.
  const Block uses(block.begin() + touches[0] + 1,
                   block.begin() + touches.back() + !is_copied_back);
  const Effects effects = Effects::of(uses);
  bool is_named = false;
  for_each_stmt(uses, [&](const Stmt& stmt) {
    is_named |= std::ranges::count(buffers_named_by(stmt), input) > 0;
  });
  if (is_named || !passes::is_strided_load(original, copy.axes) ||
      (effects.written.contains(input) && !is_copied_back) ||
      aliases.may_alias(original->buffer, is_copied_back ? effects.touched() : effects.written)) {
    return;
  }
  for_each_block(block, [&](Block& inner, bool /*in_kernel*/) {
    for (Stmt& stmt : inner) {
      redirect(stmt, [&](Expr load) {
        return load->buffer == input ? counterpart(load, copy.target, original) : load;
      });
    }
  });
  if (is_copied_back) block.erase(block.begin() + touches.back());
  block.erase(block.begin() + touches[0]);
}

void write_in_place(Block& backward) {
  skip_zeros(backward);
  for_each_block(backward, [](Block& block, bool /*in_kernel*/) { skip_temporaries(block); });
}

}  // namespace tilestitch::autodiff
