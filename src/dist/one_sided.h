// The tasks of `put`, `get`, `signal` and `wait_until`. Each is one task.
#pragma once

#include "program/exchange_abi.h"
#include "tilestitch/exchange.h"

namespace tilestitch::dist {

/// False: the launch is over.
bool emit_one_sided(abi::Control& control, const abi::Exchange& exchange, const Site& site);

}  // namespace tilestitch::dist
