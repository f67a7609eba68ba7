// Where a C++ caller's operation enters the builder: its line, and whether its operands may be
// used.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <type_traits>
#include <utility>
#include <variant>
#include <vector>

#include "builder/state.h"
#include "tilestitch/ops.h"

namespace tilestitch::builder {

/// For a question about a value, such as its shape. Throws if its variable was not carried.
void inspect(const Value& value);
/// For an operand. Also throws if it is of another program, or of a body that has ended.
void require_usable(const State& state, const Value& value);

/// While it lasts, statements and errors have its line as their place. It does nothing in a program
/// that has a place already: inside another step, or under a front end.
class Step {
 public:
  /// Checks every value among the arguments.
  template <class... Arguments>
  explicit Step(SourceLine line, const Arguments&... arguments) : line_(line) {
    Operands operands;
    (operands.add(arguments), ...);
    begin(operands);
  }
  Step(const Step&) = delete;
  Step& operator=(const Step&) = delete;
  ~Step();

  /// Gives the line also to the errors that know of no program.
  template <class Operation>
  auto run(const Operation& operation) const {
    try {
      return operation();
    } catch (const Error& error) {
      throw placed(error);
    }
  }

 private:
  struct Operands {
    void add(const Value& value) { values.push_back(&value); }
    void add(const Context& context) { state = &context.state(); }
    void add(const Slice& slice) { add_all(slice.start, slice.stop, slice.step); }
    void add(const UfuncOptions& options) { add(options.out); }
    void add(const ReduceOptions& options) { add(options.initial); }
    void add(std::reference_wrapper<Value> variable) { add(variable.get()); }
    template <class T>
    void add(const std::optional<T>& item) {
      if (item) add(*item);
    }
    template <class T>
    void add(const std::vector<T>& items) {
      for (const T& item : items) add(item);
    }
    template <class T>
    void add(const std::pair<T, T>& pair) {
      add_all(pair.first, pair.second);
    }
    template <class... Kinds>
    void add(const std::variant<Kinds...>& item) {
      std::visit([&](const auto& held) { add(held); }, item);
    }
    /// These hold no values. Any other type must be given an overload.
    template <class T>
    requires std::is_trivially_copyable_v<T> || std::same_as<T, std::string>
    void add(const T& /*other*/) {}

    void add_all(const auto&... items) { (add(items), ...); }

    State* state = nullptr;
    std::vector<const Value*> values;
  };

  void begin(const Operands& operands);
  Error placed(const Error& error) const;

  SourceLine line_;
  State* state_ = nullptr;  ///< Whose place it has set.
  bool is_inert_ = false;
};

}  // namespace tilestitch::builder
