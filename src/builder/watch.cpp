#include "builder/watch.h"

#include <algorithm>
#include <utility>

#include "builder/carry.h"
#include "builder/elements.h"

namespace tilestitch::builder {
namespace {

thread_local Watch* innermost_watch = nullptr;

}  // namespace

Watch::Watch(std::optional<Body> body)
    : body_(std::move(body)), outer_(std::exchange(innermost_watch, this)) {}

Watch::~Watch() {
  innermost_watch = outer_;
  Watch* around = outer_;
  while (around != nullptr && !around->body_) around = around->outer_;
  if (around != nullptr) around->own_.merge(own_);
}

template <class Visit>
void Watch::for_each_use(const Value& variable, const Visit& visit) {
  for (Watch* watch = innermost_watch; watch != nullptr; watch = watch->outer_) {
    if (!watch->body_) continue;
    if (watch->own_.contains(const_cast<Value*>(&variable))) return;
    Use& use = watch->uses_.try_emplace(&variable, Use{variable.data_}).first->second;
    if (!visit(*watch, use)) return;
  }
}

void Watch::made(Value& variable) {
  if (innermost_watch != nullptr && innermost_watch->body_) innermost_watch->own_.insert(&variable);
}

void Watch::read(const Value& variable) {
  if (innermost_watch == nullptr || !innermost_watch->body_) return;
  for_each_use(variable, [](const Watch&, Use& use) {
    use.read |= !use.overwritten;
    return !use.overwritten;
  });
}

void Watch::assigning(Value& variable) {
  if (innermost_watch != nullptr && innermost_watch->body_) note_assignment(variable);
}

void Watch::carried(const Carried& variables) {
  for (Value& variable : variables) note_assignment(variable);
}

void Watch::note_assignment(Value& variable) {
  const Watch* first = nullptr;
  for_each_use(variable, [&](const Watch& watch, Use& use) {
    if (first == nullptr) first = &watch;
    // The bodies around the first have other paths, which pass it by.
    use.overwritten |= &watch == first;
    if (std::exchange(use.assigned, &variable) == nullptr) use.place = first->place_;
    return true;
  });
}

void Watch::destroyed(const Value& variable) {
  if (innermost_watch == nullptr) return;
  if (innermost_watch->body_) {
    for_each_use(variable, [](Watch& watch, const Use& use) {
      watch.destroyed_.push_back(use);
      return true;
    });
  }
  for (Watch* watch = innermost_watch; watch != nullptr; watch = watch->outer_) {
    watch->own_.erase(const_cast<Value*>(&variable));
    watch->uses_.erase(&variable);
  }
}

void Watch::reached(const std::string& place) {
  if (innermost_watch != nullptr) innermost_watch->place_ = place;
}

void Watch::path_leaves() {
  for (Watch* watch = innermost_watch; watch != nullptr; watch = watch->outer_) {
    if (!watch->body_ || !watch->body_->repeats) continue;
    for (auto& [variable, use] : watch->uses_) use.changed = is_changed(use);
    return;
  }
}

bool Watch::is_changed(const Use& use) {
  if (use.changed) return true;
  if (use.assigned == nullptr || use.assigned->data_ == use.before) return false;
  if (!use.assigned->data_->fault.empty() || !use.before->fault.empty()) return true;
  const Watch bookkeeping;
  return !identical(*use.assigned, Value(use.before));
}

void Watch::finish(const Carried& carried) {
  const Watch bookkeeping;
  for (const Value& variable : carried) uses_.erase(&variable);
  for (const auto& [variable, use] : uses_) {
    if (is_changed(use)) condemn(*use.assigned, use);
  }
  condemn_replacements();
}

/// Assigning a container destroys its values and makes others. So does growing it, but then the
/// same values are there again.
void Watch::condemn_replacements() const {
  std::unordered_set<const ValueData*> gone;
  std::unordered_set<const ValueData*> left;
  for (const Use& use : destroyed_) gone.insert(use.before.get());
  for (const Value* variable : own_) left.insert(variable->data_.get());
  for (const Use& use : destroyed_) {
    if (left.contains(use.before.get())) continue;
    for (Value* variable : own_) {
      if (!gone.contains(variable->data_.get())) condemn(*variable, use);
    }
  }
}

void Watch::condemn(Value& variable, const Use& use) const {
  const std::string name =
      use.before->name.empty() ? name_or(variable, "a Value") : use.before->name;
  const std::string where = use.place.empty() ? "" : " (at or after " + use.place + ")";
  const std::string remedy =
      " List its variable as carried: " + body_->construct + "(..., {variable}, ...).";
  if (body_->repeats && use.read) {
    throw Error(ErrorKind::Compile,
                body_->place + ": this " + body_->construct + " reads " + name +
                    " and then assigns it" + where +
                    ", but does not carry it, so every iteration would read its first value." +
                    remedy);
  }
  if (!variable.data_->fault.empty()) return;
  auto condemned = std::make_shared<ValueData>(*variable.data_);
  condemned->fault = name + " is used after the " + body_->construct + " at " + body_->place +
                     ", which assigns it" + where + " but does not carry it." + remedy;
  variable.data_ = std::move(condemned);
}

}  // namespace tilestitch::builder
