// What a value is made of, and the state that all values of one program share.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "builder/assumed_copy.h"
#include "builder/carried_ints.h"
#include "builder/doubts.h"
#include "builder/numpy_order.h"
#include "grad/grad.h"
#include "ir/function.h"
#include "tilestitch/value.h"

namespace tilestitch::builder {

using ir::Expr;
using ir::i64;

class Ended;

/// A buffer seen through an index map.
struct View {
  const ir::Buffer* buffer = nullptr;
  std::vector<ir::Axis> axes;  ///< Axis `i` is `pool.axis(i, extent)`.
  std::vector<Expr> index;     ///< One for each axis of the buffer, over `axes`; free of loads.
  std::vector<Expr> strides;   ///< What the map means in memory: one for each axis, in elements.
  bool writable = true;        ///< False for the result of `broadcast_to`.
};

struct ValueData {
  std::shared_ptr<State> state;  ///< Null for a literal.
  Value::Kind kind = Value::Kind::Weak;
  DType dtype = DType::Int64;
  std::string name;
  Scalar literal;  ///< A scalar without a state.
  Expr scalar;     ///< A scalar with a state: free of loads, and of dtype `held_as(dtype)`.
  Expr imaginary;  ///< The same for the other part, if it is complex.
  Doubts doubts;   ///< What must hold for `scalar` to be right.
  View view;       ///< An array. Its buffer's dtype differs from `dtype` after `.view(dtype)`.
  /// If not empty, why it may not be used: a body left it in a variable that was not carried.
  std::string fault;
  bool is_selection = false;  ///< A copy that `Value::operator()` made.
};

/// The dtype of a scalar's expression: int32 scalars are computed in 64 bits.
constexpr DType held_as(DType dtype) { return dtype == DType::Int32 ? DType::Int64 : dtype; }

/// The text of an error, with Int64 expressions whose values go between the pieces.
class Message {
 public:
  Message() = default;
  Message(std::string text) : text_{std::move(text)} {}
  Message(const char* text) : text_{text} {}
  Message(Expr number);

  friend Message operator+(Message a, const Message& b);

  const std::vector<std::string>& text() const { return text_; }
  const std::vector<Expr>& values() const { return values_; }
  /// With "?" for each value that is known only at run time.
  std::string str() const;

 private:
  std::vector<std::string> text_{""};
  std::vector<Expr> values_;
};

class State : public std::enable_shared_from_this<State> {
 public:
  State();

  const std::shared_ptr<ir::Function>& function() const { return function_; }
  ir::Pool& pool() const { return function_->pool; }

  /// Given to each statement and each error from now on: "model.py:41", or empty.
  std::string place;
  std::string caller;  ///< Given to each statement too.
  /// The errors for which an enclosing `try` of the front end has handlers, which cannot run.
  std::vector<ErrorKind> handled;
  i64 stores = 0;  ///< How many times an array has been assigned to, or native code called.
  /// What has gone out of scope. Null once the program is finished, or its `Flow` is gone.
  const Ended* ended = nullptr;

  /// Adds to the innermost open block, and forgets the loads that the statement may change.
  void append(decltype(ir::Stmt::node) node);
  /// Allocates a dense temporary.
  const ir::Buffer* allocate(DType dtype, std::vector<Expr> shape);
  /// The value that `e` has now, free of loads. Asking again gives the same variable for as long as
  /// the memory that it reads cannot have changed.
  Expr let(Expr e);
  /// Makes `let` read a buffer again.
  void forget_loads(const ir::Buffer* changed);

  /// Throws `Error`, with the place before the message.
  [[noreturn]] void fail(ErrorKind kind, const Message& message) const;
  /// Raises at run time unless `condition` holds at every point of `axes`.
  void check(Expr condition, ErrorKind kind, const Message& message,
             std::vector<ir::Axis> axes = {});
  /// Whether every path to here has passed a check of just that condition.
  bool has_checked(Expr condition) const;
  /// A check that later statements need in order to make sense: it fails now if it cannot hold.
  void require(Expr condition, ErrorKind kind, const Message& message);

  enum class BlockKind : std::uint8_t { Once, Repeated };
  /// Opens a nested block, or opens a closed one again to add to its end.
  void open(BlockKind kind, ir::Block statements = {});
  /// Closes the innermost block; the caller puts it in a statement.
  ir::Block close();
  /// The innermost open block.
  ir::Block& block() { return open_.back().statements; }

  /// A point to come back to, in order to build a loop's body again.
  struct Mark {
    std::size_t depth, statements;
  };
  Mark mark() const;
  /// Drops all that was built since, blocks that are still open included.
  void roll_back(const Mark& mark);

  /// Notes that `copy`, which one Map fills, stands in for what NumPy may make a view of `source`.
  /// If a later write could tell the difference, `finish` fails. `what` names the operation.
  void assume_copy(const ir::Buffer* source, const ir::Buffer* copy, std::string what,
                   bool lasts = false);

  /// Checks the assumed copies, moves the outermost block into the function, and differentiates.
  std::shared_ptr<ir::Function> finish();

  /// Run-time lengths of slices, which never broadcast.
  ir::ExprSet slice_lengths;
  /// For a length made by broadcasting, the lengths that it was made from, in order.
  ir::ExprMap<std::vector<Expr>> broadcast_members;
  /// For a length, those that an operation has required it to match.
  ir::ExprMap<ir::ExprSet> compared_lengths;
  /// For each group argument, the buffer that orders its tasks, and at -1 that of native calls.
  /// `finish` allocates them first.
  std::map<int, const ir::Buffer*> order_buffers;
  CarriedInts carried_ints;
  NumpyOrders numpy_orders;
  /// What `finish` differentiates, each after those inside it.
  std::vector<autodiff::Region> regions;
  bool is_differentiated = false;  ///< Whether such a region is being built.

 private:
  /// An expression that a statement of an open block has computed or checked.
  struct Known {
    Expr value;
    std::size_t statement;
  };
  struct OpenBlock {
    bool sees_outer_loads = true;
    ir::Block statements;
    ir::ExprMap<Known> lets, checked;
  };

  std::shared_ptr<ir::Function> function_;
  std::vector<OpenBlock> open_;
  std::vector<AssumedCopy> copies_;
  i64 operations_ = 0;
};

/// The state of the first value that has one. Values of two programs do not mix.
State& state_of(const std::vector<Value>& values);

/// Makes a literal part of the program; any other value must be already.
Value adopt(State& state, const Value& value);

/// `e` is cast to `held_as(dtype)` if it is not that already.
Value make_scalar(State& state, Expr e, DType dtype, Value::Kind kind = Value::Kind::Scalar);
/// The next scalar argument.
Value declare_scalar(State& state, const std::string& name, DType dtype, Value::Kind kind);
/// A Python bool, int or float, by the dtype of `e`.
Value make_weak(State& state, Expr e);
/// The whole of a buffer.
Value make_array(State& state, const ir::Buffer* buffer);

/// A scalar, or the element of an array of rank 0, as an expression of dtype `held_as(dtype)`.
/// Its doubts are checked here.
Expr scalar_of(State& state, const Value& value);
/// The same as Int64, for a bound or a length. Anything but an integer is a TypeError.
Expr integer_of(State& state, const Value& value);
/// The lengths of the axes; none for a scalar.
std::vector<Expr> extents_of(const Value& value);
/// The buffer, if the value is all of it, with its axes in order and in its own dtype; else null.
const ir::Buffer* whole_buffer(const Value& value);
/// How to return a real value.
ir::Output output_of(State& state, const Value& value);
/// "x is [37, 768]", with `fallback` for a value that has no name.
Message describe(const Value& value, const std::string& fallback);

}  // namespace tilestitch::builder
