// The headers that code on a GPU needs, embedded when the library is built.
#pragma once

#include <string_view>

namespace tilestitch::cuda {

std::string_view prelude();

}  // namespace tilestitch::cuda
