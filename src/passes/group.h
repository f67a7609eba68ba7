// Fusion by tiles: consecutive operations that can run one tile after another in one kernel.
#pragma once

#include <functional>
#include <vector>

#include "ir/walk.h"
#include "passes/aliases.h"
#include "passes/passes.h"

namespace tilestitch::passes {

/// The axes along which a Compute or a Check may be cut, outermost first.
std::vector<ir::Axis> parallel_axes(const ir::Stmt& stmt);

bool is_matmul(const ir::Stmt& stmt);
bool is_fourier(const ir::Stmt& stmt);

/// Whether tasks run the statement, and not the control program.
bool is_operation(const ir::Stmt& stmt);

/// Whether two elements of one buffer can be equal only where the two axes are.
bool are_aligned(ir::Expr a, const ir::Axis& axis_a, ir::Expr b, const ir::Axis& axis_b);

/// Which statements of a block touch the temporaries that it declares.
class Locals {
 public:
  explicit Locals(const ir::Block& block);

  /// The temporaries that no statement but these touches.
  ir::BufferSet private_to(const ir::Block& statements) const;

 private:
  ir::BufferMap<int> users_;
  ir::BufferSet declared_;
};

void erase_allocations(ir::Block& block, const ir::BufferSet& buffers);

/// The members share their first `depth` parallel axes: at different points of those, no member
/// touches what another writes. A group of depth 0 is one task.
class Group {
 public:
  Group(const Aliases& aliases, const Target& target) : aliases_(aliases), target_(target) {}

  /// Becomes each group of a block in turn, and calls `flush` with the reason why that ends. The
  /// statements of the control program go to `out`, ahead of the open group where they may.
  void gather(ir::Block block, ir::Block& out, const std::function<void(std::string_view)>& flush);

  const ir::Block& members() const { return members_; }
  std::size_t depth() const { return depth_; }
  /// The work of all members, were the first shared axes of the given lengths.
  ir::Expr work(const std::vector<ir::Expr>& lengths) const;
  /// When a product that it cuts into bands of whole rows turns out to be large, with too few
  /// bands.
  ir::Expr lacks_bands(const ir::Stmt& product) const;

 private:
  /// Adds an operation if that is right and worth while. An empty group takes any.
  bool try_add(const ir::Stmt& stmt);
  /// Whether a later statement of the control program may run before the whole group.
  bool may_precede(const ir::Stmt& stmt) const;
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
