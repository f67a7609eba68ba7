#include "codegen/kernel_printer.h"

namespace tilestitch::codegen {

using namespace ir;

std::string KernelPrinter::outer_value(Expr leaf) {
  if (const auto found = outer_.find(leaf); found != outer_.end()) return found->second;
  // Read from the call itself, a scalar does not tie a recorded graph to its value.
  const bool from_call = !scalars_.empty() && leaf->var && leaf->var->kind == Var::Kind::Scalar;
  const std::string word = from_call
                               ? cat(scalars_, "[", leaf->var->argument, "]")
                               : cat("parameters[", position_in(source_.parameters, leaf) + 1, "]");
  return outer_[leaf] = hold(from_word(word, leaf->dtype));
}

std::string KernelPrinter::hold(const std::string& parameter) {
  std::string name = new_name("p");
  preamble_ += cat("  const auto ", name, " = ", parameter, ";\n");
  return name;
}

std::string KernelPrinter::pointer(const Buffer* buffer) {
  const auto found = scratch_.find(buffer);
  return found != scratch_.end() ? found->second : cat("b", position_in(source_.buffers, buffer));
}

std::string KernelPrinter::address(Expr element) {
  const std::string offset = scalar(offset_of(element));
  return cat(pointer(element->buffer), " + ", offset);
}

std::string KernelPrinter::corner(Expr element, const Compute& compute,
                                  const std::vector<Axis>& strided) {
  const Expr offset = offset_of(element);
  ExprMap<Expr> origin;
  for (const auto* axes : {&compute.axes, &compute.inner}) {
    for (const Axis& axis : *axes) origin[axis.var->expr] = axis.var->low;
  }
  std::string text = cat(pointer(element->buffer), " + ", scalar(substitute(offset, origin)));
  for (const Axis& axis : strided) text += ", " + scalar(*slope(offset, axis.var));
  return text;
}

}  // namespace tilestitch::codegen
