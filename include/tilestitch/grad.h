// Gradients, as operations of a program. See `docs/gradients.md`.
#pragma once

#include <functional>
#include <vector>

#include "tilestitch/builder.h"

namespace tilestitch {

/// It runs once, while building, on values that stand for the arguments. They are all real.
using ScalarFunction = std::function<Value(const std::vector<Value>& arguments)>;
using VectorFunction = std::function<std::vector<Value>(const std::vector<Value>& arguments)>;

struct Differentiated {
  std::vector<Value> results;
  std::vector<Value> gradients;  ///< One for each argument, with respect to its value on entry.
};

std::vector<Value> grad(const ScalarFunction& f, const std::vector<Value>& arguments,
                        builder::SourceLine line = builder::Here::current());
/// Its one result is the value.
Differentiated value_and_grad(const ScalarFunction& f, const std::vector<Value>& arguments,
                              builder::SourceLine line = builder::Here::current());
/// The gradients are those of the sum of each result times its cotangent, which has its shape.
Differentiated vjp(const VectorFunction& f, const std::vector<Value>& arguments,
                   const std::vector<Value>& cotangents,
                   builder::SourceLine line = builder::Here::current());

/// A copy through which no gradient passes.
Value stop_gradient(const Value& x, builder::SourceLine line = builder::Here::current());

/// Gives a gradient for each argument.
using GradientRule = std::function<std::vector<Value>(const std::vector<Value>& arguments,
                                                      const std::vector<Value>& results,
                                                      const std::vector<Value>& cotangents)>;
/// The results of `f`, whose gradients come from `rule`. Neither may write an argument.
std::vector<Value> custom_gradient(const VectorFunction& f, const GradientRule& rule,
                                   const std::vector<Value>& arguments,
                                   builder::SourceLine line = builder::Here::current());

}  // namespace tilestitch
