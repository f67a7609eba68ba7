// On x86-64 and AArch64 Linux, floats and integers fill their own registers whatever their order,
// further integers go on the stack in order, and the caller clears it. So one signature with the
// most of each serves every function. A float32 is in the low half of its register.
#include "ir/foreign_call.h"

#include <array>
#include <bit>
#include <tuple>

#include "ir/evaluate.h"

namespace tilestitch::ir {

Scalar call_foreign(std::int64_t address, std::span<const Scalar> arguments,
                    std::optional<DType> returns) {
  std::array<double, kMostFloatArguments> floats{};
  std::array<std::int64_t, kMostIntegerArguments> integers{};
  std::size_t float_count = 0;
  std::size_t integer_count = 0;
  for (const Scalar& argument : arguments) {
    if (argument.dtype == DType::Float32) {
      const std::uint64_t bits = std::bit_cast<std::uint32_t>(static_cast<float>(argument.real));
      floats.at(float_count++) = std::bit_cast<double>(bits);
    } else if (argument.dtype == DType::Float64) {
      floats.at(float_count++) = argument.real;
    } else {
      integers.at(integer_count++) = argument.integer;
    }
  }
  const auto call = [&]<class Result>(Result /*type*/) {
    const auto with = [&](auto... all) {
      return std::bit_cast<Result (*)(decltype(all)...)>(address)(all...);
    };
    return std::apply(with, std::tuple_cat(floats, integers));
  };
  if (returns == DType::Float32) return Scalar::of_real(call(0.0F), DType::Float32);
  if (returns == DType::Float64) return Scalar::of_real(call(0.0));
  // The bits beyond a narrow result are undefined.
  const std::int64_t bits = call(std::int64_t{});
  const Scalar word = Scalar::of_integer(returns == DType::Bool ? bits & 0xff : bits);
  return returns ? evaluate(Op::Cast, *returns, {&word, 1}) : Scalar();
}

}  // namespace tilestitch::ir
