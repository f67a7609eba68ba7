#include "builder/front_end.h"

#include <algorithm>

#include "builder/complex.h"
#include "builder/state.h"

namespace tilestitch::builder {

Value complex_from(const Value& re, const Value& im) { return complex_of({re, im}); }

bool is_writable(const Value& x) { return x.is_array() && x.data().view.writable; }

void set_handled(const Context& context, std::vector<ErrorKind> kinds) {
  context.state().handled = std::move(kinds);
}

std::int64_t count_of_stores(const Context& context) { return context.state().stores; }

bool is_of_lengths(const Value& value) {
  if (value.is_array() || value.constant()) return false;
  const ir::Expr scalar = value.data().scalar;
  const auto is_length = [](const ir::Var* var) { return var->kind == ir::Var::Kind::Size; };
  return !scalar->has_load && std::ranges::all_of(scalar->vars, is_length);
}

}  // namespace tilestitch::builder
