// Our arrays are C-ordered, but NumPy lays a result out like its operands. That shows in one way:
// it decides whether `ravel` and `reshape` give a view. So the order that NumPy would have is
// followed here.
#pragma once

#include <optional>
#include <vector>

#include "builder/assumed_copy.h"
#include "ir/walk.h"

namespace tilestitch {
class Value;
}

namespace tilestitch::builder {

class State;

/// How NumPy would lay out the axes of an array.
struct AxisOrder {
  std::vector<int> axes;  ///< Outermost first.
  bool is_known = true;
  /// Strided arguments whose order is known only at run time, and has been guessed.
  ir::BufferSet guesses;

  bool operator==(const AxisOrder&) const = default;
};

AxisOrder c_order(int rank);
/// That of a new array that is computed from these operands, broadcast to `rank` axes.
AxisOrder order_like(const std::vector<Value>& operands, int rank);
/// Fortran's if `x` has that and no gaps, and else C's, as `np.pad` chooses.
AxisOrder fortran_order_or_c(const Value& x);
/// That of the axes that are left.
AxisOrder without_axes(AxisOrder order, const std::vector<bool>& dropped);
/// One that is true of an array that may have either.
AxisOrder common_order(AxisOrder a, const AxisOrder& b);

/// Notes the order of a new array, and gives the array. Of a scalar, nothing is noted.
Value ordered(const Value& result, AxisOrder order);
Value ordered_like(const Value& result, const std::vector<Value>& operands);

/// The strides that NumPy would give an array, if they can be told.
std::optional<std::vector<ir::Expr>> numpy_strides(const Value& x);

class NumpyOrders {
 public:
  /// Of a temporary or a slot.
  AxisOrder of(const ir::Buffer* buffer) const;
  void set(const ir::Buffer* buffer, AxisOrder order);

  /// `x` or else a copy, as for the order that `x` is thought to have. If that rests on a guess,
  /// and a write could tell, the guess is checked at run time. Until `finish`, such a view has a
  /// buffer of its own, so that its uses can be told from those of `x`.
  Value rely_on(State& state, const Value& x, bool is_view);
  const ViewNames& views() const { return views_; }
  /// Decides which of those checks stay, and gives the views their true buffers.
  void finish(ir::Block& body) const;

 private:
  struct Reliance {
    ir::Expr is_unwritten;  ///< A Bool variable that nothing binds, which `finish` replaces.
    AssumedCopy sides;
  };

  ir::BufferMap<AxisOrder> orders_;  ///< Those that are not simply C's.
  std::vector<Reliance> reliances_;
  ViewNames views_;
};

}  // namespace tilestitch::builder
