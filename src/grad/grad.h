// Reverse-mode differentiation: one transformation of the IR, before the optimiser.
#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "ir/function.h"

namespace tilestitch::autodiff {

/// The statements of one block between the Allocates of two marks.
struct Region {
  const ir::Buffer* begin = nullptr;
  const ir::Buffer* end = nullptr;
  const ir::Buffer* objective = nullptr;  ///< Of rank 0.
  /// Declared before the region. Each gradient is with respect to its input's value on entry.
  std::vector<const ir::Buffer*> inputs, gradients;
};

// These names give temporaries a meaning. Unlike a list of buffers, they survive copying.

/// No gradient passes through it.
inline constexpr std::string_view kStopped = "a value whose gradient is stopped";
/// No gradient may pass through it. The rest of its name says what it is part of.
inline constexpr std::string_view kRefused = "no gradient: ";
/// A rule by hand is an If on a variable of this name, which nothing binds. It runs only in
/// reverse.
inline constexpr std::string_view kRule = "is in reverse";
/// In a rule, a copy of a result. It gets the gradient of that result instead.
inline constexpr std::string_view kCotangent = "the gradient of a result";
/// In a rule, first a copy of an argument, which only names it, and then its gradient.
inline constexpr std::string_view kGradient = "the gradient of an argument";

/// Makes each region that the function holds compute its gradients too, and removes all rules.
/// Throws a CompileError that names what cannot be differentiated.
void expand(ir::Function& function, std::span<const Region> regions);

/// Whether statements may write a buffer, by its own name or through a slot.
bool may_write(const ir::Function& function, const ir::Block& statements, const ir::Buffer* buffer);

}  // namespace tilestitch::autodiff
