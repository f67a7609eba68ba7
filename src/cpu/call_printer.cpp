#include "cpu/call_printer.h"

#include <span>

namespace tilestitch::cpu {
namespace {

using namespace codegen;
using namespace ir;

std::string spelled(const Task::Argument& argument, KernelPrinter& out) {
  const std::string value = out.scalar(argument.value);
  return argument.buffer ? cat(out.pointer(argument.buffer), " + ", value) : value;
}

/// `result` is the address of the Int64 that gets the result's word, if there is one.
void print_c_call(Expr address, std::span<const Task::Argument> arguments,
                  std::optional<DType> returns, const std::string& result, KernelPrinter& out) {
  std::vector<std::string> types, values;
  for (const Task::Argument& argument : arguments) {
    types.emplace_back(argument.buffer ? "void*" : register_type(argument.value->dtype));
    values.push_back(spelled(argument, out));
  }
  const std::string call =
      cat("reinterpret_cast<", returns ? register_type(*returns) : "void", " (*)(", join(types),
          ")>(", out.scalar(address), ")(", join(values), ")");
  if (!returns) return out.line(call, ";");
  out.line("*(", result, ") = Word", to_word(call, *returns), ".integer;");
}

}  // namespace

void print_call(const Compute& call, KernelPrinter& out) {
  std::vector<Task::Argument> arguments;
  for (const Expr value : std::span(call.operands).subspan(2)) arguments.push_back({value});
  print_c_call(call.operands[1], arguments, call.returns, out.address(call.target), out);
}

void print_task(const Task& task, KernelPrinter& out) {
  if (!task.is_closure) {
    const std::string result = task.returns ? spelled(task.arguments[0], out) : "";
    return print_c_call(task.address, std::span(task.arguments).subspan(task.returns ? 1 : 0),
                        task.returns, result, out);
  }
  std::string words;
  for (const Task::Argument& argument : task.arguments) {
    const std::string value = spelled(argument, out);
    words += argument.buffer ? cat("{reinterpret_cast<i64>(", value, ")}")
                             : to_word(value, argument.value->dtype);
    words += ", ";
  }
  const std::string closure =
      out.define(cat("reinterpret_cast<const abi::Closure*>(", out.scalar(task.address), ")"));
  out.line("const Word words[] = {", words, "{}};");
  out.line("if (!", closure, "->run(", closure, ", words, context)) return Status::Stop;");
}

}  // namespace tilestitch::cpu
