#include "driver/result_shapes.h"

#include "codegen/text.h"
#include "ir/walk.h"

namespace tilestitch::driver {
namespace {

using namespace ir;
using codegen::cat;

class Speller {
 public:
  void define(const Let& let) { lets_[let.var->expr] = let.value; }

  Formula spell(Expr e) {
    if (const auto found = spelled_.find(e); found != spelled_.end()) return found->second;
    std::vector<std::string> args;
    for (Expr arg : e->args) {
      const Formula formula = spell(arg);
      if (!formula) return spelled_[e] = std::nullopt;
      args.push_back(*formula);
    }
    Formula formula = is_float(e->dtype) ? std::nullopt : combine(e, args);
    return spelled_[e] = std::move(formula);
  }

 private:
  Formula variable(const Var& var) {
    if (var.kind == Var::Kind::Size) return cat("shapes[", var.argument, "][", var.axis, "]");
    if (var.kind == Var::Kind::Scalar) return cat("scalars[", var.argument, "]");
    const auto found = lets_.find(var.expr);
    return found == lets_.end() ? std::nullopt : spell(found->second);
  }

  Formula combine(Expr e, const std::vector<std::string>& args) {
    const auto call = [&](const char* name) { return cat(name, "(", codegen::join(args), ")"); };
    const auto infix = [&](const char* symbol) { return cat("(", args[0], symbol, args[1], ")"); };
    switch (e->op) {
      case Op::Const: return cat("(", e->value.integer, ")");
      case Op::Var: return variable(*e->var);
      case Op::Cast: return e->dtype == DType::Int64 ? Formula(args[0]) : std::nullopt;
      case Op::Product: return infix(" * ");
      case Op::Quotient: return call("quotient");
      case Op::Modulo: return call("modulo");
      case Op::Least: return call("min");
      case Op::Greatest: return call("max");
      case Op::Extent: return cat("max(", args[0], ", 0)");
      case Op::Choice: return call("where");
      case Op::AtMost: return infix(" <= ");
      case Op::Same: return infix(" == ");
      case Op::Sum: break;
      default: return std::nullopt;
    }
    std::string sum = cat("(", e->value.integer);
    for (std::size_t i = 0; i < args.size(); ++i) sum += cat(" + ", e->factors[i], " * ", args[i]);
    return sum + ")";
  }

  ExprMap<Expr> lets_;
  ExprMap<Formula> spelled_;
};

}  // namespace

std::vector<std::vector<Formula>> result_shapes(const tilestitch::Function& function) {
  std::vector<std::vector<Formula>> shapes;
  for (const ResultType& type : function->signature.results) {
    shapes.emplace_back(type.rank.value_or(0));
  }
  Speller speller;
  bool first = true;
  for_each_stmt(function->body, [&](const Stmt& stmt) {
    if (const auto* let = stmt.as<Let>()) speller.define(*let);
    const auto* node = stmt.as<Return>();
    if (!node) return;
    for (std::size_t result = 0; result < shapes.size(); ++result) {
      for (std::size_t axis = 0; axis < shapes[result].size(); ++axis) {
        const Formula formula = speller.spell(node->outputs[result].shape[axis]);
        Formula& known = shapes[result][axis];
        known = first || known == formula ? formula : std::nullopt;
      }
    }
    first = false;
  });
  return shapes;
}

}  // namespace tilestitch::driver
