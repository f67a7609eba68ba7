// Timing, with every result checked.
#pragma once

#include <vector>

#include "workload.h"

namespace bench {

double median(std::vector<double> values);

/// The median of several runs. Throws if any run's result differs from the sequential one.
double nanoseconds_a_task(const Runtime& runtime, const Workload& workload, int runs = 5);

/// Sets the steps so that one run takes about `milliseconds`, within 100,000 tasks.
Workload sized_for(const Runtime& runtime, Workload workload, double milliseconds);

/// The sequential duration, in nanoseconds, of the smallest task that gives 50% parallel
/// efficiency.
double metg(const Runtime& runtime, Workload workload, int threads);

}  // namespace bench
