// Runs what a test builds in the interpreter, and looks at its errors.
#pragma once

#include <gtest/gtest.h>

#include <array>
#include <functional>
#include <string>
#include <vector>

#include "ir/interpreter.h"
#include "ir/verifier.h"
#include "tilestitch/builder.h"

namespace tilestitch {

/// A program of the vector `x`, which is [1, 2, 3, 4] when it runs.
class OnAVector : public testing::Test {
 protected:
  using Numbers = std::vector<double>;

  /// Ends the program, and gives the elements of its result.
  Numbers run(const Value& result) {
    const Function function = b.finish({ravel(copy(astype(b.adopt(result), DType::Float64)))});
    ir::verify(*function);
    std::array<double, 4> data{1, 2, 3, 4};
    const ArrayRef vector{
        .data = data.data(), .dtype = DType::Float64, .rank = 1, .shape = {4}, .strides = {1}};
    const auto array = std::get<Array>(ir::interpret(*function, {.arrays = {&vector, 1}}).front());
    const auto* first = static_cast<const double*>(array.data);
    return {first, first + array.shape[0]};
  }

  Builder b;
  const Value x = b.array("x", DType::Float64, {kDynamic});
  const Value out = zeros(b, x.shape());
  const Range all{0, x.shape(0)};
  const Value never = x(0) > 100;
};

inline std::string error_of(const std::function<void()>& action) {
  try {
    action();
  } catch (const Error& error) {
    return error.what();
  }
  return "no error";
}

inline testing::AssertionResult has_text(const std::string& message, const std::string& text) {
  if (message.find(text) != std::string::npos) return testing::AssertionSuccess();
  return testing::AssertionFailure() << '"' << message << "\" lacks \"" << text << '"';
}

}  // namespace tilestitch

#define EXPECT_ERROR(text, ...) EXPECT_TRUE(has_text(error_of([&] { __VA_ARGS__; }), text))
