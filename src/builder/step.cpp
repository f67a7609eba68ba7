#include "builder/step.h"

#include <string_view>

#include "builder/carry.h"
#include "builder/elements.h"
#include "builder/watch.h"

namespace tilestitch::builder {
namespace {

/// "model.cpp:41".
std::string place_of(SourceLine line) {
  const std::string_view path = line.file;
  return std::string(path.substr(path.rfind('/') + 1)) + ":" + std::to_string(line.number);
}

}  // namespace

void inspect(const Value& value) {
  Watch::read(value);
  if (!value.data().fault.empty()) throw Error(ErrorKind::Compile, value.data().fault);
}

void require_usable(const State& state, const Value& value) {
  Watch::read(value);
  const ValueData& data = value.data();
  if (!data.fault.empty()) state.fail(ErrorKind::Compile, data.fault);
  if (data.state && data.state.get() != &state) {
    state.fail(ErrorKind::Compile, "values of two different programs cannot be combined");
  }
  if (state.ended != nullptr && state.ended->affects(value)) {
    state.fail(ErrorKind::Compile,
               name_or(value, "a Value") +
                   " is used after the loop or branch that made it. Declare a Value before that, "
                   "assign it in the body, and list it as carried.");
  }
}

void Step::begin(const Operands& operands) {
  State* state = operands.state;
  for (const Value* value : operands.values) {
    if (state == nullptr) state = value->data().state.get();
  }
  is_inert_ = state != nullptr && !state->place.empty();
  if (is_inert_) return;
  if (state == nullptr) {
    for (const Value* value : operands.values) run([&] { inspect(*value); });
    return;
  }
  state->place = place_of(line_);
  Watch::reached(state->place);
  try {
    if (state->ended == nullptr) {
      state->fail(ErrorKind::Compile,
                  "the program is finished, or its Builder is gone; nothing can be added to it");
    }
    for (const Value* value : operands.values) require_usable(*state, *value);
  } catch (...) {
    state->place.clear();
    throw;
  }
  state_ = state;
}

Step::~Step() {
  if (state_ != nullptr) state_->place.clear();
}

Error Step::placed(const Error& error) const {
  const std::string prefix = place_of(line_) + ": ";
  if (is_inert_ || std::string_view(error.what()).starts_with(prefix)) return error;
  return {error.kind(), prefix + error.what()};
}

}  // namespace tilestitch::builder
