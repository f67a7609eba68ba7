// The defaults of `CompileOptions` that come from the environment.
#include <charconv>
#include <cstdlib>

#include "tilestitch/errors.h"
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

std::int64_t default_cache_bytes() {
  const std::string text = variable("TILESTITCH_CACHE_MB").value_or("512");
  std::uint32_t mebibytes = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), mebibytes);
  if (error != std::errc() || end != text.data() + text.size()) {
    throw Error(ErrorKind::Value,
                "TILESTITCH_CACHE_MB is \"" + text + "\", but must be a whole number");
  }
  return std::int64_t{mebibytes} << 20;
}

std::filesystem::path default_dump_dir() { return variable("TILESTITCH_DUMP_DIR").value_or(""); }

std::string default_nvrtc() { return variable("TILESTITCH_NVRTC").value_or(""); }

}  // namespace tilestitch
