// Whether strided arrays share memory. The answer is exact, but for strides so irregular that a
// bounded search cannot decide; those count as shared.
#pragma once

#include <cstdint>

#include "tilestitch/array.h"

namespace tilestitch {

/// The half-open range of addresses that holds every element of an array.
struct Extent {
  std::intptr_t begin = 0;
  std::intptr_t end = 0;
};

bool is_empty(const ArrayRef& array);

// These take arrays that are not empty.
Extent extent_of(const ArrayRef& array);
bool share_memory(const ArrayRef& a, const ArrayRef& b);
bool overlaps_itself(const ArrayRef& array);

}  // namespace tilestitch
