// Loops and branches inside an operation.
#pragma once

#include <functional>

#include "tilestitch/value.h"

namespace tilestitch::builder {

Context context_of(const Value& x);

/// A body acts only by writing arrays; none of its values may be used after it.
void for_each(const Value& count, const std::function<void(const Value&)>& body);
void when(const Value& condition, const std::function<void()>& body);
void while_holds(const Value& x, const std::function<Value()>& condition,
                 const std::function<void()>& body);

}  // namespace tilestitch::builder
