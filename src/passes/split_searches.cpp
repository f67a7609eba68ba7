// Task formation for long searches with one result. A search runs in rounds, each of them parallel,
// that grow until one has a hit. So the work follows the distance to the hit.
//
//                                               loop over ever longer rounds of i < n:
//   reduce maximum {i < n} any[] = hit[i]  =>     reduce maximum {i in round} any[] = hit[i]
//                                                 if any[]: exit
//
// The search for an array's extreme looks only in the first part whose own extreme is that one. So
// `argmax` reads its array once.
#include <algorithm>
#include <optional>

#include "ir/search.h"
#include "passes/cost.h"
#include "passes/parts.h"
#include "passes/passes.h"

namespace tilestitch::passes {
namespace {

using namespace ir;

/// The first round of a long search is one part. Each later one is as long as all before it, which
/// bounds the work past the hit, but has at least so many parts, to keep the workers busy.
constexpr i64 kFewestRoundParts = 16;
constexpr i64 kMostSearchParts = 1 << 16;

class SearchSplitter {
 public:
  SearchSplitter(Function& function, const Target& target)
      : function_(function), pool_(function.pool), target_(target), aliases_(function) {}

  void visit(Block& block) {
    Block result;
    BufferSet filled;
    for (Stmt& stmt : block) {
      if (const auto* compute = stmt.as<Compute>(); compute && !compute->axes.empty()) {
        filled.insert(compute->target->buffer);
      }
      if (!is_long_search(stmt)) {
        result.push_back(std::move(stmt));
        continue;
      }
      Writer writer(function_, result, stmt.place);
      // Rounds would save little beside the work of filling the array, and end its fusion.
      const auto is_new = [&](Expr load) { return filled.contains(load->buffer); };
      if (const std::optional<Stmt> extreme = take_extreme(result, *stmt.as<Compute>())) {
        split_with_extreme(*extreme, stmt, writer);
      } else if (target_.machine.control_shares_memory &&
                 std::ranges::none_of(reads_of(stmt), is_new)) {
        split_into_rounds(stmt, writer);
      } else {
        writer.append(std::move(stmt));
      }
    }
    block = std::move(result);
  }

 private:
  bool is_long_search(const Stmt& stmt) const {
    return is_search(stmt) && stmt.as<Compute>()->axes.empty() &&
           work_of(stmt)->range.high > target_.worth_splitting();
  }

  /// What an element must be to count as the extreme.
  static Expr matches(Expr element, Expr extreme) {
    const Expr equal = apply(Op::Equal, {element, extreme});
    return is_float(element->dtype) ? either(equal, apply(Op::NotEqual, {element, element}))
                                    : equal;
  }

  /// Removes the last operation of `before`, if it finds the extreme that `search` looks for.
  static std::optional<Stmt> take_extreme(Block& before, const Compute& search) {
    auto last = before.end();
    while (last != before.begin() && (last - 1)->as<Allocate>()) --last;
    const Compute* reduce = last == before.begin() ? nullptr : (--last)->as<Compute>();
    if (!reduce || reduce->kind != Compute::Kind::Reduce || !reduce->axes.empty() ||
        reduce->inner != search.inner || search.target->dtype != DType::Int64 ||
        (reduce->combine != Op::Maximum && reduce->combine != Op::Minimum) ||
        as_search(search)->hit != matches(reduce->operands[0], reduce->target)) {
      return std::nullopt;
    }
    Stmt taken = std::move(*last);
    before.erase(last);
    return taken;
  }

  void split_with_extreme(const Stmt& extreme, const Stmt& search, Writer& writer) {
    const Compute& whole = *extreme.as<Compute>();
    const Parts parts =
        Parts::of(extreme, whole.inner[0], pool_.integer(target_.grain), kMostSearchParts, writer);
    const Expr partial = writer.allocate_over({parts.number}, "extremes", whole.target->dtype);
    add_launch(writer, parts.number.extent, parts.cost, "finds the extreme of each part", aliases_,
               [&](Expr tile, Writer& body) {
                 Stmt part = parts.narrowed(extreme, tile);
                 part.as<Compute>()->target = parts.at(partial, tile);
                 body.append(std::move(part));
               });
    add_launch(
        writer, pool_.integer(1), parts.cost, "searches the first part that has the extreme",
        aliases_, [&](Expr /*tile*/, Writer& body) {
          using enum Compute::Kind;
          body.add(Compute{Reduce, {}, {parts.number}, whole.target, {partial}, whole.combine});
          const Expr first = body.allocate_over({}, "part", DType::Int64);
          const Expr position = position_if(matches(partial, whole.target), parts.number.index());
          body.add(Compute{Reduce, {}, {parts.number}, first, {position}, Op::Minimum});
          const Expr last = greatest(parts.number.extent - 1, 0);
          const Expr part = least(body.let("part", first, pool_.integer(0)), last);
          body.append(parts.narrowed(search, part));
        });
  }

  void split_into_rounds(const Stmt& stmt, Writer& writer) {
    const Compute& whole = *stmt.as<Compute>();
    // A grain is meant for elements of four bytes. Narrower ones are tested that much sooner.
    int bytes = 1;
    for (Expr load : reads_of(stmt)) bytes = std::max(bytes, std::min(size_of(load->dtype), 4));
    const Parts parts = Parts::of(stmt, whole.inner[0], pool_.integer(target_.grain * 4 / bytes),
                                  kMostSearchParts, writer);
    const Expr zero = pool_.integer(0);
    const Expr done = writer.materialise({}, "searched", zero);
    Loop rounds{function_.new_label(), {}};
    Writer round = writer.in(rounds.body);
    const auto exit_if = [&](Expr condition) {
      round.add(If{condition, {Stmt{Exit{rounds.label}, stmt.place}}, {}});
    };
    const Expr begin = round.let("begin", done, zero);
    const Expr is_long = below(pool_.integer(target_.worth_splitting()), work_of(stmt));
    const Expr wanted = choice(both(same(begin, zero), is_long), pool_.integer(1),
                               greatest(begin, kFewestRoundParts));
    const Expr count = least(wanted, parts.number.extent - begin);
    const Axis part = pool_.axis(0, round.let("parts", count, zero));
    const Expr partial = round.allocate_over({part}, "found", whole.target->dtype);
    add_launch(round, part.extent, parts.cost,
               "searches a round of parts; more follow if none has a hit", aliases_,
               [&](Expr tile, Writer& body) {
                 Stmt own = parts.narrowed(stmt, begin + tile);
                 own.as<Compute>()->target = pool_.load(partial->buffer, {tile});
                 body.append(std::move(own));
               });
    add_launch(round, pool_.integer(1), part.extent, "takes the first hit of a round", aliases_,
               [&](Expr /*tile*/, Writer& body) {
                 body.add(Compute{
                     Compute::Kind::Reduce, {}, {part}, whole.target, {partial}, whole.combine});
               });
    const Expr end = begin + part.extent;
    // First, so that the control program does not wait for a search that has only one round.
    exit_if(at_most(parts.number.extent, end));
    exit_if(apply(Op::NotEqual, {round.let("found", whole.target), as_search(whole)->missing}));
    round.map({}, done, end);
    writer.add(std::move(rounds));
  }

  Function& function_;
  Pool& pool_;
  const Target& target_;
  const Aliases aliases_;
};

}  // namespace

void split_searches(Function& function, const Target& target) {
  SearchSplitter splitter(function, target);
  for_each_block(function.body, [&](Block& block, bool in_kernel) {
    if (!in_kernel) splitter.visit(block);
  });
}

}  // namespace tilestitch::passes
