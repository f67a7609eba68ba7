#include "ir/printer.h"

#include <array>
#include <sstream>

#include "ir/walk.h"

namespace tilestitch::ir {
namespace {

std::string name(const Var* var) {
  if (var->kind == Var::Kind::Axis) return "i" + std::to_string(var->axis);
  return var->name + "." + std::to_string(var->id);
}

std::string name(const Buffer* buffer) { return buffer->name + "@" + std::to_string(buffer->id); }

template <class Items, class Show>
std::string list(const Items& items, Show show) {
  std::string text;
  for (const auto& item : items) text += (text.empty() ? "" : ", ") + show(item);
  return text;
}

class Printer {
 public:
  std::string text() const { return out_.str(); }

  /// A long subexpression is spelled once, as `%id:...`, and is `%id` from then on.
  std::string show(Expr e) {
    constexpr std::size_t kLong = 60;
    if (!e) return "_";
    std::string label = "%" + std::to_string(e->id);
    if (spelled_.contains(e)) return label;
    std::string text = spell(e);
    if (text.size() <= kLong) return text;
    spelled_.insert(e);
    return label + ":" + text;
  }

  void print(const Stmt& stmt) {
    out_ << std::string(indent_, ' ');
    std::visit([&](const auto& node) { head(node); }, stmt.node);
    if (!stmt.place.empty()) out_ << "  # " << stmt.place;
    out_ << '\n';
    const auto blocks = blocks_of(stmt);
    for (const Block* block : blocks) {
      if (block != blocks[0] && !block->empty()) out_ << std::string(indent_, ' ') << "else:\n";
      indent_ += 2;
      for (const Stmt& inner : *block) print(inner);
      indent_ -= 2;
    }
  }

  std::string declaration(const Buffer* buffer) {
    return name(buffer) + ": " + std::string(name_of(buffer->dtype)) + "[" + show(buffer->shape) +
           "]" + (buffer->layout.dense ? "" : " strided");
  }

 private:
  std::string show(const std::vector<Expr>& exprs) {
    return list(exprs, [&](Expr e) { return show(e); });
  }

  std::string show(const std::vector<Axis>& axes) {
    const auto one = [&](const Axis& axis) { return name(axis.var) + " < " + show(axis.extent); };
    return "{" + list(axes, one) + "}";
  }

  std::string spell_sum(Expr e) {
    std::string text;
    for (std::size_t i = 0; i < e->args.size(); ++i) {
      if (i > 0) text += " + ";
      if (e->factors[i] != 1) text += std::to_string(e->factors[i]) + "*";
      text += show(e->args[i]);
    }
    if (e->value.integer != 0) text += " + " + std::to_string(e->value.integer);
    return "(" + text + ")";
  }

  std::string spell(Expr e) {
    if (const auto value = e.constant()) return std::to_string(*value);
    switch (e->op) {
      case Op::Const: {
        std::ostringstream text;
        text << std::showpoint << e->value.real;
        return text.str();
      }
      case Op::Var: return name(e->var);
      case Op::Stride: return name(e->buffer) + ".stride" + std::to_string(e->value.integer);
      case Op::Load: return name(e->buffer) + "[" + show(e->args) + "]";
      case Op::Sum: return spell_sum(e);
      case Op::Cast: return std::string(name_of(e->dtype)) + "(" + show(e->args) + ")";
      case Op::Extent: return "extent(" + show(e->args) + ")";
      default: return std::string(info(e->op).name) + "(" + show(e->args) + ")";
    }
  }

  void head(const Allocate& node) {
    constexpr std::array kWords{"argument ", "allocate ", "slot ", "variable "};
    out_ << kWords[static_cast<int>(node.buffer->storage)] << declaration(node.buffer);
  }
  void head(const Release& node) { out_ << "release " << name(node.buffer); }
  void head(const Rebind& node) {
    const auto one = [](const Buffer* buffer) { return name(buffer); };
    out_ << "rebind " << list(node.slots, one) << " = " << list(node.sources, one);
  }
  void head(const Let& node) { out_ << "let " << name(node.var) << " = " << show(node.value); }
  void head(const Compute& node) {
    constexpr std::array kWords{
        "map",     "scatter", "reduce",          "scan", "matmul",   "sort",
        "argsort", "fourier", "inverse-fourier", "call", "compress", "merge"};
    out_ << kWords[static_cast<int>(node.kind)] << ' ' << show(node.axes) << ' ';
    if (node.kind == Compute::Kind::Reduce || node.kind == Compute::Kind::Scan) {
      out_ << info(node.combine).name << ' ';
    }
    if (!node.inner.empty()) out_ << show(node.inner) << ' ';
    out_ << show(node.target) << " = " << show(node.operands);
    if (node.joins_next) out_ << ", with";
  }
  void head(const Check& node) {
    out_ << "check " << show(node.axes) << ' ' << show(node.condition);
  }
  void head(const Exchange& node) {
    const auto one = [](const Buffer* buffer) { return name(buffer); };
    out_ << "exchange " << node.site << " of " << list(node.buffers, one) << " with "
         << show(node.values);
  }
  void head(const Task& node) {
    out_ << "task " << node.name << " of "
         << list(node.arguments, [&](const Task::Argument& given) {
              return (given.buffer ? name(given.buffer) + " + " : "") + show(given.value);
            });
  }
  void head(const For& node) {
    out_ << 'L' << node.label << " for " << name(node.var) << " from " << show(node.start) << " by "
         << show(node.step) << " count " << show(node.count);
    if (node.lanes) out_ << " in lanes, " << node.lanes->vectors << " vectors at once";
    out_ << ':';
  }
  void head(const Loop& node) { out_ << 'L' << node.label << " loop:"; }
  void head(const Scope& node) { out_ << 'L' << node.label << " scope:"; }
  void head(const Exit& node) { out_ << "exit L" << node.label; }
  void head(const If& node) { out_ << "if " << show(node.condition) << ':'; }
  void head(const Return& node) {
    out_ << "return " << list(node.outputs, [&](const Output& output) {
      return output.buffer ? name(output.buffer) + "[" + show(output.shape) + "]"
                           : show(output.scalar);
    });
  }
  void head(const Launch& node) {
    out_ << "launch " << name(node.tile) << " < " << show(node.tiles) << " cost "
         << show(node.cost);
    for (const Access& access : node.accesses) {
      out_ << '\n' << std::string(indent_ + 4, ' ') << (access.write ? "writes " : "reads ");
      out_ << name(access.buffer) << '[' << list(access.box, [&](const Interval& interval) {
        const std::string low = show(interval.low);
        return low + ".." + show(interval.high);
      }) << ']';
    }
  }

  std::ostringstream out_;
  std::size_t indent_ = 0;
  ExprSet spelled_;
};

}  // namespace

std::string to_string(Expr e) { return Printer().show(e); }

std::string to_string(const Stmt& stmt) {
  Printer printer;
  printer.print(stmt);
  return printer.text();
}

std::string to_string(const Function& function) {
  Printer printer;
  std::string text;
  for (const Buffer* argument : function.arguments) {
    text += "argument " + printer.declaration(argument) + '\n';
  }
  for (std::size_t i = 0; i < function.signature.sites.size(); ++i) {
    text += "site " + std::to_string(i) + ": " + std::string(function.signature.sites[i].name());
    text += '\n';
  }
  for (const Stmt& stmt : function.body) printer.print(stmt);
  return text + printer.text();
}

}  // namespace tilestitch::ir
