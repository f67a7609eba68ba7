// From a function as the builder made it to one that the emitters can print.
#pragma once

#include <chrono>
#include <functional>
#include <string_view>
#include <vector>

#include "ir/function.h"
#include "passes/passes.h"

namespace tilestitch::passes {

struct Pass {
  std::string_view name;
  void (*run)(ir::Function&, const Target&);
};

/// A back end's own passes.
struct Lowering {
  std::vector<Pass> kernels;  ///< Leave in kernels only the statements that its printer knows.
  std::vector<Pass> last;     ///< Run after all others.
};

/// Sees the verified function after each pass, to dump it or to report the time. Returning false
/// stops the pipeline there.
using Observer = std::function<bool(std::string_view pass, const ir::Function& function,
                                    std::chrono::nanoseconds took)>;

/// Afterwards every array operation is inside a Launch. `function` keeps its meaning and its body.
ir::Function lower(const ir::Function& function, const Target& target, const Lowering& lowering,
                   const Observer& observe = nullptr);

/// The function's signature, with the arguments that it may write marked.
Signature signature_of(const ir::Function& function);

}  // namespace tilestitch::passes
