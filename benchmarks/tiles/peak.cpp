// Compiled for the host, like a generated kernel.
#include "peak.h"

#include "tileops/arithmetic.h"

namespace tilestitch::tile {

double run_fma_chains() {
  constexpr int kChains = 12;
  constexpr int kSteps = 10000;
  using V = Vec<f32, kVectorBytes / sizeof(f32)>;
  V chains[kChains];
  for (int i = 0; i < kChains; ++i) chains[i] = filled<V>(i + 3);
  for (int step = 0; step < kSteps; ++step) {
#pragma GCC unroll 12
    for (V& chain : chains) chain = fma(chain, filled<V>(0.5), filled<V>(1));
  }
  for (const V chain : chains) asm volatile("" : : "m"(chain));
  return double{kChains} * kSteps * kVectorBytes;
}

}  // namespace tilestitch::tile
