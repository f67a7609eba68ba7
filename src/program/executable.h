// A compiled program as the runtime sees it. It is immutable.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "program/abi.h"
#include "tilestitch/errors.h"
#include "tilestitch/signature.h"

namespace tilestitch {

/// An error that generated code can raise. Its message is `text[0]`, the first value, `text[1]` and
/// so on, so it takes one value fewer than it has pieces of text.
struct ErrorSite {
  ErrorKind kind = ErrorKind::Value;
  std::vector<std::string> text;
};

/// Where a grid or an allocation comes from in the user's source.
struct Origin {
  std::string place;  ///< "model.py:41", or empty.
  std::string name;   ///< The user's name for the array, or empty.
};

struct Executable {
  Signature signature;
  abi::ControlFunction control = nullptr;
  const tile::Library* library = nullptr;
  int slot_count = 0;
  std::vector<int> steering_scalars;  ///< The scalar arguments that the control program uses.
  std::vector<ErrorSite> errors;
  std::vector<Origin> origins;
  std::shared_ptr<void> code;  ///< Keeps the native code loaded.
};

}  // namespace tilestitch
