#include "codegen/lane_printer.h"

#include <algorithm>

namespace tilestitch::codegen {

using namespace ir;

int widest_lane_bytes(Expr e, const Axis& axis) {
  ExprSet seen;
  int widest = 1;
  const auto visit = [&](const auto& self, Expr node) -> void {
    if (!seen.insert(node).second) return;
    // Halves are held as float32.
    widest = std::max(widest, is_half(node->dtype) ? 4 : size_of(node->dtype));
    if (!uses(node, axis.var)) return;
    if (node->op != Op::Load) {
      for (Expr arg : node->args) self(self, arg);
    } else if (const Expr offset = offset_of(node); !slope(offset, axis.var)) {
      self(self, offset);
    }
  };
  visit(visit, e);
  return widest;
}

std::pair<std::string, std::string> LanePrinter::strided_address(Expr element) {
  const Expr offset = offset_of(element);
  const Expr stride = *slope(offset, axis_.var);
  std::string address = cat(pointer_(element->buffer), " + ", out_.scalar(offset));
  return {std::move(address), stride.is(1) ? "" : cat(", ", out_.scalar(stride))};
}

std::string LanePrinter::vector_load(Expr element) {
  const Expr offset = offset_of(element);
  if (!slope(offset, axis_.var)) {
    const std::string offsets = vector(offset);
    return cat("gather<", lanes_, ">(", pointer_(element->buffer), ", ", offsets, ", count)");
  }
  const auto [address, stride] = strided_address(element);
  return cat(stride.empty() ? "load<" : "load_strided<", lanes_, ">(", address, stride, ", count)");
}

std::string LanePrinter::vector(Expr e) {
  if (const auto found = vectors_.find(e); found != vectors_.end()) return found->second;
  if (!uses(e, axis_.var)) return cat("splat<", lanes_, ">(", out_.scalar(e), ")");
  std::string text;
  if (e->op == Op::Var) {
    text = cat("iota<", lanes_, ">() + ", out_.scalar(e));
  } else if (e->op == Op::Load) {
    text = vector_load(e);
  } else {
    text = out_.operation(e, [&](Expr operand) { return vector(operand); });
  }
  return vectors_[e] = out_.define(text);
}

}  // namespace tilestitch::codegen
