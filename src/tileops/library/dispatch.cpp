#include "tileops/library/dispatch.h"

#include <cstdlib>
#include <stdexcept>
#include <string>

#ifdef __aarch64__
extern "C" unsigned long getauxval(unsigned long type) noexcept;
#else
extern "C" long syscall(long number, ...) noexcept;
#endif

namespace tilestitch::tile {

namespace baseline {
extern const ExtendedLibrary kLibrary, kLibraryWithByteDots;
}
#ifdef TILESTITCH_X86_BUILDS
namespace avx2 {
extern const ExtendedLibrary kLibrary, kLibraryWithByteDots;
}
namespace avx512 {
extern const ExtendedLibrary kLibrary, kLibraryWithByteDots, kLibraryWithHalfDots,
    kLibraryWithMatrixUnit;
}
#endif

namespace {

struct Candidate {
  Build build;
  bool runs_here;
};

#if defined(TILESTITCH_X86_BUILDS)
/// A subleaf of leaf 7 of CPUID, which has the bits that Clang 14 has no name for.
struct Extensions {
  unsigned eax = 7, edx = 0;

  explicit Extensions(unsigned subleaf) {
    asm("cpuid" : "+a"(eax), "+c"(subleaf), "=d"(edx) : : "ebx");
  }
};

bool has_avx_vnni() { return Extensions(0).eax >= 1 && (Extensions(1).eax & 1U << 4) != 0; }

/// Linux gives a process the tiles only if it asks, and refuses if a signal stack is too small.
bool acquire_amx() {
  constexpr unsigned kBfloat16 = 1U << 22, kTiles = 1U << 24, kInt8 = 1U << 25;
  constexpr long kArchPrctl = 158, kRequestPermission = 0x1023, kTileData = 18;
  return (~Extensions(0).edx & (kBfloat16 | kTiles | kInt8)) == 0 &&
         syscall(kArchPrctl, kRequestPermission, kTileData) == 0;
}

std::vector<Candidate> candidates() {
  __builtin_cpu_init();
  // Clang 14 cannot ask for F16C, which is older than AVX2 and on every processor that has it.
  const bool v3 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
                  __builtin_cpu_supports("bmi2");
  const bool v4 = v3 && __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
                  __builtin_cpu_supports("avx512vl");
  const bool vnni = v4 && __builtin_cpu_supports("avx512vnni");
  // The instruction is known to beat FMA only on AMD.
  const bool bf16 = vnni && __builtin_cpu_supports("avx512bf16") && __builtin_cpu_is("amd");
  return {{{"baseline", &baseline::kLibrary, 16, 16, "-march=x86-64"}, true},
          {{"avx2", &avx2::kLibrary, 32, 16, "-march=x86-64-v3"}, v3},
          {{"avx2_vnni", &avx2::kLibraryWithByteDots, 32, 16, "-march=x86-64-v3"},
           v3 && has_avx_vnni()},
          {{"avx512", &avx512::kLibrary, 64, 32, "-march=x86-64-v4"}, v4},
          {{"avx512_vnni", &avx512::kLibraryWithByteDots, 64, 32, "-march=x86-64-v4"}, vnni},
          {{"avx512_bf16", &avx512::kLibraryWithHalfDots, 64, 32, "-march=x86-64-v4"}, bf16},
          {{"amx", &avx512::kLibraryWithMatrixUnit, 64, 32, "-march=x86-64-v4"},
           vnni && acquire_amx()}};
}
#elif defined(__aarch64__)
std::vector<Candidate> candidates() {
  constexpr unsigned long kAtHwcap = 16;
  constexpr unsigned long kHwcapAsimddp = 1UL << 20;
  return {{{"baseline", &baseline::kLibrary, 16, 32, "-march=armv8-a"}, true},
          {{"neon_dot", &baseline::kLibraryWithByteDots, 16, 32, "-march=armv8-a"},
           (getauxval(kAtHwcap) & kHwcapAsimddp) != 0}};
}
#else
std::vector<Candidate> candidates() {
  return {{{"baseline", &baseline::kLibrary, 16, 16, ""}, true}};
}
#endif

Build choose_build(std::string_view cap) {
  Build best = host_builds().back();
  best.compiler_flag = {};
  if (cap.empty()) return best;
  std::string names;
  Build capped = best;
  for (const auto& [build, runs_here] : candidates()) {
    if (runs_here) capped = build;
    if (build.name == cap) return capped.name == best.name ? best : capped;
    names += (names.empty() ? "" : ", ") + std::string(build.name);
  }
  throw std::invalid_argument("TILESTITCH_ISA is \"" + std::string(cap) +
                              "\", but must be one of " + names);
}

}  // namespace

std::vector<Build> host_builds() {
  std::vector<Build> builds;
  for (const auto& [build, runs_here] : candidates()) {
    if (runs_here) builds.push_back(build);
  }
  return builds;
}

const Build& chosen_build() {
  static const Build kChosen = [] {
    const char* cap = std::getenv("TILESTITCH_ISA");
    return choose_build(cap != nullptr ? cap : "");
  }();
  return kChosen;
}

const Library& host_library() { return *chosen_build().library; }

}  // namespace tilestitch::tile
