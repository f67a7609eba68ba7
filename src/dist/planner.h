// Turns the exchanges of one run of a control program into grids.
#pragma once

#include <map>

#include "program/exchange_abi.h"
#include "tilestitch/signature.h"

namespace tilestitch::dist {

/// Like a control program, it depends only on what the services give it, so its grids replay.
class Planner {
 public:
  /// False: the launch is over.
  bool emit(abi::Control& control, const abi::Exchange& exchange, const Signature& signature);

 private:
  std::map<int, abi::Index> rounds_;  ///< Of each group so far.
};

}  // namespace tilestitch::dist
