// What each ufunc does to dtypes and to single elements.
#pragma once

#include <string>
#include <vector>

#include "builder/elements.h"
#include "tilestitch/ops.h"

namespace tilestitch::builder {

std::string name_of(Ufunc ufunc);
bool compares(Ufunc ufunc);

/// The dtype that each operand is cast to. Checks the number of operands and their kinds.
std::vector<DType> operand_dtypes(State& state, Ufunc ufunc, const std::vector<Value>& operands,
                                  std::optional<DType> asked);

/// The result for operands that have the dtypes of `operand_dtypes`.
Expr apply_ufunc(Ufunc ufunc, std::vector<Expr> operands);

/// How an operation was written, which decides what an integer scalar does when it overflows.
enum class Spelling : std::uint8_t {
  Function,  ///< `np.add(a, b)` wraps.
  Operator,  ///< NumPy warns of `a + b`, so an int32 may go on in 64 bits.
  Python,    ///< All operands are Python's, and the caller sees to overflow.
};

/// `call`, for another spelling.
Value apply_operator(Ufunc ufunc, const std::vector<Value>& operands, Spelling spelling);

/// A ufunc of int32 and int64 scalars, in index arithmetic, so that the compiler can reason about
/// it. Gives nothing where there is no such form, or where an int64 may well wrap.
std::optional<Value> apply_to_indices(State& state, Ufunc ufunc, const std::vector<Value>& operands,
                                      DType dtype, Spelling spelling);

using tilestitch::name_of;

}  // namespace tilestitch::builder
