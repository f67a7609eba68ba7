// The builds of the library that differ in more than their products.
#pragma once

#include <algorithm>

#include "tileops/library/dispatch.h"
#include "unit_models.h"

namespace tilestitch::tile {

inline std::vector<Build> builds_of_each_width() {
  std::vector<Build> builds = host_builds();
  const auto same_width = [](const Build& a, const Build& b) {
    return a.vector_bytes == b.vector_bytes;
  };
  builds.erase(std::unique(builds.begin(), builds.end(), same_width), builds.end());
  return builds;
}

inline const UnitModels& models_for(const Build& build) {
  if (build.vector_bytes == 16) return baseline::kUnitModels;
  return build.vector_bytes == 32 ? avx2::kUnitModels : avx512::kUnitModels;
}

/// Whether it is the first of its width, on which the models are run.
inline bool has_no_unit(const Build& build) {
  return build.name == "baseline" || build.name == "avx2" || build.name == "avx512";
}

}  // namespace tilestitch::tile
