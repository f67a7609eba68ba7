// Removes the copies that the transformation makes for simplicity, where nothing can tell.
#pragma once

#include "grad/build.h"
#include "passes/aliases.h"

namespace tilestitch::autodiff {

/// Makes a block use the argument of which `input` is a copy.
void use_original(Block& block, const Buffer* input, const passes::Aliases& aliases);

/// Makes the reverse write gradients where they end up, with no temporary and no zeros before.
void write_in_place(Block& backward);

}  // namespace tilestitch::autodiff
