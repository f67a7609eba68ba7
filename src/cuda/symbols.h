// Finding the functions of a library that is loaded at run time.
#pragma once

#include <string>

#include "os/libraries.h"
#include "tilestitch/errors.h"

namespace tilestitch::cuda {

template <class Function>
void find_symbol(void* library, const std::string& file, const char* symbol, Function*& function) {
  function = reinterpret_cast<Function*>(os::find_symbol(library, symbol));
  if (function != nullptr) return;
  throw Error(ErrorKind::Runtime,
              file + " has no function " + symbol + "; Tilestitch needs that of CUDA 12 or later");
}

}  // namespace tilestitch::cuda
