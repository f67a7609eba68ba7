// Fusion by tiles: consecutive operations that can run one tile after another in one kernel.
#pragma once

#include <vector>

#include "ir/walk.h"
#include "passes/aliases.h"
#include "passes/passes.h"

namespace tilestitch::passes {

/// The axes along which a Compute or a Check may be cut, outermost first.
std::vector<ir::Axis> parallel_axes(const ir::Stmt& stmt);

bool is_matmul(const ir::Stmt& stmt);

/// The members share their first `depth` parallel axes: at different points of those, no member
/// touches what another writes. A group of depth 0 is one task.
class Group {
 public:
  Group(const Aliases& aliases, const Target& target) : aliases_(aliases), target_(target) {}

  /// Adds an operation if that is right and worth while. An empty group takes any.
  bool try_add(const ir::Stmt& stmt);
  /// Why `try_add` last refused.
  std::string_view refusal() const { return refusal_; }
  /// Whether a later statement of the control program may run before the whole group.
  bool may_precede(const ir::Stmt& stmt) const;
  void clear();

  const ir::Block& members() const { return members_; }
  std::size_t depth() const { return depth_; }
  /// The work of all members, were the first shared axes of the given lengths.
  ir::Expr work(const std::vector<ir::Expr>& lengths) const;

 private:
  bool refuse(std::string_view why) {
    refusal_ = why;
    return false;
  }
  std::size_t aligned_depth(const ir::Stmt& earlier, const ir::Stmt& later, bool& related) const;
  bool keeps_enough_tasks(const ir::Stmt& stmt, std::size_t depth) const;

  const Aliases& aliases_;
  const Target& target_;
  ir::Block members_;
  ir::BufferSet written_;
  std::size_t depth_ = 0;
  std::string_view refusal_;
};

}  // namespace tilestitch::passes
