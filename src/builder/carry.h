// How a variable gets from the paths that meet to the code after them: a scalar in a temporary of
// rank 0, an array in a slot.
#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>
#include <unordered_set>
#include <vector>

#include "builder/state.h"
#include "tilestitch/flow.h"

namespace tilestitch::builder {

/// The variables and buffers that were declared in blocks that have ended.
class Ended {
 public:
  void add(const ir::Var* var) { declarations_.insert(var); }
  void add(std::span<const ir::Stmt> statements);
  /// For statements that move out into a block that is still open.
  void remove(std::span<const ir::Stmt> statements);

  bool affects(Expr e) const;
  bool affects(const Value& value) const;

 private:
  std::unordered_set<const void*> declarations_;
};

/// Whether they are one number, or one view of one buffer.
bool identical(const Value& a, const Value& b);

/// Whether a variable is one value on every path that gives it any, and that is still in scope.
bool is_settled(const Flow::Variable& variable, const Ended& ended);

struct ScalarType {
  DType dtype;
  Value::Kind kind;

  bool operator==(const ScalarType&) const = default;
};

/// The promoted type of the values, or nothing if they are arrays. Fails if their ranks differ, or
/// the dtypes of arrays do.
std::optional<ScalarType> scalar_type(State& state, const Flow::Variable& variable);
Value convert(State& state, const Value& value, ScalarType type);

class Carrier {
 public:
  /// Which path's shape a slot takes, where they cannot be proved equal.
  enum class Shaped : std::uint8_t { LikeFirst, LikeMostGeneral };

  /// Allocates room that suits every value of the variable.
  Carrier(State& state, Flow::Variable variable, const Ended& ended, Shaped shaped);

  /// False if the value needs a wider scalar type or layout.
  bool suits(State& state, const std::optional<Value>& value) const;
  /// What it holds at this point.
  Value read(State& state) const;

  /// Stores each value in its carrier, if it has one, all at once.
  static void store(State& state, std::span<const std::optional<Carrier>> carriers,
                    const Flow::Values& values);

 private:
  Value array_in(State& state, const ir::Buffer* slot) const;
  void store_scalar(State& state, const std::optional<Value>& value) const;
  const ir::Buffer* source_for_slot(State& state, const std::optional<Value>& value) const;

  std::string name_;
  std::optional<ScalarType> scalar_;
  const ir::Buffer* buffer_ = nullptr;
  bool holds_pairs_ = false;  ///< Whether the slot is the real form of a complex array.
  const ir::Buffer* imaginary_ = nullptr;  ///< For a complex scalar, its other part.
  const ir::Buffer* flag_ = nullptr;       ///< For a Python int, whether it is exact.
  /// For each axis whose length depends on the path, a scalar that carries the length.
  std::map<std::size_t, const ir::Buffer*> lengths_;
};

}  // namespace tilestitch::builder
