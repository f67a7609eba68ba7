#include "os/caches.h"

#include <fstream>
#include <string>

namespace tilestitch::os {

Caches data_caches() {
  Caches caches;
  for (int index = 0;; ++index) {
    const std::string folder = "/sys/devices/system/cpu/cpu0/cache/index" + std::to_string(index);
    int level = 0;
    if (!(std::ifstream(folder + "/level") >> level)) return caches;
    std::string type;
    std::int64_t kibibytes = 0;
    std::int64_t line_bytes = 0;
    std::ifstream(folder + "/type") >> type;
    std::ifstream(folder + "/size") >> kibibytes;
    std::ifstream(folder + "/coherency_line_size") >> line_bytes;
    if (type == "Instruction" || kibibytes <= 0) continue;
    if (level == 1) caches.l1_bytes = kibibytes << 10;
    if (level == 1 && line_bytes > 0) caches.line_bytes = line_bytes;
    if (level == 2) caches.l2_bytes = kibibytes << 10;
  }
}

}  // namespace tilestitch::os
