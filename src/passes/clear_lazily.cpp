// A kernel that only fills large new arrays with zeros would touch all their pages. One task hands
// the pages back to the system instead, which gives zeros where they are next used.
//
//   launch tiles: table[...] = 0   ->   if (bytes >= 64 MiB) launch 1: clear table
//                                       else launch tiles: table[...] = 0
#include <algorithm>
#include <cmath>

#include "passes/build.h"
#include "passes/passes.h"

namespace tilestitch::passes {
namespace {

using namespace ir;

/// Below this, writing memory that is already mapped beats faulting it in again.
constexpr i64 kLazyBytes = i64{64} << 20;

bool is_all_zero_bits(Expr e) {
  if (e->op != Op::Const) return false;
  return is_float(e->dtype) ? e->value.real == 0 && !std::signbit(e->value.real) : e.is(0);
}

/// Whether all that it does is to store zeros in buffers that hold nothing yet.
bool only_clears(const Launch& launch, const BufferSet& blank) {
  bool clears = !launch.is_loop && !launch.accesses.empty();
  for_each_stmt(launch.body, [&](const Stmt& stmt) {
    const auto* map = stmt.as<Compute>();
    clears &= stmt.as<For>() != nullptr ||
              (map && map->kind == Compute::Kind::Map && is_all_zero_bits(map->operands[0]) &&
               blank.contains(map->target->buffer));
  });
  return clears;
}

void add_lazy_form(Function& function, Stmt& stmt) {
  Pool& pool = function.pool;
  const Expr zero = pool.integer(0);
  Launch lazy{pool.local("tile", DType::Int64, zero, zero), pool.integer(1), pool.integer(1)};
  lazy.why = "is one task: a large array of zeros gets its pages only when they are used";
  Expr bytes = zero;
  for (const Buffer* buffer : Effects::of(stmt).written) {
    bytes = bytes + product(pool, buffer->shape) * size_of(buffer->dtype);
    Compute map{.operands = {cast(zero, buffer->dtype)}, .clears = true};
    std::vector<Expr> index;
    for (const Expr length : buffer->shape) {
      map.axes.push_back(pool.axis(static_cast<int>(index.size()), length));
      index.push_back(map.axes.back().index());
    }
    map.target = pool.load(buffer, index);
    lazy.accesses.push_back({buffer, true, std::vector<Interval>(index.size())});
    lazy.body.push_back({std::move(map), stmt.place});
  }
  const Expr is_large = at_most(pool.integer(kLazyBytes), bytes);
  if (is_large.is(1)) {
    stmt.node = std::move(lazy);
  } else if (!is_large.is(0)) {
    stmt.node = If{is_large, {{std::move(lazy), stmt.place}}, {stmt}};
  }
}

}  // namespace

void clear_lazily(Function& function, const Target& target) {
  if (!target.machine.clears_pages) return;
  for_each_block(function.body, [&](Block& block, bool in_kernel) {
    if (in_kernel) return;
    BufferSet blank;
    for (Stmt& stmt : block) {
      const auto* launch = stmt.as<Launch>();
      if (launch && only_clears(*launch, blank)) add_lazy_form(function, stmt);
      for (const Buffer* buffer : Effects::of(stmt).touched()) blank.erase(buffer);
      const auto* allocate = stmt.as<Allocate>();
      if (allocate && allocate->buffer->storage == Buffer::Storage::Temporary) {
        blank.insert(allocate->buffer);
      }
    }
  });
}

}  // namespace tilestitch::passes
