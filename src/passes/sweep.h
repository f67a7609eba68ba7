// A sweep is a set of neighbouring statements that pass along one long axis of one array. Each task
// runs them all on a part of the axis, so the array crosses the memory bus once.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "passes/cutting.h"

namespace tilestitch::passes {

struct Sweep {
  enum class Role : std::uint8_t {
    /// A statement of the control program that can go first.
    Before,
    /// A member whose results lie along the axis.
    Along,
    /// A member that reduces the axis. Each task makes a partial result.
    Cut,
    /// A Cut that adds squared distances from a mean that an earlier Cut finds.
    Centred,
    /// A Cut that is the same as an earlier one.
    Repeated,
    /// It waits until the partial results are combined.
    After,
  };

  struct Step {
    const ir::Stmt* stmt;
    Role role;
    ir::Axis axis = {};     ///< Of a member.
    std::size_t model = 0;  ///< The earlier step that a Centred or a Repeated one builds on.

    bool is_member() const { return role != Role::Before && role != Role::After; }
    const ir::Compute& compute() const { return *stmt->as<ir::Compute>(); }
  };

  /// Consecutive statements. The first and the last are members.
  std::vector<Step> steps;
  /// A second axis that all members have, and at different points of which they are independent.
  std::optional<ir::Axis> rows;

  /// Whether some members reduce each step along the axis, and others reduce across the steps.
  bool is_mixed() const;
};

/// The longest sweep that starts with `block[first]` and runs along one of its axes. A reduction or
/// a product is a member Along only if `mixed`.
Sweep find_sweep(const ir::Block& block, std::size_t first, const ir::Axis& axis, bool mixed,
                 const Cutting& cutting);

/// Appends the kernel to `before`, and to `after` the statements that combine its partial results
/// and those that are After. Of the buffers that only members touch, those that can become scratch
/// do, and are returned.
ir::BufferSet write_sweep(const Sweep& sweep, const ir::BufferSet& own, const Cutting& cutting,
                          ir::Block& before, ir::Block& after);

/// The elements that a statement reads or writes at all of its points, each at one.
std::vector<ir::Expr> streams_of(const ir::Stmt& stmt);

/// The bytes that the members among `steps` stream at each step along the axis.
ir::Expr bytes_per_step(std::span<const Sweep::Step> steps);

}  // namespace tilestitch::passes
