// A GPU's task cannot allocate. Where its scratch may be more than its block has, the control
// program gives the grid a buffer with a row for each of a few tiles. Tiles that share a row write
// the same box, so the stitcher orders them.
#include <algorithm>

#include "cuda/compile/lowering.h"
#include "cuda/device/protocol.h"
#include "passes/build.h"
#include "passes/footprint.h"

namespace tilestitch::cuda {
namespace {

using namespace ir;
using namespace passes;

constexpr i64 kMostSpillRows = 256;
constexpr i64 kSpillBudget = i64{1} << 30;
constexpr i64 kScratchAlignment = 16;

/// Bounds the bytes of scratch that one tile holds at once.
class ScratchNeed {
 public:
  ScratchNeed(const Launch& launch, const Target& target)
      : pool_(*launch.tiles->pool), target_(target) {
    ranges_[launch.tile] = {pool_.integer(0), launch.tiles - 1};
    add_ranges(launch.body, {}, ranges_);
  }

  Expr of(const Block& block) {
    Expr held = pool_.integer(0);
    Expr inner = held;
    for (const Stmt& stmt : block) {
      const auto* compute = stmt.as<Compute>();
      const auto* loop = stmt.as<For>();
      if (const auto* allocate = stmt.as<Allocate>()) {
        held = held + bytes(allocate->buffer->shape, size_of(allocate->buffer->dtype));
      } else if (compute && (compute->kind == Compute::Kind::Sort ||
                             compute->kind == Compute::Kind::ArgSort)) {
        std::vector<Expr> shape;
        for (const Axis& axis : all_axes(stmt)) shape.push_back(axis.extent);
        inner = greatest(inner, bytes(shape, gpu::kSortBytes));
      } else if (const auto* let = stmt.as<Let>()) {
        unseen_.insert(let->var);
      } else if (loop && (is_unseen(loop->start) || is_unseen(loop->count))) {
        unseen_.insert(loop->var);
      }
      for (const Block* body : blocks_of(stmt)) inner = greatest(inner, of(*body));
    }
    return held + inner;
  }

 private:
  bool is_unseen(Expr e) const {
    return std::ranges::any_of(e->vars, [&](const Var* var) { return unseen_.contains(var); });
  }

  /// The bounds of a length that the kernel loads are far too loose. A loop becomes a kernel only
  /// where its arrays are not worth splitting, so that is the size to provide for.
  Expr bytes(const std::vector<Expr>& shape, i64 element_bytes) const {
    const i64 likely = std::max(target_.worth_splitting(), i64{gpu::kArenaBytes} / 4);
    Expr elements = pool_.integer(1);
    for (Expr length : shape) {
      const Expr bound = bounds(length, ranges_).high;
      const Expr most = bound ? greatest(bound, 0) : pool_.integer(likely);
      elements = elements * (length->range.high <= likely ? least(most, length->range.high) : most);
    }
    const bool loaded = std::ranges::any_of(shape, [&](Expr e) { return is_unseen(e); });
    return (loaded ? least(elements, likely) : elements) * element_bytes + kScratchAlignment;
  }

  Pool& pool_;
  const Target& target_;
  Ranges ranges_;
  VarSet unseen_;  ///< What the kernel finds out for itself.
};

}  // namespace

void provide_scratch(ir::Function& function, const Target& target) {
  Pool& pool = function.pool;
  const Expr zero = pool.integer(0);
  for_each_block(function.body, [&](Block& block, bool /*in_kernel*/) {
    Block result;
    for (Stmt& stmt : block) {
      Writer writer(function, result, stmt.place);
      auto* launch = stmt.as<Launch>();
      const Expr need = launch ? ScratchNeed(*launch, target).of(launch->body) : zero;
      const Expr fits = at_most(need, pool.integer(gpu::kArenaBytes));
      if (fits.is(1)) {
        writer.append(std::move(stmt));
        continue;
      }
      const Expr rounded = ceil_quotient(need, pool.integer(kScratchAlignment)) * kScratchAlignment;
      const Expr bytes = writer.let("bytes", choice(fits, zero, rounded), zero);
      const Expr affordable = quotient(pool.integer(kSpillBudget), greatest(bytes, 1));
      const Expr rows = writer.let(
          "rows", greatest(least(least(launch->tiles, affordable), kMostSpillRows), 1), zero + 1);
      const Buffer* spill = writer.allocate("scratch", DType::UInt8, {rows, bytes});
      const Expr row = modulo(launch->tile->expr, rows);
      launch->spill = pool.load(spill, {row, zero});
      launch->accesses.push_back({spill, true, {{row, row}, {}}});
      writer.append(std::move(stmt));
      writer.add(Release{spill});
    }
    block = std::move(result);
  });
}

}  // namespace tilestitch::cuda
