// A long selection runs as count, offset, write. The control program must wait for the total in any
// case, to allocate the result. It reads each part's count, and so knows each writing task's box.
//
//   reduce add {i < n} total[] = int64(m[i])
//   let count = total[]
//   compress {k < count, i < n} t[k] = x[i], m[i]
// =>
//   launch p: reduce add {i in part p} counts[p] = int64(m[i])
//   let count = the sum of counts
//   for each part p, with begin = the sum of the counts before it:
//     launch: compress {k < counts[p], i in part p} t[begin + k] = x[i], m[i]
#include <algorithm>

#include "passes/parts.h"
#include "passes/passes.h"

namespace tilestitch::passes {
namespace {

using namespace ir;

/// The control program launches each part by itself.
constexpr i64 kMostSelectionParts = 256;

class SelectionSplitter {
 public:
  SelectionSplitter(Function& function, const Target& target)
      : function_(function), pool_(function.pool), target_(target), aliases_(function) {}

  void run() {
    for_each_block(function_.body, [&](Block& block, bool in_kernel) {
      for (const Stmt& stmt : block) {
        const Compute* compress = as_compress(stmt);
        if (!compress || in_kernel) continue;
        if (compress->inner[1].extent->range.high <= target_.worth_splitting()) continue;
        sources_[compress->inner[0].extent] = compress->inner[1];
      }
    });
    if (sources_.empty()) return;
    for_each_block(function_.body, [&](Block& block, bool in_kernel) {
      if (!in_kernel) split_counts(block);
    });
    rewrite_control(function_, [&](Stmt stmt, Writer& writer) {
      const Compute* compress = as_compress(stmt);
      const auto counts = compress ? counts_.find(compress->inner[0].extent) : counts_.end();
      if (counts == counts_.end()) return writer.append(std::move(stmt));
      split_writes(stmt, counts->second, writer);
    });
  }

 private:
  struct Counts {
    Parts parts;
    Expr element;  ///< The count of part `parts.number`.
  };

  static const Compute* as_compress(const Stmt& stmt) {
    const auto* compute = stmt.as<Compute>();
    return compute && compute->kind == Compute::Kind::Compress ? compute : nullptr;
  }

  /// Whether a Reduce and the Let after it give the length of a long selection.
  bool is_long_count(const Stmt& first, const Stmt& second) const {
    const auto* reduce = first.as<Compute>();
    const auto* let = second.as<Let>();
    if (!reduce || !let || reduce->kind != Compute::Kind::Reduce || let->value != reduce->target ||
        let->value->dtype != DType::Int64) {
      return false;
    }
    const auto source = sources_.find(extent(let->var->expr));
    return source != sources_.end() && reduce->inner == std::vector{source->second};
  }

  void split_counts(Block& block) {
    Block result;
    for (std::size_t i = 0; i < block.size(); ++i) {
      if (i + 1 < block.size() && is_long_count(block[i], block[i + 1])) {
        Writer writer(function_, result, block[i].place);
        split_count(block[i], block[i + 1].as<Let>()->var, writer);
      } else {
        result.push_back(std::move(block[i]));
      }
    }
    block = std::move(result);
  }

  void split_count(const Stmt& stmt, const Var* count, Writer& writer) {
    const Compute& whole = *stmt.as<Compute>();
    const Parts parts = Parts::of(stmt, whole.inner[0], pool_.integer(2 * target_.grain),
                                  kMostSelectionParts, writer);
    const Counts counts{parts, writer.allocate_over({parts.number}, "counts", DType::Int64)};
    add_launch(writer, parts.number.extent, parts.cost, "counts what each part of a mask selects",
               aliases_, [&](Expr tile, Writer& body) {
                 Stmt part = parts.narrowed(stmt, tile);
                 part.as<Compute>()->target = parts.at(counts.element, tile);
                 body.append(std::move(part));
               });
    for_each_part(counts, whole.target, writer, [](Expr, Expr, Expr, Writer&) {});
    counts_.emplace(extent(count->expr), counts);
  }

  void split_writes(const Stmt& stmt, const Counts& counts, Writer& writer) {
    const Axis kept = stmt.as<Compute>()->inner[0];
    const Expr total = writer.allocate_over({}, "begin", DType::Int64);
    for_each_part(counts, total, writer, [&](Expr number, Expr begin, Expr count, Writer& step) {
      add_launch(step, pool_.integer(1), counts.parts.cost,
                 "writes what one part of a mask selects, after what those before it select",
                 aliases_, [&](Expr /*tile*/, Writer& body) {
                   Stmt part = counts.parts.narrowed(stmt, number);
                   narrow_axis(part, kept, begin, count);
                   body.append(std::move(part));
                 });
    });
  }

  /// Appends a loop that adds up the counts in `total`, and in which `visit` is given the number of
  /// a part, the sum before it and its own count.
  void for_each_part(const Counts& counts, Expr total, Writer& writer,
                     const std::function<void(Expr, Expr, Expr, Writer&)>& visit) {
    const Expr zero = pool_.integer(0);
    writer.map({}, total, zero);
    For& loop = writer.loop(zero, counts.parts.number.extent);
    Writer step = writer.in(loop.body);
    const Expr begin = step.let("begin", total, zero);
    const Expr count = step.let("count", counts.parts.at(counts.element, loop.var->expr), zero);
    visit(loop.var->expr, begin, count, step);
    step.map({}, total, begin + count);
  }

  Function& function_;
  Pool& pool_;
  const Target& target_;
  const Aliases aliases_;
  ExprMap<Axis> sources_;  ///< By the length of the selection, as is the next.
  ExprMap<Counts> counts_;
};

}  // namespace

void split_selections(Function& function, const Target& target) {
  SelectionSplitter(function, target).run();
}

}  // namespace tilestitch::passes
