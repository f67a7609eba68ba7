#include "passes/verdict.h"

#include <algorithm>

#include "passes/footprint.h"
#include "passes/loop_facts.h"
#include "passes/scalar_nests.h"

namespace tilestitch::passes {
namespace {

using namespace ir;

/// A part's sum of terms no larger than this overflows only if the whole sum does, in practice.
constexpr double kSmallTerm = 0x1p32;

std::string quoted(const Buffer* buffer) {
  return buffer->name.empty() ? "a temporary" : "`" + buffer->name + "`";
}

/// The arrays with a write that does not move, or a read that moves otherwise than a write. This
/// guess affects speed alone: the stitcher orders whatever does conflict.
BufferSet crossed_arrays(const For& loop, const Aliases& aliases) {
  // The control program reads nothing for each iteration of a loop of scalars.
  const bool is_scalar = !has_array_operation(loop.body);
  Readable readable = Readable::of(loop.body, loop.var, aliases);
  if (is_scalar)
    std::erase_if(readable.vars, [&](const Var* var) { return readable.varying.contains(var); });
  const std::vector<Access> accesses = accesses_of(loop.body, aliases, readable.vars);
  const auto moves = [&](const Interval& x) {
    return readable.varies(x.low) || readable.varies(x.high);
  };
  BufferSet crossed;
  for (const Access& write : accesses) {
    bool is_own = !write.write || is_cell(write.buffer, aliases);
    for (std::size_t axis = 0; axis < write.box.size(); ++axis) {
      const auto crosses = [&](const Access& read) {
        if (read.write || read.buffer != write.buffer) return false;
        const Interval& place = read.box[axis];
        const bool is_anywhere = is_scalar && (!place.low || !place.high);
        return (moves(place) || is_anywhere) && place != write.box[axis];
      };
      is_own |= moves(write.box[axis]) && std::ranges::none_of(accesses, crosses);
    }
    if (!is_own) crossed.insert(write.buffer);
  }
  return crossed;
}

/// Whether a short loop of array operations reads all that it has written so far, as the step of a
/// blocked solver does. Its chunks could only run one after another.
bool builds_on_its_block(const For& loop, const Aliases& aliases) {
  constexpr i64 kLongestBlock = 256;
  if (loop.count->range.high > kLongestBlock || !has_array_operation(loop.body)) return false;
  const std::vector<Access> accesses = accesses_of(loop.body, aliases);
  const auto grows = [&](const Interval& x) {
    return x.low && x.high && !uses(x.low, loop.var) && uses(x.high, loop.var);
  };
  for (const Access& write : accesses) {
    for (std::size_t axis = 0; write.write && axis < write.box.size(); ++axis) {
      const Interval& place = write.box[axis];
      const auto follows = [&](const Access& read) {
        return read.buffer == write.buffer && grows(read.box[axis]);
      };
      if (place.low && place.low == place.high && uses(place.low, loop.var) &&
          std::ranges::any_of(accesses, follows)) {
        return true;
      }
    }
  }
  return false;
}

std::string describe_conflict(const Conflict& conflict) {
  if (conflict.written->buffer != conflict.other->buffer) {
    return quoted(conflict.written->buffer) + " may be " + quoted(conflict.other->buffer);
  }
  std::string distances;
  for (std::size_t axis = 0; axis < conflict.written->args.size(); ++axis) {
    const auto distance = (conflict.other->args[axis] - conflict.written->args[axis]).constant();
    if (!distance || conflict.written == conflict.other) {
      return "an iteration may write an element of " + quoted(conflict.written->buffer) +
             " that another uses";
    }
    distances += (axis == 0 ? "" : ", ") + std::to_string(*distance);
  }
  return "it writes " + quoted(conflict.written->buffer) + ", and uses the element [" + distances +
         "] from there";
}

/// Why its scalars, slots or exits keep it in one task; or nothing.
std::string carried_obstacle(const Effects& effects, const CarriedScalars& scalars) {
  for (const Buffer* slot : effects.rebound) {
    if (!effects.declared.contains(slot)) return "it carries the array " + quoted(slot);
  }
  if (scalars.other) return "it carries " + quoted(scalars.other) + ", which is no reduction";
  for (const Reduction& reduction : scalars.reductions) {
    if (reduction.check && reduction.largest_term > kSmallTerm) {
      return "each step of the Python int " + quoted(reduction.cells[0]) +
             " is checked for overflow";
    }
  }
  return "";
}

}  // namespace

Verdict Verdict::of(const Stmt& stmt, const Aliases& aliases) {
  const For* loop = stmt.as<For>();
  if (!loop) return {.obstacle = "it is a `while` loop", .is_one_task = true};
  const Effects effects = Effects::of(loop->body);
  CarriedScalars scalars = CarriedScalars::of(stmt, aliases);
  Verdict verdict{.obstacle = carried_obstacle(effects, scalars), .is_one_task = true};
  if (!verdict.obstacle.empty()) return verdict;
  verdict.reductions = std::move(scalars.reductions);

  std::vector<Conflict> conflicts = conflicts_of(stmt, aliases);
  const bool is_proved = conflicts.empty();
  const BufferSet crossed = is_proved ? BufferSet() : crossed_arrays(*loop, aliases);
  // A copy of a whole array is no way to add to one element of it.
  const VarSet changing = bound_by(stmt);
  const auto moves = [&](Expr element) { return uses_any(element, changing); };
  for (const Conflict& conflict : conflicts) {
    const Buffer* array = conflict.written->buffer;
    const bool is_shared = conflict.apart_if.is(0) && moves(conflict.written) &&
                           (crossed.contains(array) || !has_array_operation(loop->body));
    if (is_shared && aliases.partners(array).empty() && !verdict.accumulated.contains(array) &&
        only_accumulates(loop->body, array)) {
      verdict.accumulated.insert(array);
    }
  }
  std::erase_if(conflicts, [&](const Conflict& conflict) {
    const Buffer* array = conflict.written->buffer;
    return verdict.accumulated.contains(array) || !crossed.contains(array);
  });

  const bool leaves = !effects.exits.empty() || effects.returns;
  verdict.is_one_task = leaves || !verdict.reductions.empty();
  if (!conflicts.empty()) {
    verdict.obstacle = describe_conflict(conflicts[0]);
    verdict.is_one_task |= builds_on_its_block(*loop, aliases);
    const auto skew =
        leaves || has_array_operation(loop->body) ? std::nullopt : skew_of(stmt, aliases);
    if (skew) verdict.kind = Kind::Wavefront;
    verdict.skew = skew.value_or(0);
  } else if (leaves) {
    verdict.kind = Kind::Search;
  } else if (!verdict.accumulated.empty()) {
    verdict.kind = Kind::Scatter;
  } else if (!verdict.reductions.empty()) {
    verdict.kind = Kind::Reduction;
  } else {
    verdict.kind = is_proved ? Kind::Parallel : Kind::Irregular;
  }
  return verdict;
}

std::string Verdict::describe() const {
  std::string names;
  const auto list = [&](const Buffer* buffer) {
    names += (names.empty() ? "" : ", ") + quoted(buffer);
  };
  std::ranges::for_each(accumulated, list);
  for (const Reduction& reduction : reductions) std::ranges::for_each(reduction.cells, list);
  switch (kind) {
    case Kind::Parallel: return "parallel";
    case Kind::Irregular: return "parallel, as far as the places that it writes turn out to differ";
    case Kind::Reduction: return "a reduction into " + names;
    case Kind::Scatter: return "an accumulating scatter into " + names;
    case Kind::Search: return "a search, which any iteration may end";
    case Kind::Wavefront: return "a wavefront: " + obstacle;
    case Kind::Sequential: break;
  }
  return "sequential: " + obstacle;
}

}  // namespace tilestitch::passes
