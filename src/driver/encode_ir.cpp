#include <bit>
#include <map>
#include <set>

#include "driver/ir_format.h"
#include "ir/walk.h"
#include "program/tree.h"

namespace tilestitch::driver {
namespace {

using namespace ir;
using Map = Tree::Map;

class Encoder {
 public:
  /// Numbers what the function uses in the order of its making, so operands come first.
  explicit Encoder(const ir::Function& function) : function_(function) {
    for (const Buffer* argument : function.arguments) collect(argument);
    for_each_stmt(function.body, [&](const Stmt& stmt) {
      for_each_expr(stmt, [&](Expr e) { collect(e); });
      if (const auto* node = stmt.as<Allocate>()) collect(node->buffer);
      if (const auto* node = stmt.as<Let>()) collect(node->var->expr);
      if (const auto* node = stmt.as<For>()) collect(node->var->expr);
    });
    int count = 0;
    for (auto& [e, number] : exprs_) number = count++;
    count = 0;
    for (auto& [buffer, number] : buffers_) number = count++;
  }

  Tree encode() const {
    return Map{{"buffers", list_of(buffers_, [&](const auto& b) { return define(*b.first); })},
               {"expressions", list_of(exprs_, [&](const auto& e) { return define(e.first); })},
               {"body", write(function_.body)}};
  }

 private:
  void collect(Expr e) {
    if (!e || !exprs_.emplace(e, 0).second) return;
    for (Expr arg : e->args) collect(arg);
    if (e->buffer) collect(e->buffer);
    if (!e->var) return;
    collect(e->var->low);
    collect(e->var->high);
  }

  void collect(const Buffer* buffer) {
    if (!buffers_.emplace(buffer, 0).second) return;
    for (Expr length : buffer->shape) collect(length);
  }

  Tree write(Expr e) const { return e ? exprs_.at(e) : Tree(); }
  Tree write(const Buffer* buffer) const { return buffers_.at(buffer); }
  Tree write(const Axis& axis) const {
    return Map{{"position", axis.var->axis}, {"extent", write(axis.extent)}};
  }
  Tree write(const Output& output) const {
    if (!output.buffer) return Map{{"scalar", write(output.scalar)}};
    return Map{{"buffer", write(output.buffer)},
               {"offset", write(output.offset)},
               {"shape", write(output.shape)},
               {"strides", write(output.strides)}};
  }
  Tree write(const Stmt& stmt) const {
    Map fields = std::visit([&](const auto& node) { return fields_of(node); }, stmt.node);
    fields.push_back({"place", stmt.place});
    fields.push_back({"caller", stmt.caller});
    return fields;
  }
  template <class Item>
  Tree write(const std::vector<Item>& items) const {
    return list_of(items, [&](const Item& item) { return write(item); });
  }

  Tree define(const Buffer& buffer) const {
    return Map{{"storage", kStorages.at(static_cast<int>(buffer.storage))},
               {"argument", buffer.argument},
               {"name", buffer.name},
               {"dtype", buffer.dtype},
               {"shape", write(buffer.shape)},
               {"dense", buffer.layout.dense},
               {"unit_axis", buffer.layout.unit_axis}};
  }

  Tree define(Expr e) const {
    Map fields{{"op", saved_name(e->op)}, {"dtype", e->dtype}, {"args", write(e->args)}};
    if (e->op == Op::Const || e->op == Op::Sum || e->op == Op::Stride) {
      const Scalar& value = e->value;
      fields.push_back(
          {"value", is_float(e->dtype) ? std::bit_cast<i64>(value.real) : value.integer});
    }
    if (e->op == Op::Sum) fields.push_back({"factors", list_of(e->factors)});
    if (e->buffer) fields.push_back({"buffer", write(e->buffer)});
    if (const Var* var = e->var) {
      fields.insert(fields.end(), {{"kind", kVariableKinds.at(static_cast<int>(var->kind))},
                                   {"name", var->name},
                                   {"argument", var->argument},
                                   {"axis", var->axis},
                                   {"low", write(var->low)},
                                   {"high", write(var->high)}});
    }
    return fields;
  }

  Map fields_of(const Allocate& node) const {
    return {{"do", "allocate"}, {"buffer", write(node.buffer)}};
  }
  Map fields_of(const Rebind& node) const {
    return {{"do", "rebind"}, {"slots", write(node.slots)}, {"sources", write(node.sources)}};
  }
  Map fields_of(const Let& node) const {
    return {{"do", "let"}, {"var", write(node.var->expr)}, {"value", write(node.value)}};
  }
  [[noreturn]] static void refuse_native_code() {
    throw Error(ErrorKind::Value,
                "a program that prints, draws random numbers or calls a native function cannot be "
                "saved, since the file could not hold what it calls");
  }
  static Map fields_of(const Task& /*node*/) { refuse_native_code(); }
  Map fields_of(const Compute& node) const {
    if (node.kind == Compute::Kind::Call) refuse_native_code();
    return {{"do", "compute"},
            {"kind", kComputeKinds.at(static_cast<int>(node.kind))},
            {"axes", write(node.axes)},
            {"inner", write(node.inner)},
            {"target", write(node.target)},
            {"operands", write(node.operands)},
            {"combine", saved_name(node.combine)}};
  }
  Map fields_of(const Check& node) const {
    return {
        {"do", "check"},      {"axes", write(node.axes)},   {"condition", write(node.condition)},
        {"error", node.kind}, {"text", list_of(node.text)}, {"values", write(node.values)}};
  }
  Map fields_of(const Exchange& node) const {
    return {{"do", "exchange"},
            {"site", node.site},
            {"buffers", write(node.buffers)},
            {"values", write(node.values)}};
  }
  Map fields_of(const For& node) const {
    Map fields{{"do", "for"},
               {"label", node.label},
               {"var", write(node.var->expr)},
               {"start", write(node.start)},
               {"step", write(node.step)},
               {"count", write(node.count)}};
    return with(std::move(fields), "body", node.body);
  }
  Map fields_of(const Loop& node) const {
    return with({{"do", "loop"}, {"label", node.label}}, "body", node.body);
  }
  Map fields_of(const Scope& node) const {
    return with({{"do", "scope"}, {"label", node.label}}, "body", node.body);
  }
  Map fields_of(const Exit& node) const { return {{"do", "exit"}, {"label", node.label}}; }
  Map fields_of(const If& node) const {
    Map fields{{"do", "if"}, {"condition", write(node.condition)}};
    return with(with(std::move(fields), "yes", node.yes), "no", node.no);
  }
  Map fields_of(const Return& node) const {
    return {{"do", "return"}, {"outputs", write(node.outputs)}};
  }
  Map fields_of(const Release& /*node*/) const {
    throw InternalError("a Release before the passes");
  }
  Map fields_of(const Launch& /*node*/) const { throw InternalError("a Launch before the passes"); }

  /// An initializer list would copy the block once for each level around it.
  Map with(Map fields, const char* key, const Block& block) const {
    fields.push_back({key, write(block)});
    return fields;
  }

  const ir::Function& function_;
  std::map<Expr, int> exprs_;
  BufferMap<int> buffers_;
};

}  // namespace

std::string encode_ir(const ir::Function& function) {
  std::string bytes;
  Encoder(function).encode().encode(bytes);
  return bytes;
}

}  // namespace tilestitch::driver
