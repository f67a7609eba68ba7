// Whether Int64 arithmetic stays inside int64.
#pragma once

#include "ir/expr.h"
#include "program/limits.h"

namespace tilestitch::ir {

/// Loose bounds of what an integer can be in a real run. Unlike a `Range`, they know
/// `kLongestAxis`, and they are not exact: they only tell small from possibly huge.
struct Reach {
  double low = -0x1p63;
  double high = 0x1p63;

  double magnitude() const;
  /// Whether it is far enough inside int64 for rounding not to matter.
  bool fits() const;
  /// Whether it is no larger than a length or a count.
  bool is_small() const;
};

/// Works out each expression's reach once. It takes index arithmetic not to wrap.
class Reaches {
 public:
  Reach of(Expr e);
  /// Call it before anything that uses the variable is asked for.
  void assume(const Var* var, Reach reach) { known_[var->expr] = reach; }
  /// Whether a SumFits or ProductFits of these operands is certain to hold.
  bool proves(Op op, Expr a, Expr b);

 private:
  Reach from_operands(Expr e);

  ExprMap<Reach> known_;
};

inline Reach reach_of(Expr e) { return Reaches().of(e); }

// These give Bool, and are constants where the answer can be proved.
Expr sum_fits(Expr a, Expr b);
Expr difference_fits(Expr a, Expr b);
Expr product_fits(Expr a, Expr b);

inline bool tests_overflow(Op op) { return op == Op::SumFits || op == Op::ProductFits; }
bool has_overflow_test(Expr condition);

}  // namespace tilestitch::ir
