#include "driver/result_shapes.h"

#include <algorithm>

#include "codegen/text.h"
#include "driver/ir_format.h"
#include "ir/walk.h"

namespace tilestitch::driver {
namespace {

using namespace ir;
using codegen::cat;

class Speller {
 public:
  Speller(const Signature& signature, const std::vector<Constant>& stored) : stored_(stored) {
    for (int i = 0; i < std::ssize(signature.scalars); ++i) {
      scalars_.insert(scalars_.end(), is_complex(signature.scalars[i].dtype) ? 2 : 1, i);
    }
  }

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
  std::string size(int array, int axis) const {
    const auto next = std::ranges::lower_bound(stored_, array, {}, &Constant::parameter);
    if (next != stored_.end() && next->parameter == array) return cat(next->array.shape[axis]);
    return cat("shapes[", array - (next - stored_.begin()), "][", axis, "]");
  }

  Formula variable(const Var& var) {
    if (var.kind == Var::Kind::Size) return size(var.argument, var.axis);
    if (var.kind == Var::Kind::Scalar) return cat("scalars[", scalars_[var.argument], "]");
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

  const std::vector<Constant>& stored_;
  std::vector<int> scalars_;  ///< For each of the real form, its position for a caller.
  ExprMap<Expr> lets_;
  ExprMap<Formula> spelled_;
};

/// Whether a slot may come to hold an argument's memory.
bool rebinds_an_argument(const ir::Function& function) {
  bool found = false;
  for_each_stmt(function.body, [&](const Stmt& stmt) {
    if (const auto* rebind = stmt.as<Rebind>()) {
      found |= std::ranges::count(rebind->sources, Buffer::Storage::Argument, &Buffer::storage) > 0;
    }
  });
  return found;
}

std::vector<ResultShape> shapes_of(const ir::Function& function, const Signature& signature,
                                   const std::vector<Constant>& stored) {
  std::vector<ResultShape> shapes;
  shapes.reserve(signature.results.size());
  for (const ResultType& type : signature.results) {
    shapes.push_back({std::vector<Formula>(type.rank.value_or(0))});
  }
  const bool slots_may_be_views = rebinds_an_argument(function);
  const auto may_be_view = [&](const Buffer* buffer) {
    if (buffer == nullptr) return false;
    if (buffer->storage == Buffer::Storage::Slot) return slots_may_be_views;
    return buffer->storage == Buffer::Storage::Argument;
  };
  Speller speller(signature, stored);
  bool first = true;
  for_each_stmt(function.body, [&](const Stmt& stmt) {
    if (const auto* let = stmt.as<Let>()) speller.define(*let);
    const auto* node = stmt.as<Return>();
    if (!node) return;
    auto next = node->outputs.begin();
    for (std::size_t result = 0; result < shapes.size(); ++result) {
      const Output& output = *next;
      next +=
          is_complex(signature.results[result].dtype) && !signature.results[result].rank ? 2 : 1;
      shapes[result].may_be_view |= may_be_view(output.buffer);
      for (std::size_t axis = 0; axis < shapes[result].lengths.size(); ++axis) {
        const Formula formula = speller.spell(output.shape[axis]);
        Formula& known = shapes[result].lengths[axis];
        known = first || known == formula ? formula : std::nullopt;
      }
    }
    first = false;
  });
  return shapes;
}

}  // namespace

std::vector<ResultShape> result_shapes(const tilestitch::Function& function) {
  return shapes_of(*function, function->signature, {});
}

std::vector<ResultShape> result_shapes(const SavedProgram& saved) {
  return shapes_of(decode_ir(saved.ir, saved.signature), saved.signature, saved.constants);
}

}  // namespace tilestitch::driver
