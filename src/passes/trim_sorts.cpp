// Marks the ArgSorts of whose results only the first or the last few are read, as in a top-k.
#include <algorithm>

#include "passes/aliases.h"
#include "passes/passes.h"

namespace tilestitch::passes {
namespace {

using namespace ir;

constexpr i64 kMostKept = 1024;

i64 kept_of(const Compute& sort, const std::vector<Expr>& loads) {
  const Axis& axis = sort.inner[0];
  const auto& index = sort.target->args;
  const auto along = std::ranges::find(index, axis.var->expr);
  if (along == index.end()) return 0;
  i64 from_first = 0;
  i64 from_last = 0;
  for (Expr load : loads) {
    const Expr at = load->args[along - index.begin()];
    from_first = std::max(from_first, prove_range(at).high);
    from_last = std::max(from_last, prove_range(axis.extent - 1 - at).high);
  }
  if (std::min(from_first, from_last) >= kMostKept) return 0;
  return from_first <= from_last ? from_first + 1 : -from_last - 1;
}

}  // namespace

void trim_sorts(Function& function, const Target& /*target*/) {
  const Aliases aliases(function);
  BufferMap<std::vector<Expr>> loads;
  BufferSet sent;
  for_each_stmt(function.body, [&](const Stmt& stmt) {
    if (is_opaque(stmt)) sent.merge(Effects::of(stmt).read);
    for (Expr load : reads_of(stmt)) loads[load->buffer].push_back(load);
  });
  for_each_block(function.body, [&](Block& block, bool /*in_kernel*/) {
    for (Stmt& stmt : block) {
      auto* sort = stmt.as<Compute>();
      if (!sort || sort->kind != Compute::Kind::ArgSort) continue;
      const Buffer* buffer = sort->target->buffer;
      if (buffer->storage == Buffer::Storage::Temporary && !aliases.escapes(buffer) &&
          !sent.contains(buffer)) {
        sort->kept = kept_of(*sort, loads[buffer]);
      }
    }
  });
}

}  // namespace tilestitch::passes
