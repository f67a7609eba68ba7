// An Exit sets the flag of its label, and what it would skip runs only while no flag is set.
#include "grad/normal_form.h"

namespace tilestitch::autodiff {
namespace {

using namespace ir;

class ExitRemover {
 public:
  explicit ExitRemover(Function& function) : function_(function), pool_(function.pool) {}

  /// Gives the labels outside whose flags the block may set.
  std::set<Label> rewrite(Block& block) {
    Block result;
    std::set<Label> labels;
    for (auto next = block.begin(); next != block.end() && labels.empty();) {
      Stmt stmt = std::move(*next++);
      const auto rest = [&] {
        Block moved(std::make_move_iterator(next), std::make_move_iterator(block.end()));
        next = block.end();
        return moved;
      };
      if (Block* other = side_that_goes_on(stmt)) append(*other, rest());
      const bool leaves = stmt.as<Exit>() != nullptr;
      Writer writer(function_, result, stmt.place);
      labels = rewrite(std::move(stmt), writer);
      if (leaves || labels.empty() || next == block.end()) continue;
      If guarded{negation(any_set(labels, writer)), rest(), {}};
      labels.merge(rewrite(guarded.yes));
      writer.add(std::move(guarded));
    }
    block = std::move(result);
    return labels;
  }

  Trips trips;

 private:
  /// Of a branch whose other side always leaves.
  static Block* side_that_goes_on(Stmt& stmt) {
    auto* branch = stmt.as<If>();
    const auto leaves = [](const Block& side) { return !side.empty() && side.back().as<Exit>(); };
    if (!branch || leaves(branch->yes) == leaves(branch->no)) return nullptr;
    return leaves(branch->yes) ? &branch->no : &branch->yes;
  }

  Expr any_set(const std::set<Label>& labels, Writer& writer) const {
    Expr any = pool_.boolean(false);
    for (const Label label : labels) any = either(any, flags_.at(label));
    return writer.let("has_left", any);
  }

  std::set<Label> rewrite(Stmt stmt, Writer& writer) {
    if (const auto* exit = stmt.as<Exit>()) {
      writer.map({}, flags_.at(exit->label), pool_.boolean(true));
      return {exit->label};
    }
    const std::vector<Block*> blocks = blocks_of(stmt);
    const std::optional<Label> label = label_of(stmt);
    if (label && Effects::of(*blocks[0]).exits.contains(*label))
      flags_[*label] = new_cell(writer, "has_left", pool_.boolean(false));
    std::set<Label> labels;
    for (Block* inner : blocks) labels.merge(rewrite(*inner));

    if (stmt.as<Scope>()) {
      for (Stmt& inner : *blocks[0]) writer.append(std::move(inner));
    } else if (label && (stmt.as<Loop>() || !labels.empty())) {
      const Expr count = new_cell(writer, "trips", pool_.integer(0));
      Writer body = writer.in(*blocks[0]);
      body.map({}, count, body.let("trips", count) + 1);
      If last{any_set(labels, body), {}, {}};
      body.in(last.yes).add(Exit{*label});
      body.add(std::move(last));
      writer.append(std::move(stmt));
      trips[*label] = writer.let("trips", count, pool_.integer(0));
    } else {
      writer.append(std::move(stmt));
    }
    if (label) labels.erase(*label);
    return labels;
  }

  Function& function_;
  Pool& pool_;
  std::map<Label, Expr> flags_;
};

}  // namespace

Trips remove_exits(Function& function, Block& region) {
  ExitRemover remover(function);
  remover.rewrite(region);
  return std::move(remover.trips);
}

}  // namespace tilestitch::autodiff
