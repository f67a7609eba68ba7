#include "passes/own_buffers.h"

#include <algorithm>

#include "ir/clone.h"
#include "passes/build.h"

namespace tilestitch::passes {
namespace {

using namespace ir;

bool is_argument(const Buffer* buffer) { return buffer->storage == Buffer::Storage::Argument; }

/// Whether every iteration ends by giving the slot a temporary.
bool always_renews(const Stmt& stmt, const Buffer* slot) {
  const auto* loop = stmt.as<For>();
  const auto* rebind = loop && !loop->body.empty() ? loop->body.back().as<Rebind>() : nullptr;
  if (!rebind || !Effects::of(loop->body).exits.empty()) return false;
  const auto at = std::ranges::find(rebind->slots, slot);
  return at != rebind->slots.end() &&
         rebind->sources[at - rebind->slots.begin()]->storage == Buffer::Storage::Temporary;
}

/// Whether a copy of what the slot is given cannot be told from the memory itself.
bool copy_is_invisible(const Buffer* slot, const Stmt& stmt, const Effects& effects,
                       const Aliases& aliases) {
  BufferSet group = aliases.partners(slot);
  if (group.empty()) return true;
  const bool only_arguments = std::ranges::all_of(group, is_argument);
  const bool any_argument = std::ranges::any_of(group, is_argument);
  group.insert(slot);
  const auto updated = [&](const Buffer* buffer) { return aliases.is_updated(buffer); };
  if (effects.declared.contains(slot) || (only_arguments && always_renews(stmt, slot))) {
    return std::ranges::none_of(group, [&](const Buffer* buffer) {
      return effects.written.contains(buffer) &&
             (updated(buffer) || !effects.declared.contains(buffer));
    });
  }
  return std::ranges::none_of(group, updated) && !(any_argument && aliases.escapes(slot));
}

bool shape_is_known(const Buffer* buffer, const VarSet& in_scope) {
  return std::ranges::all_of(buffer->shape, [&](Expr length) {
    return std::ranges::all_of(length->vars, [&](const Var* var) {
      return var->kind != Var::Kind::Local || in_scope.contains(var);
    });
  });
}

void replace_by_copies(const Rebind& rebind, Writer writer) {
  std::vector<const Buffer*> sources = rebind.sources;
  for (std::size_t i = 0; i < sources.size(); ++i) {
    const auto overwritten = rebind.slots.begin() + static_cast<std::ptrdiff_t>(i);
    if (std::find(rebind.slots.begin(), overwritten, sources[i]) == overwritten) continue;
    const Buffer* saved = writer.allocate(sources[i]->name, sources[i]->dtype, sources[i]->shape);
    writer.copy(saved, sources[i]);
    sources[i] = saved;
  }
  for (std::size_t i = 0; i < sources.size(); ++i) {
    if (rebind.slots[i] != sources[i]) writer.copy(rebind.slots[i], sources[i]);
  }
}

}  // namespace

bool can_own_buffers(const Stmt& stmt, const Aliases& aliases, const VarSet& in_scope) {
  const Effects effects = Effects::of(stmt);
  bool possible = std::ranges::all_of(effects.rebound, [&](const Buffer* slot) {
    return !is_reservation(slot) && copy_is_invisible(slot, stmt, effects, aliases) &&
           (effects.declared.contains(slot) || shape_is_known(slot, in_scope));
  });
  VarSet bound = in_scope;
  for_each_stmt(stmt, [&](const Stmt& inner) {
    if (const auto* let = inner.as<Let>()) bound.insert(let->var);
    if (const auto* loop = inner.as<For>()) bound.insert(loop->var);
    if (const auto* slot = inner.as<Allocate>()) possible &= shape_is_known(slot->buffer, bound);
  });
  return possible;
}

Owned own_buffers(Function& function, const Stmt& stmt, const Aliases& aliases) {
  Owned result;
  Writer before(function, result.before, stmt.place);
  Cloner cloner(function);
  Rebind handover;
  const Effects effects = Effects::of(stmt);
  for (const Buffer* slot : effects.rebound) {
    if (effects.declared.contains(slot)) continue;
    const Buffer* own = before.allocate(slot->name, slot->dtype, slot->shape);
    if (aliases.is_live_before(slot, *label_of(stmt))) before.copy(own, slot);
    cloner.replace(slot, own);
    handover.slots.push_back(slot);
    handover.sources.push_back(own);
  }
  if (!handover.slots.empty()) before.in(result.after).add(std::move(handover));

  result.stmt = cloner.copy(stmt);
  for_each_block(*blocks_of(result.stmt)[0], [&](Block& block, bool /*in_kernel*/) {
    Block copies;
    for (Stmt& inner : block) {
      if (const auto* allocate = inner.as<Allocate>()) {
        Buffer& buffer = function.pool.edit(allocate->buffer);
        buffer.storage = Buffer::Storage::Temporary;
        buffer.layout = {};
      }
      if (const auto* rebind = inner.as<Rebind>()) {
        replace_by_copies(*rebind, Writer(function, copies, inner.place));
      } else {
        copies.push_back(std::move(inner));
      }
    }
    block = std::move(copies);
  });
  return result;
}

}  // namespace tilestitch::passes
