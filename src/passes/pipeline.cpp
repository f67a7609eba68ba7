#include "passes/pipeline.h"

#include <algorithm>

#include "ir/clone.h"
#include "ir/verifier.h"
#include "passes/aliases.h"
#include "passes/passes.h"

namespace tilestitch::passes {
namespace {

constexpr Pass kFormTasks[] = {
    {"simplify", simplify},
    {"split-pairs", split_pairs},
    {"remove-dead-code", remove_dead_code},
    {"share-selections", share_selections},
    {"fuse-selections", fuse_selections},
    {"inline-maps", inline_maps},
    {"forward-views", forward_views},
    {"normalise-loops", normalise_loops},
    {"raise-nests", raise_nests},
    {"find-searches", find_searches},
    {"find-products", find_products},
    {"compose-operands", compose_operands},
    {"trim-sorts", trim_sorts},
    {"chunk-loops", chunk_loops},
    {"band-loops", band_loops},
    {"separate-full-tiles", separate_full_tiles},
    {"split-selections", split_selections},
    {"split-searches", split_searches},
    {"privatise-scatters", privatise_scatters},
    {"place-scalars", place_scalars},
    {"simplify", simplify},
    {"inline-maps", inline_maps},
    {"split-reductions", split_reductions},
    {"split-ops", split_ops},
    {"simplify", simplify},
    {"schedule-loops", schedule_loops},
    {"stage-scatters", stage_scatters},
    {"clear-lazily", clear_lazily},
    {"launch-native-calls", launch_native_calls},
    {"name-kernels", name_kernels},
};

constexpr Pass kTidy[] = {
    {"remove-dead-code", remove_dead_code},
    {"mark-final-stores", mark_final_stores},
    {"release-buffers", release_buffers},
};

std::vector<Pass> pipeline(const Lowering& lowering) {
  std::vector<Pass> all;
  const auto append = [&](const auto& part) { std::ranges::copy(part, std::back_inserter(all)); };
  append(kFormTasks);
  append(lowering.kernels);
  append(kTidy);
  append(lowering.last);
  return all;
}

}  // namespace

ir::Function lower(const ir::Function& function, const Target& target, const Lowering& lowering,
                   const Observer& observe) {
  ir::Function result = function;
  result.signature = signature_of(function);
  // Passes change buffers in place, so they get buffers of their own.
  result.body = ir::Cloner(result).copy(function.body);
  for (const Pass& pass : pipeline(lowering)) {
    const auto start = std::chrono::steady_clock::now();
    try {
      pass.run(result, target);
      ir::verify(result);
    } catch (const InternalError& error) {
      throw InternalError("pass " + std::string(pass.name) + " failed\n" + error.what());
    }
    if (observe && !observe(pass.name, result, std::chrono::steady_clock::now() - start)) break;
  }
  return result;
}

Signature signature_of(const ir::Function& function) {
  Signature signature = function.signature;
  const Aliases aliases(function);
  for (const ir::Buffer* argument : function.arguments) {
    signature.arrays[argument->argument].written = !aliases.is_constant(argument);
  }
  ir::for_each_stmt(function.body, [&](const ir::Stmt& stmt) {
    ir::BufferSet targets;
    for (const ir::Buffer* named : ir::buffers_written_by(stmt)) {
      targets.insert(named);
      targets.insert(aliases.partners(named).begin(), aliases.partners(named).end());
    }
    for (const ir::Buffer* target : targets) {
      if (target->storage != ir::Buffer::Storage::Argument) continue;
      std::string& place = signature.arrays[target->argument].written_at;
      if (place.empty()) place = stmt.place;
    }
  });
  return signature;
}

}  // namespace tilestitch::passes
