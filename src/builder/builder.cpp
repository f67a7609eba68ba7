#include "tilestitch/builder.h"

#include <utility>

namespace tilestitch {
namespace {

using Paths = std::vector<std::vector<Value>>;

std::vector<Value> values_of(const Carried& carried) { return {carried.begin(), carried.end()}; }

/// Regroups the values of each path by variable.
std::vector<Flow::Variable> variables_of(const Paths& paths, const std::string& role) {
  std::vector<Flow::Variable> variables;
  for (const Value& value : paths.front()) {
    const std::string number = role + " " + std::to_string(variables.size());
    variables.push_back({value.name().empty() ? number : value.name()});
  }
  for (const std::vector<Value>& path : paths) {
    if (path.size() != variables.size()) {
      throw Error(ErrorKind::Compile, "every path must return the same number of results");
    }
    for (std::size_t i = 0; i < path.size(); ++i) variables[i].values.emplace_back(path[i]);
  }
  return variables;
}

void set(const Carried& carried, const std::vector<Value>& values) {
  for (std::size_t i = 0; i < carried.size(); ++i) carried[i].get() = values[i];
}

void set_merged(const Carried& carried, const Flow::Values& merged,
                const std::vector<Value>& unchanged) {
  for (std::size_t i = 0; i < carried.size(); ++i) {
    carried[i].get() = merged[i].value_or(unchanged[i]);
  }
}

}  // namespace

Value Builder::array(std::string name, DType dtype, std::vector<Dim> shape, Layout layout) {
  return flow_.array(std::move(name), dtype, std::move(shape), layout);
}

Value Builder::scalar(std::string name, DType dtype) {
  return flow_.scalar(std::move(name), dtype, Value::Kind::Scalar);
}

void Builder::for_range(const Range& range, const std::function<void(Value)>& body) {
  for_range(range, {}, body);
}

void Builder::for_range(const Range& range, const Carried& carried,
                        const std::function<void(Value)>& body) {
  loop(range, carried, [&](const Flow::Values& head) { body(head.back().value()); });
}

void Builder::while_loop(const std::function<Value()>& condition, const Carried& carried,
                         const Body& body) {
  loop(std::nullopt, carried, [&](const Flow::Values&) {
    break_if(to_bool(flow_.adopt(condition())) == false);
    body();
  });
}

void Builder::loop(const std::optional<Range>& range, const Carried& carried,
                   const std::function<void(const Flow::Values&)>& body) {
  const Flow::Level end = flow_.open_scope();
  const std::size_t start = flow_.mark();
  const std::size_t earlier_returns = returns_.paths.size();
  Paths examples{values_of(carried)};
  loops_.emplace_back();
  while (true) {
    std::vector<Flow::Variable> variables = variables_of(examples, "carried value");
    for (Flow::Variable& variable : variables) variable.changes = true;
    const Flow::Values head = flow_.open_loop(range, variables);
    set_merged(carried, head, examples.front());
    loops_.back() = {.end = {end, carried}, .next = {flow_.open_scope(), carried}};
    body(head);
    arrive(loops_.back().next, values_of(carried));
    close(loops_.back().next);

    examples.push_back(values_of(carried));
    const auto after = flow_.close_loop(Flow::Values(carried.begin(), carried.end()));
    if (after) {
      set_merged(carried, *after, examples.front());
      break;
    }
    flow_.roll_back(start);
    returns_.paths.resize(earlier_returns);
  }
  if (range) arrive(loops_.back().end, values_of(carried));
  close(loops_.back().end);
  loops_.pop_back();
}

void Builder::if_then(const Value& condition, const Body& yes, const Body& no) {
  if_then(condition, {}, yes, no);
}

void Builder::if_then(const Value& condition, const Carried& carried, const Body& yes,
                      const Body& no) {
  const std::vector<Value> before = values_of(carried);
  Meeting end{flow_.open_if(condition), carried};
  if (yes) yes();
  arrive(end, values_of(carried));
  flow_.open_else();
  set(carried, before);
  if (no) no();
  arrive(end, values_of(carried));
  close(end);
}

void Builder::break_if(const Value& condition) {
  Meeting& end = innermost_loop().end;
  arrive_if(condition, end, values_of(end.carried));
}

void Builder::continue_if(const Value& condition) {
  Meeting& next = innermost_loop().next;
  arrive_if(condition, next, values_of(next.carried));
}

void Builder::return_if(const Value& condition, const std::vector<Value>& results) {
  arrive_if(condition, returns_, results);
}

void Builder::check(const Value& condition, const Text& message) {
  flow_.check(condition, ErrorKind::Assertion, message);
}

Function Builder::finish(const std::vector<Value>& results) {
  arrive(returns_, results);
  return flow_.finish(variables_of(returns_.paths, "result"));
}

Builder::Loop& Builder::innermost_loop() {
  if (loops_.empty()) throw Error(ErrorKind::Compile, "break_if or continue_if outside a loop");
  return loops_.back();
}

void Builder::arrive(Meeting& meeting, std::vector<Value> values) {
  flow_.leave(meeting.level);
  meeting.paths.push_back(std::move(values));
}

void Builder::arrive_if(const Value& condition, Meeting& meeting, std::vector<Value> values) {
  const Flow::Level branch = flow_.open_if(condition);
  arrive(meeting, std::move(values));
  flow_.open_else();
  flow_.leave(branch);
  flow_.close({});
}

void Builder::close(const Meeting& meeting) {
  const Flow::Values merged = flow_.close(variables_of(meeting.paths, "carried value"));
  set_merged(meeting.carried, merged, meeting.paths.front());
}

}  // namespace tilestitch
