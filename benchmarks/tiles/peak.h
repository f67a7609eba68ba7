#pragma once

namespace tilestitch::tile {

/// Keeps the multiply-add units full for a moment, and returns the bytes of their results.
double run_fma_chains();

}  // namespace tilestitch::tile
