// How many processors this process can use.
#pragma once

#include <filesystem>
#include <optional>
#include <vector>

namespace tilestitch {

/// The processors that the calling thread may run on, by the operating system's numbers.
std::vector<int> allowed_processors();

/// The tightest CPU quota, in whole processors, of the control groups listed in `membership` and
/// their ancestors under `root`.
std::optional<int> processor_quota(const std::filesystem::path& membership,
                                   const std::filesystem::path& root);

/// The smaller of affinity and quota, as they were at the first call.
int usable_processors();

}  // namespace tilestitch
