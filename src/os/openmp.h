// What an OpenMP runtime in this process, such as PyTorch's, has done to its affinity.
#pragma once

#include <vector>

namespace tilestitch::os {

/// Under `OMP_PROC_BIND` and the like, an OpenMP runtime confines the first thread to its first
/// place, and every later thread inherits that. If `affinity` is such a place, gives the processors
/// of all the places, and otherwise `affinity`. Both are sorted.
std::vector<int> without_openmp_binding(const std::vector<int>& affinity);

}  // namespace tilestitch::os
