// The elements that a subscript selects.
#pragma once

#include <vector>

#include "builder/elements.h"

namespace tilestitch::builder {

class Selection {
 public:
  /// Emits the checks of every index.
  Selection(const Value& x, const std::vector<Index>& items);

  /// What the integers, slices and new axes leave. Index arrays select from this.
  const Value& view() const { return view_; }
  bool has_arrays() const { return !arrays_.empty(); }
  const Extents& extents() const { return extents_; }

  /// The same elements of one of the parts of a complex `view()`.
  Selection of(const Value& part) const;
  /// A new array of the selected elements.
  Value gather() const;
  /// Stores `formula(position, old value)` in each selected element, in order.
  void scatter(const std::function<Expr(const Position&, Expr)>& formula) const;

 private:
  struct IndexArray {
    Value indices;
    int axis;               ///< Of the view.
    bool in_range = false;  ///< Whatever the data, as the positions of a mask are.
  };
  struct Cursor;

  void apply(const Value& index, Cursor& cursor);
  void apply_mask(const Value& mask, Cursor& cursor);
  void place_arrays(const Cursor& cursor);
  /// The position in the view; where an index array gives it, it is wrapped but not clamped.
  AxisOrder gathered_order() const;
  Position source_of(const Position& at, const std::vector<IndexArray>& arrays) const;

  State& state_;
  Value view_;
  std::vector<IndexArray> arrays_;
  Extents array_extents_;  ///< What the index arrays broadcast to.
  int array_axis_ = 0;     ///< Where those axes begin in the result.
  Extents extents_;
};

}  // namespace tilestitch::builder
