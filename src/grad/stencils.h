// The reverse of a stencil is a stencil, which passes over the gradient once:
//
//   y[i] = x[i] + x[i + 2]      ->      dx[i] += dy[i] + dy[i - 2]
//
// Near the ends some of those terms do not exist, so the borders are statements of their own.
#pragma once

#include <vector>

#include "grad/adjoints.h"

namespace tilestitch::autodiff {

/// Terms for elements of one array that lie a constant distance apart.
using Stencil = std::vector<Term>;

/// Takes the stencils out of the terms of a Map. Their amounts may still read gradients.
std::vector<Stencil> take_stencils(std::vector<Term>& terms);

/// Whether adding to the box around a stencil leaves the gradient of a Map's target as it is.
bool spares(const Stencil& stencil, Expr target);

void add_stencil(const Stencil& stencil, Adjoints& adjoints, Writer& writer);

}  // namespace tilestitch::autodiff
