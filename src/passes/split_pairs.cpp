// Gives each half of a temporary of pairs, such as complex numbers, a buffer of its own. The halves
// are then contiguous, and other passes can fuse or drop each by itself.
//
//   t = allocate[n, 2]            a = allocate[n]; b = allocate[n]
//   t[i, 0] = x[i]          =>    a[i] = x[i]
//   t[i, 1] = y[i]                b[i] = y[i]
#include <algorithm>
#include <array>

#include "ir/walk.h"
#include "passes/passes.h"

namespace tilestitch::passes {
namespace {

using namespace ir;
using Halves = BufferMap<std::array<const Buffer*, 2>>;

bool holds_pairs(const Buffer* buffer) {
  return buffer->storage == Buffer::Storage::Temporary && is_float(buffer->dtype) &&
         !buffer->shape.empty() && buffer->shape.back().is(2) && !is_reservation(buffer);
}

/// Those of which every use is a load or a store that names its half.
Halves find_pairs(const Block& body) {
  Halves found;
  ExprSet seen;
  const auto look = [&](const auto& self, Expr e) -> void {
    if (!e->has_load || !seen.insert(e).second) return;
    if (e->op == Op::Load && !e->args.empty() && !e->args.back().is(0) && !e->args.back().is(1)) {
      found.erase(e->buffer);
    }
    for (const Expr arg : e->args) self(self, arg);
  };
  for_each_stmt(body, [&](const Stmt& stmt) {
    if (const auto* made = stmt.as<Allocate>(); made && holds_pairs(made->buffer)) {
      found[made->buffer] = {};
    }
    if (found.empty()) return;
    for_each_expr(stmt, [&](Expr e) { look(look, e); });
    for (const Buffer* buffer : buffers_named_by(stmt)) found.erase(buffer);
  });
  return found;
}

}  // namespace

void split_pairs(ir::Function& function, const Target& /*target*/) {
  Halves halves = find_pairs(function.body);
  if (halves.empty()) return;
  for (auto& [pairs, both] : halves) {
    for (const Buffer*& half : both) {
      half = function.pool.temporary(pairs->name, pairs->dtype,
                                     {pairs->shape.begin(), pairs->shape.end() - 1});
    }
  }
  const auto redirect = [&](Expr e) {
    const auto found = e->op == Op::Load ? halves.find(e->buffer) : halves.end();
    if (found == halves.end()) return e;
    return function.pool.load(found->second[e->args.back().is(1) ? 1 : 0],
                              {e->args.begin(), e->args.end() - 1});
  };
  for_each_block(function.body, [&](Block& block, bool /*in_kernel*/) {
    Block result;
    for (Stmt& stmt : block) {
      for_each_expr(stmt, [&](Expr& e) { e = e->has_load ? transform(e, redirect) : e; });
      if (auto* made = stmt.as<Allocate>(); made && halves.contains(made->buffer)) {
        result.push_back({Allocate{halves.at(made->buffer)[0]}, stmt.place, stmt.caller});
        made->buffer = halves.at(made->buffer)[1];
      }
      result.push_back(std::move(stmt));
    }
    block = std::move(result);
  });
}

}  // namespace tilestitch::passes
