#include "grad/loop_order.h"

#include <algorithm>

#include "grad/saving.h"
#include "passes/footprint.h"

namespace tilestitch::autodiff {
namespace {

using namespace ir;

struct Touch {
  Expr element;  ///< Null if the IR does not show it.
  std::vector<const For*> loops;
  const Stmt* stmt;
  bool writes;
};

void find_touches(const Stmt& stmt, const Buffer* buffer, std::vector<const For*> loops,
                  std::vector<Touch>& touches) {
  for (Expr load : reads_of(stmt)) {
    if (load->buffer == buffer) touches.push_back({load, loops, &stmt, false});
  }
  if (const auto* compute = stmt.as<Compute>(); compute && compute->target->buffer == buffer)
    touches.push_back({compute->target, loops, &stmt, true});
  if (std::ranges::count(buffers_named_by(stmt), buffer) > 0)
    touches.push_back({{}, loops, &stmt, true});
  if (label_of(stmt)) loops.push_back(stmt.as<For>());
  for (const Block* block : blocks_of(stmt)) {
    for (const Stmt& inner : *block) find_touches(inner, buffer, loops, touches);
  }
}

/// Whether an index is `var` plus something that neither `bound` nor an axis changes.
bool follows(Expr index, const Var* var, const VarSet& bound) {
  const Expr rest = index - var->expr;
  return !rest->has_load && std::ranges::none_of(rest->vars, [&](const Var* other) {
    return other == var || other->kind == Var::Kind::Axis || bound.contains(other);
  });
}

}  // namespace

bool reads_only_final_values(const Stmt& loop, const Buffer* buffer) {
  std::vector<Touch> touches;
  find_touches(loop, buffer, {}, touches);
  if (is_reservation(buffer) || std::ranges::count(touches, true, &Touch::writes) != 1)
    return false;
  const Touch& write = *std::ranges::find(touches, true, &Touch::writes);
  if (!write.element || write.stmt->as<Compute>()->kind != Compute::Kind::Map) return false;

  // Each loop around the write moves it along an axis of its own.
  const Exprs& place = write.element->args;
  const VarSet bound = bound_in({loop});
  std::vector<std::size_t> dims;
  for (const For* around : write.loops) {
    if (!around || around->step->range.low <= 0) return false;
    const auto found =
        std::ranges::find_if(place, [&](Expr at) { return follows(at, around->var, bound); });
    if (found == place.end()) return false;
    dims.push_back(found - place.begin());
  }
  return std::ranges::all_of(touches, [&](const Touch& touch) {
    for (std::size_t level = 0; !touch.writes && level < dims.size(); ++level) {
      if (level >= touch.loops.size() || touch.loops[level] != write.loops[level]) return false;
      const Expr at = touch.element->args[dims[level]];
      if (at != place[dims[level]]) return below(at, place[dims[level]]).is(1);
    }
    return touch.writes;
  });
}

bool spares_what_is_read(const Stmt& loop, const Block& reverse, const Buffer* buffer) {
  if (buffer->shape.empty() || Effects::of(reverse).written.contains(buffer)) return false;
  const auto read = boxes_in(reverse, buffer, false);
  return std::ranges::all_of(boxes_in({loop}, buffer, true), [&](const auto& write) {
    return std::ranges::none_of(read, [&](const auto& box) {
      return std::ranges::equal(box, write, std::not_fn(passes::are_apart));
    });
  });
}

bool iterations_commute(const Block& body, const Var* var) {
  const VarSet bound = bound_in(body);
  return std::ranges::all_of(outer_writes(Effects::of(body)), [&](const Buffer* buffer) {
    std::vector<Touch> touches;
    for (const Stmt& stmt : body) find_touches(stmt, buffer, {}, touches);
    if (!std::ranges::all_of(touches, [](const Touch& touch) { return bool(touch.element); }))
      return false;
    for (std::size_t dim = 0; dim < buffer->shape.size(); ++dim) {
      const Expr at = touches[0].element->args[dim];
      const auto is_there = [&](const Touch& touch) { return touch.element->args[dim] == at; };
      if (follows(at, var, bound) && std::ranges::all_of(touches, is_there)) return true;
    }
    return std::ranges::all_of(touches, [&](const Touch& touch) {
      const auto* compute = touch.stmt->as<Compute>();
      return compute && compute->target == touch.element && accumulated_term(*compute);
    });
  });
}

}  // namespace tilestitch::autodiff
