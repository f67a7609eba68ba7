#include "builder/blocks.h"

#include "builder/state.h"
#include "tilestitch/ops.h"

namespace tilestitch::builder {
namespace {

ir::Block block_of(State& state, State::BlockKind kind, const std::function<void()>& body) {
  state.open(kind);
  try {
    body();
  } catch (const Error&) {
    state.close();  // A front end may go on, and raise the error at run time.
    throw;
  }
  return state.close();
}

}  // namespace

Context context_of(const Value& x) { return Context(state_of({x}).shared_from_this()); }

void for_each(const Value& count, const std::function<void(const Value&)>& body) {
  State& state = state_of({count});
  ir::Pool& pool = state.pool();
  const ir::Expr stop = integer_of(state, count);
  ir::For loop{.label = state.function()->new_label(),
               .var = pool.local("i", DType::Int64, pool.integer(0), stop - 1),
               .start = pool.integer(0),
               .step = pool.integer(1),
               .count = ir::extent(stop)};
  if (loop.count.is(0)) return;
  loop.body =
      block_of(state, State::BlockKind::Repeated, [&] { body(make_weak(state, loop.var->expr)); });
  state.append(std::move(loop));
}

void when(const Value& condition, const std::function<void()>& body) {
  State& state = state_of({condition});
  const ir::Expr holds = scalar_of(state, to_bool(condition));
  if (holds.is(0)) return;
  if (holds.is(1)) return body();
  state.append(ir::If{holds, block_of(state, State::BlockKind::Once, body), {}});
}

void while_holds(const Value& x, const std::function<Value()>& condition,
                 const std::function<void()>& body) {
  State& state = state_of({x});
  const ir::Label label = state.function()->new_label();
  ir::Block block = block_of(state, State::BlockKind::Repeated, [&] {
    when(logical_not(condition()), [&] { state.append(ir::Exit{label}); });
    body();
  });
  state.append(ir::Loop{label, std::move(block)});
}

}  // namespace tilestitch::builder
