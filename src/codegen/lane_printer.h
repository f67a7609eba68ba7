// Prints expressions as vectors whose lanes run along one axis.
#pragma once

#include <string>
#include <utility>

#include "codegen/nest_printer.h"

namespace tilestitch::codegen {

/// The size of the widest value that `e` holds in the lanes of a vector along `axis`.
int widest_lane_bytes(ir::Expr e, const ir::Axis& axis);

/// Serves one body of a vector loop, in which `count` is the number of lanes that are on, and the
/// axis is bound to the position of the first.
class LanePrinter {
 public:
  /// `lanes` spells the number of lanes.
  LanePrinter(const ir::Axis& axis, std::string lanes, FunctionPrinter& out, PointerName pointer)
      : axis_(axis), lanes_(std::move(lanes)), out_(out), pointer_(std::move(pointer)) {}

  std::string vector(ir::Expr e);
  /// The address of the first lane and, unless lanes are adjacent, a comma and their stride.
  std::pair<std::string, std::string> strided_address(ir::Expr element);

 private:
  std::string vector_load(ir::Expr element);

  const ir::Axis axis_;
  const std::string lanes_;
  FunctionPrinter& out_;
  const PointerName pointer_;
  ir::ExprMap<std::string> vectors_;
};

}  // namespace tilestitch::codegen
