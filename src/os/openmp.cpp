#include "os/openmp.h"

#include <dlfcn.h>
#include <link.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <filesystem>
#include <memory>
#include <set>
#include <string>

namespace tilestitch::os {
namespace {

bool is_binding_requested() {
  constexpr std::array kVariables{"OMP_PROC_BIND", "OMP_PLACES", "GOMP_CPU_AFFINITY",
                                  "KMP_AFFINITY"};
  return std::ranges::any_of(kVariables, [](const char* name) { return std::getenv(name); });
}

/// There may be several: Python packages bring their own, as in `libgomp-a34b3233.so.1`.
std::vector<std::string> loaded_openmp_runtimes() {
  const auto add_if_openmp = [](dl_phdr_info* library, std::size_t, void* paths) {
    const std::string name = std::filesystem::path(library->dlpi_name).filename();
    if (name.starts_with("libgomp") || name.starts_with("libomp") || name.starts_with("libiomp")) {
      static_cast<std::vector<std::string>*>(paths)->emplace_back(library->dlpi_name);
    }
    return 0;
  };
  std::vector<std::string> paths;
  dl_iterate_phdr(add_if_openmp, &paths);
  return paths;
}

template <class Function>
Function* find_function(void* library, const char* name) {
  return reinterpret_cast<Function*>(dlsym(library, name));
}

/// The processors of the runtime's places, if the first place is `first`.
std::set<int> places_from(const std::vector<int>& first, const std::string& runtime) {
  const std::unique_ptr<void, int (*)(void*)> library(
      dlopen(runtime.c_str(), RTLD_LAZY | RTLD_NOLOAD), dlclose);
  if (!library) return {};
  auto* count_processors = find_function<int()>(library.get(), "omp_get_num_procs");
  auto* count_places = find_function<int()>(library.get(), "omp_get_num_places");
  auto* size_of_place = find_function<int(int)>(library.get(), "omp_get_place_num_procs");
  auto* read_place = find_function<void(int, int*)>(library.get(), "omp_get_place_proc_ids");
  if (!count_processors || !count_places || !size_of_place || !read_place) return {};

  // Places lie within the affinity that the runtime found, but for those of `GOMP_CPU_AFFINITY`.
  // Only the size of that affinity is still known.
  const int most = count_processors();
  std::set<int> processors;
  for (int number = 0; number < count_places() && std::ssize(processors) < most; ++number) {
    std::vector<int> place(size_of_place(number));
    read_place(number, place.data());
    if (number == 0 && !std::ranges::is_permutation(place, first)) return {};
    processors.insert(place.begin(), place.end());
  }
  return processors;
}

}  // namespace

std::vector<int> without_openmp_binding(const std::vector<int>& affinity) {
  std::vector<int> widest = affinity;
  if (!is_binding_requested()) return widest;
  for (const std::string& runtime : loaded_openmp_runtimes()) {
    const std::set<int> processors = places_from(affinity, runtime);
    if (processors.size() > widest.size()) widest.assign(processors.begin(), processors.end());
  }
  return widest;
}

}  // namespace tilestitch::os
