// Broadcasting, of lengths that may be known only at run time.
#pragma once

#include <string>
#include <vector>

#include "builder/elements.h"

namespace tilestitch::builder {

/// Requires that two lengths are equal, and gives the better one to stand for both.
Expr equal_length(State& state, Expr a, Expr b, const Message& error);
/// The shape that two shapes broadcast to.
Extents broadcast(State& state, const Extents& a, const Extents& b, const Message& error,
                  ErrorKind kind = ErrorKind::Value);
/// The shape that operands broadcast to. `what` names the operation.
Extents broadcast(State& state, const std::vector<Value>& operands, const std::string& what,
                  ErrorKind kind = ErrorKind::Value);
/// Requires that `value` broadcasts to exactly `extents`, which `target` describes.
void require_broadcast_to(State& state, const Value& value, const Extents& extents,
                          const Message& target);

/// 1 if an axis of `length` moves with the axis of `result` that it is broadcast to, else 0.
Expr broadcast_step(const State& state, Expr length, Expr result);
/// Where an operand of shape `own` is read for position `at` of a result of shape `result`.
Position broadcast_position(const State& state, const Extents& own, const Extents& result,
                            const Position& at);
/// The element of an array or a scalar for position `at` of a result of shape `result`, cast.
Expr broadcast_element(State& state, const Value& value, const Extents& result, const Position& at,
                       DType dtype);

}  // namespace tilestitch::builder
