// The sequential reference interpreter: slow, obvious, and the oracle for everything else.
#pragma once

#include <functional>
#include <span>
#include <vector>

#include "ir/function.h"
#include "tilestitch/options.h"

namespace tilestitch::ir {

/// Carries out an Exchange, given its buffers and values.
using Communicate =
    std::function<void(const Exchange&, std::span<const ArrayRef>, std::span<const i64>)>;

/// Runs a function as the builder made it, or after any pass, on arguments that fit its signature.
/// An access out of range, or outside the boxes of its Launch, is an `InternalError`.
std::vector<Result> interpret(const Function& function, const Arguments& arguments,
                              const InterruptCheck& interrupted = nullptr,
                              const Communicate& communicate = nullptr);

}  // namespace tilestitch::ir
