// Writing a program in C++.
#pragma once

#include <functional>
#include <initializer_list>
#include <optional>
#include <string>
#include <vector>

#include "tilestitch/flow.h"
#include "tilestitch/ops.h"

namespace tilestitch {

/// The variables that a loop or a branch assigns, and that are read in a later iteration or after
/// it. An array keeps its dtype and shape; a scalar takes the promoted type of all its values.
using Carried = std::vector<std::reference_wrapper<Value>>;

/// Records a program. A body runs while building, perhaps more than once, and what it does to
/// values is what the program will do. A value made in a body may leave it only as `Carried`; any
/// other use of it throws. Leave out each `line`: it is the caller's.
class Builder {
  using Line = builder::SourceLine;
  using Here = builder::Here;

 public:
  using Body = std::function<void()>;

  /// Declares the next array argument. `kDynamic` axes may have any length at each call.
  Value array(std::string name, DType dtype, std::vector<Dim> shape, Layout layout = {},
              Line line = Here::current());
  /// Declares the next scalar argument.
  Value scalar(std::string name, DType dtype, Line line = Here::current());
  /// Makes a literal part of this program. An operation needs at least one operand that is.
  Value adopt(const Value& value, Line line = Here::current()) const;

  void for_range(const Range& range, const std::function<void(Value)>& body,
                 Line line = Here::current());
  void for_range(const Range& range, const Carried& carried, const std::function<void(Value)>& body,
                 Line line = Here::current());
  void while_loop(const std::function<Value()>& condition, const Carried& carried, const Body& body,
                  Line line = Here::current());
  void if_then(const Value& condition, const Body& yes, const Body& no = nullptr,
               Line line = Here::current());
  void if_then(const Value& condition, const Carried& carried, const Body& yes,
               const Body& no = nullptr, Line line = Here::current());
  /// A `Value` can be called, so `{x}` would otherwise be as good a `Body` as it is a list.
  void if_then(const Value& condition, std::initializer_list<Carried::value_type> carried,
               const Body& yes, const Body& no = nullptr, Line line = Here::current());

  /// These act on the innermost loop.
  void break_if(const Value& condition, Line line = Here::current());
  void continue_if(const Value& condition, Line line = Here::current());
  /// Returns early, with results of the dtypes and ranks that `finish` is given.
  void return_if(const Value& condition, const std::vector<Value>& results,
                 Line line = Here::current());

  /// Raises `ErrorKind::Assertion` at run time unless the condition holds.
  void check(const Value& condition, const Text& message, Line line = Here::current());

  /// Ends the program, which is then ready for `compile`. Nothing can be added to it afterwards.
  Function finish(const std::vector<Value>& results = {}, Line line = Here::current());

  /// So that it can be passed to `zeros`, `arange` and the like.
  operator const Context&() const { return flow_; }

 private:
  /// A place where paths meet, and the values that they have brought so far.
  struct Meeting {
    Flow::Level level = Flow::kFunction;
    Carried carried;
    std::vector<std::vector<Value>> paths;
  };
  struct Loop {
    Meeting end, next;
  };

  void loop(const std::optional<Range>& range, const Carried& carried,
            const std::function<void(const Flow::Values&)>& body);
  void run_body(const char* construct, bool repeats, const Carried& carried, const Body& body);
  void leave_loop_if(const Value& condition, Meeting Loop::*where, Line line);
  void arrive(Meeting& meeting, std::vector<Value> values);
  void arrive_if(const Value& condition, Meeting& meeting, std::vector<Value> values);
  void close(const Meeting& meeting);

  Flow flow_;
  Meeting returns_;
  std::vector<Loop> loops_;
  int depth_ = 0;  ///< Of loops and branches. One that an exception has left stays open.
};

}  // namespace tilestitch
