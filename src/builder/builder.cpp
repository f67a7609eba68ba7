#include "tilestitch/builder.h"

#include <utility>

#include "builder/step.h"
#include "builder/watch.h"

namespace tilestitch {
namespace {

using builder::Step;
using builder::Watch;
using Paths = std::vector<std::vector<Value>>;

constexpr const char* kLeftOpen =
    "an exception has left a loop or branch half built; start again with a new Builder";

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

Value Builder::array(std::string name, DType dtype, std::vector<Dim> shape, Layout layout,
                     Line line) {
  const Step step(line, flow_);
  return flow_.array(std::move(name), dtype, std::move(shape), layout);
}

Value Builder::scalar(std::string name, DType dtype, Line line) {
  const Step step(line, flow_);
  return flow_.scalar(std::move(name), dtype, Value::Kind::Scalar);
}

Value Builder::adopt(const Value& value, Line line) const {
  const Step step(line, flow_, value);
  return flow_.adopt(value);
}

void Builder::for_range(const Range& range, const std::function<void(Value)>& body, Line line) {
  for_range(range, {}, body, line);
}

void Builder::for_range(const Range& range, const Carried& carried,
                        const std::function<void(Value)>& body, Line line) {
  const Step step(line, flow_, range.start, range.stop, range.step, carried);
  const Watch bookkeeping;
  loop(range, carried, [&](const Flow::Values& head) {
    run_body("for_range", true, carried, [&] { body(head.back().value()); });
  });
  Watch::carried(carried);
}

void Builder::while_loop(const std::function<Value()>& condition, const Carried& carried,
                         const Body& body, Line line) {
  const Step step(line, flow_, carried);
  if (const auto* fixed = condition.target<Value>(); fixed != nullptr && !fixed->is_array()) {
    flow_.state().fail(ErrorKind::Type,
                       "the condition of while_loop is a Value, which no iteration can change; "
                       "pass a function that computes it");
  }
  const Watch bookkeeping;
  loop(std::nullopt, carried, [&](const Flow::Values&) {
    run_body("while_loop", true, carried, [&] {
      const Value holds = condition();
      break_if(Step(line, flow_, holds).run([&] { return to_bool(flow_.adopt(holds)) == false; }),
               line);
      body();
    });
  });
  Watch::carried(carried);
}

void Builder::loop(const std::optional<Range>& range, const Carried& carried,
                   const std::function<void(const Flow::Values&)>& body) {
  const Flow::Level end = flow_.open_scope();
  const std::size_t start = flow_.mark();
  const std::size_t earlier_returns = returns_.paths.size();
  Paths examples{values_of(carried)};
  loops_.emplace_back();
  ++depth_;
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
  --depth_;
}

void Builder::if_then(const Value& condition, const Body& yes, const Body& no, Line line) {
  if_then(condition, Carried(), yes, no, line);
}

void Builder::if_then(const Value& condition, std::initializer_list<Carried::value_type> carried,
                      const Body& yes, const Body& no, Line line) {
  if_then(condition, Carried(carried), yes, no, line);
}

void Builder::if_then(const Value& condition, const Carried& carried, const Body& yes,
                      const Body& no, Line line) {
  const Step step(line, flow_, condition);
  if (yes.target<Value>() != nullptr || no.target<Value>() != nullptr) {
    flow_.state().fail(ErrorKind::Type,
                       "a side of if_then is a Value, but must be a function; put what is carried "
                       "in braces, or choose between two values with `select`");
  }
  const Watch bookkeeping;
  const std::vector<Value> before = values_of(carried);
  Meeting end{flow_.open_if(condition), carried};
  ++depth_;
  run_body("if_then", false, carried, yes);
  arrive(end, values_of(carried));
  flow_.open_else();
  set(carried, before);
  run_body("if_then", false, carried, no);
  arrive(end, values_of(carried));
  close(end);
  --depth_;
  Watch::carried(carried);
}

void Builder::run_body(const char* construct, bool repeats, const Carried& carried,
                       const Body& body) {
  builder::State& state = flow_.state();
  const int depth = depth_;
  // The body's own operations give their lines.
  const std::string place = std::exchange(state.place, {});
  Watch watch(Watch::Body{construct, place, repeats});
  if (body) body();
  state.place = place;
  if (depth_ != depth) state.fail(ErrorKind::Compile, kLeftOpen);
  for (const Value& value : carried) builder::require_usable(state, value);
  watch.finish(carried);
}

void Builder::break_if(const Value& condition, Line line) {
  leave_loop_if(condition, &Loop::end, line);
}

void Builder::continue_if(const Value& condition, Line line) {
  leave_loop_if(condition, &Loop::next, line);
}

void Builder::leave_loop_if(const Value& condition, Meeting Loop::*where, Line line) {
  const Step step(line, flow_, condition);
  if (loops_.empty()) {
    flow_.state().fail(ErrorKind::Compile, "break_if or continue_if outside a loop");
  }
  Meeting& meeting = loops_.back().*where;
  for (const Value& value : meeting.carried) builder::require_usable(flow_.state(), value);
  Watch::path_leaves();
  const Watch bookkeeping;
  arrive_if(condition, meeting, values_of(meeting.carried));
}

void Builder::return_if(const Value& condition, const std::vector<Value>& results, Line line) {
  const Step step(line, flow_, condition, results);
  const Watch bookkeeping;
  arrive_if(condition, returns_, results);
}

void Builder::check(const Value& condition, const Text& message, Line line) {
  const Step step(line, flow_, condition, message);
  flow_.check(condition, ErrorKind::Assertion, message);
}

Function Builder::finish(const std::vector<Value>& results, Line line) {
  const Step step(line, flow_, results);
  if (depth_ != 0) {
    flow_.state().fail(ErrorKind::Compile,
                       "finish is called inside a loop or branch, or " + std::string(kLeftOpen));
  }
  const Watch bookkeeping;
  arrive(returns_, results);
  return step.run([&] { return flow_.finish(variables_of(returns_.paths, "result")); });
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
