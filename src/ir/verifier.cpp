#include "ir/verifier.h"

#include <algorithm>

#include "ir/printer.h"
#include "ir/walk.h"

namespace tilestitch::ir {
namespace {

class Verifier {
 public:
  explicit Verifier(const Function& function)
      : function_(function), buffers_(function.arguments.begin(), function.arguments.end()) {}

  void verify(const Block& block) {
    for (const Stmt& stmt : block) verify(stmt);
    for (const Stmt& stmt : block) {
      if (const auto* let = stmt.as<Let>()) vars_.erase(let->var);
      if (const auto* allocate = stmt.as<Allocate>()) buffers_.erase(allocate->buffer);
    }
  }

 private:
  void require(bool holds, const char* rule) const {
    if (!holds) throw InternalError(std::string(rule) + ", in:\n" + to_string(*current_));
  }

  void verify(const Stmt& stmt) {
    current_ = &stmt;
    const auto* launch = stmt.as<Launch>();
    if (launch) declare(launch->tile);
    verify_operands(stmt);
    std::visit([&](const auto& node) { verify_node(node); }, stmt.node);

    const auto* loop = stmt.as<For>();
    const auto label = label_of(stmt);
    if (loop) declare(loop->var);
    if (label) require(labels_.insert(*label).second, "a label is used twice");
    std::set<Label> outer_labels;
    if (launch) {
      in_kernel_ = true;
      labels_.swap(outer_labels);
    }
    for (const Block* block : blocks_of(stmt)) verify(*block);
    if (launch) {
      in_kernel_ = false;
      labels_.swap(outer_labels);
      vars_.erase(launch->tile);
    }
    if (label) labels_.erase(*label);
    if (loop) vars_.erase(loop->var);
  }

  void declare(const Var* var) { require(vars_.insert(var).second, "a variable is bound twice"); }
  void use(const Buffer* buffer) const {
    require(buffers_.contains(buffer), "a buffer is out of scope");
    require(!in_kernel_ || buffer->storage != Buffer::Storage::Control,
            "a kernel uses a variable of the control program");
  }

  void verify_operands(const Stmt& stmt) const {
    VarSet axes;
    std::set<int> positions;
    for (const Axis& axis : all_axes(stmt)) {
      require(axis.var->kind == Var::Kind::Axis && axis.var->high + 1 == axis.extent,
              "an axis does not match its variable");
      require(positions.insert(axis.var->axis).second, "two axes share a position");
      axes.insert(axis.var);
    }
    for (const Var* var : vars_of(stmt)) {
      require(var->kind == Var::Kind::Size || var->kind == Var::Kind::Scalar ||
                  vars_.contains(var) || axes.contains(var),
              "a variable is out of scope");
    }
    const bool may_load = stmt.as<Let>() || stmt.as<Compute>() || stmt.as<Check>();
    for_each_expr(stmt, [&](Expr e) {
      require(may_load || !e->has_load, "a load is outside Let, Compute and Check");
      for (Expr load : loads_in(e)) {
        use(load->buffer);
        require(load->args.size() == load->buffer->shape.size(), "a load has the wrong rank");
        require(std::ranges::all_of(load->args, [](Expr i) { return i->dtype == DType::Int64; }),
                "an index is not an int64");
      }
    });
  }

  void verify_node(const Allocate& node) {
    require(buffers_.insert(node.buffer).second, "a buffer is declared twice");
    require(!in_kernel_ || node.buffer->storage == Buffer::Storage::Temporary,
            "a kernel declares more than scratch");
  }
  void verify_node(const Release& node) const { use(node.buffer); }
  void verify_node(const Rebind& node) const {
    require(!in_kernel_ && node.slots.size() == node.sources.size(), "a misplaced Rebind");
    for (std::size_t i = 0; i < node.slots.size(); ++i) {
      const Buffer& slot = *node.slots[i];
      const Buffer& source = *node.sources[i];
      use(&slot);
      use(&source);
      require(slot.storage == Buffer::Storage::Slot && slot.dtype == source.dtype &&
                  slot.shape.size() == source.shape.size() &&
                  (source.layout.dense || !slot.layout.dense),
              "a slot cannot hold its source");
    }
  }
  void verify_node(const Let& node) {
    require(node.var->expr->dtype == node.value->dtype, "a Let changes dtype");
    declare(node.var);
  }
  void verify_node(const Compute& node) const {
    using enum Compute::Kind;
    const Compute::Kind kind = node.kind;
    require(node.target->op == Op::Load, "a target is not an element");
    if (node.is_fourier()) {
      const auto is_real = [&](Expr e) { return e->dtype == node.target->dtype; };
      require(node.operands.size() == 3 && std::ranges::all_of(node.operands, is_real) &&
                  is_float(node.target->dtype) && !is_half(node.target->dtype) &&
                  (node.inner.size() == 3 || (node.inner.size() == 2 && kind == InverseFourier)),
              "a malformed Fourier transform");
      return;
    }
    if (kind == Call) {
      require(node.operands.size() >= 2 && node.axes.empty() && node.inner.empty(),
              "a malformed Call");
      return;
    }
    if (kind == Merge) {
      const std::size_t count = node.operands.size();
      require((count == 3 || count == 4) && !node.axes.empty() && node.inner.size() == 1 &&
                  node.target->dtype == node.operands[count == 4 ? 3 : 0]->dtype,
              "a malformed Merge");
      return;
    }
    require(
        node.operands.size() == (kind == Scatter || kind == Matmul || kind == Compress ? 2U : 1U),
        "the number of operands is wrong");
    require(kind != Compress || (node.axes.empty() && node.inner.size() == 2),
            "a malformed Compress");
    require(kind == Reduce || kind == Compress ||
                node.inner.size() == (kind == Map || kind == Scatter ? 0U : 1U),
            "the number of inner axes is wrong");
    require(node.target->dtype == (kind == ArgSort ? DType::Int64 : node.operands[0]->dtype),
            "a store changes dtype");
    if (kind == Reduce || kind == Scan || kind == Matmul) {
      require(!is_half(node.target->dtype) && node.target->dtype != DType::Bool,
              "an accumulator has a storage-only dtype");
    }
    if (kind == Matmul) {
      const std::size_t rank = node.axes.size();
      require(rank >= 2 && !uses(node.operands[0], node.axes[rank - 1].var) &&
                  !uses(node.operands[1], node.axes[rank - 2].var),
              "a Matmul is not rows by columns");
    }
  }
  void verify_node(const Check& node) const {
    require(node.condition->dtype == DType::Bool && node.text.size() == node.values.size() + 1,
            "a malformed Check");
  }
  void verify_node(const Exchange& node) const {
    const auto is_index = [](Expr e) { return e->dtype == DType::Int64; };
    require(!in_kernel_ && node.site < std::ssize(function_.signature.sites) &&
                node.buffers.size() > abi::kTarget && std::ranges::all_of(node.values, is_index),
            "a malformed Exchange");
    for (const Buffer* buffer : node.buffers) use(buffer);
  }
  void verify_node(const Task& node) const {
    for (const Access& access : node.accesses) use(access.buffer);
  }

  void verify_node(const Exit& node) const {
    require(labels_.contains(node.label), "an Exit has no enclosing label");
  }
  void verify_node(const If& node) const {
    require(node.condition->dtype == DType::Bool, "a condition is not a bool");
  }
  void verify_node(const Return& node) const {
    require(!in_kernel_ && node.outputs.size() == function_.signature.results.size(),
            "a Return does not match the signature");
    for (std::size_t i = 0; i < node.outputs.size(); ++i) {
      const Buffer* buffer = node.outputs[i].buffer;
      if (!buffer) continue;
      use(buffer);
      require(size_of(buffer->dtype) == size_of(function_.signature.results[i].dtype),
              "a result's elements are of another size than its buffer's");
    }
  }
  void verify_node(const Launch& node) const {
    require(!in_kernel_, "a Launch is inside a kernel");
    for (const Access& access : node.accesses) use(access.buffer);
  }
  void verify_node(const For& /*node*/) const {}
  void verify_node(const Loop& /*node*/) const {}
  void verify_node(const Scope& /*node*/) const {}

  const Function& function_;
  BufferSet buffers_;
  VarSet vars_;
  std::set<Label> labels_;
  bool in_kernel_ = false;
  const Stmt* current_ = nullptr;
};

}  // namespace

void verify(const Function& function) { Verifier(function).verify(function.body); }

}  // namespace tilestitch::ir
