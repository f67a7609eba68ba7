// From what the control program returns to what the caller gets.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <variant>
#include <vector>

#include "program/abi.h"
#include "tilestitch/array.h"
#include "tilestitch/signature.h"

namespace tilestitch::runtime {

class Pool;

struct ReturnedView {
  std::int64_t memory = 0;  ///< The number of an argument or of a block.
  abi::Index offset = 0;
  int rank = 0;
  std::array<abi::Index, kMaxRank> shape{};
  std::array<abi::Index, kMaxRank> strides{};
};

using Returned = std::variant<std::monostate, ReturnedView, abi::Word>;

Scalar load_scalar(const void* data, DType dtype);

/// Takes the memory of returned arrays out of the pool. Every task must have finished.
std::vector<Result> collect_results(const Signature& signature, const Arguments& arguments,
                                    std::span<const Returned> returned, Pool& pool);

}  // namespace tilestitch::runtime
