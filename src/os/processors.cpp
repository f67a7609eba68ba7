#include "os/processors.h"

#include <sched.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <fstream>
#include <string>
#include <utility>

#include "os/openmp.h"

namespace tilestitch::os {
namespace {

/// Version 2 keeps both numbers in one file, version 1 in two. No limit reads "max" or -1.
std::optional<int> quota_of(const std::filesystem::path& group) {
  std::int64_t quota = 0;
  std::int64_t period = 0;
  if (!(std::ifstream(group / "cpu.max") >> quota >> period)) {
    std::ifstream(group / "cpu.cfs_quota_us") >> quota;
    std::ifstream(group / "cpu.cfs_period_us") >> period;
  }
  if (quota <= 0 || period <= 0) return std::nullopt;
  return static_cast<int>((quota + period - 1) / period);
}

using ProcessorSets = std::array<cpu_set_t, 8>;

std::vector<int> own_affinity() {
  ProcessorSets sets{};
  std::vector<int> processors;
  if (sched_getaffinity(0, sizeof sets, sets.data()) != 0) return processors;
  for (int processor = 0; processor < CPU_SETSIZE * std::ssize(sets); ++processor) {
    if (CPU_ISSET_S(processor, sizeof sets, sets.data())) processors.push_back(processor);
  }
  return processors;
}

}  // namespace

std::vector<int> allowed_processors() { return without_openmp_binding(own_affinity()); }

void run_on(const std::vector<int>& processors) {
  ProcessorSets sets{};
  for (const int processor : processors) CPU_SET_S(processor, sizeof sets, sets.data());
  sched_setaffinity(0, sizeof sets, sets.data());
}

Unbound::Unbound() {
  std::vector<int> affinity = own_affinity();
  const std::vector<int> allowed = without_openmp_binding(affinity);
  if (allowed == affinity) return;
  binding_ = std::move(affinity);
  run_on(allowed);
}

Unbound::~Unbound() {
  if (!binding_.empty()) run_on(binding_);
}

std::optional<int> processor_quota(const std::filesystem::path& membership,
                                   const std::filesystem::path& root) {
  std::optional<int> tightest;
  std::ifstream lines(membership);
  std::string number;
  std::string controllers;
  std::string path;
  while (std::getline(lines, number, ':') && std::getline(lines, controllers, ':') &&
         std::getline(lines, path)) {
    for (auto group = std::filesystem::path(path).relative_path();; group = group.parent_path()) {
      if (const auto quota = quota_of(root / controllers / group)) {
        tightest = std::min(*quota, tightest.value_or(*quota));
      }
      if (group.empty()) break;
    }
  }
  return tightest;
}

int usable_processors() {
  static const int count = [] {
    const int allowed = std::max(static_cast<int>(allowed_processors().size()), 1);
    return std::min(allowed,
                    processor_quota("/proc/self/cgroup", "/sys/fs/cgroup").value_or(allowed));
  }();
  return count;
}

int current_processor() { return sched_getcpu(); }

std::vector<std::string> processor_description() {
  std::ifstream info("/proc/cpuinfo");
  std::vector<std::string> lines;
  for (std::string line; std::getline(info, line) && !line.empty();) lines.push_back(line);
  return lines;
}

}  // namespace tilestitch::os
