// A view that a branch chooses reaches its slot as a copy. Here each use chooses instead, and reads
// the array itself. Whole arrays that a loop chooses between are treated alike, since a kernel has
// no slots, and would copy them.
//
//   if c: map t[i] = a[i + 1]; rebind side = t
//   else: map u[i] = b[i + 1]; rebind side = u
//   let v = side[k]                                 =>   let v = where(c, a[k + 1], b[k + 1])
//   map y[i] = side[i]                                   if c: map y[i] = a[i + 1]  else: ...
#include <algorithm>
#include <array>
#include <bit>
#include <map>
#include <optional>
#include <set>

#include "ir/clone.h"
#include "passes/aliases.h"
#include "passes/build.h"
#include "passes/maps.h"
#include "passes/passes.h"

namespace tilestitch::passes {
namespace {

using namespace ir;

/// Each use is compiled once for each choice. This bounds the statements that come of it.
constexpr std::size_t kMostCopiedStatements = 256;

/// One array that a slot may be given.
struct ViewChoice {
  Block* block;  ///< Ends with the Rebind that gives it, or with that and an Exit.
  const Buffer* source;
  std::optional<Compute> copy;  ///< If the source is a copy of a view: the Map that makes it.
  Expr chosen = {};             ///< Whether it was, after the branch.

  const Buffer* memory() const { return copy ? copy->operands[0]->buffer : source; }
  Expr element(Expr load) const {
    return copy ? value_at(*copy, load) : load->pool->load(source, load->args);
  }
};

/// The Map that copies a view to `source`, if nothing else in the block has any part in that buffer
/// or changes the view before statement `rebind`.
std::optional<Compute> copy_before(const Block& block, std::size_t rebind, const Buffer* source) {
  for (std::size_t i = rebind; i-- > 1;) {
    const auto* map = block[i].as<Compute>();
    const auto* allocate = block[i - 1].as<Allocate>();
    if (!Effects::of(block[i]).touched().contains(source)) continue;
    if (!map || map->kind != Compute::Kind::Map || !allocate || allocate->buffer != source) break;
    const Expr value = map->operands[0];
    if (value->op == Op::Load && loads_in(value).size() == 1 && map->target->buffer == source &&
        defines_whole_buffer(*map)) {
      return *map;
    }
    break;
  }
  return std::nullopt;
}

/// The new slot that statement `at` gives another's buffer to, as is done to give it a shape.
const Buffer* renamed_to(const Block& block, std::size_t at) {
  const auto* allocate = at > 0 ? block[at - 1].as<Allocate>() : nullptr;
  const auto* rebind = block[at].as<Rebind>();
  const bool renames = allocate && rebind && rebind->slots == std::vector{allocate->buffer};
  return renames ? allocate->buffer : nullptr;
}

/// `where`, in a form that a C++ compiler does not turn into a branch.
Expr select_bits(Expr condition, Expr yes, Expr no) {
  constexpr std::array kIntegers{DType::Int8, DType::Int16, DType::Int32, DType::Int64};
  const DType dtype = yes->dtype;
  if (dtype == DType::Bool) return either(both(condition, yes), both(negation(condition), no));
  const DType bits = kIntegers[std::countr_zero(static_cast<unsigned>(size_of(dtype)))];
  const Expr ones = apply(Op::Negative, {cast(condition, bits)});
  const Expr difference = apply(Op::Xor, {bitcast(yes, bits), bitcast(no, bits)});
  return bitcast(apply(Op::Xor, {bitcast(no, bits), apply(Op::And, {difference, ones})}), dtype);
}

class ViewForwarder {
 public:
  /// For the slot that statement `declared` of the block declares.
  ViewForwarder(Function& function, Block& block, std::size_t declared, const Aliases& aliases)
      : function_(function),
        pool_(function.pool),
        aliases_(aliases),
        block_(block),
        slot_(block[declared].as<Allocate>()->buffer),
        names_{slot_} {
    for (std::size_t i = declared + 1; i < block.size(); ++i) {
      const auto is_name = [&](const Buffer* buffer) { return names_.contains(buffer); };
      if (std::ranges::none_of(Effects::of(block[i]).touched(), is_name)) continue;
      if (const Buffer* name = renamed_to(block, i); name && !users_.empty()) {
        names_.insert(name);
        renamings_.insert(i);
      } else {
        users_.push_back(i);
      }
    }
  }

  bool run(bool in_loop) {
    if (users_.size() < 2) return false;
    branch_ = users_.front();
    users_.erase(users_.begin());
    if (!block_[branch_].as<If>() && !block_[branch_].as<Scope>()) return false;
    if (!find_choices(block_[branch_], slot_) || choices_.empty() || !is_sound() ||
        !pays(in_loop)) {
      return false;
    }
    Block result(std::make_move_iterator(block_.begin()),
                 std::make_move_iterator(block_.begin() + static_cast<std::ptrdiff_t>(branch_)));
    write_branch(Writer(function_, result, block_[branch_].place));
    for (std::size_t i = branch_ + 1; i < block_.size(); ++i) {
      Writer writer(function_, result, block_[i].place);
      if (renamings_.contains(i)) continue;
      if (std::ranges::count(users_, i) == 0) {
        writer.append(std::move(block_[i]));
      } else if (block_[i].as<Let>()) {
        write_let(*block_[i].as<Let>(), writer);
      } else {
        write_each(writer, [&](const ViewChoice& choice, Writer side) {
          write_use(block_[i], choice, side);
        });
      }
    }
    block_ = std::move(result);
    return true;
  }

 private:
  /// False if the statement does anything with the slot but give it arrays.
  bool find_choices(Stmt& stmt, const Buffer* slot) {
    for (Block* block : blocks_of(stmt)) {
      for (std::size_t i = 0; i < block->size(); ++i) {
        Stmt& inner = (*block)[i];
        if (!Effects::of(inner).touched().contains(slot)) continue;
        if (!blocks_of(inner).empty()) {
          if (!find_choices(inner, slot)) return false;
          continue;
        }
        const bool ends = i + 1 == block->size() || (*block)[i + 1].as<Exit>();
        if (!ends || !add_choice(*block, i, slot)) return false;
      }
    }
    return !blocks_of(stmt).empty();
  }

  bool add_choice(Block& block, std::size_t at, const Buffer* slot) {
    const auto* rebind = block[at].as<Rebind>();
    if (!rebind || std::ranges::count(rebind->sources, slot) > 0) return false;
    const Buffer* source =
        rebind->sources[std::ranges::find(rebind->slots, slot) - rebind->slots.begin()];
    const bool is_shared = std::ranges::count(rebind->sources, source) > 1;
    const Effects effects = Effects::of(block);
    if (source->storage != Buffer::Storage::Slot || !effects.declared.contains(source)) {
      if (renamed_to(block, at)) return false;
      choices_.push_back(
          {&block, source, is_shared ? std::nullopt : copy_before(block, at, source)});
      return true;
    }
    // An inner branch has chosen, as after `elif`. Its slot must have no other use, and every path
    // from there must come here.
    dropped_.insert(source);
    std::vector<std::size_t> earlier;
    for (std::size_t i = 0; i < at; ++i) {
      if (Effects::of(block[i]).touched().contains(source)) earlier.push_back(i);
    }
    if (is_shared || !effects.exits.empty() || earlier.size() != 1) return false;
    return renamed_to(block, earlier[0]) ? add_choice(block, earlier[0], source)
                                         : find_choices(block[earlier[0]], source);
  }

  /// Whether every use can be given the chosen memory, and finds there what the slot would hold.
  bool is_sound() const {
    const Effects branch = Effects::of(block_[branch_]);
    const Effects span =
        Effects::of(Block(block_.begin() + static_cast<std::ptrdiff_t>(branch_),
                          block_.begin() + static_cast<std::ptrdiff_t>(users_.back()) + 1));
    const auto names_any = [&](const BufferSet& buffers) {
      return std::ranges::any_of(names_,
                                 [&](const Buffer* name) { return buffers.contains(name); });
    };
    const bool lasts = std::ranges::all_of(choices_, [&](const ViewChoice& choice) {
      const Buffer* memory = choice.memory();
      if (branch.declared.contains(memory) || span.rebound.contains(memory)) return false;
      // A write shows through a whole array as it did through the slot, but not through a copy.
      return !choice.copy || !(aliases_.may_alias(memory, span.written) || names_any(span.written));
    });
    return lasts && std::ranges::none_of(users_, [&](std::size_t i) {
             const Effects effects = Effects::of(block_[i]);
             return names_any(effects.rebound) || names_any(effects.escaped) ||
                    effects.has_opaque_tasks;
           });
  }

  bool pays(bool in_loop) const {
    std::size_t statements = 0;
    bool sweeps = false;
    for (std::size_t i : users_) {
      for_each_stmt(block_[i], [&](const Stmt& stmt) {
        ++statements;
        std::vector<Expr> lengths;
        for (const Axis& axis : all_axes(stmt)) lengths.push_back(axis.extent);
        const auto is_swept = [&](Expr length) { return std::ranges::count(lengths, length) > 0; };
        for (Expr load : reads_of(stmt)) {
          sweeps |=
              names_.contains(load->buffer) && std::ranges::all_of(load->buffer->shape, is_swept);
        }
      });
    }
    const bool copies = std::ranges::any_of(
        choices_, [](const ViewChoice& choice) { return choice.copy.has_value(); });
    // A kernel's copy of a whole array costs no more than a statement that goes through it all.
    return (copies || (in_loop && !sweeps)) &&
           statements * choices_.size() <= kMostCopiedStatements;
  }

  /// In place of each Rebind, the branch notes its choice, and the values that its view depends on.
  void write_branch(Writer writer) {
    Stmt& branch = block_[branch_];
    VarSet own;
    for_each_stmt(branch, [&](const Stmt& stmt) {
      if (const auto* let = stmt.as<Let>()) own.insert(let->var);
      if (const auto* loop = stmt.as<For>()) own.insert(loop->var);
    });
    const auto* test = branch.as<If>();
    const bool direct = test && choices_.size() == 2 && choices_[0].block == &test->yes &&
                        choices_[1].block == &test->no;
    const Expr condition = direct ? test->condition : Expr();
    const Expr tag = direct ? Expr() : writer.materialise({}, "choice", pool_.integer(0));
    std::map<const Var*, Expr, ById> cells;
    std::map<const Block*, Block> notes_in;
    for (std::size_t n = 0; n < choices_.size(); ++n) {
      const ViewChoice& choice = choices_[n];
      Block& notes = notes_in[choice.block];
      if (tag) writer.in(notes).map({}, tag, pool_.integer(static_cast<i64>(n)));
      for (const Var* var :
           choice.copy ? choice.copy->operands[0]->vars : std::vector<const Var*>()) {
        if (!own.contains(var)) continue;
        Expr& cell = cells[var];
        if (!cell)
          cell = writer.materialise({}, var->name, cast(pool_.integer(0), var->expr->dtype));
        writer.in(notes).map({}, cell, var->expr);
      }
    }
    for (Block* side : blocks_of(branch)) {
      for_each_block(*side, [&](Block& block, bool /*in_kernel*/) {
        if (const auto notes = notes_in.extract(&block)) {
          block.insert(block.end() - (block.back().as<Exit>() ? 1 : 0), notes.mapped().begin(),
                       notes.mapped().end());
        }
        drop_rebinds(block);
      });
    }
    writer.append(std::move(branch));

    ExprMap<Expr> outside;
    for (const auto& [var, cell] : cells) outside[var->expr] = writer.let(var->name, cell);
    const Expr number = tag ? writer.let("choice", tag) : Expr();
    for (std::size_t n = 0; n < choices_.size(); ++n) {
      ViewChoice& choice = choices_[n];
      choice.chosen = direct ? condition : same(number, pool_.integer(static_cast<i64>(n)));
      if (choice.copy) choice.copy->operands[0] = substitute(choice.copy->operands[0], outside);
    }
  }

  void drop_rebinds(Block& block) const {
    for (Stmt& stmt : block) {
      auto* rebind = stmt.as<Rebind>();
      if (!rebind) continue;
      Rebind kept;
      for (std::size_t i = 0; i < rebind->slots.size(); ++i) {
        if (rebind->slots[i] == slot_ || dropped_.contains(rebind->slots[i])) continue;
        kept.slots.push_back(rebind->slots[i]);
        kept.sources.push_back(rebind->sources[i]);
      }
      *rebind = std::move(kept);
    }
    std::erase_if(block, [](const Stmt& stmt) {
      return stmt.as<Rebind>() && stmt.as<Rebind>()->slots.empty();
    });
  }

  /// A chain of branches. The last choice needs no test.
  void write_each(const Writer& writer, const std::function<void(const ViewChoice&, Writer)>& write,
                  std::size_t first = 0) const {
    if (first + 1 == choices_.size()) return write(choices_[first], writer);
    If branch{choices_[first].chosen, {}, {}};
    write(choices_[first], writer.in(branch.yes));
    write_each(writer.in(branch.no), write, first + 1);
    Writer(writer).add(std::move(branch));
  }

  Expr through(Expr e, const ViewChoice& choice) const {
    return transform(e, [&](Expr node) {
      return node->op == Op::Load && names_.contains(node->buffer) ? choice.element(node) : node;
    });
  }

  void write_use(const Stmt& stmt, const ViewChoice& choice, Writer writer) const {
    Block use{Cloner(function_).copy(stmt)};
    for_each_block(use, [&](Block& block, bool /*in_kernel*/) {
      for (Stmt& inner : block) for_each_expr(inner, [&](Expr& e) { e = through(e, choice); });
    });
    writer.append(std::move(use[0]));
  }

  /// The choice may be as good as random, so where every array has the element, a Let reads them
  /// all and takes no branch.
  void write_let(const Let& let, Writer& writer) const {
    Expr value;
    for (auto choice = choices_.rbegin(); choice != choices_.rend(); ++choice) {
      const Expr own = through(let.value, *choice);
      value = value ? select_bits(choice->chosen, own, value) : own;
    }
    Expr all_have_it = pool_.boolean(true);
    for (Expr load : loads_in(value)) {
      for (std::size_t i = 0; i < load->args.size(); ++i) {
        all_have_it = both(all_have_it, in_range(load->args[i], load->buffer->shape[i]));
      }
    }
    if (all_have_it.is(1)) return writer.add(Let{let.var, value});
    const Expr cell = writer.allocate_over({}, let.var->name, value->dtype);
    // A branch cannot test an index that holds a load.
    If forms{all_have_it->has_load ? pool_.boolean(false) : all_have_it, {}, {}};
    Writer quick = writer.in(forms.yes);
    quick.map({}, cell, quick.let(let.var->name, value));
    write_each(writer.in(forms.no), [&](const ViewChoice& choice, Writer side) {
      side.map({}, cell, side.let(let.var->name, through(let.value, choice)));
    });
    writer.add(std::move(forms));
    writer.add(Let{let.var, cell});
  }

  Function& function_;
  Pool& pool_;
  const Aliases& aliases_;
  Block& block_;
  const Buffer* slot_;
  BufferSet names_;    ///< The slot, and those that it is renamed to.
  BufferSet dropped_;  ///< The slots of inner branches.
  std::set<std::size_t> renamings_;
  std::size_t branch_ = 0;          ///< The statement that chooses.
  std::vector<std::size_t> users_;  ///< The later statements that touch the slot.
  std::vector<ViewChoice> choices_;
};

/// Forwards the first slot that can be.
bool forward_one(Function& function, Block& block, const Aliases& aliases, bool in_loop) {
  for (std::size_t i = 0; i < block.size(); ++i) {
    const auto* allocate = block[i].as<Allocate>();
    if (allocate && allocate->buffer->storage == Buffer::Storage::Slot &&
        ViewForwarder(function, block, i, aliases).run(in_loop)) {
      return true;
    }
    const bool repeats = in_loop || block[i].as<For>() || block[i].as<Loop>();
    for (Block* inner : blocks_of(block[i])) {
      if (forward_one(function, *inner, aliases, repeats)) return true;
    }
  }
  return false;
}

}  // namespace

void forward_views(Function& function, const Target& target) {
  if (!target.fuse) return;
  while (forward_one(function, function.body, Aliases(function), false)) {
    remove_dead_code(function, target);
    simplify(function, target);
  }
}

}  // namespace tilestitch::passes
