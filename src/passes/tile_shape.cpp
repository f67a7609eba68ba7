#include "passes/tile_shape.h"

#include <algorithm>
#include <cmath>

#include "ir/panels.h"
#include "passes/build.h"

namespace tilestitch::passes {
namespace {

using namespace ir;

/// Lengths are multiples of this where they can be, so that tiles hold whole vectors and lines.
constexpr i64 kVector = 16;
constexpr i64 kStrip = 64;
constexpr i64 kStreamingParts = 4;
constexpr i64 kStreamedColumns = 1024;
constexpr i64 kStreamedTasks = 8;
/// Weights that are packed already need no tall tiles.
constexpr i64 kPackedBand = 72;
constexpr i64 kEnoughTiles = 32;

/// Whether a product by packed weights takes its left operand as it lies.
bool is_read_in_place(Expr left) { return left->op == Op::Load && left->dtype == DType::Float32; }

class TileShape {
 public:
  TileShape(const Group& group, const Target& target)
      : group_(group),
        square_(target.machine.product_square),
        packed_columns_(target.machine.packed_columns),
        grain_(target.grain),
        side_(std::max<i64>(1, std::llround(std::sqrt(static_cast<double>(grain_))))),
        axes_(parallel_axes(group.members()[0])),
        pool_(*axes_[0].extent->pool),
        ones_(group.depth(), pool_.integer(1)) {}

  std::vector<Expr> choose() {
    // An axis is cut only where one point of the axes outside it is more than a grain.
    for (std::size_t i = 1; i <= group_.depth(); ++i) {
      sizes_.push_back(fitting(group_.work(std::vector(i, pool_.integer(1))), 1));
    }
    const auto matmul = std::ranges::find_if(group_.members(), is_matmul);
    const auto transform = std::ranges::find_if(group_.members(), is_fourier);
    if (matmul == group_.members().end() && transform != group_.members().end()) {
      shape_for_transform(*transform);
    } else if (matmul == group_.members().end()) {
      shape_for_vectors();
    } else {
      shape_for_matmul(*matmul);
    }
    for (std::size_t i = 0; i < sizes_.size(); ++i) {
      if (sizes_[i] && at_most(axes_[i].extent, sizes_[i]).is(1)) sizes_[i] = {};
    }
    return sizes_;
  }

 private:
  /// How many steps of the given work make a grain, as a multiple of `unit`.
  Expr fitting(Expr work, i64 unit) const {
    return greatest(quotient(pool_.integer(grain_), greatest(work, 1)), 1) * unit;
  }

  /// The least length that keeps a tile efficient, or less under a grain that asks for less.
  i64 floor(i64 length) const { return std::clamp<i64>(side_ / 4, 1, length); }

  /// The length along shared axis `i` that makes a grain, with the other axes at `lengths`.
  Expr fit_axis(std::vector<Expr> lengths, std::size_t i, i64 unit) const {
    lengths[i] = pool_.integer(unit);
    return fitting(group_.work(lengths), unit);
  }

  /// Whether some member reads memory that lies along shared axis `i`.
  bool reads_along(std::size_t i) const {
    return std::ranges::any_of(group_.members(), [&](const Stmt& member) {
      const Axis axis = parallel_axes(member)[i];
      return std::ranges::any_of(reads_of(member), [&](Expr load) {
        return is_contiguous(load, axis) && load->args.size() > 1 &&
               std::ranges::any_of(all_axes(member), [&](const Axis& other) {
                 return other != axis && uses(load, other.var);
               });
      });
    });
  }

  void shape_for_vectors() {
    const std::size_t last = sizes_.size() - 1;
    const bool innermost = std::ranges::all_of(group_.members(), [&](const Stmt& member) {
      return parallel_axes(member).size() == sizes_.size() &&
             (all_axes(member).size() == sizes_.size() || reads_along(last));
    });
    if (!innermost) return;
    sizes_[last] = fit_axis(ones_, last, floor(kStrip));
    if (last > 0 && reads_along(last - 1) && axes_[last].extent->range.high > kStrip) {
      // A transpose: the lines that one row of a narrow tile touches serve the next rows too.
      std::vector<Expr> lengths = ones_;
      sizes_[last] = lengths[last] = pool_.integer(floor(kStrip));
      sizes_[last - 1] = fit_axis(lengths, last - 1, floor(kVector));
    }
  }

  /// Its last axis fills the lanes, unless each row is so long that it fills them itself.
  void shape_for_transform(const Stmt& transform) {
    constexpr i64 kLongRow = 8192;
    const std::size_t last = sizes_.size() - 1;
    if (parallel_axes(transform).size() != sizes_.size()) return;
    const Expr is_long = below(pool_.integer(kLongRow), transform.as<Compute>()->inner[0].extent);
    sizes_[last] = choice(is_long, sizes_[last], fit_axis(ones_, last, floor(kVector)));
  }

  std::optional<std::size_t> shared_position(const Stmt& matmul, const Axis& axis) const {
    const std::vector<Axis> axes = parallel_axes(matmul);
    const auto position = static_cast<std::size_t>(std::ranges::find(axes, axis) - axes.begin());
    return position < std::min(axes.size(), sizes_.size()) ? std::optional(position) : std::nullopt;
  }

  // A tile of many rows packs its columns of the right operand, and needs rows enough to pay for
  // that, even beyond a grain. A tile of few rows only streams them, and is as narrow as a grain.
  void shape_for_matmul(const Stmt& matmul) {
    const Compute& compute = *matmul.as<Compute>();
    const Axis& column_axis = compute.axes.back();
    const Axis& row_axis = compute.axes[compute.axes.size() - 2];
    const auto rows = shared_position(matmul, row_axis);
    const auto columns = shared_position(matmul, column_axis);
    std::vector<Expr> lengths = ones_;
    if (!columns || column_axis.extent->range.high <= floor(kStrip)) {
      if (columns) lengths[*columns] = column_axis.extent, sizes_[*columns] = {};
      const i64 fewest = column_axis.extent.is(1) ? 8 : square_ ? square_->side : 48;
      if (rows) sizes_[*rows] = fit_axis(lengths, *rows, floor(fewest));
      return;
    }
    Expr height = row_axis.extent;
    const Expr right = uncast(compute.operands[1]);
    const bool by_rows = right->op == Op::Load && is_contiguous(right, column_axis);
    if (square_) {
      // Whole squares. Streaming is cut finer, since it takes all the blocks to fill the bus.
      const i64 side = floor(square_->side);
      if (rows) sizes_[*rows] = pool_.integer(side), lengths[*rows] = height = least(height, side);
      const i64 unit = floor(by_rows ? kStrip : kVector);
      const Expr strips =
          quotient(fit_axis(lengths, *columns, unit), pool_.integer(kStreamingParts * unit));
      Expr streamed = greatest(strips, 1) * unit;
      if (!by_rows) {
        // A warp takes columns in pairs.
        const Expr pairs = quotient(column_axis.extent, pool_.integer(2 * square_->fewest_tiles));
        streamed = least(streamed, greatest(pairs, 1) * 2);
      }
      sizes_[*columns] = choice(at_most(height, pool_.integer(square_->few_rows)), streamed,
                                fit_axis(lengths, *columns, side));
      return;
    }
    const bool is_packed = packed_operand(compute).has_value();
    if (rows) {
      const Expr parts =
          ceil_quotient(height, pool_.integer(is_packed ? std::min(side_, kPackedBand) : side_));
      height = greatest(ceil_quotient(height, greatest(parts, 1)), 1);
      sizes_[*rows] = lengths[*rows] = height;
    }
    const Expr narrow = fit_axis(lengths, *columns, floor(is_packed ? 2 * kVector : kVector));
    Expr wide = fit_axis(lengths, *columns, floor(kStrip));
    if (is_packed && packed_columns_ > 0 && is_read_in_place(compute.operands[0])) {
      // Few results are cut more finely, since the tiles then repeat no work.
      const i64 unit = floor(packed_columns_);
      const Expr share = quotient(column_axis.extent, pool_.integer(kEnoughTiles * unit));
      const Expr fine = least(fit_axis(lengths, *columns, unit), greatest(share, 1) * unit);
      const Expr are_few = both(at_most(row_axis.extent, pool_.integer(kVector)),
                                below(column_axis.extent, wide * kEnoughTiles));
      wide = choice(are_few, fine, wide);
    }
    // From a few rows on, a task that is too narrow spends much of its time on the left operand.
    const Expr has_few_rows = at_most(height, pool_.integer(is_packed ? 2 : kVector / 2));
    // Memory gives its bandwidth only to runs of a page or so.
    const Expr share =
        quotient(column_axis.extent, pool_.integer(kStreamedTasks * kStrip)) * kStrip;
    const Expr long_runs = greatest(wide, least(share, std::min(kStreamedColumns, grain_)));
    sizes_[*columns] = choice(has_few_rows, by_rows ? long_runs : narrow, wide);
  }

  const Group& group_;
  const std::optional<ProductSquare> square_;
  const i64 packed_columns_;
  const i64 grain_;
  const i64 side_;  ///< Of a square of one grain.
  const std::vector<Axis> axes_;
  Pool& pool_;
  const std::vector<Expr> ones_;
  std::vector<Expr> sizes_;
};

}  // namespace

std::vector<Expr> tile_shape(const Group& group, const Target& target) {
  return group.depth() == 0 ? std::vector<Expr>() : TileShape(group, target).choose();
}

}  // namespace tilestitch::passes
