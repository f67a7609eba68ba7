#include <charconv>
#include <cstdlib>
#include <string>
#include <string_view>

#include "os/processors.h"
#include "tilestitch/errors.h"
#include "tilestitch/options.h"

namespace tilestitch {
namespace {

std::optional<int> positive_integer(std::string_view text) {
  int value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || end != text.data() + text.size() || value < 1) return std::nullopt;
  return value;
}

std::string_view environment(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

}  // namespace

int default_threads() {
  if (const std::string_view own = environment("TILESTITCH_NUM_THREADS"); !own.empty()) {
    if (const auto threads = positive_integer(own)) return *threads;
    throw Error(ErrorKind::Value, "TILESTITCH_NUM_THREADS is \"" + std::string(own) +
                                      "\", but must be a positive integer");
  }
  // OpenMP allows a list, with one count for each level of nesting.
  const std::string_view levels = environment("OMP_NUM_THREADS");
  return positive_integer(levels.substr(0, levels.find(','))).value_or(os::usable_processors());
}

}  // namespace tilestitch
