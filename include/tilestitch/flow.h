// Control flow one step at a time, for front ends that walk a program in another language. A C++
// program is easier to write with `Builder`, which is made of these steps.
#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "tilestitch/errors.h"
#include "tilestitch/program.h"
#include "tilestitch/value.h"

namespace tilestitch {

/// Python's `range(start, stop, step)`.
struct Range {
  Value start, stop;
  Value step = 1;
};

/// Pieces of text, and integer scalars that are printed where they stand.
using Text = std::vector<std::variant<std::string, Value>>;

class Flow : public Context {
 public:
  /// One entry for each path or for each variable. An entry is absent where there is no value.
  using Values = std::vector<std::optional<Value>>;

  /// What one variable holds on each of several paths that meet.
  struct Variable {
    std::string name;
    Values values;
    bool changes = false;    ///< Carry it even if its values are all one.
    bool any_shape = false;  ///< After a scope or branch, it may have the shape of any path.
  };

  /// Names an open scope or branch. The whole function is the scope `kFunction`.
  using Level = std::size_t;
  static constexpr Level kFunction = 0;

  Flow();
  ~Flow();
  Flow(const Flow&) = delete;
  Flow& operator=(const Flow&) = delete;

  Value array(std::string name, DType dtype, std::vector<Dim> shape, Layout layout = {});
  Value scalar(std::string name, DType dtype, Value::Kind kind);

  /// What errors are prefixed with from now on, such as "model.py:41".
  void set_place(std::string place);
  /// Where the function that is being inlined was called, if one is. Traces show it.
  void set_caller(std::string place);
  /// Raises at run time unless the condition holds.
  void check(const Value& condition, ErrorKind kind, const Text& message);

  /// Opens a stretch of the program that paths may leave early.
  Level open_scope();
  /// Opens the first side of a branch. `open_else` must follow before `close`.
  Level open_if(const Value& condition);
  void open_else();
  /// Ends the present path, which goes on after `level`. Every path that gets there calls this.
  void leave(Level level);
  /// Closes the innermost scope or branch. Each variable has a value for each call of `leave`, and
  /// its result is absent if those are all one value, which is then still good.
  Values close(const std::vector<Variable>& variables);

  /// Opens a loop, which is endless without a range. Each variable has its value on entry, and then
  /// the values that earlier attempts gave to `close_loop`. The results are as for `close`, and the
  /// loop's own variable, if it has one, follows them.
  Values open_loop(const std::optional<Range>& range, const std::vector<Variable>& variables);
  /// Takes the values for the next iteration, unless no path reaches the end of the body, and gives
  /// the values after the loop. If it gives nothing, a variable needs a wider type: roll back to
  /// before `open_loop`, and build the loop again.
  std::optional<Values> close_loop(const std::optional<Values>& next);

  /// Names the present point of the program, for `roll_back`.
  std::size_t mark();
  /// Drops all that was built since, but for the parameters.
  void roll_back(std::size_t mark);

  /// Closes `kFunction`, and returns these variables.
  Function finish(const std::vector<Variable>& results);

 private:
  class Stack;
  std::unique_ptr<Stack> stack_;
};

}  // namespace tilestitch
