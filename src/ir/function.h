// The structured IR. One set of statements serves the control program and the kernels.
#pragma once

#include <array>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <variant>
#include <vector>

#include "ir/expr.h"
#include "ir/index.h"
#include "program/exchange_abi.h"
#include "program/native_abi.h"
#include "tilestitch/errors.h"
#include "tilestitch/options.h"

namespace tilestitch::ir {

struct Stmt;

/// What a statement declares is in scope for the rest of its block.
using Block = std::vector<Stmt>;

/// Gives a temporary new memory with undefined contents, or declares a slot, which is then empty.
struct Allocate {
  const Buffer* buffer = nullptr;
};

/// The control program drops its hold on a buffer.
struct Release {
  const Buffer* buffer = nullptr;
};

/// Simultaneously makes each slot hold the buffer of its source, which has its dtype and shape.
struct Rebind {
  std::vector<const Buffer*> slots;
  std::vector<const Buffer*> sources;
};

/// Fixes a value at this point of the program. Loads appear here, in Compute and in Check; all
/// other expressions are free of them. A Let of the control program reads zero out of range.
struct Let {
  const Var* var = nullptr;
  Expr value;
};

/// The array primitives. Every load is in range, and a gather is a load whose index holds a load.
/// Except in a Scatter, points of `axes` name different target elements and may run in any order:
/// the target's memory is read only by a Map, at the element that it is about to write, or where no
/// point writes.
struct Compute {
  enum class Kind : std::uint8_t {
    /// target = operands[0].
    Map,
    /// if (operands[1]) target = operands[0], point after point in row-major order. The target's
    /// memory is read only as the load `target` itself, which sees the earlier points.
    Scatter,
    /// target = `combine` of operands[0] over `inner`, in any order, from `identity_of(combine)`.
    Reduce,
    /// target = `combine` of operands[0] along the one `inner` axis so far, which target also uses.
    Scan,
    /// target = sum of operands[0] * operands[1] over the one `inner` axis, all Float32, all
    /// Float64, or Int32 with operands that are Int8 loads. `axes` ends with the rows, which
    /// operands[1] does not use, and then the columns,
    /// which operands[0] does not use.
    Matmul,
    /// Along the one `inner` axis, target = operands[0] in stable order, NaN last.
    Sort,
    /// The same, but target = the Int64 positions.
    ArgSort,
    /// target = operands[2] times the first terms of the discrete Fourier transform of operands[0]
    /// + i operands[1], which run along `inner[0]`. The target uses `inner[1]` for the term, and
    /// `inner[2]` for its part. operands[2] uses no axis.
    Fourier,
    /// The same with a positive exponent. Without `inner[2]`, the result is real and as long as
    /// `inner[1]`, and the operands are the first half of a symmetric spectrum.
    InverseFourier,
    /// It has no axes. target = the C function at the address operands[1], of the operands that
    /// follow, as a word. operands[0] is the target too: every call reads and writes that one
    /// element, so that calls keep their order.
    Call,
    /// It has no `axes`. At each point of `inner[0]`, target = operands[0] at the next point of
    /// `inner[1]` where operands[1] holds; there are just as many of those. The target's elements
    /// are adjacent. Only passes make it.
    Compress,
    /// Along the one `inner` axis, operands[0] lies in at most `kMostRuns` sorted runs, each but
    /// the
    /// last of length operands[1]. target = the key whose rank in their stable order is
    /// operands[2],
    /// or operands[3] at that key if it is given. Ranks rise by one along the last of `axes`, which
    /// no other operand uses. Only passes make it.
    Merge,
  };
  static constexpr i64 kMostRuns = 32;

  Kind kind = Kind::Map;
  std::vector<Axis> axes;
  std::vector<Axis> inner;
  Expr target;  ///< A Load that names the written element.
  std::vector<Expr> operands;
  Op combine = Op::Add;   ///< Add, Multiply, Maximum or Minimum, never of Bool or a half type.
  bool is_final = false;  ///< A hint: the program never reads the target's buffer.
  bool shares_products = false;  ///< Other statements repeat them, so none may be part of an FMA.
  i64 kept = 0;  ///< A hint: only so many of an ArgSort's first (or, if negative, last) are read.
  bool clears = false;  ///< A hint: it is a Map of zeros over the whole of a large temporary.
  /// A hint: it and the next statement are independent Reduces over the same axes, which run in one
  /// loop nest with a tuple of totals.
  bool joins_next = false;
  std::optional<DType> returns = std::nullopt;  ///< What the function of a Call does.
  bool is_cut_by_columns = false;  ///< A hint: it is a Matmul with too few rows for bands.

  bool is_fourier() const { return kind == Kind::Fourier || kind == Kind::InverseFourier; }
};

/// Raises an error at the first point of `axes`, in row-major order, where `condition` is false.
/// The message is the statement's place, `text[0]`, `values[0]`, `text[1]` and so on.
struct Check {
  std::vector<Axis> axes;
  Expr condition;
  ErrorKind kind = ErrorKind::Value;
  std::vector<std::string> text;
  std::vector<Expr> values;  ///< Int64; one fewer than `text`.
};

/// Communicates with other ranks. It is always in the control program, and the runtime cuts it into
/// tasks. `program/exchange_abi.h` says what its buffers and values are.
struct Exchange {
  int site = 0;  ///< Position in `Signature::sites`.
  std::vector<const Buffer*> buffers;
  std::vector<Expr> values;
  i64 grain = kDefaultGrain;
};

/// Names a For, Loop or Scope, for Exit. Unique in its function.
using Label = int;

/// The schedule of a For whose iterations are the lanes of vectors. Its body holds only scalars,
/// and no Check. Lanes may share an element only in a Scatter of `target + term`. Only passes make
/// it.
struct Lanes {
  int element_bytes = 8;    ///< Of the widest value that is a vector. It fixes the number of lanes.
  int vectors = 1;          ///< How many run side by side, to hide each other's latency.
  bool peels_tail = false;  ///< Full vectors get a body of their own, with no mask.
  bool fetches_rows = false;  ///< It covers part of a row, and the loop around it walks down rows.
  /// Buffers of one axis, of which the body names element 0. Each lane may use another instead.
  std::vector<const Buffer*> partials;
  /// A block that leaves the loop only stores the number of its iteration here. Lanes that run
  /// together leave together, and store the number of the first of them.
  const Buffer* resume = nullptr;
};

/// `var` takes the `count` values start, start + step, ...
struct For {
  Label label = 0;
  const Var* var = nullptr;
  Expr start, step, count;
  Block body;
  std::optional<Lanes> lanes = std::nullopt;
  bool is_rare = false;  ///< A hint: it stands in for a faster form whose guard has failed.
};

/// Repeats until an Exit.
struct Loop {
  Label label = 0;
  Block body;
};

/// Runs once. It gives `continue`, and the `return` of an inlined function, something to Exit.
struct Scope {
  Label label = 0;
  Block body;
};

/// Goes on after the enclosing statement of that label.
struct Exit {
  Label label = 0;
};

struct If {
  Expr condition;
  Block yes, no;
};

/// One result: a scalar, or a view given in elements from element zero of a buffer. A view has
/// the dtype in the signature, which is of the same size as the buffer's.
struct Output {
  Expr scalar;
  const Buffer* buffer = nullptr;
  Expr offset;
  std::vector<Expr> shape, strides;
};

/// Ends the program. Every path of a function with results reaches one.
struct Return {
  std::vector<Output> outputs;
};

/// A covering box, in the buffer's own axes, of elements that one tile may read or write.
struct Access {
  const Buffer* buffer = nullptr;
  bool write = false;
  std::vector<Interval> box;

  bool operator==(const Access&) const = default;
};

/// Calls a native function that reads and writes arrays. It becomes a task of its own.
struct Task {
  /// A scalar, or else the address of the element of `buffer` at that offset.
  struct Argument {
    Expr value;
    const Buffer* buffer = nullptr;
  };

  std::string name;
  Expr address;
  std::vector<Argument> arguments;
  std::vector<Access> accesses;
  /// If so, the function is an `abi::Closure`. Otherwise it is a C function of the arguments.
  bool is_closure = false;
  /// If set, the first argument is not passed, but is where the result goes, as a word.
  std::optional<DType> returns = std::nullopt;
};

/// Marks where a kernel begins. It means a For of `tile` over `tiles`; each iteration is one task.
/// Only passes make it.
struct Launch {
  const Var* tile = nullptr;
  Expr tiles;
  Expr cost;  ///< Of one tile.
  std::vector<Access> accesses;
  Block body;
  std::string_view why;  ///< For `explain`: a literal that says why the kernel is as it is.
  bool is_loop = false;  ///< It runs a loop of the user's, whose place it keeps.
  Expr spill = {};       ///< On a GPU, the first byte of this tile's row of extra scratch, if any.
};

struct Stmt {
  std::variant<Allocate, Release, Rebind, Let, Compute, Check, For, Loop, Scope, Exit, If, Return,
               Launch, Exchange, Task>
      node;
  std::string place;               ///< "model.py:41", or empty.
  std::string caller;              ///< The place that called the helper which holds it, or empty.
  std::vector<std::string> fused;  ///< The places of other statements whose work it does.

  template <class T>
  T* as() {
    return std::get_if<T>(&node);
  }
  template <class T>
  const T* as() const {
    return std::get_if<T>(&node);
  }
};

/// Distinct arguments never overlap where one of them is written. A copy shares the pool.
class Function {
  std::shared_ptr<Pool> shared_pool_ = std::make_shared<Pool>();

 public:
  Pool& pool = *shared_pool_;
  Signature signature;  ///< `ArrayParameter::written` is worked out by `compile`.
  std::vector<const Buffer*> arguments;
  Block body;
  /// The C++ functions of its Tasks. The address of each is a scalar argument that callers omit.
  std::map<int, std::function<void(const abi::Word*)>> closures;

  Label new_label() { return ++last_label_; }

 private:
  Label last_label_ = 0;
};

/// A visitor made of lambdas.
template <class... Cases>
struct Overload : Cases... {
  using Cases::operator()...;
};
template <class... Cases>
Overload(Cases...) -> Overload<Cases...>;

}  // namespace tilestitch::ir
