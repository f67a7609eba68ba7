// The reverse of each statement that holds no other.
#pragma once

#include "grad/activity.h"
#include "grad/adjoints.h"
#include "grad/kept.h"

namespace tilestitch::autodiff {

/// Moves the gradient of what a Let, a Compute or an Exchange makes to what it reads. The result
/// needs memory as the statement leaves it, or as it finds it if it reads its own target's buffer.
/// `kept` is that of the loop around it, or null.
void reverse_statement(const Stmt& stmt, const Activity& activity, Adjoints& adjoints, Kept* kept,
                       Writer& writer);

/// The same for a rule by hand, whose statements it copies.
void reverse_rule(ir::Function& function, const Block& rule, const Activity& activity,
                  Adjoints& adjoints, Writer& writer);

}  // namespace tilestitch::autodiff
