#include <algorithm>

#include "grad/copies.h"
#include "grad/reverse.h"
#include "ir/clone.h"

namespace tilestitch::autodiff {
namespace {

using namespace ir;

/// So that the loads of statements of one shape are equal, as they are in the builder's code.
void renumber_axes(Pool& pool, Stmt& stmt) {
  auto* compute = stmt.as<Compute>();
  if (!compute || !compute->inner.empty()) return;
  ExprMap<Expr> renamed;
  int position = 0;
  for (Axis& axis : compute->axes) {
    const Axis numbered = pool.axis(position++, axis.extent);
    if (numbered != axis) renamed[axis.var->expr] = numbered.index();
    axis = numbered;
  }
  if (!renamed.empty()) passes::substitute_in(stmt, renamed);
}

/// The reverse undoes writes, so it works on copies of all that the rest of the program sees.
Block on_copies(Function& function, const Block& backward, const BufferSet& seen, const Stmt& end) {
  BufferSet undone = outer_writes(Effects::of(backward));
  for_each_stmt(backward, [&](const Stmt& stmt) {
    if (const auto* exchange = stmt.as<Exchange>()) undone.erase(exchange->buffers[abi::kOrder]);
  });
  Block result;
  Writer writer(function, result, end.place);
  Cloner cloner(function);
  for (const Buffer* buffer : undone) {
    if (!seen.contains(buffer)) continue;
    if (is_reservation(buffer))
      refuse(end, "a function that changes and reads a list that outlives it", "use an array");
    const Buffer* copy = writer.allocate(buffer->name, buffer->dtype, buffer->shape);
    writer.copy(copy, buffer);
    cloner.replace(buffer, copy);
  }
  append(result, cloner.copy(backward));
  return result;
}

/// `seen` is what the rest of the program touches.
void check_sharing(const Effects& effects, const BufferSet& seen, const passes::Aliases& aliases,
                   const Stmt& end) {
  for (const Buffer* buffer : effects.touched()) {
    const bool is_own = effects.declared.contains(buffer);
    if (is_own && seen.contains(buffer) &&
        (effects.escaped.contains(buffer) || effects.rebound.contains(buffer))) {
      refuse(end, "a function that stores a carried array outside itself",
             "return that array, with `has_aux`");
    }
    if (is_own || !aliases.may_alias(buffer, effects.written)) continue;
    for (const Buffer* other : aliases.partners(buffer)) {
      const bool is_used = effects.read.contains(other) || effects.escaped.contains(other);
      if (is_used && !effects.declared.contains(other))
        refuse(end, "a function that writes an array which it also has by another name",
               "pass a copy");
    }
  }
}

Expr bytes_of_gradients(Pool& pool, const Region& region) {
  Expr bytes = pool.integer(0);
  for (const Buffer* gradient : region.gradients)
    bytes = bytes + product(pool, gradient->shape) * size_of(gradient->dtype);
  return bytes;
}

void expand_region(Function& function, Block& block, Block::iterator begin, Block::iterator end,
                   const Region& region) {
  const passes::Aliases aliases(function);
  const Stmt end_mark = *end;
  Block body(std::make_move_iterator(begin + 1), std::make_move_iterator(end));
  const auto position = block.erase(begin, end + 1) - block.begin();

  const Effects effects = Effects::of(body);
  BufferSet seen = Effects::of(function.body).touched();
  check_sharing(effects, seen, aliases, end_mark);
  for (const Buffer* buffer : effects.touched()) {
    if (!effects.declared.contains(buffer)) seen.insert(buffer);
  }
  for (const Buffer* gradient : region.gradients) seen.erase(gradient);

  seen.insert(region.objective);
  merge_sums(body, aliases, seen);
  Trips trips = remove_exits(function, body);
  remove_slots(function, body, aliases);
  expand_primitives(function, body, Activity(function, body, region));
  const Journals journals(function, body);
  Context context{function, Activity(function, body, region), journals, std::move(trips)};
  context.gradient_bytes = bytes_of_gradients(function.pool, region);
  Sweeps sweeps = reverse_region(context, body, region);
  write_in_place(sweeps.backward);
  append(sweeps.forward, on_copies(function, sweeps.backward, seen, end_mark));
  for_each_block(sweeps.forward, [&](Block& inner, bool /*in_kernel*/) {
    for (Stmt& stmt : inner) renumber_axes(function.pool, stmt);
  });
  block.insert(block.begin() + position, std::make_move_iterator(sweeps.forward.begin()),
               std::make_move_iterator(sweeps.forward.end()));
  for (const Buffer* input : region.inputs) use_original(block, input, aliases);
}

}  // namespace

void expand(Function& function, std::span<const Region> regions) {
  // A region ends before any that encloses it, so those find it expanded.
  for (const Region& region : regions) {
    for_each_block(function.body, [&](Block& block, bool /*in_kernel*/) {
      const auto find = [&](const Buffer* mark) {
        return std::ranges::find_if(block, [&](const Stmt& stmt) {
          return stmt.as<Allocate>() && stmt.as<Allocate>()->buffer == mark;
        });
      };
      if (const auto end = find(region.end); end != block.end())
        expand_region(function, block, find(region.begin), end, region);
    });
  }
  for_each_block(function.body, [](Block& block, bool /*in_kernel*/) {
    std::erase_if(block, [](const Stmt& stmt) { return rule_of(stmt) != nullptr; });
  });
}

bool may_write(const Function& function, const Block& statements, const Buffer* buffer) {
  const Effects effects = Effects::of(statements);
  if (!effects.escaped.contains(buffer)) return effects.written.contains(buffer);
  Function alone = function;
  alone.body = statements;
  alone.body.push_back({Return{{{.buffer = buffer}}}});
  return passes::Aliases(alone).may_alias(buffer, effects.written);
}

}  // namespace tilestitch::autodiff
