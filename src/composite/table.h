// The table of composite functions, and how their arguments are bound.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

#include "tilestitch/composite.h"

namespace tilestitch::composite {

struct Definition {
  std::string topic;       ///< Its heading in the manual.
  std::string parameters;  ///< As in Python: "a, axis=None, *, keepdims=False".
  /// Takes one object for each parameter.
  std::function<Object(const Context&, const Object::Sequence&)> run;
};

/// By names such as "np.median", "scipy.special.expit", or ".round" for a method.
const std::map<std::string, Definition, std::less<>>& definitions();

using Axes = std::optional<std::vector<int>>;
/// A number, or a sequence of them, such as a shape.
struct Numbers {
  std::vector<Value> each;
  bool is_sequence = false;
};

// Each converts an argument to the type of its parameter.
void convert(const Context& context, const Object& given, Object& to);
void convert(const Context& context, const Object& given, Value& to);
void convert(const Context& context, const Object& given, std::vector<Value>& to);
void convert(const Context& context, const Object& given, Numbers& to);
void convert(const Context& context, const Object& given, bool& to);
void convert(const Context& context, const Object& given, int& to);
void convert(const Context& context, const Object& given, std::vector<int>& to);
void convert(const Context& context, const Object& given, std::string& to);
void convert(const Context& context, const Object& given, DType& to);

template <class T>
T converted(const Context& context, const Object& given) {
  if constexpr (requires { T(std::nullopt); }) {
    if (given.held.index() == 0) return std::nullopt;
    return converted<typename T::value_type>(context, given);
  } else {
    T result = [] {
      if constexpr (std::same_as<T, Value>) return Value(0);
      if constexpr (!std::same_as<T, Value>) return T();
    }();
    convert(context, given, result);
    return result;
  }
}

inline Object object_of(Object result) { return result; }
inline Object object_of(const Value& result) { return result; }
inline Object object_of(const std::vector<Value>& results) {
  return Object::Sequence(results.begin(), results.end());
}

/// Adds the functions of one topic.
class Topic {
 public:
  Topic(std::map<std::string, Definition, std::less<>>& table, std::string title)
      : table_(table), title_(std::move(title)) {}

  /// `names` are separated by spaces; one with no leading dot or "scipy." is NumPy's. The
  /// function's parameter types say how to convert the arguments. It gives a value, several, or an
  /// `Object`.
  template <class Function>
  void operator()(std::string_view names, std::string parameters, Function function) const {
    add(names, std::move(parameters), adapted(std::function(std::move(function))));
  }

 private:
  using Run = decltype(Definition::run);

  template <class Result, class... Parameters>
  static Run adapted(std::function<Result(Parameters...)> function) {
    return [function](const Context& context, const Object::Sequence& arguments) {
      auto next = arguments.begin();
      // Braces keep the order.
      std::tuple<std::decay_t<Parameters>...> typed{
          converted<std::decay_t<Parameters>>(context, *next++)...};
      return object_of(std::apply(function, typed));
    };
  }

  void add(std::string_view names, std::string parameters, const Run& run) const;

  std::map<std::string, Definition, std::less<>>& table_;
  std::string title_;
};

void define_arranging(const Topic& define);
void define_bits(const Topic& define);
void define_creation(const Topic& define);
void define_elementwise(const Topic& define);
void define_fourier(const Topic& define);
void define_indexing(const Topic& define);
void define_linear_algebra(const Topic& define);
void define_polynomials(const Topic& define);
void define_reductions(const Topic& define);
void define_sets(const Topic& define);
void define_signals(const Topic& define);
void define_solvers(const Topic& define);
void define_spectra(const Topic& define);
void define_special(const Topic& define);
void define_statistics(const Topic& define);

}  // namespace tilestitch::composite
