// Gives a kernel its own copy of each scalar that its loops change, so that the C++ compiler can
// keep it in a register.
//
//   launch:                       launch:
//     loop: i[] = i[] + 1           allocate own = i[]
//                                   loop: own[] = own[] + 1
//                                   i[] = own[]
//
// A kernel that fails does not write it back, and nothing can see a temporary after that.
#include "cpu/lower_kernels.h"
#include "passes/build.h"
#include "passes/scalar_nests.h"

namespace tilestitch::cpu {
namespace {

using namespace ir;
using namespace passes;

BufferSet cells_changed_in_loops(const Block& body, const Aliases& aliases) {
  const BufferSet own = Effects::of(body).declared;
  BufferSet cells;
  for_each_stmt(body, [&](const Stmt& stmt) {
    if (!stmt.as<For>() && !stmt.as<Loop>()) return;
    for (const Buffer* buffer : Effects::of(stmt).written) {
      if (is_cell(buffer, aliases) && !own.contains(buffer)) cells.insert(buffer);
    }
  });
  return cells;
}

void promote(ir::Function& function, Stmt& stmt, const Aliases& aliases) {
  Block& body = stmt.as<Launch>()->body;
  Block before;
  Block after;
  Writer first(function, before, stmt.place);
  Writer last = first.in(after);
  ExprMap<Expr> copies;
  for (const Buffer* buffer : cells_changed_in_loops(body, aliases)) {
    const Expr cell = function.pool.load(buffer, {});
    copies[cell] = first.materialise({}, buffer->name, first.let("", cell));
    last.map({}, cell, last.let("", copies[cell]));
  }
  if (copies.empty()) return;
  for (Stmt& each : body) {
    rewrite(each, [&](Expr node) { return copies.contains(node) ? copies.at(node) : node; });
  }
  std::ranges::move(body, std::back_inserter(before));
  std::ranges::move(after, std::back_inserter(before));
  body = std::move(before);
}

}  // namespace

void promote_cells(ir::Function& function, const Target& /*target*/) {
  const Aliases aliases(function);
  for_each_block(function.body, [&](Block& block, bool /*in_kernel*/) {
    for (Stmt& stmt : block) {
      if (stmt.as<Launch>()) promote(function, stmt, aliases);
    }
  });
}

}  // namespace tilestitch::cpu
