// A compiled program as the runtime sees it. It is immutable.
#pragma once

#include <array>
#include <memory>
#include <optional>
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
  std::string place;               ///< "model.py:41", or empty.
  std::string name;                ///< The user's name for the array, or empty.
  std::optional<int> slot;         ///< That an allocation fills.
  std::optional<int> kernel;       ///< That a grid runs.
  std::vector<std::string> lines;  ///< All the places whose work a grid does.
  std::string caller;              ///< The place that called the helper at `place`, or empty.
};

/// Describes a slot to people.
struct SlotInfo {
  enum class Kind : std::uint8_t { Argument, Temporary, Carried };
  static constexpr std::array<std::string_view, 3> kKindNames{"argument", "temporary", "carried"};

  std::string name;
  Kind kind = Kind::Temporary;
  DType dtype = DType::Float32;
};

struct Executable {
  Signature signature;
  abi::ControlFunction control = nullptr;
  const tile::Library* library = nullptr;
  int slot_count = 0;
  std::vector<int> steering_scalars;  ///< The scalar arguments that the control program uses.
  std::vector<ErrorSite> errors;
  std::vector<Origin> origins;
  std::vector<SlotInfo> slots;
  std::string name;
  std::shared_ptr<void> code;  ///< Keeps the native code loaded.
};

}  // namespace tilestitch
