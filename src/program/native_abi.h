// How a task calls a C++ function of the user's. Generated code embeds this file.
#pragma once

#include "program/abi.h"

namespace tilestitch::abi {

struct Closure {
  /// An address is in a word's integer. False: it has thrown, and the context has the error.
  bool (*run)(const Closure* self, const Word* arguments, Context* context);
};

}  // namespace tilestitch::abi
