#include "cpu/lookups_ahead.h"

#include <algorithm>

#include "passes/scalar_nests.h"

namespace tilestitch::cpu {
namespace {

using namespace ir;
using codegen::RowAhead;

/// For one table. With a table of a table it is half as many, so that the first has arrived.
constexpr i64 kIterationsAhead = 16;
constexpr int kMostTables = 2;
constexpr std::size_t kMostLookups = 4;
constexpr i64 kLongestFetchBytes = 512;

/// How many loads lie one inside another's index.
int tables_in(Expr e) {
  int most = 0;
  for (const Expr load : loads_in(e)) {
    int inside = 0;
    for (const Expr index : load->args) inside = std::max(inside, tables_in(index));
    most = std::max(most, inside + 1);
  }
  return most;
}

bool is_linear(Expr node) {
  return node->args.empty() || node->op == Op::Sum || node->op == Op::Cast || node->op == Op::Load;
}

/// The prover takes a product not to wrap, and could then drop the clamp of an index.
bool is_all_linear(Expr index) {
  bool all = true;
  for_each_node(index, [&](Expr node) { all &= is_linear(node); });
  return all;
}

/// A wrong guess wastes one fetch. Only the loads that find the address must be safe.
class Guesser {
 public:
  Guesser(const For& loop, const Machine& machine)
      : loop_(loop),
        pool_(*loop.count->pool),
        machine_(machine),
        declared_(Effects::of(loop.body).declared) {
    for_each_stmt(loop.body, [&](const Stmt& stmt) {
      if (const auto* let = stmt.as<Let>()) inside_.insert(let->var);
      if (const auto* inner = stmt.as<For>()) inside_.insert(inner->var);
    });
    visit(loop.body);
  }

  std::vector<RowAhead> lookups;

 private:
  /// A single element that is only read is left out: the processor overlaps such loads by itself.
  void visit(const Block& block) {
    for (const Stmt& stmt : block) {
      if (const auto* inner = stmt.as<For>()) {
        if (inner->lanes) visit_row(*inner);
        continue;
      }
      const Compute* store = passes::scalar_store(stmt);
      if (const auto* let = stmt.as<Let>()) {
        learn(let->var->expr, let->value);
      } else if (store && store->target->args.empty()) {
        learn(store->target, store->operands[0]);
      } else if (store) {
        add(store->target, pool_.integer(1));
      }
      for (const Block* inner : blocks_of(stmt)) visit(*inner);
    }
  }

  void learn(Expr name, Expr value) {
    if (!is_float(name->dtype)) values_[name] = guess(value);
  }

  void visit_row(const For& inner) {
    for (const Stmt& stmt : inner.body) {
      for (const Expr element : reads_of(stmt)) {
        if (element->args.size() < 2 || element->args.back() != inner.var->expr) continue;
        add(substitute(element, {{inner.var->expr, pool_.integer(0)}}),
            least(element->buffer->shape.back(), kLongestFetchBytes / size_of(element->dtype)));
      }
    }
  }

  /// In terms of what an iteration starts with. An index seldom counts from the end.
  Expr guess(Expr e) const {
    const Expr forwards = transform(e, [&](Expr node) {
      const bool wraps = node->op == Op::Choice && node->dtype == DType::Int64 &&
                         node->args[0] == below(node->args[2], pool_.integer(0));
      return wraps ? node->args[2] : node;
    });
    return substitute(forwards, values_);
  }

  bool is_outside(const Buffer* buffer) const {
    return !buffer->shape.empty() && buffer->storage != Buffer::Storage::Slot &&
           !declared_.contains(buffer);
  }

  void add(Expr element, Expr length) {
    const Buffer* buffer = element->buffer;
    if (!is_outside(buffer) || lookups.size() == kMostLookups) return;
    const Expr offset = guess(offset_of(element));
    if (!uses(offset, loop_.var) || passes::uses_any(offset, inside_)) return;
    const int tables = tables_in(offset);
    if (tables == 0 || tables > kMostTables) return;

    const Expr cached = pool_.integer(machine_.l2_bytes / size_of(buffer->dtype));
    Expr wanted = below(cached, product(pool_, buffer->shape));
    const Expr later = loop_.var->expr + loop_.step * (kIterationsAhead / tables);
    bool is_plain = true;
    const Expr ahead = substitute(offset, {{loop_.var->expr, later}});
    for_each_node(ahead, [&](Expr node) {
      // No check has passed these values, so nothing may trap on them.
      is_plain &= is_linear(node) || node->op == Op::Product || node->op == Op::Extent;
      if (node->op != Op::Load) return;
      is_plain &= is_outside(node->buffer) && std::ranges::all_of(node->args, is_all_linear);
    });
    if (!is_plain) return;
    const Expr safe = transform(ahead, [&](Expr node) {
      if (node->op != Op::Load) return node;
      std::vector<Expr> indices = node->args;
      for (std::size_t axis = 0; axis < indices.size(); ++axis) {
        const Expr size = node->buffer->shape[axis];
        wanted = both(wanted, below(pool_.integer(0), size));
        indices[axis] = choice(in_range(indices[axis], size), indices[axis], pool_.integer(0));
      }
      return pool_.load(node->buffer, indices);
    });
    const bool is_new = std::ranges::none_of(lookups, [&](const RowAhead& other) {
      return other.buffer == buffer && (other.offset - safe).constant();
    });
    if (is_new && !wanted.is(0)) {
      lookups.push_back({buffer, wanted, safe, length, nullptr});
    }
  }

  const For& loop_;
  Pool& pool_;
  const Machine& machine_;
  const BufferSet declared_;
  VarSet inside_;
  ExprMap<Expr> values_;
};

}  // namespace

std::vector<RowAhead> lookups_ahead(const For& loop, const Machine& machine) {
  if (loop.count->range.high <= kIterationsAhead) return {};
  return Guesser(loop, machine).lookups;
}

}  // namespace tilestitch::cpu
