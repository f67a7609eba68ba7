// The headers that generated code needs, embedded when the library is built.
#pragma once

#include <string_view>

namespace tilestitch::codegen {

std::string_view prelude();

}  // namespace tilestitch::codegen
