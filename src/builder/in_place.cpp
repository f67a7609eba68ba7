// `+=` and its like, for a C++ caller.
#include "builder/step.h"

namespace tilestitch {
namespace {

using Operand = builder::Located<Value>;

/// What the variable that holds `target` is to name afterwards.
Value updated(Ufunc ufunc, const Value& target, const Operand& other) {
  return builder::Step(other.line, target, other.value).run([&] {
    if (!target.is_array()) return operate(ufunc, {target, other.value});
    return call(ufunc, {target, other.value}, {.out = target});
  });
}

void update_array(Ufunc ufunc, const Value& target, const Operand& other, bool is_copy) {
  builder::Step(other.line, target, other.value).run([&] {
    if (!target.is_array() || is_copy) {
      throw Error(ErrorKind::Compile,
                  "the left side is a copy or a constant, so the update would be lost; write "
                  "assign(x, {i}, x(i) + y), or use update_at");
    }
    updated(ufunc, target, other);
  });
}

}  // namespace

#define TILESTITCH_OPERATOR(symbol, enumerator)                         \
  Value& Value::operator symbol(const Operand& other)& {                \
    const Value result = updated(Ufunc::enumerator, *this, other);      \
    return is_array() ? *this : *this = result;                         \
  }                                                                     \
  void Value::operator symbol(const Operand& other) const& {            \
    update_array(Ufunc::enumerator, *this, other, false);               \
  }                                                                     \
  void Value::operator symbol(const Operand& other) const&& {           \
    update_array(Ufunc::enumerator, *this, other, data().is_selection); \
  }
TILESTITCH_IN_PLACE_OPERATORS(TILESTITCH_OPERATOR)
#undef TILESTITCH_OPERATOR

}  // namespace tilestitch
