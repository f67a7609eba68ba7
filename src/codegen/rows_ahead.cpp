#include "codegen/rows_ahead.h"

#include <algorithm>

#include "ir/walk.h"

namespace tilestitch::codegen {
namespace {

using namespace ir;

constexpr i64 kLongestRowBytes = 1024;
constexpr i64 kLongestPageBytes = 16384;
/// The processor follows rows with less than this between them.
constexpr i64 kShortestGapBytes = 256;

class Finder {
 public:
  explicit Finder(const For& loop) : loop_(loop), pool_(*loop.count->pool) { visit(loop.body); }

  std::vector<RowAhead> rows;

 private:
  void visit(const Block& block) {
    for (const Stmt& stmt : block) {
      if (const auto* let = stmt.as<Let>()) {
        lets_[let->var->expr] = substitute(let->value, lets_);
      } else if (const auto* allocate = stmt.as<Allocate>()) {
        declared_.insert(allocate->buffer);
      } else if (const auto* branch = stmt.as<If>()) {
        visit(branch->yes);
      } else if (const auto* compute = stmt.as<Compute>()) {
        for (Expr element : reads_of(stmt)) add(element, stmt);
        add(compute->target, stmt);
      }
    }
  }

  /// The length of an axis, or a bound of it, as the start of an iteration knows it.
  Expr length_of(const Axis& axis) const {
    if (substitute(axis.extent, lets_) == axis.extent) {
      return axis.extent;
    }
    return pool_.integer(std::min(axis.extent->range.high, kLongestPageBytes + 1));
  }

  /// The number of adjacent elements that `offset` covers, or null if it leaves gaps.
  Expr covered(Expr offset, std::vector<Axis> axes) const {
    std::erase_if(axes, [&](const Axis& axis) { return !uses(offset, axis.var); });
    if (axes.empty()) return {};
    Expr length = pool_.integer(1);
    while (!axes.empty()) {
      const auto next = std::ranges::find_if(
          axes, [&](const Axis& axis) { return slope(offset, axis.var) == length; });
      if (next == axes.end()) return {};
      length = length * length_of(*next);
      axes.erase(next);
    }
    return length;
  }

  void add(Expr element, const Stmt& user) {
    const std::vector<Axis> axes = all_axes(user);
    if (declared_.contains(element->buffer)) return;
    Expr offset = offset_of(element);
    const Expr length = covered(offset, axes);
    if (!length) return;
    for (const Axis& axis : axes) offset = substitute(offset, {{axis.var->expr, axis.var->low}});
    offset = substitute(offset, lets_);
    if (!uses(offset, loop_.var)) return;
    RowAhead row{element->buffer, {}, offset, length, &user};
    const Expr bytes = length * size_of(element->dtype);
    if (offset->has_load) {
      look_up(row, bytes);
    } else {
      step(row, bytes);
    }
    const auto same_row = [&](const RowAhead& other) {
      return other.buffer == row.buffer && other.offset == row.offset && other.length == length;
    };
    if (row.wanted && !row.wanted.is(0) && std::ranges::none_of(rows, same_row))
      rows.push_back(row);
  }

  void step(RowAhead& row, Expr bytes) const {
    const auto per_count = slope(row.offset, loop_.var);
    if (!per_count) return;
    const Expr stride = *per_count * loop_.step;
    const Expr gap = (greatest(stride, -stride) - row.length) * size_of(row.buffer->dtype);
    row.wanted = both(at_most(bytes, pool_.integer(kLongestRowBytes)),
                      at_most(pool_.integer(kShortestGapBytes), gap));
    row.offset = row.offset + stride * 2;
  }

  void look_up(RowAhead& row, Expr bytes) const {
    const i64 iterations = bytes->range.low > kLongestRowBytes ? 1 : 4;
    const Expr later = loop_.var->expr + loop_.step * iterations;
    row.offset = substitute(row.offset, {{loop_.var->expr, later}});
    Expr wanted = both(at_most(bytes, pool_.integer(kLongestPageBytes)),
                       below(later, loop_.start + loop_.step * loop_.count));
    for (Expr load : loads_in(row.offset)) {
      const bool shape_known = load->buffer->storage != Buffer::Storage::Slot;
      if (!shape_known || declared_.contains(load->buffer) || load->args.empty()) return;
      for (std::size_t i = 0; i < load->args.size(); ++i) {
        if (load->args[i]->has_load) return;
        wanted = both(wanted, in_range(load->args[i], load->buffer->shape[i]));
      }
    }
    row.wanted = wanted;
  }

  const For& loop_;
  Pool& pool_;
  ExprMap<Expr> lets_;
  BufferSet declared_;
};

}  // namespace

std::vector<RowAhead> rows_ahead(const For& loop) { return Finder(loop).rows; }

}  // namespace tilestitch::codegen
