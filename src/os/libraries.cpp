#include "os/libraries.h"

#include <dlfcn.h>
#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <cstdint>

#include "os/files.h"

namespace tilestitch::os {

std::shared_ptr<void> open_library(const std::filesystem::path& file) {
  void* handle = dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL);
  return handle ? std::shared_ptr<void>(handle, dlclose) : nullptr;
}

std::shared_ptr<void> open_library_in_memory(std::string_view library) {
  const int file = memfd_create("tilestitch", MFD_CLOEXEC);
  if (file < 0) return nullptr;
  // The loader takes a path that it has seen for the library that it loaded then, and descriptors
  // are reused. So each load spells its path differently.
  static std::atomic<std::uint64_t> loads;
  std::string path = "/proc/self/fd/";
  for (std::uint64_t bits = ++loads; bits != 0; bits >>= 1) path += (bits & 1) != 0 ? "./" : "/";
  auto handle = write_all(file, library) ? open_library(path + std::to_string(file)) : nullptr;
  close(file);
  return handle;
}

void* open_library_for_good(const std::string& name) {
  return dlopen(name.c_str(), RTLD_NOW | RTLD_LOCAL);
}

std::optional<std::string> loading_error() {
  const char* reason = dlerror();
  return reason != nullptr ? std::optional<std::string>(reason) : std::nullopt;
}

void* find_symbol(void* library, const char* name) { return dlsym(library, name); }

}  // namespace tilestitch::os
