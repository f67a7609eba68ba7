// The interpreter's variables and memory, and the values of expressions over them.
#pragma once

#include <cstddef>
#include <optional>
#include <vector>

#include "ir/function.h"

namespace tilestitch::ir {

class Machine {
 public:
  Machine(const Function& function, const Arguments& arguments);

  void bind(const Var* var, Scalar value);
  Scalar value(Expr e);
  i64 integer(Expr e) { return value(e).integer; }
  /// Outside a task, a load that is out of range gives zero.
  Scalar value_for_let(Expr e);
  void store(Expr target, Scalar value);
  const Array& array_in(const Buffer* buffer);
  /// Memory has changed, other than by `store`.
  void forget_loads() { ++version_; }

  void allocate(const Buffer* buffer);
  void release(const Buffer* buffer);
  void rebind(const Rebind& rebind);
  Result result(const Output& output);

  /// Until `leave_task`, memory from before the task may be touched only inside these boxes. An
  /// argument that nothing writes needs none.
  void enter_task(const std::vector<Access>& accesses);
  void leave_task() { boxes_.reset(); }

 private:
  struct Held {
    std::optional<Array> array;
    bool is_scratch = false;
  };
  struct Box {
    const Buffer* buffer;
    bool write;
    std::vector<Range> axes;
  };
  /// What tasks have done to an argument.
  struct Use {
    bool written = false;
    Expr unclaimed;  ///< An element that was outside its task's boxes.
  };
  /// A node's value is good for as long as `version` is the machine's.
  struct Memo {
    Scalar value;
    i64 version = 0;
  };

  Scalar compute(Expr e);
  Scalar variable(const Var& var) const;
  Scalar load(Expr e);
  /// Null if the element is out of range.
  std::byte* address(Expr element, bool write);
  void require_claimed(Expr element, bool write);

  Arguments arguments_;
  std::vector<Scalar> variables_;
  std::vector<Held> buffers_;
  std::vector<Use> uses_;
  std::vector<Memo> memos_;
  i64 version_ = 1;
  bool forgives_range_ = false;
  std::optional<std::vector<Box>> boxes_;
};

}  // namespace tilestitch::ir
