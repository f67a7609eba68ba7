// From a function as the builder made it to one that the emitters can print.
#pragma once

#include <chrono>
#include <functional>
#include <string_view>

#include "ir/function.h"

namespace tilestitch::passes {

/// Sees the verified function after each pass, to dump it or to report the time.
using Observer = std::function<void(std::string_view pass, const ir::Function& function,
                                    std::chrono::nanoseconds took)>;

/// Afterwards every array operation is inside a Launch. `function` keeps its meaning and its body.
ir::Function lower(const ir::Function& function, ir::i64 grain, const Observer& observe = nullptr);

/// The function's signature, with the arguments that it may write marked.
Signature signature_of(const ir::Function& function);

}  // namespace tilestitch::passes
