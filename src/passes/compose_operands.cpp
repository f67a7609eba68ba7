// Moves into a product the statements that blow a small array up into its operand, so that each
// task computes only the tile that it is about to multiply.
//
//   t[y, c, d] = x[y + d, c]                       ->     r[y, o] = sum over k of
//   r[y, o] = sum of t[y, k / 3, k % 3] * w[k, o]           x[y + k / C, k % C] * w'[k, o]
//
// The terms of a sum may come in any order. They are put in the one in which the small array lies
// in memory, and the other operand is rearranged to match, once.
#include <algorithm>

#include "ir/panels.h"
#include "passes/aliases.h"
#include "passes/digits.h"
#include "passes/maps.h"
#include "passes/passes.h"

namespace tilestitch::passes {
namespace {

using namespace ir;

/// A smaller operand stays in cache as it is.
constexpr i64 kLargeOperand = 16384;
/// Of an element, which each task that needs it computes again.
constexpr int kLargestOperandCost = 48;
constexpr std::size_t kMostPieces = 16;
constexpr i64 kManyUses = 48;
constexpr i64 kManyResults = 256;
constexpr i64 kLongSum = kDefaultGrain / 8;

/// The value at `load` of a buffer whose Maps write equal, consecutive pieces of one axis, as
/// `stack` and `concatenate` do. Each piece is read in range, whichever is chosen.
Expr value_of_pieces(const std::vector<Compute>& maps, Expr load) {
  const std::vector<Expr>& shape = load->buffer->shape;
  const std::vector<Expr>& first = maps[0].target->args;
  const auto differs = std::ranges::mismatch(first, maps[1].target->args).in1;
  if (differs == first.end() || maps.size() > kMostPieces) return {};
  const auto along = differs - first.begin();
  const Expr length = maps[1].target->args[along] - first[along];
  if (length.constant().value_or(0) <= 0 || shape[along] != length * std::ssize(maps)) return {};

  Pool& pool = *load->pool;
  std::vector<Expr> piece_shape = shape;
  piece_shape[along] = length;
  const Buffer* piece = pool.temporary("piece", load->dtype, piece_shape);
  std::vector<Expr> index = load->args;
  index[along] = modulo(index[along], length);
  Expr value;
  for (i64 i = std::ssize(maps); i-- > 0;) {
    Compute map = maps[i];
    std::vector<Expr> written = map.target->args;
    written[along] = written[along] - length * i;
    map.target = pool.load(piece, written);
    if (!defines_whole_buffer(map) || (length.is(1) && !written[along].is(0))) return {};
    const Expr own = value_at(map, pool.load(piece, index));
    const Expr is_chosen = same(quotient(load->args[along], length), pool.integer(i));
    value = value ? apply(Op::Where, {is_chosen, own, value}) : own;
  }
  return value;
}

/// Whether a load names the elements of overlapping windows.
bool slides(Expr load, const Axis& own, const Axis& summed) {
  return std::ranges::any_of(
      load->args, [&](Expr index) { return uses(index, own.var) && uses(index, summed.var); });
}

class Composer {
 public:
  Composer(Function& function, Block& block, const Aliases& aliases)
      : function_(function), block_(block), aliases_(aliases) {}

  void run() {
    const auto is_product = [](const Stmt& stmt) {
      const auto* compute = stmt.as<Compute>();
      return compute && compute->kind == Compute::Kind::Matmul &&
             is_float(compute->target->dtype) && !packed_operand(*compute);
    };
    if (std::ranges::none_of(block_, is_product)) return;
    for (std::size_t i = 0; i < block_.size(); ++i) {
      effects_.push_back(Effects::of(block_[i]));
      for (const Buffer* buffer : effects_[i].touched()) users_[buffer].push_back(i);
      if (const auto* allocate = block_[i].as<Allocate>()) own_.insert(allocate->buffer);
    }
    std::vector<Block> before(block_.size());
    for (std::size_t i = 0; i < block_.size(); ++i) {
      if (is_product(block_[i]) && !try_compose(i, 0, before[i])) try_compose(i, 1, before[i]);
    }
    Block result;
    for (std::size_t i = 0; i < block_.size(); ++i) {
      std::ranges::move(before[i], std::back_inserter(result));
      if (!gone_.contains(i)) result.push_back(std::move(block_[i]));
    }
    block_ = std::move(result);
  }

 private:
  /// The statements that an expression stands for.
  using Sources = std::set<std::size_t>;

  /// `e`, which statement `reader` reads, with the definitions of the temporaries of `size`
  /// elements that nothing else reads.
  Expr expanded(Expr e, std::size_t reader, Expr size, Sources& sources) const {
    ExprMap<Expr> values;
    for (const Expr load : loads_in(e)) {
      const std::vector<std::size_t> writers = definition_of(load, reader, size);
      if (writers.empty() || sources.size() > 2 * kMostPieces) continue;
      Sources more = sources;
      std::vector<Compute> maps;
      for (const std::size_t writer : writers) {
        more.insert(writer);
        maps.push_back(*block_[writer].as<Compute>());
        maps.back().operands[0] = expanded(maps.back().operands[0], writer, size, more);
      }
      if (const Expr value = value_of(maps, load)) {
        values[load] = value;
        sources = std::move(more);
      }
    }
    return substitute(e, values);
  }

  static Expr value_of(const std::vector<Compute>& maps, Expr load) {
    if (maps.size() == 1) return defines_whole_buffer(maps[0]) ? value_at(maps[0], load) : Expr();
    return value_of_pieces(maps, load);
  }

  std::vector<std::size_t> definition_of(Expr load, std::size_t reader, Expr size) const {
    const Buffer* buffer = load->buffer;
    const auto is_same_buffer = [&](Expr other) { return other->buffer == buffer; };
    if (buffer->storage != Buffer::Storage::Temporary || !own_.contains(buffer) ||
        aliases_.escapes(buffer) || product(function_.pool, buffer->shape) != size ||
        std::ranges::count_if(reads_of(block_[reader]), is_same_buffer) != 1 ||
        std::ranges::any_of(load->args, [](Expr index) { return index->has_load; })) {
      return {};
    }
    std::vector<std::size_t> writers = users_.at(buffer);
    if (writers.back() != reader || effects_[reader].written.contains(buffer)) return {};
    writers.pop_back();
    const auto only_writes = [&](std::size_t i) {
      const auto* map = block_[i].as<Compute>();
      return map && map->kind == Compute::Kind::Map && !effects_[i].read.contains(buffer);
    };
    if (!std::ranges::all_of(writers, only_writes)) return {};
    return writers;
  }

  /// Whether what the sources read is the same at the product, which does not write it either.
  bool inputs_stay(const Sources& sources, std::size_t product) const {
    for (const std::size_t source : sources) {
      for (std::size_t i = source + 1; i <= product; ++i) {
        for (const Buffer* input : effects_[source].read) {
          if (aliases_.may_alias(input, effects_[i].written) ||
              aliases_.may_alias(input, effects_[i].rebound)) {
            return false;
          }
        }
      }
    }
    return true;
  }

  /// Whether its arrays are smaller than it is: they are narrow, or their elements recur.
  static bool is_blown_up(Expr operand, const std::vector<Expr>& arrays, const Axis& own,
                          const Axis& summed) {
    return !arrays.empty() && std::ranges::all_of(arrays, [&](Expr load) {
      const auto is_same_buffer = [&](Expr other) { return other->buffer == load->buffer; };
      return size_of(load->dtype) < size_of(operand->dtype) || slides(load, own, summed) ||
             std::ranges::count_if(arrays, is_same_buffer) > 1;
    });
  }

  bool try_compose(std::size_t at, std::size_t side, Block& before) {
    Stmt& stmt = block_[at];
    Compute& product = *stmt.as<Compute>();
    const Axis summed = product.inner[0];
    const Axis own = product.axes[product.axes.size() - 2 + side];
    const Axis other = product.axes[product.axes.size() - 1 - side];
    Expr size = summed.extent;
    bool is_shared_by_batch = false;
    for (const Axis& axis : product.axes) {
      const bool is_used = uses(product.operands[side], axis.var);
      if (is_used) size = size * axis.extent;
      is_shared_by_batch |= !is_used && axis != other && axis.extent->range.high > 1;
    }
    if (size->range.high < kLargeOperand) return false;
    // Each member of the batch would compute it again.
    if (is_shared_by_batch && other.extent->range.low < kManyUses) return false;
    // The sum may be cut for want of results, at places that ignore its digits.
    if (summed.extent->range.high > kLongSum && own.extent->range.high < kManyResults) return false;
    Sources sources;
    const Expr operand = expanded(product.operands[side], at, size, sources);
    std::vector<Expr> arrays = loads_in(operand);
    std::erase_if(arrays,
                  [&](Expr load) { return !uses(load, own.var) || !uses(load, summed.var); });
    const auto digits = Digits::of(operand, summed, stmt);
    if (sources.empty() || !digits || digits->axes.size() < 2 ||
        cost_of(operand) > kLargestOperandCost || !inputs_stay(sources, at)) {
      return false;
    }
    // An array with one element for many terms, such as the scales of groups, is small anyway.
    const ExprMap<Expr> in_digits{{summed.var->expr, digits->whole}};
    std::erase_if(arrays, [&](Expr load) {
      return is_shared_by_terms(substitute(load, in_digits), *digits);
    });
    if (!is_blown_up(operand, arrays, own, summed)) return false;

    product.operands[side] = operand;
    for (const std::size_t source : sources) {
      gone_.insert(source);
      stmt.fused.push_back(block_[source].place);
      std::ranges::copy(block_[source].fused, std::back_inserter(stmt.fused));
      // It now reads these, so they stay where they are.
      for (const Buffer* input : effects_[source].read) own_.erase(input);
    }
    // The other operand is then copied, which must be little beside the product.
    const auto has_windows = [&](Expr load) { return slides(load, other, summed); };
    if ((own.extent->range.high >= kManyResults || at_most(other.extent, own.extent).is(1)) &&
        std::ranges::none_of(loads_in(product.operands[1 - side]), has_windows)) {
      reorder_terms(stmt, side, *digits, substitute(arrays[0], in_digits), before);
    }
    return true;
  }

  /// Whether one element serves a vector's worth of terms.
  static bool is_shared_by_terms(Expr load, const Digits& digits) {
    constexpr i64 kManyTerms = 16;
    i64 shared = 1;
    for (const Axis& digit : digits.axes) {
      if (!uses(load, digit.var)) shared *= std::min(digit.extent->range.high, kManyTerms);
    }
    return shared >= kManyTerms;
  }

  /// Makes the digit along which `array` lies the least significant.
  void reorder_terms(Stmt& stmt, std::size_t side, const Digits& digits, Expr array,
                     Block& before) {
    Compute& product = *stmt.as<Compute>();
    const Axis summed = product.inner[0];
    std::vector<Axis> order = digits.axes;
    const auto along = std::find_if(order.rbegin(), order.rend(),
                                    [&](const Axis& digit) { return is_contiguous(array, digit); });
    if (along == order.rend() || along == order.rbegin()) return;
    std::rotate(order.rbegin(), along, along + 1);
    const ExprMap<Expr> in_digits{{summed.var->expr, digits.whole}};
    const Expr reordered =
        substitute(substitute(product.operands[side], in_digits), digits_at(order, summed.index()));
    if (!Digits::of(reordered, summed, stmt)) return;

    product.operands[side] = reordered;
    Expr& partner = product.operands[1 - side];
    Writer writer(function_, before, stmt.place);
    auto [map, element] = lay_out_factor(substitute(partner, in_digits), product, order, writer);
    writer.add(std::move(map));
    partner = element;
  }

  Function& function_;
  Block& block_;
  const Aliases& aliases_;
  std::vector<Effects> effects_;
  BufferMap<std::vector<std::size_t>> users_;
  BufferSet own_;
  Sources gone_;
};

}  // namespace

void compose_operands(Function& function, const Target& target) {
  // A GPU would divide for each element that it multiplies.
  if (!target.fuse || target.machine.product_square) return;
  const Aliases aliases(function);
  for_each_block(function.body, [&](Block& block, bool /*in_kernel*/) {
    Composer(function, block, aliases).run();
  });
}

}  // namespace tilestitch::passes
