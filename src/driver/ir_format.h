// The IR in a saved program: that which the builder made, before any pass. It names every operation
// and field, so it does not change when the IR's types do. See `docs/file-format.md`.
#pragma once

#include <array>
#include <string>
#include <string_view>

#include "ir/function.h"

namespace tilestitch::driver {

std::string encode_ir(const ir::Function& function);

/// Builds and verifies a function of that signature, or throws `FormatError`.
ir::Function decode_ir(std::string_view bytes, const Signature& signature);

/// Index operations share their names with element operations, so theirs have a prefix.
inline std::string saved_name(ir::Op op) {
  return (is_index_op(op) ? "index." : "") + std::string(info(op).name);
}

/// In the order of `Compute::Kind`.
inline constexpr std::array<std::string_view, 9> kComputeKinds{
    "map", "scatter", "reduce", "scan", "matmul", "sort", "argsort", "fourier", "inverse_fourier"};
/// In the order of `Buffer::Storage`. Only passes make the last.
inline constexpr std::array<std::string_view, 3> kStorages{"argument", "temporary", "slot"};
/// In the order of `Var::Kind`.
inline constexpr std::array<std::string_view, 4> kVariableKinds{"size", "scalar", "local", "axis"};

}  // namespace tilestitch::driver
