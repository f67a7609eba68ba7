// Compiles only if each function and constant that we declare agrees with CUDA's own headers.
#include <cuda.h>
#include <nvrtc.h>

#include <string_view>
#include <type_traits>

#include "cuda/driver.h"
#include "cuda/nvrtc.h"

namespace {

/// Whether the two are passed alike, and so is whatever they point to. We make handles and the
/// device's addresses `void*`, and enumerations `int`.
template <class Ours, class Theirs>
constexpr bool agrees() {
  if constexpr (std::is_same_v<Ours, void*> || std::is_same_v<Ours, const void*>) {
    return std::is_pointer_v<Theirs> || std::is_same_v<Theirs, CUdeviceptr>;
  } else if constexpr (std::is_pointer_v<Ours> && std::is_pointer_v<Theirs>) {
    return agrees<std::remove_pointer_t<Ours>, std::remove_pointer_t<Theirs>>();
  } else if constexpr (std::is_enum_v<Theirs>) {
    return std::is_same_v<Ours, int> && sizeof(Theirs) == sizeof(int);
  } else {
    return std::is_same_v<Ours, Theirs>;
  }
}

template <class... Ours, class Result, class... Theirs>
constexpr bool function_agrees(Result (*)(Theirs...)) {
  return agrees<int, Result>() && (agrees<Ours, Theirs>() && ...);
}

#define TEXT_OF(name) std::string_view(#name)
// The header's macros turn a name into its current symbol.
#define CHECK_DRIVER(name, symbol, ...) \
  static_assert(TEXT_OF(name) == #symbol && function_agrees<__VA_ARGS__>(name));
#define CHECK_CONSTANT(ours, theirs, value) static_assert(tilestitch::cuda::ours == (theirs));
#define CHECK_NVRTC(symbol, ...) static_assert(function_agrees<__VA_ARGS__>(symbol));

TILESTITCH_DRIVER_FUNCTIONS(CHECK_DRIVER)
TILESTITCH_DRIVER_CONSTANTS(CHECK_CONSTANT)
TILESTITCH_NVRTC_FUNCTIONS(CHECK_NVRTC)

}  // namespace
