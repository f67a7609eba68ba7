// The sizes of the host's caches.
#pragma once

#include <cstdint>

namespace tilestitch::os {

struct Caches {
  std::int64_t line_bytes = 64;
  std::int64_t l1_bytes = std::int64_t{32} << 10;
  std::int64_t l2_bytes = std::int64_t{1} << 20;
};

/// Those of the first processor, so that every process gets one answer where cores differ. A size
/// that the system does not tell keeps its usual value.
Caches data_caches();

}  // namespace tilestitch::os
