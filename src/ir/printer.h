// The IR as text, for people. The same function always prints the same.
#pragma once

#include <string>

#include "ir/function.h"

namespace tilestitch::ir {

std::string to_string(Expr e);
std::string to_string(const Stmt& stmt);
std::string to_string(const Function& function);

}  // namespace tilestitch::ir
