#include "cuda/driver.h"

#include <cstdlib>

#include "cuda/symbols.h"

namespace tilestitch::cuda {
namespace {

Api load_driver() {
  const char* named = std::getenv("TILESTITCH_LIBCUDA");
  const std::string file = named != nullptr && *named != '\0' ? named : "libcuda.so.1";
  void* library = os::open_library_for_good(file);
  if (library == nullptr) {
    throw Error(ErrorKind::Runtime,
                "CUDA needs an NVIDIA GPU and its driver, which cannot be loaded: " +
                    os::loading_error().value_or(file));
  }
  Api functions;
#define TILESTITCH_FIND(name, symbol, ...) \
  find_symbol(library, file, #symbol, functions.name.unchecked);
  TILESTITCH_DRIVER_FUNCTIONS(TILESTITCH_FIND)
#undef TILESTITCH_FIND
  return functions;
}

}  // namespace

const Api& api() {
  static const Api kApi = load_driver();
  return kApi;
}

void check(int result, const char* function) {
  if (result == kSuccess) return;
  const char* text = nullptr;
  api().cuGetErrorString.unchecked(result, &text);
  throw Error(result == kOutOfMemory ? ErrorKind::Memory : ErrorKind::Runtime,
              "CUDA error " + std::to_string(result) + " in " + function +
                  (text != nullptr ? std::string(": ") + text : ""));
}

}  // namespace tilestitch::cuda
