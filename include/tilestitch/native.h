// Your own code, or a library's, as tasks of a program.
#pragma once

#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "tilestitch/value.h"

namespace tilestitch {

/// An array that a native function may read and write. Any other operand it only reads.
struct Written {
  Value array;
};

using NativeOperand = std::variant<Value, Written>;
using NativeFunction = std::function<void(const Arguments&)>;

/// Adds a task that calls `function` with the views and the scalars among `operands`, each in their
/// order. It runs on any thread, beside every task whose views do not conflict with its own, so it
/// must touch no other memory of the program. What it throws, `Program::run` throws.
void call_native(const Context& context, std::string name, NativeFunction function,
                 const std::vector<NativeOperand>& operands,
                 builder::SourceLine line = builder::Here::current());

}  // namespace tilestitch
