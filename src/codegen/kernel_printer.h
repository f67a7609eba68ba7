// What the printers of a kernel's functions share: its parameters and its buffers.
#pragma once

#include <algorithm>
#include <string>
#include <vector>

#include "codegen/function_printer.h"
#include "codegen/kernel_source.h"

namespace tilestitch::codegen {

/// Adds the item if it is not there.
template <class T>
std::size_t position_in(std::vector<T>& items, T item) {
  const auto found = std::ranges::find(items, item);
  if (found != items.end()) return found - items.begin();
  items.push_back(item);
  return items.size() - 1;
}

/// All the printers of one kernel add to one list of parameters.
class KernelPrinter : public FunctionPrinter {
 public:
  /// `scalars` spells the call's scalar arguments, or is empty where they are out of reach.
  KernelPrinter(const ir::Launch& launch, KernelSource& source, std::string_view scalars)
      : source_(source), scalars_(scalars) {
    bind(launch.tile->expr, "tile");
  }

  std::string body() const { return preamble_ + text(); }
  std::string pointer(const ir::Buffer* buffer);
  bool is_scratch(const ir::Buffer* buffer) const { return scratch_.contains(buffer); }
  /// Of the element that a load names.
  std::string address(ir::Expr element);
  /// The address of an element where all axes are 0, then its stride along each of `strided`.
  std::string corner(ir::Expr element, const ir::Compute& compute,
                     const std::vector<ir::Axis>& strided);

 protected:
  std::string load(ir::Expr element) override { return cat("load(", address(element), ")"); }
  /// Gives what stands for a parameter from now on: a constant that the kernel loads at its start.
  virtual std::string hold(const std::string& parameter);

  KernelSource& source_;
  ir::BufferMap<std::string> scratch_;

 private:
  std::string outer_value(ir::Expr leaf) override;

  const std::string_view scalars_;
  std::string preamble_;
  ir::ExprMap<std::string> outer_;
};

}  // namespace tilestitch::codegen
