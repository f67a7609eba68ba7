// An array argument that a saved program brings with it, such as a weight.
#pragma once

#include <string_view>

#include "tilestitch/array.h"
#include "tilestitch/signature.h"

namespace tilestitch {

/// Read-only, and without gaps: in C order, but for the parameter's unit axis, which comes last.
struct Constant {
  int parameter;
  Array array;

  /// Copies an array that suits the parameter.
  static Constant copy_of(const Signature& signature, int parameter, const ArrayRef& source);
  /// Throws `FormatError` unless the shape suits the parameter, and the bytes the shape. It uses
  /// them in place if they are many, are aligned and have an `owner`.
  static Constant from_bytes(const Signature& signature, int parameter,
                             std::span<const std::int64_t> shape, std::string_view bytes,
                             const std::shared_ptr<void>& owner);

  std::string_view bytes() const;
};

}  // namespace tilestitch
