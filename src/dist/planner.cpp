#include "dist/planner.h"

#include "dist/collectives.h"
#include "dist/one_sided.h"

namespace tilestitch::dist {

bool Planner::emit(abi::Control& control, const abi::Exchange& exchange,
                   const Signature& signature) {
  const Site& site = signature.sites.at(exchange.site);
  if (site.kind > Site::Kind::AllToAll) return emit_one_sided(control, exchange, site);
  return emit_collective(control, exchange, site, rounds_[site.group]);
}

}  // namespace tilestitch::dist
