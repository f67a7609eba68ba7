// Expressions: immutable, typed and hash-consed, so that equal expressions are one node.
#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <limits>
#include <map>
#include <optional>
#include <string>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "ir/op.h"
#include "tilestitch/signature.h"

namespace tilestitch::ir {

using i64 = std::int64_t;

class Pool;
struct Buffer;
struct Node;
struct Var;

/// A handle to a node; a default one is null. Ordering is by creation, so it is deterministic.
class Expr {
 public:
  Expr() = default;
  explicit Expr(const Node* node) : node_(node) {}

  const Node* operator->() const { return node_; }
  const Node* node() const { return node_; }
  explicit operator bool() const { return node_ != nullptr; }
  bool operator==(const Expr&) const = default;
  bool operator<(const Expr& other) const;

  /// The value of an integer or Bool constant.
  std::optional<i64> constant() const;
  bool is(i64 value) const { return constant() == value; }

 private:
  const Node* node_ = nullptr;
};

struct ExprHash {
  std::size_t operator()(Expr e) const { return std::hash<const Node*>()(e.node()); }
};
template <class T>
using ExprMap = std::unordered_map<Expr, T, ExprHash>;
using ExprSet = std::unordered_set<Expr, ExprHash>;

/// Inclusive bounds of an integer or Bool expression. The ends of int64 stand for no bound.
struct Range {
  static constexpr i64 kLowest = std::numeric_limits<i64>::min();
  static constexpr i64 kHighest = std::numeric_limits<i64>::max();
  i64 low = kLowest;
  i64 high = kHighest;
};

struct Node {
  Op op = Op::Const;
  DType dtype = DType::Int64;
  std::vector<Expr> args;
  std::vector<i64> factors;  ///< Sum: one for each operand.
  Scalar value;              ///< Const: the value. Sum: the constant term. Stride: the axis.
  const Var* var = nullptr;
  const Buffer* buffer = nullptr;  ///< Load and Stride.

  // Derived from the above.
  Pool* pool = nullptr;
  int id = 0;
  Range range;
  bool has_load = false;
  std::vector<const Var*> vars;  ///< Every variable below it, in order of creation.
};

/// A value that does not change while it is in scope. A scalar that changes is a buffer of rank 0.
struct Var {
  enum class Kind : std::uint8_t {
    Size,    ///< The length of dynamic axis `axis` of array argument `argument`.
    Scalar,  ///< Scalar argument `argument`.
    Local,   ///< Bound by a Let, a For or a Launch.
    Axis,    ///< Bound by each statement that lists it as an axis.
  };

  int id = 0;
  Kind kind = Kind::Local;
  std::string name;
  int argument = 0;
  int axis = 0;
  Expr low, high;  ///< Inclusive bounds that hold wherever it is in scope; either may be null.
  Expr expr;       ///< Itself, as an expression.
};

/// One axis of a statement or a view: `var` runs from 0 to `extent - 1`.
struct Axis {
  const Var* var = nullptr;
  Expr extent;  ///< Never negative.

  /// The variable, or the constant 0 where the extent is at most 1.
  Expr index() const;
  bool operator==(const Axis&) const = default;
};

struct Buffer {
  enum class Storage : std::uint8_t {
    Argument,   ///< Array argument `argument`.
    Temporary,  ///< New memory at each Allocate: pooled, or scratch if that is inside a Launch.
    Slot,       ///< Holds whichever buffer was last given to it by a Rebind.
    Control,    ///< A temporary of rank 0 that is a variable of the control program.
  };

  int id = 0;
  Storage storage = Storage::Temporary;
  std::string name;
  DType dtype = DType::Float32;
  std::vector<Expr> shape;  ///< In scope wherever the buffer is accessed.
  Layout layout;            ///< For a slot, true of every buffer that it may hold.
  int argument = 0;
};

/// Owns the nodes, variables and buffers of one function.
class Pool {
 public:
  Pool() = default;
  Pool(const Pool&) = delete;
  Pool& operator=(const Pool&) = delete;

  Expr constant(Scalar value);
  Expr integer(i64 value) { return constant(Scalar::of_integer(value)); }
  Expr boolean(bool value) { return constant(Scalar::of_integer(value, DType::Bool)); }

  /// Makes a variable from all but the `id` and `expr` of `description`.
  const Var* add_var(Var description, DType dtype);
  const Var* local(std::string name, DType dtype = DType::Int64, Expr low = {}, Expr high = {});
  /// The same position and extent give the same variable, so that the loads of statements of one
  /// shape are equal. The axes of a statement or a view need distinct positions.
  Axis axis(int position, Expr extent);

  /// Makes a buffer from all but the `id` of `description`. Its name and storage may change later.
  Buffer* add_buffer(Buffer description);
  Buffer* temporary(std::string name, DType dtype, std::vector<Expr> shape);
  Buffer& edit(const Buffer* buffer) { return buffers_[buffer->id]; }

  Expr load(const Buffer* buffer, std::vector<Expr> index);
  /// The stride of an axis in elements, as far as the layout tells it.
  Expr stride(const Buffer* buffer, int axis);

  /// Returns the one node equal to `node`, and does not simplify.
  Expr intern(Node node);

 private:
  std::deque<Node> nodes_;
  std::unordered_multimap<std::size_t, const Node*> by_hash_;
  std::deque<Var> vars_;
  std::deque<Buffer> buffers_;
  std::map<std::pair<int, Expr>, const Var*> axes_;
};

/// An element operation other than Cast and Bitcast. Folds constants and trivial logic.
Expr apply(Op op, std::vector<Expr> operands);
Expr cast(Expr e, DType dtype);
Expr bitcast(Expr e, DType dtype);
inline Expr both(Expr a, Expr b) { return apply(Op::And, {a, b}); }
inline Expr either(Expr a, Expr b) { return apply(Op::Or, {a, b}); }
inline Expr negation(Expr a) { return apply(Op::Invert, {a}); }

/// Any index operation but a sum, which also needs its factors.
Expr index_operation(Op op, const std::vector<Expr>& args);

/// The same operation on other operands, simplified again.
Expr with_args(Expr e, std::vector<Expr> args);

/// Replaces subexpressions simultaneously, and simplifies.
Expr substitute(Expr e, const ExprMap<Expr>& replacements);
/// Rebuilds from the leaves up; `change` sees each node once, after its operands have changed.
Expr transform(Expr e, const std::function<Expr(Expr)>& change);
/// Visits each distinct node once, operands first.
void for_each_node(Expr e, const std::function<void(Expr)>& visit);
/// The distinct loads, those inside indices included.
std::vector<Expr> loads_in(Expr e);
bool uses(Expr e, const Var* var);
/// The sum of the costs of the distinct nodes.
int cost_of(Expr e);

}  // namespace tilestitch::ir
