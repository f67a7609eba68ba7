// Expressions are made again by the functions that simplify them, so a file does not depend on the
// normal form of the release that wrote it.
#include <algorithm>
#include <map>

#include "driver/ir_format.h"
#include "ir/verifier.h"
#include "program/real_form.h"
#include "program/tree.h"

namespace tilestitch::driver {
namespace {

using namespace ir;

constexpr std::size_t kMostAxes = 1024;

void require(bool holds, const char* problem) {
  if (!holds) throw FormatError(problem);
}

Op read_op(const Tree& tree) {
  static const std::vector<std::string> kNames = [] {
    std::vector<std::string> names;
    for (std::size_t op = 0; op < std::size(kOps); ++op) {
      names.push_back(saved_name(static_cast<Op>(op)));
    }
    return names;
  }();
  static const std::vector<std::string_view> kViews(kNames.begin(), kNames.end());
  return static_cast<Op>(tree.one_of(kViews, "operation"));
}

class Decoder {
 public:
  Decoder(ir::Function& function, const Tree& tree) : function_(function), pool_(function.pool) {
    const Tree::List& buffers = tree["buffers"].list();
    function.arguments.resize(function.signature.arrays.size());
    for (const Tree& buffer : buffers) buffers_.push_back(define_buffer(buffer));
    require(std::ranges::count(function.arguments, nullptr) == 0, "an argument has no buffer");
    for (const Tree& e : tree["expressions"].list()) {
      exprs_.push_back(define_expr(e));
      require(exprs_.back()->dtype == e["dtype"].dtype(), "an expression has the wrong dtype");
    }
    for (std::size_t i = 0; i < buffers.size(); ++i) {
      buffers_[i]->shape = indices(buffers[i]["shape"]);
    }
    function.body = block(tree["body"]);
  }

 private:
  Expr expr(const Tree& tree) const { return exprs_[tree.below(exprs_.size())]; }
  Expr optional_expr(const Tree& tree) const { return tree.is_null() ? Expr() : expr(tree); }
  Expr index(const Tree& tree) const {
    require(expr(tree)->dtype == DType::Int64, "an index is not an int64");
    return expr(tree);
  }
  const Var* local(const Tree& tree) const {
    const Var* var = expr(tree)->var;
    require(var && var->kind == Var::Kind::Local, "a statement binds what is no local variable");
    return var;
  }
  const Buffer* buffer(const Tree& tree) const { return buffers_[tree.below(buffers_.size())]; }

  std::vector<Expr> exprs(const Tree& list) const {
    return vector_of(list, [&](const Tree& item) { return expr(item); });
  }
  std::vector<Expr> indices(const Tree& list) const {
    return vector_of(list, [&](const Tree& item) { return index(item); });
  }
  std::vector<const Buffer*> buffers(const Tree& list) const {
    return vector_of(list, [&](const Tree& item) { return buffer(item); });
  }
  std::vector<Axis> axes(const Tree& list) const {
    return vector_of(list, [&](const Tree& item) {
      return pool_.axis(item["position"].below(kMostAxes), index(item["extent"]));
    });
  }

  Label label(const Tree& tree) {
    const auto [entry, added] = labels_.emplace(tree.integer(), 0);
    if (added) entry->second = function_.new_label();
    return entry->second;
  }

  /// Its shape has the right rank, and is filled in once the expressions are there.
  Buffer* define_buffer(const Tree& tree) {
    Buffer* made = pool_.add_buffer(
        {.storage = static_cast<Buffer::Storage>(tree["storage"].one_of(kStorages, "storage")),
         .name = tree["name"].text(),
         .dtype = tree["dtype"].dtype(),
         .shape = std::vector<Expr>(tree["shape"].list().size()),
         .layout = {.dense = tree["dense"].boolean()}});
    require(made->shape.size() <= kMaxRank, "a buffer has too many axes");
    if (const Tree& unit = tree["unit_axis"]; !unit.is_null()) {
      made->layout.unit_axis = unit.below(made->shape.size());
    }
    if (made->storage != Buffer::Storage::Argument) return made;
    made->argument = tree["argument"].below(function_.arguments.size());
    const ArrayParameter& parameter = function_.signature.arrays[made->argument];
    made->layout.streamed = parameter.layout.streamed;
    require(!function_.arguments[made->argument] && made->dtype == parameter.dtype &&
                made->shape.size() == parameter.shape.size() && made->layout == parameter.layout,
            "a buffer does not match its argument");
    function_.arguments[made->argument] = made;
    return made;
  }

  Expr define_variable(const Tree& tree, DType dtype) {
    const auto kind = static_cast<Var::Kind>(tree["kind"].one_of(kVariableKinds, "variable"));
    if (kind == Var::Kind::Axis) {
      return pool_.axis(tree["axis"].below(kMostAxes), index(tree["high"]) + 1).var->expr;
    }
    const Signature& signature = function_.signature;
    Var var{.kind = kind,
            .name = tree["name"].text(),
            .low = optional_expr(tree["low"]),
            .high = optional_expr(tree["high"])};
    for (Expr bound : {var.low, var.high}) {
      require(!bound || bound->dtype == DType::Int64, "a bound is not an int64");
    }
    if (kind == Var::Kind::Size) {
      var.argument = tree["argument"].below(signature.arrays.size());
      var.axis = tree["axis"].below(signature.arrays[var.argument].shape.size());
    } else if (kind == Var::Kind::Scalar) {
      var.argument = tree["argument"].below(signature.scalars.size());
    }
    return pool_.add_var(std::move(var), dtype)->expr;
  }

  Expr define_sum(const Tree& tree) const {
    const std::vector<Expr> terms = indices(tree["args"]);
    const Tree::List& factors = tree["factors"].list();
    require(factors.size() == terms.size(), "a sum has the wrong number of factors");
    Expr sum = pool_.integer(tree["value"].integer());
    for (std::size_t i = 0; i < terms.size(); ++i) sum = sum + terms[i] * factors[i].integer();
    return sum;
  }

  Expr define_operation(Op op, DType dtype, std::vector<Expr> args) const {
    require(std::ssize(args) == info(op).operands, "an operation has the wrong number of operands");
    const bool chooses = op == Op::Choice || op == Op::Where;
    require(!chooses || args[0]->dtype == DType::Bool, "a condition is not a bool");
    if (is_index_op(op)) {
      const auto is_index = [](Expr e) { return e->dtype == DType::Int64; };
      require(std::all_of(args.begin() + (chooses ? 1 : 0), args.end(), is_index),
              "an index is not an int64");
      return index_operation(op, args);
    }
    if (op == Op::Cast) return cast(args[0], dtype);
    if (op != Op::Bitcast) return apply(op, std::move(args));
    require(size_of(dtype) == size_of(args[0]->dtype), "a bitcast changes size");
    return bitcast(args[0], dtype);
  }

  Expr define_expr(const Tree& tree) {
    const Op op = read_op(tree["op"]);
    const DType dtype = tree["dtype"].dtype();
    switch (op) {
      case Op::Var: return define_variable(tree, dtype);
      case Op::Sum: return define_sum(tree);
      case Op::Load: return pool_.load(buffer(tree["buffer"]), indices(tree["args"]));
      case Op::Const:
        return pool_.constant(Scalar{dtype, {tree["value"].integer()}});  // Also a real's bits.
      case Op::Stride: {
        const Buffer* strided = buffer(tree["buffer"]);
        require(!strided->layout.dense, "a dense buffer has a stride of its own");
        return pool_.stride(strided, tree["value"].below(strided->shape.size()));
      }
      default: return define_operation(op, dtype, exprs(tree["args"]));
    }
  }

  Compute compute(const Tree& tree) const {
    return {static_cast<Compute::Kind>(tree["kind"].one_of(kComputeKinds, "primitive")),
            axes(tree["axes"]),
            axes(tree["inner"]),
            expr(tree["target"]),
            exprs(tree["operands"]),
            read_op(tree["combine"])};
  }

  Output output(const Tree& tree) const {
    if (tree["buffer"].is_null()) return {expr(tree["scalar"])};
    Output view{Expr(), buffer(tree["buffer"]), index(tree["offset"]), indices(tree["shape"]),
                indices(tree["strides"])};
    require(view.shape.size() == view.strides.size() && view.shape.size() <= kMaxRank,
            "a result has the wrong rank");
    return view;
  }

  decltype(Stmt::node) statement(const Tree& t) {
    static constexpr std::array<std::string_view, 12> kKinds{
        "allocate", "rebind", "let",  "compute", "check",  "for",
        "loop",     "scope",  "exit", "if",      "return", "exchange"};
    const std::string_view kind = kKinds[t["do"].one_of(kKinds, "statement")];
    if (kind == "allocate") return Allocate{buffer(t["buffer"])};
    if (kind == "rebind") return Rebind{buffers(t["slots"]), buffers(t["sources"])};
    if (kind == "let") return Let{local(t["var"]), expr(t["value"])};
    if (kind == "compute") return compute(t);
    if (kind == "check") {
      return Check{axes(t["axes"]), expr(t["condition"]), t["error"].error_kind(),
                   texts_of(t["text"]), indices(t["values"])};
    }
    if (kind == "exchange") {
      return Exchange{t["site"].below(function_.signature.sites.size()), buffers(t["buffers"]),
                      indices(t["values"])};
    }
    if (kind == "for") {
      return For{label(t["label"]), local(t["var"]),   index(t["start"]),
                 index(t["step"]),  index(t["count"]), block(t["body"])};
    }
    if (kind == "loop") return Loop{label(t["label"]), block(t["body"])};
    if (kind == "scope") return Scope{label(t["label"]), block(t["body"])};
    if (kind == "exit") return Exit{label(t["label"])};
    if (kind == "if") return If{expr(t["condition"]), block(t["yes"]), block(t["no"])};
    return Return{vector_of(t["outputs"], [&](const Tree& item) { return output(item); })};
  }

  Block block(const Tree& list) {
    return vector_of(list, [&](const Tree& item) {
      return Stmt{statement(item), item["place"].text(), item["caller"].text()};
    });
  }

  ir::Function& function_;
  Pool& pool_;
  std::vector<Buffer*> buffers_;
  std::vector<Expr> exprs_;
  std::map<i64, Label> labels_;
};

}  // namespace

ir::Function decode_ir(std::string_view bytes, const Signature& signature) {
  ir::Function function;
  function.signature = real_form(signature);
  try {
    const Decoder decoder(function, Tree::decode(bytes));
    verify(function);
  } catch (const InternalError&) {
    throw FormatError("it is not a valid program");
  }
  return function;
}

}  // namespace tilestitch::driver
