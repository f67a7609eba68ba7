// Between the products of a kernel, takes each long row through all the operations before the next
// row, so that it stays in the first-level cache.
//
//   m[i] = max(s[i, :])                  for i:
//   p[i, j] = exp(s[i, j] - m[i])   ->     m = max(s[i, :]);  p[j] = exp(s[i, j] - m)
//   ...                                    ...
#include <algorithm>

#include "cpu/lower_kernels.h"
#include "ir/lanes.h"
#include "passes/build.h"
#include "passes/group.h"
#include "passes/scalar_nests.h"

namespace tilestitch::cpu {
namespace {

using namespace ir;
using namespace passes;

constexpr i64 kLongRowOfABand = 512;

bool works_on_rows(const Stmt& stmt) {
  const auto* compute = stmt.as<Compute>();
  if (!compute || compute->axes.empty()) return false;
  if (compute->kind != Compute::Kind::Reduce) return compute->kind == Compute::Kind::Map;
  return compute->inner.back().extent->range.high <= 1 || !runs_across_inner(*compute);
}

std::vector<Expr> touched_by(const Block& run) {
  std::vector<Expr> elements;
  for (const Stmt& stmt : run) {
    std::ranges::copy(reads_of(stmt), std::back_inserter(elements));
    elements.push_back(stmt.as<Compute>()->target);
  }
  return elements;
}

/// The axes of a reduction in the run, if all the statements go along them, each row on its own.
std::vector<Axis> rows_of(const Block& run, const Aliases& aliases) {
  const auto reduction = std::ranges::find_if(run, [](const Stmt& stmt) {
    const std::vector<Axis>& inner = stmt.as<Compute>()->inner;
    return inner.size() == 1 && inner[0].extent->range.high >= kLongRowOfABand;
  });
  if (run.size() < 2 || reduction == run.end()) return {};
  std::vector<Axis> rows = parallel_axes(*reduction);
  const std::vector<Expr> elements = touched_by(run);
  for (const Stmt& stmt : run) {
    const Compute& compute = *stmt.as<Compute>();
    for (const Axis& row : rows) {
      const auto stays_in_row = [&](Expr element) {
        if (element->buffer != compute.target->buffer)
          return !aliases.may_alias(element->buffer, compute.target->buffer);
        return are_aligned(element, row, compute.target, row);
      };
      if (std::ranges::count(compute.axes, row) == 0 ||
          !std::ranges::all_of(elements, stays_in_row))
        return {};
    }
  }
  return rows;
}

class RowLooper {
 public:
  RowLooper(ir::Function& function, const Block& kernel, const Aliases& aliases)
      : function_(function), aliases_(aliases), scratch_(Effects::of(kernel).declared) {
    for_each_stmt(kernel, [&](const Stmt& stmt) { count_users(stmt, users_); });
  }

  void visit(Block& block) {
    if (std::ranges::none_of(block, is_matmul)) return;
    Block out;
    for (auto at = block.begin(); at != block.end();) {
      const auto end = std::max(std::find_if_not(at, block.end(), works_on_rows), at + 1);
      Block run(at, end);
      const std::vector<Axis> rows = rows_or_none(run);
      Block* body = &out;
      const Writer writer(function_, out, run[0].place);
      ExprMap<Expr> position;
      for (const Axis& row : rows) {
        For& loop = writer.in(*body).loop(function_.pool.integer(0), row.extent);
        position[row.var->expr] = loop.var->expr;
        body = &loop.body;
      }
      if (!rows.empty()) shrink_scratch(run, rows, writer.in(*body));
      for (Stmt& stmt : run) {
        for (const Axis& row : rows) std::erase(stmt.as<Compute>()->axes, row);
        if (!rows.empty()) substitute_in(stmt, position);
        body->push_back(std::move(stmt));
      }
      at = end;
    }
    block = std::move(out);
  }

 private:
  std::vector<Axis> rows_or_none(const Block& run) const {
    return works_on_rows(run[0]) ? rows_of(run, aliases_) : std::vector<Axis>();
  }

  static void count_users(const Stmt& stmt, BufferMap<int>& users) {
    if (!blocks_of(stmt).empty()) return;
    for (const Buffer* buffer : Effects::of(stmt).touched()) ++users[buffer];
  }

  /// What only the run touches needs just one row.
  void shrink_scratch(Block& run, const std::vector<Axis>& rows, Writer writer) {
    Pool& pool = function_.pool;
    BufferMap<int> users;
    for (const Stmt& stmt : run) count_users(stmt, users);
    const std::vector<Expr> elements = touched_by(run);
    const auto is_row = [&](Expr index) {
      return std::ranges::any_of(rows, [&](const Axis& row) { return index == row.var->expr; });
    };
    for (const auto& [buffer, count] : users) {
      if (!scratch_.contains(buffer) || count != users_.at(buffer)) continue;
      std::vector<Expr> own;
      std::ranges::copy_if(elements, std::back_inserter(own),
                           [&, array = buffer](Expr e) { return e->buffer == array; });
      std::vector<Expr> shape = buffer->shape;
      std::vector<std::size_t> dropped;
      for (std::size_t i = 0; i < shape.size(); ++i) {
        const auto is_same = [&](Expr element) { return element->args[i] == own[0]->args[i]; };
        if (!is_row(own[0]->args[i]) || !std::ranges::all_of(own, is_same)) continue;
        shape[i] = pool.integer(1);
        dropped.push_back(i);
      }
      const Buffer* row = writer.allocate(buffer->name, buffer->dtype, shape);
      for (Stmt& stmt : run) {
        rewrite(stmt, [&, array = buffer](Expr node) {
          if (node->op != Op::Load || node->buffer != array) return node;
          std::vector<Expr> index = node->args;
          for (const std::size_t i : dropped) index[i] = pool.integer(0);
          return pool.load(row, index);
        });
      }
    }
  }

  ir::Function& function_;
  const Aliases& aliases_;
  const BufferSet scratch_;
  BufferMap<int> users_;
};

}  // namespace

void loop_rows(ir::Function& function, const Target& /*target*/) {
  const Aliases aliases(function);
  for_each_block(function.body, [&](Block& block, bool /*in_kernel*/) {
    for (Stmt& stmt : block) {
      auto* launch = stmt.as<Launch>();
      if (!launch || launch->is_loop) continue;
      RowLooper looper(function, launch->body, aliases);
      for_each_block(launch->body, [&](Block& inner, bool /*in_kernel*/) { looper.visit(inner); });
    }
  });
}

}  // namespace tilestitch::cpu
