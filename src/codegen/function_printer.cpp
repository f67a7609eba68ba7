#include "codegen/function_printer.h"

#include <algorithm>
#include <bit>

#include "ir/divergence.h"

namespace tilestitch::codegen {

using namespace ir;

namespace {

/// The logarithm of the divisor, if `e` divides an integer by a power of two.
std::optional<int> divisor_bits(Expr e) {
  const bool divides = e->op == Op::Quotient || e->op == Op::Modulo || e->op == Op::FloorDivide ||
                       e->op == Op::Remainder;
  const i64 divisor = divides ? e->args[1].constant().value_or(0) : 0;
  const auto bits = static_cast<std::uint64_t>(divisor);
  if (divisor <= 0 || !std::has_single_bit(bits)) return std::nullopt;
  return std::countr_zero(bits);
}

/// The most iterations that a statement's loops make in all, or more than `limit`.
i64 most_iterations(const Stmt& stmt, i64 limit) {
  if (stmt.as<Loop>()) return limit + 1;
  i64 inside = 0;
  for (const Block* block : blocks_of(stmt)) {
    for (const Stmt& inner : *block) {
      inside = std::min(inside + most_iterations(inner, limit), limit + 1);
    }
  }
  const auto* loop = stmt.as<For>();
  return loop ? std::min(loop->count->range.high, limit + 1) * std::max<i64>(inside, 1) : inside;
}

}  // namespace

bool is_brief(const Stmt& loop) {
  constexpr i64 kFewIterations = 4096;
  return most_iterations(loop, kFewIterations) <= kFewIterations;
}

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
  if (const auto bits = divisor_bits(e)) {
    const bool divides = e->op == Op::Quotient || e->op == Op::FloorDivide;
    const i64 amount = divides ? *bits : (i64{1} << *bits) - 1;
    const std::string dividend = operand(e->args[0]);
    return cat(divides ? "right_shift(" : "bitwise_and(", dividend, ", ",
               operand(e->pool->constant(Scalar::of_integer(amount, e->dtype))), ")");
  }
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
    forget_loads();
    fusible_.clear();
  }
}

void FunctionPrinter::forget_loads() {
  std::erase_if(scopes_.back(), [](const auto& known) { return known.first->has_load; });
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
  } else if (stmt.as<For>()) {
    print_for(stmt);
  } else if (const auto* loop = stmt.as<Loop>()) {
    const int depth = open_loop(stmt, "").depth;
    print(loop->body);
    for (int i = 0; i < depth; ++i) close();
  } else if (const auto* scope = stmt.as<Scope>()) {
    open("");
    print(scope->body);
    close();
  } else {
    print_action(stmt);
  }
  if (const auto label = label_of(stmt); label && exits_.contains(*label)) {
    line(exits_.extract(*label).mapped(), ":;");
  }
}

void FunctionPrinter::print_for(const Stmt& stmt) {
  const For& loop = *stmt.as<For>();
  const std::string start = scalar(loop.start);
  const std::string step = scalar(loop.step);
  const auto [n, depth] = open_loop(stmt, define(scalar(loop.count)));
  bind(loop.var->expr,
       loop.start.is(0) && loop.step.is(1) ? n : define(cat(start, " + ", n, " * ", step)));
  start_iteration(loop);
  print(loop.body);
  for (int i = 0; i < depth; ++i) close();
}

FunctionPrinter::OpenLoop FunctionPrinter::open_loop(const Stmt& loop, const std::string& count,
                                                     const AtPoll& at_poll) {
  const Block& body = *blocks_of(loop)[0];
  const std::string n = new_name("n");
  const std::string head = cat("for (i64 ", n, " = 0; ", count.empty() ? "" : cat(n, " < ", count));
  if (is_brief(loop) || !is_scalar_code(body)) {
    open(cat(head, "; ++", n, ")"));
    if (!is_brief(loop))
      print_poll(body, [&] {
        if (at_poll) at_poll(n);
      });
    return {n, 1};
  }
  // A loop of scalars polls between strips, so that the strips hold no call.
  open(cat(head, ";)"));
  if (at_poll) at_poll(n);
  const std::string end = start_strip(n, count);
  open(cat("for (; ", n, " < ", end, "; ++", n, ")"));
  return {n, 2};
}

std::string FunctionPrinter::start_strip(const std::string& n, const std::string& count) {
  line("if (TILESTITCH_RARELY(", n, " > 0) && ", stop_condition(), ") return Status::Stop;");
  return define(count.empty() ? cat(n, " + kPollBudget")
                              : cat(n, " + minimum(", count, " - ", n, ", kPollBudget)"));
}

// Each iteration spends some of a budget, more if it does more, and the rare one that exhausts the
// budget asks whether to stop.
void FunctionPrinter::print_poll(const Block& body, const std::function<void()>& also) {
  open(cat("if (TILESTITCH_RARELY((budget -= ", is_scalar_code(body) ? 1 : 256, ") < 0))"));
  line("budget = kPollBudget;");
  line("if (", stop_condition(), ") return Status::Stop;");
  if (also) also();
  close();
}

// An index that is in range as it stands need not be asked whether it counts from the end.
void FunctionPrinter::print_test(const Check& check, const std::string& fail) {
  const Expr index = check.condition->op == Op::InRange ? check.condition->args[0] : Expr();
  if (!index || index->op != Op::Choice || is_known(index) || index->has_load ||
      index->args[0] != below(index->args[2], index->pool->integer(0))) {
    return print_plain_test(check, fail);
  }
  const std::string as_given = scalar(index->args[2]);
  const std::string size = scalar(check.condition->args[1]);
  const std::string name = new_name("t");
  line("i64 ", name, " = ", as_given, ";");
  open(cat("if (TILESTITCH_RARELY(!in_range(", name, ", ", size, ")))"));
  line(name, " = ", scalar(index), ";");
  print_plain_test(check, fail);
  close();
  bind(index, name);
}

void FunctionPrinter::print_plain_test(const Check& check, const std::string& fail) {
  // What excuses an overflow may be as good as random, so it is tested only after one.
  std::vector<Expr> alternatives{check.condition};
  while (check.kind == ErrorKind::Overflow && alternatives[0]->op == Op::Or) {
    const std::vector<Expr> sides = alternatives[0]->args;
    alternatives[0] = sides[1];
    alternatives.insert(alternatives.begin(), sides[0]);
  }
  if (const Expr suspicion = suspicion_of(check.condition);
      alternatives.size() == 1 && suspicion != negation(check.condition)) {
    alternatives.insert(alternatives.begin(), negation(suspicion));
  }
  for (const Expr holds : alternatives) open(cat("if (TILESTITCH_RARELY(!", scalar(holds), "))"));
  const std::string values = scalars(check.values);
  line("const i64 values[] = {", values.empty() ? "0" : values, "};");
  line(fail, ", values);");
  line("return Status::Stop;");
  for (std::size_t i = 0; i < alternatives.size(); ++i) close();
}

}  // namespace tilestitch::codegen
