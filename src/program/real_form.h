// Only the builder and a program's callers know of complex numbers. To the compiler and the runtime
// a complex array is a real one with a last axis of 2, and a complex scalar is two real ones.
#pragma once

#include <vector>

#include "tilestitch/array.h"
#include "tilestitch/signature.h"

namespace tilestitch {

bool has_complex(const Signature& signature);
Signature real_form(const Signature& signature);
/// That of an array argument's memory.
ArrayParameter real_form(ArrayParameter parameter);

class RealArguments {
 public:
  explicit RealArguments(const Arguments& given);
  Arguments arguments() const { return {arrays_, scalars_}; }

 private:
  std::vector<ArrayRef> arrays_;
  std::vector<Scalar> scalars_;
};

/// The results that `signature` promises, from those of its real form.
std::vector<Result> complex_results(const Signature& signature, std::vector<Result> parts);

}  // namespace tilestitch
