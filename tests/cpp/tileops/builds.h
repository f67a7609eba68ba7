// The builds of the library that differ in more than their products.
#pragma once

#include <algorithm>

#include "tileops/library/dispatch.h"

namespace tilestitch::tile {

inline std::vector<Build> builds_of_each_width() {
  std::vector<Build> builds = host_builds();
  const auto same_width = [](const Build& a, const Build& b) {
    return a.vector_bytes == b.vector_bytes;
  };
  builds.erase(std::unique(builds.begin(), builds.end(), same_width), builds.end());
  return builds;
}

}  // namespace tilestitch::tile
