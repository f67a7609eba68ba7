// Leaves out the columns of a band of rows that a mask rules out, where the result stays the same.
//
//   s = a @ b;  t = where(mask, s, c);  u = f(t, max(t));  r = u @ v
//
// All the masked columns of `t` and `u` are alike, so the band keeps just one of them. That is
// exact for a maximum. A sum or a product loses the others' terms, which is exact if the one that
// is kept adds zero, and `v` has no infinity or NaN for the others to meet. The kernel tests that
// afterwards, and otherwise runs the band again in full.
#include <algorithm>

#include "cpu/lower_kernels.h"
#include "passes/build.h"
#include "passes/footprint.h"

namespace tilestitch::cpu {
namespace {

using namespace ir;
using namespace passes;

/// Shorter rows do not pay for the tests.
constexpr i64 kShortestMaskedRow = 256;
constexpr i64 kAlignedColumns = 16;

/// True wherever `condition` equals `wanted` in some row. Comparisons of indices lose their rows.
Expr in_some_row(Expr condition, bool wanted, const Ranges& rows) {
  const std::vector<Expr>& args = condition->args;
  const auto part = [&](std::size_t i, bool value) { return in_some_row(args[i], value, rows); };
  const Expr itself = wanted ? condition : negation(condition);
  constexpr int kLargestCondition = 24;
  if (cost_of(condition) > kLargestCondition) return itself;
  switch (condition->op) {
    case Op::Invert: return part(0, !wanted);
    case Op::And:
    case Op::Or:
      if ((condition->op == Op::And) == wanted) return both(part(0, wanted), part(1, wanted));
      return either(part(0, wanted), part(1, wanted));
    case Op::Where:
      if (!args[1].constant() || !args[2].constant()) return itself;
      return either(both(part(1, wanted), part(0, true)), both(part(2, wanted), part(0, false)));
    case Op::AtMost:
    case Op::LessEqual:
    case Op::Less: {
      if (args[0]->dtype != DType::Int64 || condition->has_load) return itself;
      const Expr low = bounds(args[wanted ? 0 : 1], rows).low;
      const Expr high = bounds(args[wanted ? 1 : 0], rows).high;
      if (!low || !high) return itself;
      return apply((condition->op == Op::Less) == wanted ? Op::Less : Op::LessEqual, {low, high});
    }
    default: return itself;
  }
}

/// The statements through which the masked columns of one Map pass.
struct Chain {
  struct Member {
    std::size_t at;
    Axis columns;
  };

  Expr is_live;                   ///< At a point of the first member.
  std::vector<Member> members;    ///< The Map, and then all that depend on it column by column.
  std::vector<Member> producers;  ///< Products that only the Map reads.
  std::vector<Expr> positions;    ///< For each of those, the column that the Map reads.

  std::size_t first() const {
    std::size_t at = members[0].at;
    for (const Member& producer : producers) at = std::min(at, producer.at);
    return at;
  }
  std::size_t last() const { return members.back().at; }
};

class ChainFinder {
 public:
  ChainFinder(const Block& body, const Aliases& aliases)
      : body_(body), aliases_(aliases), scratch_(Effects::of(body).declared) {}

  std::optional<Chain> from(std::size_t at) {
    const auto* map = body_[at].as<Compute>();
    if (!map || map->kind != Compute::Kind::Map || map->axes.size() < 2) return std::nullopt;
    const Axis columns = map->axes.back();
    if (columns.extent->range.high < kShortestMaskedRow) return std::nullopt;
    Chain chain{.is_live = mask_of(map->operands[0], columns), .members = {{at, columns}}};
    alike_.clear();
    if (!chain.is_live || !mark(at, columns)) return std::nullopt;
    for (std::size_t i = at + 1; i < body_.size(); ++i) {
      if (!follow(i, chain)) return std::nullopt;
    }
    find_producers(chain);
    const auto is_product = [&](const Chain::Member& member) {
      return body_[member.at].as<Compute>()->kind == Compute::Kind::Matmul;
    };
    const bool pays = !chain.producers.empty() || std::ranges::any_of(chain.members, is_product);
    return pays && can_repeat(chain) ? std::optional(chain) : std::nullopt;
  }

 private:
  /// A condition without which `value` is the same in every column, or null.
  static Expr mask_of(Expr value, const Axis& columns) {
    Expr found;
    for_each_node(value, [&](Expr node) {
      if (node->op != Op::Where || !is_float(node->dtype) || !uses(node->args[0], columns.var))
        return;
      for (const bool is_live : {true, false}) {
        const Expr masked = substitute(value, {{node, node->args[is_live ? 2 : 1]}});
        if (!uses(masked, columns.var)) found = is_live ? node->args[0] : negation(node->args[0]);
      }
    });
    return found;
  }

  bool has_one_writer(const Buffer* buffer) const {
    return scratch_.contains(buffer) && std::ranges::count_if(body_, [&](const Stmt& stmt) {
                                          return Effects::of(stmt).written.contains(buffer);
                                        }) == 1;
  }

  /// The axis of `element`'s buffer that `columns` alone indexes, if it indexes no other.
  static std::optional<std::size_t> place_of(Expr element, const Axis& columns) {
    const auto used = [&](Expr index) { return uses(index, columns.var); };
    const auto found = std::ranges::find(element->args, columns.var->expr);
    if (found == element->args.end() || std::ranges::count_if(element->args, used) > 1) return {};
    return found - element->args.begin();
  }

  bool mark(std::size_t at, const Axis& columns) {
    const Expr target = body_[at].as<Compute>()->target;
    const auto place = place_of(target, columns);
    if (!place || !has_one_writer(target->buffer)) return false;
    alike_[target->buffer] = *place;
    return true;
  }

  bool is_alike(Expr e, const Axis& columns) const {
    const Expr without = transform(e, [&](Expr node) {
      const auto found = node->op == Op::Load ? alike_.find(node->buffer) : alike_.end();
      if (found == alike_.end() || place_of(node, columns) != found->second) return node;
      return node->pool->local("alike", node->dtype)->expr;
    });
    return !uses(without, columns.var) && !reads_chain(without);
  }

  bool reads_chain(Expr e) const {
    return std::ranges::any_of(loads_in(e),
                               [&](Expr load) { return alike_.contains(load->buffer); });
  }

  /// False if the statement needs masked columns that are left out.
  bool follow(std::size_t at, Chain& chain) {
    using enum Compute::Kind;
    const auto is_in_chain = [&](const Buffer* buffer) { return alike_.contains(buffer); };
    if (std::ranges::none_of(Effects::of(body_[at]).read, is_in_chain)) return true;
    const auto* compute = body_[at].as<Compute>();
    if (!compute || reads_chain(compute->target)) return false;
    const bool is_map = compute->kind == Map && !compute->axes.empty();
    const bool totals = compute->inner.size() == 1 && is_float(compute->target->dtype) &&
                        (compute->kind == Matmul || compute->kind == Reduce) &&
                        compute->combine != Op::Multiply;
    if (!is_map && !totals) return false;
    const Axis columns = is_map ? compute->axes.back() : compute->inner[0];
    chain.members.push_back({at, columns});
    if (compute->kind == Matmul && reads_chain(compute->operands[1])) return false;
    return is_alike(compute->operands[0], columns) && (!is_map || mark(at, columns));
  }

  void find_producers(Chain& chain) const {
    const auto [map, columns] = chain.members[0];
    const std::vector<Expr> loads = reads_of(body_[map]);
    for (std::size_t at = 0; at < map; ++at) {
      const auto* product = body_[at].as<Compute>();
      if (!product || product->kind != Compute::Kind::Matmul) continue;
      const Buffer* buffer = product->target->buffer;
      const auto is_its = [&](Expr load) { return load->buffer == buffer; };
      const auto reads_it = [&](const Stmt& stmt) {
        return Effects::of(stmt).read.contains(buffer);
      };
      const auto place = place_of(product->target, product->axes.back());
      if (!place || !has_one_writer(buffer) || std::ranges::count_if(loads, is_its) != 1 ||
          std::ranges::count_if(body_, reads_it) != 1) {
        continue;
      }
      const Expr position = (*std::ranges::find_if(loads, is_its))->args[*place];
      const auto is_other_axis = [own = columns.var](const Var* var) {
        return var->kind == Var::Kind::Axis && var != own;
      };
      if (position->has_load || std::ranges::any_of(position->vars, is_other_axis)) continue;
      chain.producers.push_back({at, product->axes.back()});
      chain.positions.push_back(position);
    }
  }

  /// Whether its statements, and those between them, change neither their inputs nor the mask.
  bool can_repeat(const Chain& chain) const {
    BufferSet read;
    for (const Expr load : loads_in(chain.is_live)) read.insert(load->buffer);
    for (std::size_t at = chain.first(); at <= chain.last(); ++at) {
      const auto* compute = body_[at].as<Compute>();
      if (!compute) return false;
      read.merge(Effects::of(body_[at]).read);
      if (aliases_.may_alias(compute->target->buffer, read)) return false;
    }
    return true;
  }

  const Block& body_;
  const Aliases& aliases_;
  const BufferSet scratch_;
  BufferMap<std::size_t> alike_;  ///< The axis of each buffer of the chain that has its columns.
};

class ChainWriter {
 public:
  ChainWriter(ir::Function& function, const Block& body, const Chain& chain)
      : function_(function),
        pool_(function.pool),
        body_(body),
        chain_(chain),
        map_(*body[chain.members[0].at].as<Compute>()),
        length_(map_.axes.back().extent),
        zero_(pool_.integer(0)) {}

  Block write() {
    Block out;
    Writer writer(function_, out, body_[chain_.members[0].at].place);
    const auto [first, end] = find_live_columns(writer);
    kept_ = writer.let("kept", choice(below(end, length_), end, greatest(first - 1, 0)), zero_);
    const Expr step = pool_.integer(kAlignedColumns);
    const Expr low = quotient(least(first, kept_), step) * step;
    const Expr high = least(ceil_quotient(end + 1, step) * step, length_);
    Expr is_even = pool_.boolean(true);
    for (const auto& member : chain_.members)
      is_even = both(is_even, same(member.columns.extent, length_));

    For& attempts = writer.loop(zero_, pool_.integer(2));
    Writer attempt = writer.in(attempts.body);
    const Expr narrows = both(is_even, same(attempts.var->expr, zero_));
    begin_ = attempt.let("first", choice(narrows, low, zero_), zero_);
    count_ = attempt.let("count", extent(choice(narrows, high - low, length_)), zero_);
    Block statements;
    allocations_ = &attempts.body;
    Writer inside = writer.in(statements);
    for (std::size_t at = chain_.first(); at <= chain_.last(); ++at) write_statement(at, inside);
    Expr is_exact = pool_.boolean(true);
    for (const auto& [axes, value] : must_be_zero_) {
      const Expr total = reduce(inside, {}, axes, Op::Add, apply(Op::Absolute, {value}));
      is_exact =
          both(is_exact, apply(Op::Equal, {inside.let("", total), cast(zero_, total->dtype)}));
    }
    inside.add(If{either(same(count_, length_), is_exact), {Stmt{Exit{attempts.label}}}, {}});
    std::ranges::move(statements, std::back_inserter(attempts.body));
    return out;
  }

 private:
  Expr reduce(Writer& writer, const std::vector<Axis>& axes, const std::vector<Axis>& inner,
              Op combine, Expr value) {
    Writer declared = allocations_ ? writer.in(*allocations_) : writer;
    const Expr target = declared.allocate_over(axes, "a test of the mask", value->dtype);
    if (inner.empty()) {
      writer.map(axes, target, value);
    } else {
      writer.add(Compute{Compute::Kind::Reduce, axes, inner, target, {value}, combine});
    }
    return target;
  }

  /// The first column that some row needs, and the one after the last.
  std::pair<Expr, Expr> find_live_columns(Writer& writer) {
    const Axis columns = map_.axes.back();
    std::vector<Axis> rows(map_.axes.begin(), map_.axes.end() - 1);
    Ranges ranges;
    for (const Axis& row : rows) ranges[row.var] = {zero_, row.extent - 1};
    Expr is_live = in_some_row(chain_.is_live, true, ranges);
    std::erase_if(rows, [&](const Axis& row) { return !uses(is_live, row.var); });
    if (!rows.empty()) {
      const Expr any = reduce(writer, {columns}, rows, Op::Maximum, cast(is_live, DType::UInt8));
      is_live = cast(any, DType::Bool);
    }
    const auto extreme = [&](Op combine, Expr live, Expr masked) {
      return writer.let(
          "", reduce(writer, {}, {columns}, combine, apply(Op::Where, {is_live, live, masked})));
    };
    const Expr last = extreme(Op::Maximum, columns.index() + 1, zero_);
    const Expr end = writer.let("end", least(greatest(last, 0), length_), zero_);
    const Expr first = extreme(Op::Minimum, columns.index(), length_);
    return {writer.let("first", greatest(least(first, end), 0), zero_), end};
  }

  /// Those of the columns from `begin` to `end` that the statement has.
  static Stmt narrowed(Stmt stmt, const Axis& columns, Expr begin, Expr end) {
    narrow_axis(stmt, columns, begin, extent(least(end, columns.extent) - begin));
    return stmt;
  }

  void write_statement(std::size_t at, Writer& writer) {
    const Stmt& stmt = body_[at];
    const auto member = std::ranges::find(chain_.members, at, &Chain::Member::at);
    const auto producer = std::ranges::find(chain_.producers, at, &Chain::Member::at);
    if (producer != chain_.producers.end()) {
      const auto [low, high] = bounds(chain_.positions[producer - chain_.producers.begin()],
                                      {{map_.axes.back().var, {begin_, begin_ + count_ - 1}}});
      return writer.append(
          low && high ? narrowed(stmt, producer->columns, greatest(low, 0), high + 1) : stmt);
    }
    if (member == chain_.members.end()) return writer.append(stmt);
    const Compute& compute = *stmt.as<Compute>();
    if (!compute.inner.empty() && compute.combine == Op::Add) test_lost_terms(stmt, writer);
    writer.append(narrowed(stmt, member->columns, begin_, begin_ + count_));
  }

  void test_lost_terms(const Stmt& sum, Writer& writer) {
    const Axis columns = sum.as<Compute>()->inner[0];
    const auto axes_of = [](Expr e, std::vector<Axis> axes) {
      std::erase_if(axes, [&](const Axis& axis) { return !uses(e, axis.var); });
      return axes;
    };
    const Compute one = *narrowed(sum, columns, kept_, kept_ + 1).as<Compute>();
    const std::vector<Axis> rows = axes_of(one.operands[0], one.axes);
    // A length of at most 1 keeps the load in range where there is no column.
    must_be_zero_.emplace_back(rows, reduce(writer, rows, one.inner, Op::Add, one.operands[0]));
    if (one.kind != Compute::Kind::Matmul) return;
    for (const auto& [begin, end] : {std::pair(zero_, begin_), {begin_ + count_, length_}}) {
      const Compute lost = *narrowed(sum, columns, begin, end).as<Compute>();
      const Expr factor = lost.operands[1];
      std::vector<Axis> axes = axes_of(factor, lost.axes);
      axes.insert(axes.end() - (axes.empty() ? 0 : 1), lost.inner[0]);
      must_be_zero_.emplace_back(axes, apply(Op::Multiply, {factor, cast(zero_, factor->dtype)}));
    }
  }

  ir::Function& function_;
  Pool& pool_;
  const Block& body_;
  const Chain& chain_;
  const Compute& map_;
  const Expr length_, zero_;
  Expr kept_;  ///< A column that is masked in every row, unless none is left out.
  Expr begin_, count_;
  Block* allocations_ = nullptr;
  std::vector<std::pair<std::vector<Axis>, Expr>> must_be_zero_;
};

void skip_in_kernel(ir::Function& function, Block& body, const Aliases& aliases) {
  ChainFinder finder(body, aliases);
  for (std::size_t at = 0; at < body.size(); ++at) {
    const std::optional<Chain> chain = finder.from(at);
    if (!chain) continue;
    const Block written = ChainWriter(function, body, *chain).write();
    const auto first = body.begin() + static_cast<std::ptrdiff_t>(chain->first());
    const auto last = body.begin() + static_cast<std::ptrdiff_t>(chain->last());
    body.insert(body.erase(first, last + 1), written.begin(), written.end());
    return;
  }
}

}  // namespace

void skip_masked(ir::Function& function, const Target& /*target*/) {
  const Aliases aliases(function);
  for_each_block(function.body, [&](Block& block, bool /*in_kernel*/) {
    for (Stmt& stmt : block) {
      auto* launch = stmt.as<Launch>();
      if (launch && !launch->is_loop) skip_in_kernel(function, launch->body, aliases);
    }
  });
}

}  // namespace tilestitch::cpu
