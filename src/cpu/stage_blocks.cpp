// Gives a kernel its own copy of a small block of a large array, if its loops go over that block
// again and again. Rows that lie a power of two apart share a few sets of every cache, so in place
// the block would be fetched anew at each step.
//
//   launch:                                   launch:
//     for j:                                    own = a[k : k + 128, k : k + 128]
//       a[k + j :, k + j] -= ...                for j: own[j:, j] -= ...
//                                               a[k : k + 128, k : k + 128] = own
//
// A kernel that fails does not write it back, which leaves the array partly written.
#include <algorithm>
#include <array>

#include "cpu/lower_kernels.h"
#include "passes/build.h"
#include "passes/footprint.h"

namespace tilestitch::cpu {
namespace {

using namespace ir;
using namespace passes;

constexpr i64 kFewestRows = 16;
/// The loops must go over the block so often, since copying it takes two passes.
constexpr double kFewestPasses = 16;
/// Rows that do not lie a multiple of this apart spread over a cache by themselves.
constexpr i64 kCrowdingBytes = 1024;

using Box = std::vector<Interval>;

struct Use {
  Expr element;
  Box box;
  bool is_write;
  double visits;  ///< At most so many elements, in all iterations.
};

class Uses {
 public:
  explicit Uses(const Block& body) {
    add_ranges(body, {}, ranges_);
    visit(body, 1);
  }

  BufferMap<std::vector<Use>> of;

 private:
  void visit(const Block& block, double trips) {
    for (const Stmt& stmt : block) {
      for (Expr load : reads_of(stmt)) add(stmt, load, false, trips);
      if (const auto* compute = stmt.as<Compute>()) add(stmt, compute->target, true, trips);
      const auto* loop = stmt.as<For>();
      for (const Block* inner : blocks_of(stmt))
        visit(*inner, trips * (loop ? most(loop->count) : 1));
    }
  }

  static double most(Expr count) { return static_cast<double>(count->range.high); }

  void add(const Stmt& stmt, Expr element, bool is_write, double trips) {
    if (element->args.size() < 2) return;
    // The axes go first, so that `j + i` for `i < n - j` ends at `n - 1`. An axis that has points
    // is as long as the operand of its Extent.
    Ranges axes;
    for (const Axis& axis : all_axes(stmt)) {
      if (!uses(element, axis.var)) continue;
      const auto is_bound = [&](const Var* var) { return ranges_.contains(var); };
      const bool shrinks =
          axis.extent->op == Op::Extent && std::ranges::any_of(axis.extent->vars, is_bound);
      axes[axis.var] = {axis.var->low, (shrinks ? axis.extent->args[0] : axis.extent) - 1};
      trips *= most(axis.extent);
    }
    Box box;
    for (Expr index : element->args) {
      const auto [low, high] = bounds(index, axes);
      box.push_back(
          {low ? bounds(low, ranges_).low : low, high ? bounds(high, ranges_).high : high});
    }
    of[element->buffer].push_back({element, std::move(box), is_write, trips});
  }

  Ranges ranges_;
};

/// The part of a buffer's last two axes that a kernel writes, and what it reads around that.
struct Staged {
  std::vector<Expr> corner;
  std::array<Expr, 2> last, last_written;
  std::array<i64, 2> most{};
  ExprSet elements;
  double visits = 0;

  /// False if no box from `corner` is known to cover the use.
  bool include(const Use& use) {
    const std::size_t rows = corner.size() - 2;
    for (std::size_t axis = 0; axis < corner.size(); ++axis) {
      const auto [low, high] = use.box[axis];
      if (!low || !high || use.element->args[axis]->has_load) return false;
      if (axis < rows) {
        if (low != corner[axis] || high != corner[axis]) return false;
        continue;
      }
      if (!at_most(corner[axis], low).is(1)) return false;
      const auto widen = [&, high = high](Expr& end) { end = end ? greatest(end, high) : high; };
      widen(last[axis - rows]);
      if (use.is_write) widen(last_written[axis - rows]);
      most[axis - rows] = std::max(most[axis - rows], prove_range(high - corner[axis] + 1).high);
    }
    elements.insert(use.element);
    visits += use.visits;
    return true;
  }
};

std::optional<Staged> block_of(const Buffer* buffer, const std::vector<Use>& uses,
                               const Machine& machine) {
  const auto first = std::ranges::find_if(uses, &Use::is_write);
  if (first == uses.end()) return std::nullopt;
  Staged block;
  for (const Interval& range : first->box) {
    if (!range.low) return std::nullopt;
    block.corner.push_back(range.low);
  }
  const auto is_elsewhere = [&](const Use& use) {
    return std::ranges::all_of(uses, [&](const Use& write) {
      return !write.is_write || !std::ranges::equal(use.box, write.box, std::not_fn(are_apart));
    });
  };
  for (const Use& use : uses) {
    if ((use.is_write || !is_elsewhere(use)) && !block.include(use)) return std::nullopt;
  }
  const double elements = static_cast<double>(block.most[0]) * static_cast<double>(block.most[1]);
  const bool pays = block.most[0] >= kFewestRows && block.most[1] > 0 &&
                    block.visits >= kFewestPasses * elements &&
                    2 * elements * size_of(buffer->dtype) <= static_cast<double>(machine.l2_bytes);
  return pays ? std::optional(block) : std::nullopt;
}

bool may_crowd(Pool& pool, const Buffer* buffer) {
  if (buffer->shape.size() < 2) return false;
  const auto stride = pool.stride(buffer, static_cast<int>(buffer->shape.size()) - 2).constant();
  return !stride || *stride * size_of(buffer->dtype) % kCrowdingBytes == 0;
}

void stage(ir::Function& function, Stmt& stmt, const Buffer* buffer, const Staged& block,
           const Machine& machine) {
  Pool& pool = function.pool;
  const std::size_t rows = block.corner.size() - 2;
  Block body;
  Writer writer(function, body, stmt.place);
  // An odd number of lines to a row spreads the rows over all sets.
  const i64 line = std::max<i64>(machine.line_bytes / size_of(buffer->dtype), 1);
  const i64 pitch = ((block.most[1] + line - 1) / line | 1) * line;
  const Buffer* own = writer.allocate(buffer->name, buffer->dtype,
                                      {pool.integer(block.most[0]), pool.integer(pitch)});
  const std::array origin{greatest(block.corner[rows], 0), greatest(block.corner[rows + 1], 0)};
  // The loops may not run, or may fail a check first, so the box may lie outside the buffer.
  Expr exists = pool.boolean(true);
  for (std::size_t axis = 0; axis < rows; ++axis) {
    exists = both(exists, in_range(block.corner[axis], buffer->shape[axis]));
  }
  const auto copy = [&](const std::array<Expr, 2>& last, bool is_back) {
    std::vector<Axis> axes;
    std::vector<Expr> index = block.corner;
    for (int i = 0; i < 2; ++i) {
      const Expr length = least(last[i] + 1, buffer->shape[rows + i]) - origin[i];
      axes.push_back(pool.axis(i, extent(choice(exists, length, pool.integer(0)))));
      index[rows + i] = origin[i] + axes[i].index();
    }
    const Expr far = pool.load(buffer, index);
    const Expr near = pool.load(own, {axes[0].index(), axes[1].index()});
    writer.map(axes, is_back ? far : near, is_back ? near : far);
  };

  Block& loops = stmt.as<Launch>()->body;
  ExprMap<Expr> moved;
  for (Expr e : block.elements) {
    moved[e] = pool.load(own, {e->args[rows] - origin[0], e->args[rows + 1] - origin[1]});
  }
  for_each_block(loops, [&](Block& each, bool /*in_kernel*/) {
    for (Stmt& inner : each) substitute_in(inner, moved);
  });
  copy(block.last, false);
  std::ranges::move(loops, std::back_inserter(body));
  copy(block.last_written, true);
  loops = std::move(body);
}

/// Whether it has array operations in a loop, and nothing whose schedule depends on strides.
bool suits(const Block& body) {
  bool repeats_arrays = false;
  bool has_lanes = false;
  for_each_stmt(body, [&](const Stmt& stmt) {
    const auto* loop = stmt.as<For>();
    has_lanes |= loop && loop->lanes;
    repeats_arrays |= loop && !loop->count.is(1) && has_array_operation(loop->body);
  });
  return repeats_arrays && !has_lanes;
}

}  // namespace

void stage_blocks(ir::Function& function, const Target& target) {
  const Aliases aliases(function);
  for_each_block(function.body, [&](Block& block, bool /*in_kernel*/) {
    for (Stmt& stmt : block) {
      auto* launch = stmt.as<Launch>();
      if (!launch || !launch->is_loop || !suits(launch->body)) continue;
      const Effects effects = Effects::of(launch->body);
      for (const Buffer* buffer : effects.written) {
        if (effects.declared.contains(buffer) || !effects.read.contains(buffer) ||
            !aliases.partners(buffer).empty() || !may_crowd(function.pool, buffer)) {
          continue;
        }
        const auto found = block_of(buffer, Uses(launch->body).of[buffer], target.machine);
        if (!found) continue;
        stage(function, stmt, buffer, *found, target.machine);
        launch->accesses = accesses_of(launch->body, aliases);
      }
    }
  });
}

}  // namespace tilestitch::cpu
