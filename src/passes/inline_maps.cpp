// Fusion by substitution: a Map that defines a temporary moves into the statements that read it.
#include <algorithm>

#include "ir/search.h"
#include "passes/aliases.h"
#include "passes/build.h"
#include "passes/footprint.h"
#include "passes/maps.h"
#include "passes/passes.h"

namespace tilestitch::passes {
namespace {

using namespace ir;

/// Keeps registers enough, and the time to compile linear.
constexpr int kLargestFusedCost = 200;

/// Whether computing it again costs no more than loading it. A product never is: a copy of it could
/// become part of an FMA, and then differ from the others.
bool is_free(Expr value) {
  if (value->has_load) return cost_of(value) <= 1 && loads_in(value).size() == 1;
  return cost_of(value) <= 2 && uncast(value)->op != Op::Multiply;
}

/// Whether it combines small arrays into a large one, as `x[:, None] - y` does, in a step or two.
/// That is cheaper to repeat than to store. It may hold no product, for the reason above.
bool is_cheap_broadcast(const Compute& map) {
  constexpr int kFewOperations = 4;
  const Expr value = map.operands[0];
  bool cheap = map.axes.size() > 1 && cost_of(value) <= kFewOperations;
  for_each_node(value, [&](Expr node) {
    const auto used = [&](const Axis& axis) { return uses(node, axis.var); };
    cheap &=
        node->op != Op::Multiply && (node->op != Op::Load || !std::ranges::all_of(map.axes, used));
  });
  return cheap;
}

/// Whether it scales one array, and is best done tile by tile as a product reads it: the array is
/// narrow, as quantised weights are, or an argument, which may be as large as memory.
bool is_scaling(const Compute& map) {
  constexpr int kFewOperations = 5;
  const Expr value = map.operands[0];
  const bool scales =
      value->op == Op::Multiply || value->op == Op::Divide || value->op == Op::Negative;
  std::vector<Expr> whole = loads_in(value);
  std::erase_if(whole, [&](Expr load) {
    return std::ranges::any_of(map.axes, [&](const Axis& axis) {
      return axis.extent->range.high > 1 && !uses(load, axis.var);
    });
  });
  return scales && cost_of(value) <= kFewOperations && whole.size() == 1 &&
         (size_of(whole[0]->dtype) < size_of(value->dtype) ||
          whole[0]->buffer->storage == Buffer::Storage::Argument);
}

/// Whether it takes a few operations, which are as quick to repeat as their result is to load. It
/// may hold no product, for the reason above.
bool is_quick(Expr value) {
  constexpr int kFewOperations = 6;
  bool quick = cost_of(value) <= kFewOperations;
  for_each_node(value, [&](Expr node) { quick &= node->op != Op::Multiply; });
  return quick;
}

bool is_compress(const Stmt& stmt) {
  return stmt.as<Compute>() && stmt.as<Compute>()->kind == Compute::Kind::Compress;
}

/// The axes along which a statement reads.
std::vector<Axis> read_axes(const Stmt& stmt) {
  return is_compress(stmt) ? std::vector{stmt.as<Compute>()->inner[1]} : all_axes(stmt);
}

bool reads_each_once(Expr load, const Stmt& reader) {
  return std::ranges::none_of(load->args, [](Expr index) { return index->has_load; }) &&
         std::ranges::all_of(read_axes(reader), [&](const Axis& axis) {
           return axis.extent->range.high <= 1 || uses(load, axis.var);
         });
}

class BlockInliner {
 public:
  BlockInliner(Block& block, const Aliases& aliases, const MayInline& may_inline)
      : block_(block), aliases_(aliases), may_inline_(may_inline) {
    for (std::size_t i = 0; i < block.size(); ++i) {
      Effects effects = Effects::of(block[i]);
      for (const Buffer* buffer : effects.read) readers_[buffer].insert(i);
      for (const Buffer* buffer : effects.written) ++writers_[buffer];
      if (const auto* allocate = block[i].as<Allocate>()) allocations_[allocate->buffer] = i;
      effects.written.merge(effects.rebound);
      changes_.push_back(std::move(effects.written));
    }
  }

  /// Backwards, so that the readers of a value have merged before its turn comes.
  void run() {
    std::vector<bool> gone(block_.size());
    for (std::size_t i = block_.size(); i-- > 0;) {
      if (!try_inline(i)) continue;
      gone[i] = gone[allocations_[block_[i].as<Compute>()->target->buffer]] = true;
    }
    Block kept;
    for (std::size_t i = 0; i < block_.size(); ++i) {
      if (!gone[i]) kept.push_back(std::move(block_[i]));
    }
    block_ = std::move(kept);
  }

 private:
  bool try_inline(std::size_t at) {
    const auto* map = block_[at].as<Compute>();
    if (!map || map->kind != Compute::Kind::Map) return false;
    const Buffer* buffer = map->target->buffer;
    const std::set<std::size_t> readers = readers_[buffer];
    if (buffer->storage != Buffer::Storage::Temporary || !allocations_.contains(buffer) ||
        writers_[buffer] != 1 || aliases_.escapes(buffer) || readers.empty() ||
        *readers.begin() <= at || !defines_whole_buffer(*map)) {
      return false;
    }
    const std::vector<Expr> inputs = reads_of(block_[at]);
    if (changes_between(at, *readers.rbegin(), inputs)) return false;

    const bool repeats_no_load = readers.size() == 1 || is_loaded_once(*map, readers);
    std::vector<Stmt> fused;
    for (std::size_t reader : readers) {
      if (may_inline_ && !may_inline_(*map, block_[reader])) return false;
      auto stmt = fuse(*map, block_[reader], repeats_no_load);
      if (!stmt) return false;
      fused.push_back(std::move(*stmt));
    }
    auto stmt = fused.begin();
    for (std::size_t reader : readers) {
      stmt->fused.push_back(block_[at].place);
      stmt->fused.insert(stmt->fused.end(), block_[at].fused.begin(), block_[at].fused.end());
      block_[reader] = std::move(*stmt++);
    }
    for (Expr input : inputs) {
      readers_[input->buffer].erase(at);
      readers_[input->buffer].insert(readers.begin(), readers.end());
    }
    changes_[at].clear();
    return true;
  }

  /// Whether at most one reader would go through arrays for it that it does not go through anyway.
  /// A search stops early, and `x[x > 0]` loads `x` with or without its mask.
  bool is_loaded_once(const Compute& map, const std::set<std::size_t>& readers) const {
    const Expr value = map.operands[0];
    const auto loads_more = [&](std::size_t reader) {
      if (is_search(block_[reader])) return false;
      const BufferSet read = Effects::of(block_[reader]).read;
      return value->dtype != DType::Bool || std::ranges::any_of(loads_in(value), [&](Expr load) {
               return !load->args.empty() && !read.contains(load->buffer);
             });
    };
    return is_quick(value) && std::ranges::count_if(readers, loads_more) <= 1;
  }

  bool changes_between(std::size_t first, std::size_t last, const std::vector<Expr>& inputs) const {
    for (std::size_t i = first + 1; i < last; ++i) {
      for (Expr input : inputs) {
        if (aliases_.may_alias(input->buffer, changes_[i])) return true;
      }
    }
    return false;
  }

  /// The reader with the Map's value in place of its loads, if that is right and worth while.
  std::optional<Stmt> fuse(const Compute& map, const Stmt& reader, bool repeats_no_load) const {
    const auto* compute = reader.as<Compute>();
    if (!compute && all_axes(reader).empty()) return std::nullopt;
    if (!blocks_of(reader).empty()) return std::nullopt;
    const Buffer* buffer = map.target->buffer;
    const Expr value = map.operands[0];
    std::vector<Expr> loads = reads_of(reader);
    std::erase_if(loads, [&](Expr load) { return load->buffer != buffer; });
    const bool only_use = repeats_no_load && loads.size() == 1;
    const bool matmul = compute && compute->kind == Compute::Kind::Matmul;
    // The tile library takes integers only as they lie in memory.
    if (matmul && !is_float(compute->target->dtype)) return std::nullopt;
    const bool cheap =
        is_free(value) ||
        (matmul ? only_use && is_scaling(map)
                : is_cheap_broadcast(map) || (only_use && reads_each_once(loads[0], reader)));
    if (!cheap) return std::nullopt;

    Stmt fused = reader;
    for_each_expr(fused, [&](Expr& e) {
      if (!e->has_load) return;
      e = transform(e,
                    [&](Expr node) { return node->buffer == buffer ? value_at(map, node) : node; });
    });
    if (compute && !is_sound(fused, value)) return std::nullopt;
    // A division for each element, to find it in an array that is not dense, costs more than a
    // copy.
    if (is_compress(fused) && !has_only_strided_loads(value_at(map, loads[0]), read_axes(fused))) {
      return std::nullopt;
    }
    if (matmul && is_free(value) && !stays_strided(*compute, fused)) return std::nullopt;
    return fused;
  }

  /// Whether, with `inlined` in it, a statement still reads nothing that its other points write.
  bool is_sound(const Stmt& stmt, Expr inlined) const {
    const Compute& compute = *stmt.as<Compute>();
    if (cost_of(compute.operands[0]) > kLargestFusedCost) return false;
    const Expr target = compute.target;
    const std::vector<Axis> axes = all_axes(stmt);
    const auto apart = [&](Expr load) { return !aliases_.may_alias(load->buffer, target->buffer); };
    if (axes.empty() || std::ranges::all_of(loads_in(inlined), apart)) return true;
    if (compute.kind == Compute::Kind::Scatter) return false;
    return std::ranges::all_of(reads_of(stmt), [&](Expr load) {
      if (apart(load)) return true;
      if (load == target) return compute.kind == Compute::Kind::Map;
      return load->buffer == target->buffer && are_disjoint(load, target, axes);
    });
  }

  static bool stays_strided(const Compute& before, const Stmt& fused) {
    const auto& operands = fused.as<Compute>()->operands;
    for (std::size_t i = 0; i < operands.size(); ++i) {
      const Expr operand = operands[i];
      const Expr load = operand->op == Op::Cast ? operand->args[0] : operand;
      if (operand != before.operands[i] && !is_strided_load(load, all_axes(fused))) return false;
    }
    return true;
  }

  Block& block_;
  const Aliases& aliases_;
  const MayInline& may_inline_;
  BufferMap<std::set<std::size_t>> readers_;
  BufferMap<int> writers_;
  BufferMap<std::size_t> allocations_;
  std::vector<BufferSet> changes_;  ///< What each statement writes or rebinds.
};

}  // namespace

void inline_maps_in(Block& body, const Aliases& aliases, const MayInline& may_inline) {
  for_each_block(body, [&](Block& block, bool /*in_kernel*/) {
    BlockInliner(block, aliases, may_inline).run();
  });
}

void inline_maps(Function& function, const Target& target) {
  if (target.fuse) inline_maps_in(function.body, Aliases(function));
}

}  // namespace tilestitch::passes
