// The defaults of `CompileOptions` that come from the environment.
#include <cstdlib>

#include "tilestitch/options.h"

namespace tilestitch {
namespace {

/// An empty variable counts as unset.
std::optional<std::string> variable(const char* name) {
  const char* value = std::getenv(name);
  return value && *value != '\0' ? std::optional<std::string>(value) : std::nullopt;
}

}  // namespace

std::string default_compiler() {
  return variable("TILESTITCH_CXX").value_or(variable("CXX").value_or("c++"));
}

std::filesystem::path default_cache_dir() {
  if (const auto folder = variable("TILESTITCH_CACHE_DIR")) return *folder;
  if (const auto caches = variable("XDG_CACHE_HOME")) return *caches + "/tilestitch";
  if (const auto home = variable("HOME")) return *home + "/.cache/tilestitch";
  return {};
}

std::filesystem::path default_dump_dir() { return variable("TILESTITCH_DUMP_DIR").value_or(""); }

}  // namespace tilestitch
