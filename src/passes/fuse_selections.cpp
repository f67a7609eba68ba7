// Spares a selection its list of positions. If only reductions, checks and stores to the selected
// places use it, these run over the whole mask instead:
//
//   map {k < count} t[k] = x[positions[k]]
//   reduce add {k < count} sum[] = t[k]     =>   reduce add {i < n} sum[] = where(mask[i], x[i], 0)
//
// Its first or last element is searched for. Otherwise it is compressed straight from its array:
//
//   map {k < count} t[k] = x[positions[k]]  =>   compress {k < count, i < n} t[k] = x[i], mask[i]
#include <algorithm>
#include <map>

#include "ir/search.h"
#include "passes/aliases.h"
#include "passes/build.h"
#include "passes/maps.h"
#include "passes/passes.h"
#include "passes/selection.h"

namespace tilestitch::passes {
namespace {

using namespace ir;

/// A masked statement also works on the elements that are not selected. Past these limits it is
/// quicker to compress first, unless nearly all are.
constexpr int kLargestMaskedCost = 32;
constexpr std::size_t kMostMaskedUses = 6;
/// Keeps the time to compile linear.
constexpr int kLargestFollowedCost = 200;

/// An array that has an element for each that a mask selects.
struct SelectedArray {
  Selection selection;
  Expr value;  ///< Of the element that comes from `selection.source`.
};
using SelectedArrays = BufferMap<SelectedArray>;

/// What may become of the statements that use the selections of one count.
struct SelectionUses {
  std::map<const Stmt*, Block> masked, compressed;
  bool needs_elements = false;  ///< Some use has no masked form.
};

/// Whether each point of `axes` names another element.
bool names_distinct_elements(Expr load, const std::vector<Axis>& axes) {
  const auto moves_only_with = [&](Expr index, const Axis& axis) {
    const auto step = slope(index, axis.var);
    return step && step->constant() && !step->is(0) &&
           std::ranges::all_of(axes,
                               [&](const Axis& a) { return a == axis || !uses(index, a.var); });
  };
  return std::ranges::all_of(axes, [&](const Axis& axis) {
    return moves_only_with(offset_of(load), axis) ||
           std::ranges::any_of(load->args,
                               [&](Expr index) { return moves_only_with(index, axis); });
  });
}

bool has_float_product(Expr e) {
  bool found = false;
  for_each_node(e, [&](Expr node) { found |= node->op == Op::Multiply && is_float(node->dtype); });
  return found;
}

class SelectionFuser {
 public:
  SelectionFuser(Function& function, const Target& target)
      : function_(function), pool_(function.pool), target_(target), aliases_(function) {}

  void run() {
    visit(function_.body, {});
    std::map<const Stmt*, Block> chosen;
    for (auto& [count, uses] : uses_) {
      if (!uses.needs_elements && uses.masked.size() <= kMostMaskedUses) chosen.merge(uses.masked);
      // Those that only masked statements read are dead by now.
      if (target_.machine.vector_bytes > 0) chosen.merge(uses.compressed);
    }
    for_each_block(function_.body, [&](Block& block, bool /*in_kernel*/) {
      Block result;
      for (Stmt& stmt : block) {
        if (auto replacement = chosen.extract(&stmt)) {
          std::ranges::move(replacement.mapped(), std::back_inserter(result));
        } else {
          result.push_back(std::move(stmt));
        }
      }
      block = std::move(result);
    });
  }

 private:
  /// `known` holds the arrays whose mask and value would still be the same if computed here.
  void visit(const Block& block, SelectedArrays known) {
    for (std::size_t i = 0; i < block.size(); ++i) {
      const Stmt& stmt = block[i];
      std::optional<SelectedArray> defined;
      if (const auto selection = Selection::ending_at(block, i)) {
        defined = {*selection, selection->source.var->expr};
        note_compressed(stmt, *defined);
      } else if (blocks_of(stmt).empty()) {
        defined = visit_use(stmt, known);
      }
      // A loop would go through the whole mask each time, however little it selects.
      const bool repeats = stmt.as<For>() || stmt.as<Loop>();
      for (const Block* inner : blocks_of(stmt)) visit(*inner, repeats ? SelectedArrays() : known);

      Effects effects = Effects::of(stmt);
      BufferSet& changed = effects.written;
      changed.merge(effects.rebound);
      const auto is_stale = [&](Expr e) { return reads_any(e, changed); };
      std::erase_if(known, [&](const auto& entry) {
        return aliases_.may_alias(entry.first, changed) || is_stale(entry.second.value) ||
               is_stale(entry.second.selection.mask);
      });
      if (!defined) continue;
      const Buffer* buffer = stmt.as<Compute>()->target->buffer;
      counts_[buffer] = defined->selection.count;
      if (!is_stale(defined->value)) known.insert_or_assign(buffer, *defined);
    }
  }

  bool reads_any(Expr e, const BufferSet& buffers) const {
    return std::ranges::any_of(
        loads_in(e), [&](Expr load) { return aliases_.may_alias(load->buffer, buffers); });
  }

  /// Gives the selected array that the statement defines, if any.
  std::optional<SelectedArray> visit_use(const Stmt& stmt, const SelectedArrays& known) {
    const Effects effects = Effects::of(stmt);
    const auto used = std::ranges::find_if(
        effects.read, [&](const Buffer* buffer) { return known.contains(buffer); });
    std::optional<SelectedArray> defined;
    const Var* served = nullptr;
    if (used != effects.read.end() && target_.fuse) {
      const Selection& selection = known.at(*used).selection;
      defined = as_definition(stmt, selection, known);
      std::optional<Block> masked = defined ? std::nullopt : masked_form(stmt, selection, known);
      if (defined || masked) served = selection.count;
      if (masked) uses_[served].masked[&stmt] = std::move(*masked);
    }
    for (const Buffer* buffer : effects.touched()) {
      const auto count = counts_.find(buffer);
      if (count != counts_.end() && count->second != served) {
        uses_[count->second].needs_elements = true;
      }
    }
    return defined;
  }

  /// `e` over the mask's axis in place of the selected one, or null if it has no such form.
  static Expr at_source(Expr e, const Selection& selection, const SelectedArrays& known) {
    const Var* selected = selection.selected().var;
    const Expr result = transform(e, [&](Expr node) {
      const auto array = node->op == Op::Load ? known.find(node->buffer) : known.end();
      const bool follows = array != known.end() && node->args[0] == selected->expr &&
                           array->second.selection.count == selection.count;
      return follows ? array->second.value : node;
    });
    return uses(result, selected) ? Expr() : result;
  }

  std::optional<SelectedArray> as_definition(const Stmt& stmt, const Selection& selection,
                                             const SelectedArrays& known) {
    const auto* map = stmt.as<Compute>();
    if (!map || map->kind != Compute::Kind::Map || map->axes != std::vector{selection.selected()}) {
      return std::nullopt;
    }
    const Buffer* buffer = map->target->buffer;
    const Expr value = at_source(map->operands[0], selection, known);
    if (!value || buffer->storage != Buffer::Storage::Temporary || buffer->shape.size() != 1 ||
        !defines_whole_buffer(*map) || cost_of(value) > kLargestFollowedCost) {
      return std::nullopt;
    }
    const SelectedArray array{selection, value};
    // Only the gather itself. Further work is done on the selected elements alone.
    const Expr gathered = map->operands[0];
    if (gathered->op == Op::Load && !known.contains(gathered->buffer) &&
        has_only_strided_loads(value, {selection.source})) {
      note_compressed(stmt, array);
    }
    return array;
  }

  void note_compressed(const Stmt& stmt, const SelectedArray& array) {
    Stmt compress = stmt;
    compress.node = array.selection.compress(stmt.as<Compute>()->target->buffer, array.value);
    uses_[array.selection.count].compressed[&stmt] = {std::move(compress)};
  }

  std::optional<Block> masked_form(Stmt stmt, const Selection& selection,
                                   const SelectedArrays& known) {
    if (stmt.as<Let>()) return searched_form(stmt, selection, known);
    if (all_axes(stmt) != std::vector{selection.selected()}) return std::nullopt;
    const std::vector<Axis> axes = selection.mask_axes();
    // A gather is clamped to an axis that may be empty if nothing is selected. Other loads are in
    // range at every point, since their arrays were checked to have the mask's shape.
    bool possible = true;
    for_each_expr(stmt, [&](Expr& e) {
      const Expr moved = at_source(e, selection, known);
      if (moved) e = selection.unflattened(moved);
      possible &= moved && has_only_strided_loads(e, axes) && cost_of(e) <= kLargestMaskedCost;
    });
    if (!possible) return std::nullopt;
    const Expr mask = selection.unflattened(selection.mask);
    if (auto* check = stmt.as<Check>()) {
      check->axes = axes;
      check->condition = either(negation(mask), check->condition);
    } else if (!mask_compute(*stmt.as<Compute>(), mask, axes)) {
      return std::nullopt;
    }
    return Block{std::move(stmt)};
  }

  bool mask_compute(Compute& compute, Expr mask, const std::vector<Axis>& axes) const {
    const Expr value = compute.operands[0];
    const Expr target = compute.target;
    Expr otherwise = target;
    if (compute.kind == Compute::Kind::Reduce && compute.axes.empty()) {
      compute.inner = axes;
      otherwise = pool_.constant(identity_of(compute.combine, value->dtype));
    } else if (compute.kind == Compute::Kind::Scatter && compute.operands[1].is(1) &&
               names_distinct_elements(target, axes)) {
      compute.kind = Compute::Kind::Map;
      compute.axes = axes;
    } else {
      return false;
    }
    compute.operands = {apply(Op::Where, {mask, value, otherwise})};
    compute.shares_products = has_float_product(value);
    return std::ranges::all_of(loads_in(compute.operands[0]), [&](Expr load) {
      const bool in_place = load == target && compute.kind == Compute::Kind::Map;
      return in_place || !aliases_.may_alias(load->buffer, target->buffer);
    });
  }

  /// For a Let of the first or the last element, which a Check has shown to exist.
  std::optional<Block> searched_form(const Stmt& stmt, const Selection& selection,
                                     const SelectedArrays& known) {
    const Let& let = *stmt.as<Let>();
    if (let.value->op != Op::Load || !known.contains(let.value->buffer)) return std::nullopt;
    const Expr index = let.value->args[0];
    if (!index.is(0) && index != selection.selected().extent - 1) return std::nullopt;
    const Axis& source = selection.source;
    const auto after_steps = [&](Expr e, Expr steps) {
      return substitute(e, {{source.var->expr, index.is(0) ? steps : source.extent - 1 - steps}});
    };
    Block block;
    Writer writer(function_, block, stmt.place);
    const Expr first = writer.allocate_over({}, "first", DType::Int64);
    const Expr hit = after_steps(selection.mask, source.var->expr);
    writer.add(Compute{Compute::Kind::Reduce,
                       {},
                       {source},
                       first,
                       {position_if(hit, source.var->expr)},
                       Op::Minimum});
    const Expr steps = least(writer.let("first", first), source.extent - 1);
    writer.add(Let{let.var, after_steps(known.at(let.value->buffer).value, steps)});
    return block;
  }

  Function& function_;
  Pool& pool_;
  const Target& target_;
  const Aliases aliases_;
  BufferMap<const Var*> counts_;  ///< Of each array that is, or once was, a selected one.
  std::map<const Var*, SelectionUses, ById> uses_;
};

}  // namespace

void fuse_selections(Function& function, const Target& target) {
  if (!has_selection(function.body)) return;
  SelectionFuser(function, target).run();
  simplify(function, target);
  remove_dead_code(function, target);
}

}  // namespace tilestitch::passes
