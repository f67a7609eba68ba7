// Gives each Launch the places of all the work in it, and as its own place that of its loop, or
// else of its costliest statement.
// Traces and `explain` show them.
#include <algorithm>
#include <tuple>

#include "ir/walk.h"
#include "passes/passes.h"

namespace tilestitch::passes {
namespace {

using namespace ir;

/// By file, and then by line: of two numbers, the shorter is the smaller.
bool comes_before(std::string_view a, std::string_view b) {
  const auto key = [](std::string_view place) {
    return std::tuple(place.substr(0, place.rfind(':')), place.size(), place);
  };
  return key(a) < key(b);
}

void name_kernel(Stmt& launch) {
  const Block& body = launch.as<Launch>()->body;
  std::vector<std::string>& lines = launch.fused;
  std::tuple<bool, std::size_t, int> highest;
  const Stmt* costliest = &launch;
  for_each_stmt(body, [&](const Stmt& stmt) {
    const auto* compute = stmt.as<Compute>();
    if (!compute && !stmt.as<Check>()) return;
    lines.push_back(stmt.place);
    lines.insert(lines.end(), stmt.fused.begin(), stmt.fused.end());
    if (!compute) return;
    const std::tuple weight(compute->kind == Compute::Kind::Matmul, all_axes(stmt).size(),
                            cost_of(compute->operands[0]));
    if (weight < highest) return;
    highest = weight;
    costliest = &stmt;
  });
  if (launch.as<Launch>()->is_loop) {
    const auto loop =
        std::ranges::find_if(body, [](const Stmt& stmt) { return label_of(stmt).has_value(); });
    costliest = loop == body.end() ? &launch : &*loop;
  }
  launch.place = costliest->place;
  launch.caller = costliest->caller;
  lines.push_back(launch.place);
  std::erase(lines, "");
  std::ranges::sort(lines, comes_before);
  lines.erase(std::unique(lines.begin(), lines.end()), lines.end());
}

}  // namespace

void name_kernels(Function& function, const Target& /*target*/) {
  for_each_block(function.body, [](Block& block, bool /*in_kernel*/) {
    for (Stmt& stmt : block) {
      if (stmt.as<Launch>()) name_kernel(stmt);
    }
  });
}

}  // namespace tilestitch::passes
