#include "codegen/function_printer.h"

#include <algorithm>

namespace tilestitch::codegen {

using namespace ir;

void FunctionPrinter::open(const std::string& head) {
  line(head, head.empty() ? "{" : " {");
  scopes_.emplace_back();
}

void FunctionPrinter::close(std::string_view tail) {
  scopes_.pop_back();
  line("}", tail);
}

std::string FunctionPrinter::define(const std::string& value) {
  std::string name = new_name("t");
  line("const auto ", name, " = ", value, ";");
  return name;
}

bool FunctionPrinter::is_known(Expr e) const {
  return std::ranges::any_of(scopes_, [&](const auto& scope) { return scope.contains(e); });
}

std::string FunctionPrinter::scalar(Expr e) {
  constexpr std::size_t kLongestInline = 48;
  if (e->op == Op::Const) return literal(e->value);
  for (auto scope = scopes_.rbegin(); scope != scopes_.rend(); ++scope) {
    if (const auto found = scope->find(e); found != scope->end()) return found->second;
  }
  if (e->op == Op::Var || e->op == Op::Stride) return outer_value(e);
  std::string text =
      e->op == Op::Load ? load(e) : operation(e, [&](Expr operand) { return scalar(operand); });
  if (!is_index_op(e->op) || text.size() > kLongestInline) text = define(text);
  bind(e, text);
  return text;
}

std::string FunctionPrinter::scalars(const std::vector<Expr>& exprs) {
  std::vector<std::string> texts;
  texts.reserve(exprs.size());
  for (Expr e : exprs) texts.push_back(scalar(e));
  return join(texts);
}

std::string FunctionPrinter::sum(Expr e, const std::function<std::string(Expr)>& operand) {
  std::vector<std::string> terms;
  for (std::size_t i = 0; i < e->args.size(); ++i) {
    const std::string atom = operand(e->args[i]);
    terms.push_back(
        e->factors[i] == 1 ? atom : cat(atom, " * ", literal(Scalar::of_integer(e->factors[i]))));
  }
  if (e->value.integer != 0) terms.push_back(literal(e->value));
  // The order of a sum's terms follows the whole program, not this kernel alone.
  std::ranges::sort(terms);
  return cat("(", join(terms, " + "), ")");
}

std::string FunctionPrinter::operation(Expr e, const std::function<std::string(Expr)>& operand) {
  if (e->op == Op::Sum) return sum(e, operand);
  if (e->op == Op::Add || e->op == Op::Subtract) {
    for (const int side : {1, 0}) {
      if (!may_fuse(e->args[side])) continue;
      std::vector<std::string> parts{operand(e->args[side]->args[0]),
                                     operand(e->args[side]->args[1]), operand(e->args[1 - side])};
      std::string& subtracted = parts[side == 1 ? 0 : 2];
      if (e->op == Op::Subtract) subtracted = cat("negative(", subtracted, ")");
      return cat("fma(", join(parts), ")");
    }
  }
  std::vector<std::string> args;
  args.reserve(e->args.size());
  for (Expr arg : e->args) args.push_back(operand(arg));
  std::string name(info(e->op).name);
  if (e->op == Op::Cast) name += cat("<", storage_type(e->dtype), ">");
  if (e->op == Op::Bitcast) {
    name += cat("<", storage_type(e->dtype), ", ", storage_type(e->args[0]->dtype), ">");
  }
  return cat(name, "(", join(args), ")");
}

void FunctionPrinter::print(const Block& block) {
  for (const Stmt& stmt : block) {
    print(stmt);
    // Memory may change before the next statement.
    std::erase_if(scopes_.back(), [](const auto& known) { return known.first->has_load; });
    fusible_.clear();
  }
}

void FunctionPrinter::print(const Stmt& stmt) {
  if (const auto* let = stmt.as<Let>()) {
    bind(let->var->expr, define(scalar(let->value)));
  } else if (const auto* exit = stmt.as<Exit>()) {
    std::string& name = exits_[exit->label];
    if (name.empty()) name = new_name("after");
    line("goto ", name, ";");
  } else if (const auto* branch = stmt.as<If>()) {
    open(cat("if (", scalar(branch->condition), ")"));
    print(branch->yes);
    close();
    if (branch->no.empty()) return;
    open("else");
    print(branch->no);
    close();
  } else if (const auto* loop = stmt.as<For>()) {
    print_for(*loop);
  } else if (label_of(stmt)) {
    const Block& body = *blocks_of(stmt)[0];
    open(stmt.as<Loop>() ? "while (true)" : "");
    if (stmt.as<Loop>()) print_poll(body);
    print(body);
    close();
  } else {
    print_action(stmt);
  }
  if (const auto label = label_of(stmt); label && exits_.contains(*label)) {
    line(exits_.extract(*label).mapped(), ":;");
  }
}

void FunctionPrinter::print_for(const For& loop) {
  const std::string start = scalar(loop.start);
  const std::string step = scalar(loop.step);
  const std::string count = define(scalar(loop.count));
  const std::string n = new_name("n");
  constexpr i64 kShortLoop = 4096;
  const bool long_loop = loop.count->range.high > kShortLoop;
  // A loop of scalars polls between strips, so that the strips hold no call.
  const bool strips = long_loop && is_scalar_code(loop.body);
  if (strips) {
    open(cat("for (i64 ", n, " = 0; ", n, " < ", count, ";)"));
    line("if (TILESTITCH_RARELY(", n, " > 0) && ", stop_condition(), ") return Status::Stop;");
    const std::string end = define(cat(n, " + minimum(", count, " - ", n, ", kPollBudget)"));
    open(cat("for (; ", n, " < ", end, "; ++", n, ")"));
  } else {
    open(cat("for (i64 ", n, " = 0; ", n, " < ", count, "; ++", n, ")"));
    if (long_loop || has_loop(loop.body)) print_poll(loop.body);
  }
  bind(loop.var->expr,
       loop.start.is(0) && loop.step.is(1) ? n : define(cat(start, " + ", n, " * ", step)));
  start_iteration(loop);
  print(loop.body);
  close();
  if (strips) close();
}

// Each iteration spends some of a budget, more if it does more, and the rare one that exhausts the
// budget asks whether to stop.
void FunctionPrinter::print_poll(const Block& body) {
  open(cat("if (TILESTITCH_RARELY((budget -= ", is_scalar_code(body) ? 1 : 256, ") < 0))"));
  line("budget = kPollBudget;");
  line("if (", stop_condition(), ") return Status::Stop;");
  close();
}

void FunctionPrinter::print_test(const Check& check, const std::string& fail) {
  // What excuses an overflow may be as good as random, so it is tested only after one.
  std::vector<Expr> alternatives{check.condition};
  while (check.kind == ErrorKind::Overflow && alternatives[0]->op == Op::Or) {
    const std::vector<Expr> sides = alternatives[0]->args;
    alternatives[0] = sides[1];
    alternatives.insert(alternatives.begin(), sides[0]);
  }
  for (const Expr holds : alternatives) open(cat("if (TILESTITCH_RARELY(!", scalar(holds), "))"));
  const std::string values = scalars(check.values);
  line("const i64 values[] = {", values.empty() ? "0" : values, "};");
  line(fail, ", values);");
  line("return Status::Stop;");
  for (std::size_t i = 0; i < alternatives.size(); ++i) close();
}

}  // namespace tilestitch::codegen
