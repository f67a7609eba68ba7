// The headers that generated code needs, embedded when the library is built.
#pragma once

#include <string_view>

namespace tilestitch::codegen {

std::string_view prelude();
/// That of the code which runs on a GPU.
std::string_view device_prelude();

}  // namespace tilestitch::codegen
