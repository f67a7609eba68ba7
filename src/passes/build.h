// Small statements that several passes make.
#pragma once

#include <string>
#include <vector>

#include "ir/walk.h"

namespace tilestitch::passes {

/// Appends statements to a block, all at one place in the user's source.
class Writer {
 public:
  Writer(ir::Function& function, ir::Block& block, std::string place)
      : function_(function), block_(block), place_(std::move(place)) {}

  template <class Node>
  void add(Node node) {
    block_.push_back({std::move(node), place_});
  }
  void append(ir::Stmt stmt) { block_.push_back(std::move(stmt)); }
  /// A writer for another block.
  Writer in(ir::Block& block) const { return {function_, block, place_}; }

  const ir::Buffer* allocate(std::string name, DType dtype, std::vector<ir::Expr> shape);
  void map(std::vector<ir::Axis> axes, ir::Expr target, ir::Expr value);
  void copy(const ir::Buffer* to, const ir::Buffer* from);

  /// Allocates a buffer with one axis for each of `axes`, and gives the element at those axes.
  ir::Expr allocate_over(const std::vector<ir::Axis>& axes, std::string name, DType dtype);
  /// The same, filled with `value`.
  ir::Expr materialise(const std::vector<ir::Axis>& axes, std::string name, ir::Expr value);

  /// A variable that holds `value` as it is now, or `value` itself if that is a constant.
  ir::Expr let(std::string name, ir::Expr value, ir::Expr low = {});
  /// Appends a For over `count` values from `start`, and gives it to be filled.
  ir::For& loop(ir::Expr start, ir::Expr count);

 private:
  ir::Function& function_;
  ir::Block& block_;
  std::string place_;
};

/// Replaces subexpressions in all of a statement's own expressions.
void substitute_in(ir::Stmt& stmt, const ir::ExprMap<ir::Expr>& replacements);

/// Makes `axis` of a Compute or a Check run over `length` positions from `begin`.
void narrow_axis(ir::Stmt& stmt, const ir::Axis& axis, ir::Expr begin, ir::Expr length);

/// Whether the element that `load` names moves by one when `axis` does.
bool is_contiguous(ir::Expr load, const ir::Axis& axis);

/// The axes of a Scatter along which no two points can name one element.
std::vector<ir::Axis> independent_axes(const ir::Compute& scatter);

/// `e` without the casts around it.
ir::Expr uncast(ir::Expr e);

/// Whether `e` is a load that moves by a fixed stride along each of `axes`.
bool is_strided_load(ir::Expr e, const std::vector<ir::Axis>& axes);

}  // namespace tilestitch::passes
