// The processors that this process can use.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace tilestitch::os {

/// The processors that the calling thread may run on, by the operating system's numbers, or could
/// before an OpenMP runtime bound it.
std::vector<int> allowed_processors();

/// Sets the calling thread's affinity. That changes only speed, so a processor that has been taken
/// away is no error.
void run_on(const std::vector<int>& processors);

/// Threads and processes that the calling thread starts while this lives may run on all the
/// `allowed_processors`.
class Unbound {
 public:
  Unbound();
  Unbound(const Unbound&) = delete;
  Unbound& operator=(const Unbound&) = delete;
  ~Unbound();

 private:
  std::vector<int> binding_;  ///< Empty if the thread was not bound.
};

/// The tightest CPU quota, in whole processors, of the control groups listed in `membership` and
/// their ancestors under `root`.
std::optional<int> processor_quota(const std::filesystem::path& membership,
                                   const std::filesystem::path& root);

/// The smaller of affinity and quota, as they were at the first call.
int usable_processors();

/// The one that runs the calling thread at this moment, or -1.
int current_processor();

/// What the system says of the first processor, as lines of "key : value".
std::vector<std::string> processor_description();

}  // namespace tilestitch::os
