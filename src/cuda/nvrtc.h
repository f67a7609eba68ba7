// CUDA's run-time compiler, loaded at run time. A test checks this file against nvrtc.h.
#pragma once

#include <cstddef>
#include <string>
#include <vector>

namespace tilestitch::cuda {

// X(symbol, parameters)
#define TILESTITCH_NVRTC_FUNCTIONS(X)                                              \
  X(nvrtcVersion, int*, int*)                                                      \
  X(nvrtcCreateProgram, void**, const char*, const char*, int, const char* const*, \
    const char* const*)                                                            \
  X(nvrtcCompileProgram, void*, int, const char* const*)                           \
  X(nvrtcGetProgramLogSize, void*, std::size_t*)                                   \
  X(nvrtcGetProgramLog, void*, char*)                                              \
  X(nvrtcGetCUBINSize, void*, std::size_t*)                                        \
  X(nvrtcGetCUBIN, void*, char*)                                                   \
  X(nvrtcDestroyProgram, void**)

class Nvrtc {
 public:
  /// Loads `file`, or if that is empty the newest whose code the driver can run. Throws
  /// `ErrorKind::Runtime` if there is none. `architecture` is 90 for sm_90.
  Nvrtc(const std::string& file, int architecture);

  /// Whatever decides the machine code apart from the source.
  std::string identity() const;
  /// Gives a cubin.
  std::string compile(const std::string& source) const;

 private:
#define TILESTITCH_FUNCTION(symbol, ...) int (*symbol##_)(__VA_ARGS__) = nullptr;
  TILESTITCH_NVRTC_FUNCTIONS(TILESTITCH_FUNCTION)
#undef TILESTITCH_FUNCTION

  std::string file_;
  std::vector<std::string> flags_;
};

}  // namespace tilestitch::cuda
