// Marks the Maps whose buffer the program never reads. If that is large, their stores bypass the
// cache.
#include "passes/aliases.h"
#include "passes/passes.h"

namespace tilestitch::passes {

using namespace ir;

void mark_final_stores(Function& function, const Target& /*target*/) {
  const Aliases aliases(function);
  const BufferSet read = Effects::of(function.body).read;
  for_each_block(function.body, [&](Block& block, bool /*in_kernel*/) {
    for (Stmt& stmt : block) {
      if (auto* map = stmt.as<Compute>(); map && map->kind == Compute::Kind::Map) {
        map->is_final = !aliases.may_alias(map->target->buffer, read);
      }
    }
  });
}

}  // namespace tilestitch::passes
