#include "tileops/library/dispatch.h"

namespace tilestitch::tile {

namespace baseline {
extern const MergingLibrary kLibrary;
}
#ifdef TILESTITCH_X86_BUILDS
namespace avx2 {
extern const MergingLibrary kLibrary;
}
namespace avx512 {
extern const MergingLibrary kLibrary;
}
#endif

#ifdef __aarch64__
constexpr int kBaselineRegisters = 32;
#else
constexpr int kBaselineRegisters = 16;
#endif

std::vector<Build> host_builds() {
  std::vector<Build> builds{{"baseline", &baseline::kLibrary, 16, kBaselineRegisters}};
#ifdef TILESTITCH_X86_BUILDS
  __builtin_cpu_init();
  // Clang 14 cannot ask for F16C, which is older than AVX2 and on every processor that has it.
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma") ||
      !__builtin_cpu_supports("bmi2")) {
    return builds;
  }
  builds.push_back({"avx2", &avx2::kLibrary, 32, 16});
  if (__builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
      __builtin_cpu_supports("avx512vl")) {
    builds.push_back({"avx512", &avx512::kLibrary, 64, 32});
  }
#endif
  return builds;
}

const Library& host_library() {
  static const Library& best = *host_builds().back().library;
  return best;
}

}  // namespace tilestitch::tile
