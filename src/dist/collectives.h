// Cuts a collective into the tasks of `rounds.h`.
#pragma once

#include "program/exchange_abi.h"
#include "tilestitch/exchange.h"

namespace tilestitch::dist {

/// `round` counts the rounds that the group has had in this call. False: the launch is over.
bool emit_collective(abi::Control& control, const abi::Exchange& exchange, const Site& site,
                     abi::Index& round);

}  // namespace tilestitch::dist
