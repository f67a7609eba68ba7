#include "passes/interchange.h"

#include <algorithm>

#include "ir/clone.h"
#include "passes/build.h"
#include "passes/dependence.h"
#include "passes/reductions.h"
#include "passes/scalar_nests.h"
#include "passes/typical.h"

namespace tilestitch::passes {
namespace {

using namespace ir;

/// The columns of a strip. Its rows of scalars stay in the first cache.
constexpr i64 kStripColumns = 512;
/// A walk down fewer rows than this stays in the cache until the next column needs them.
constexpr i64 kFewRowsWalked = 64;

class Interchanger {
 public:
  Interchanger(Function& function, const Stmt& stmt, const Aliases& aliases)
      : function_(function),
        pool_(function.pool),
        aliases_(aliases),
        stmt_(stmt),
        loop_(*stmt.as<For>()),
        changing_(bound_by(stmt)),
        column_(pool_.local("column")) {}

  bool is_possible() const {
    const Effects effects = Effects::of(loop_.body);
    const auto is_scalar = [](const Buffer* buffer) { return buffer->shape.empty(); };
    return effects.exits.empty() && !has_check(loop_.body) &&
           std::ranges::all_of(effects.declared, is_scalar) &&
           std::ranges::any_of(loop_.body, [&](const Stmt& stmt) { return walks_down(stmt); }) &&
           carries_only_totals(effects);
  }

  void write(FastForm& form, const std::function<void(Stmt&)>& schedule) {
    Writer outer(function_, form.code, stmt_.place);
    For& strips =
        outer.loop(pool_.integer(0), ceil_quotient(form.count, pool_.integer(kStripColumns)));
    const Expr skipped = strips.var->expr * kStripColumns;
    first_ = loop_.start + loop_.step * (form.first + skipped);
    columns_ = extent(least(form.count - skipped, kStripColumns));
    Writer writer = outer.in(strips.body);
    Block straight;
    const auto flush = [&] {
      if (!straight.empty()) writer.append(across(std::exchange(straight, {}), schedule));
    };
    for (std::size_t at = 0; at < loop_.body.size(); ++at) {
      Stmt stmt = loop_.body[at];
      if (const auto* local = stmt.as<Allocate>()) {
        rows_[pool_.load(local->buffer, {})] =
            new_row(local->buffer->name, local->buffer->dtype, writer);
      } else if (walks_down(stmt)) {
        flush();
        Block& body = stmt.as<For>()->body;
        body = {across(body, schedule)};
        writer.append(std::move(stmt));
      } else {
        straight.push_back(std::move(stmt));
        const auto* let = loop_.body[at].as<Let>();
        if (!let || !is_needed_past_a_walk(let->var, at)) continue;
        kept_[let->var] = new_row(let->var->name, let->value->dtype, writer);
        writer.in(straight).map({}, kept_[let->var], let->var->expr);
      }
    }
    flush();
    outer.map({}, form.done, form.count);
  }

 private:
  /// Whether it is a loop, the same for all columns, in which neighbouring columns are adjacent in
  /// memory and its own iterations are not.
  bool walks_down(const Stmt& stmt) const {
    const auto* inner = stmt.as<For>();
    if (!inner || inner->count->range.high < kFewRowsWalked ||
        !Effects::of(inner->body).exits.empty())
      return false;
    for (const Expr e :
         {inner->start, inner->step, inner->count, inner->var->low, inner->var->high}) {
      if (uses_any(e, changing_)) return false;
    }
    int gain = 0;
    const auto weigh = [&](Expr element) {
      const Expr offset = offset_of(element);
      const auto along = slope(offset, loop_.var);
      const auto down = slope(offset, inner->var);
      if (!along || !down || along->is(0) || down->is(0)) return;
      gain += (along->is(1) ? 1 : 0) - (down->is(1) ? 1 : 0);
    };
    for_each_stmt(inner->body, [&](const Stmt& each) {
      std::ranges::for_each(reads_of(each), weigh);
      if (const auto* store = each.as<Compute>()) weigh(store->target);
    });
    return gain > 0;
  }

  /// A total may take its terms in any order, if each is added where it is computed.
  bool carries_only_totals(const Effects& effects) const {
    const auto are_totals = [&](const Stmt& loop) {
      const CarriedScalars carried = CarriedScalars::of(loop, aliases_);
      return !carried.other && std::ranges::all_of(carried.reductions, [](const Reduction& each) {
        return each.combine.has_value();
      });
    };
    const auto is_carried = [&](const Buffer* buffer) {
      return is_cell(buffer, aliases_) && effects.written.contains(buffer) &&
             !effects.declared.contains(buffer);
    };
    return std::ranges::all_of(loop_.body, [&](const Stmt& stmt) {
      return std::ranges::none_of(Effects::of(stmt).touched(), is_carried) ||
             (walks_down(stmt) && are_totals(stmt) && are_totals(stmt_) &&
              std::ranges::none_of(Effects::of(stmt).written, [&](const Buffer* buffer) {
                return effects.declared.contains(buffer) &&
                       !Effects::of(stmt).declared.contains(buffer);
              }));
    });
  }

  static VarSet all_vars_of(const Block& block) {
    VarSet vars;
    for_each_stmt(block, [&](const Stmt& stmt) { vars.merge(vars_of(stmt)); });
    return vars;
  }

  bool is_needed_past_a_walk(const Var* var, std::size_t at) const {
    const auto walk =
        std::find_if(loop_.body.begin() + static_cast<std::ptrdiff_t>(at), loop_.body.end(),
                     [&](const Stmt& stmt) { return walks_down(stmt); });
    return all_vars_of(Block(walk, loop_.body.end())).contains(var);
  }

  Expr new_row(const std::string& name, DType dtype, Writer& writer) const {
    return pool_.load(writer.allocate(name, dtype, {pool_.integer(kStripColumns)}),
                      {column_->expr});
  }

  /// A loop that runs some of the body for each column of the strip.
  Stmt across(const Block& part, const std::function<void(Stmt&)>& schedule) const {
    Block result;
    const Writer outer(function_, result, stmt_.place);
    For& each = Writer(outer).loop(pool_.integer(0), columns_);
    const ExprMap<Expr> here{{column_->expr, each.var->expr}};
    Cloner cloner(function_);
    cloner.replace(column_->expr, each.var->expr);
    cloner.replace(loop_.var->expr, first_ + loop_.step * each.var->expr);
    for (const auto& [cell, row] : rows_) cloner.replace(cell, substitute(row, here));
    VarSet needed = all_vars_of(part);
    for (const Stmt& stmt : part) {
      if (const auto* let = stmt.as<Let>()) needed.erase(let->var);
    }
    for (const auto& [var, row] : kept_) {
      if (needed.contains(var))
        cloner.replace(var->expr, outer.in(each.body).let(var->name, substitute(row, here)));
    }
    std::ranges::move(cloner.copy(part), std::back_inserter(each.body));
    schedule(result[0]);
    return std::move(result[0]);
  }

  Function& function_;
  Pool& pool_;
  const Aliases& aliases_;
  const Stmt& stmt_;
  const For& loop_;
  const VarSet changing_;
  const Var* column_;  ///< Stands for the position in the strip.
  Expr first_, columns_;
  std::map<Expr, Expr> rows_;              ///< Of the scalars that change.
  std::map<const Var*, Expr, ById> kept_;  ///< Of the variables that a later loop needs.
};

}  // namespace

std::optional<FastForm> interchange(Function& function, const Interior& interior,
                                    const Aliases& aliases,
                                    const std::function<void(Stmt&)>& schedule) {
  const For& loop = *interior.loop.as<For>();
  Interchanger interchanger(function, interior.loop, aliases);
  if (!loop.step.is(1) || !interchanger.is_possible()) return std::nullopt;
  const Expr apart = all_apart(conflicts_of(interior.loop, aliases), function.pool);
  if (!holds_typically(apart, loop)) return std::nullopt;
  FastForm form = FastForm::start(function, loop);
  form.guard = apart;
  interchanger.write(form, schedule);
  return form;
}

}  // namespace tilestitch::passes
