#include "composite/table.h"

#include <algorithm>
#include <limits>
#include <sstream>

#include "builder/step.h"
#include "composite/kit.h"

namespace tilestitch {
namespace composite {
namespace {

std::vector<std::string> words_in(std::string text) {
  std::ranges::replace(text, ',', ' ');
  std::istringstream words(text);
  return {std::istream_iterator<std::string>(words), {}};
}

Object default_from(const std::string& text) {
  if (text == "None") return {};
  if (text == "True" || text == "False") return text == "True";
  if (text.front() == '\'') return text.substr(1, text.size() - 2);
  if (text.find_first_of(".e") == std::string::npos) return std::stoi(text);
  double number = 0;
  std::istringstream digits(text);
  digits.imbue(std::locale::classic());
  digits >> number;
  return number;
}

/// Python's rules. A parameter such as `*arrays` takes the positional arguments that are left.
Object::Sequence bind(const Context& context, std::string_view name, const std::string& parameters,
                      const Object::Sequence& positional, Keywords keywords) {
  const auto refuse = [&](const std::string& problem) {
    context.state().fail(ErrorKind::Compile,
                         std::string(name) + ": " + problem + "; it supports " + parameters);
  };
  Object::Sequence bound;
  auto next = positional.begin();
  for (const std::string& word : words_in(parameters)) {
    if (word.front() == '*') {
      if (word == "*" && next != positional.end()) break;
      if (word != "*") bound.emplace_back(Object::Sequence(next, positional.end()));
      next = positional.end();
      continue;
    }
    const std::string own = word.substr(0, word.find('='));
    const auto keyword = std::ranges::find(keywords, own, &Keywords::value_type::first);
    if (next != positional.end()) {
      if (keyword != keywords.end()) refuse(own + " is given twice");
      bound.push_back(*next++);
    } else if (keyword != keywords.end()) {
      bound.push_back(keyword->second);
      keywords.erase(keyword);
    } else {
      if (own == word) refuse(own + " is missing");
      bound.push_back(default_from(word.substr(own.size() + 1)));
    }
  }
  if (next != positional.end()) refuse("it is given too many positional arguments");
  if (!keywords.empty()) refuse("it is given " + keywords.front().first);
  return bound;
}

void gather_values(const Object& object, std::vector<Value>& values) {
  if (const auto* value = std::get_if<Value>(&object.held)) values.push_back(*value);
  if (const auto* items = std::get_if<Object::Sequence>(&object.held)) {
    for (const Object& item : *items) gather_values(item, values);
  }
}

template <class T>
const T& held_as(const Object& object, const char* expected) {
  constexpr std::array kNames{"None", "an array or a number", "a string", "a dtype", "a sequence"};
  if (const auto* found = std::get_if<T>(&object.held)) return *found;
  throw Error(ErrorKind::Type,
              std::string("expected ") + expected + ", not " + kNames.at(object.held.index()));
}

Scalar constant_in(const Context& context, const Object& given) {
  const Value value = context.adopt(given.value());
  if (const auto number = value.constant()) return *number;
  fail(value, ErrorKind::Compile,
       (value.name().empty() ? "an argument" : value.name()) +
           " is known only at run time, but a constant is needed here; name it in `static`");
}

}  // namespace

void convert(const Context& /*context*/, const Object& given, Object& to) { to = given; }

void convert(const Context& context, const Object& given, Value& to) {
  if (!std::holds_alternative<Object::Sequence>(given.held)) {
    to = context.adopt(given.value());
  } else {
    const auto parts = converted<std::vector<Value>>(context, given);
    to = parts.empty() ? zeros(context, {0}) : stack(parts);
  }
}

void convert(const Context& context, const Object& given, std::vector<Value>& to) {
  if (const auto* array = std::get_if<Value>(&given.held); array != nullptr && array->ndim() > 0) {
    const std::int64_t count = constant_in(context, array->shape(0)).integer;
    for (std::int64_t i = 0; i < count; ++i) to.push_back((*array)(i));
    return;
  }
  for (const Object& item : given.items()) to.push_back(converted<Value>(context, item));
}

void convert(const Context& context, const Object& given, Numbers& to) {
  const auto* value = std::get_if<Value>(&given.held);
  to.is_sequence = value == nullptr || value->ndim() > 0;
  to.each = to.is_sequence ? converted<std::vector<Value>>(context, given)
                           : std::vector{context.adopt(*value)};
  for (Value& number : to.each) number = integer(number);
}

void convert(const Context& context, const Object& given, bool& to) {
  to = given.held.index() != 0 &&
       constant_in(context, to_bool(context.adopt(given.value()))).integer != 0;
}

void convert(const Context& context, const Object& given, int& to) {
  const Value value = integer(context.adopt(given.value()));
  constexpr std::int64_t kMost = std::numeric_limits<int>::max();
  to = static_cast<int>(std::clamp(constant_in(context, value).integer, -kMost, kMost));
}

void convert(const Context& context, const Object& given, std::vector<int>& to) {
  for (const Value& number : converted<Numbers>(context, given).each) {
    to.push_back(converted<int>(context, number));
  }
}

void convert(const Context& /*context*/, const Object& given, std::string& to) {
  to = held_as<std::string>(given, "a string");
}

void convert(const Context& /*context*/, const Object& given, DType& to) {
  to = held_as<DType>(given, "a dtype");
}

void Topic::add(std::string_view names, std::string parameters, const Run& run) const {
  for (const std::string& name : words_in(std::string(names))) {
    const bool is_whole = name.starts_with(".") || name.starts_with("scipy.");
    table_[is_whole ? name : "np." + name] = {title_, parameters, run};
  }
}

const std::map<std::string, Definition, std::less<>>& definitions() {
  static const auto kTable = [] {
    std::map<std::string, Definition, std::less<>> table;
    define_arranging({table, "Arranging"});
    define_bits({table, "Elementwise"});
    define_creation({table, "Creation"});
    define_elementwise({table, "Elementwise"});
    define_fourier({table, "Fourier transforms"});
    define_indexing({table, "Index arrays"});
    define_linear_algebra({table, "Linear algebra"});
    define_polynomials({table, "Polynomials"});
    define_reductions({table, "Reductions"});
    define_sets({table, "Order"});
    define_signals({table, "Signals"});
    define_solvers({table, "Linear algebra"});
    define_spectra({table, "Linear algebra"});
    define_special({table, "SciPy"});
    define_statistics({table, "Statistics"});
    return table;
  }();
  return kTable;
}

}  // namespace composite

const Value& Object::value() const {
  return composite::held_as<Value>(*this, "an array or a number");
}

const Object::Sequence& Object::items() const {
  return composite::held_as<Sequence>(*this, "a sequence");
}

Object call_named(const Context& context, std::string_view name, const Object::Sequence& positional,
                  const Keywords& keywords, builder::SourceLine line) {
  std::vector<Value> values;
  composite::gather_values(positional, values);
  for (const auto& [key, object] : keywords) composite::gather_values(object, values);
  return builder::Step(line, context, values).run([&] {
    const auto found = composite::definitions().find(name);
    if (found == composite::definitions().end()) {
      context.state().fail(ErrorKind::Compile, "there is no function " + std::string(name));
    }
    const auto& [topic, parameters, run] = found->second;
    return run(context, composite::bind(context, name, parameters, positional, keywords));
  });
}

}  // namespace tilestitch
