#include "cuda/nvrtc.h"

#include <clocale>
#include <memory>
#include <mutex>

#include "cuda/driver.h"
#include "cuda/symbols.h"

namespace tilestitch::cuda {
namespace {

constexpr int kOldestCuda = 12;

/// A driver runs the code of its own major version, and of earlier ones.
std::vector<std::string> usual_files() {
  int version = 0;
  api().cuDriverGetVersion(&version);
  if (version / 1000 < kOldestCuda) {
    throw Error(ErrorKind::Runtime, "the NVIDIA driver is for CUDA " +
                                        std::to_string(version / 1000) +
                                        ", but Tilestitch needs 12 or later");
  }
  std::vector<std::string> files;
  for (int major = version / 1000; major >= kOldestCuda; --major) {
    files.push_back("libnvrtc.so." + std::to_string(major));
  }
  return files;
}

/// Early releases of NVRTC 12 change the locale of the process, and that of the thread, so that
/// Python may take files for ASCII. The last of the calls that overlap puts back what the first one
/// found.
class KeptLocale {
 public:
  KeptLocale() {
    const std::lock_guard lock(mutex_);
    if (users_++ == 0) name_ = std::setlocale(LC_ALL, nullptr);
  }
  KeptLocale(const KeptLocale&) = delete;
  KeptLocale& operator=(const KeptLocale&) = delete;
  ~KeptLocale() {
    uselocale(of_thread_);
    const std::lock_guard lock(mutex_);
    if (--users_ == 0) std::setlocale(LC_ALL, name_.c_str());
  }

 private:
  locale_t of_thread_ = uselocale(nullptr);
  static inline std::mutex mutex_;
  static inline int users_ = 0;
  static inline std::string name_;
};

}  // namespace

// No contraction: the emitter says where an FMA is allowed. Unless all code is the device's by
// default, releases up to 13.1 take a generic lambda for the host's.
Nvrtc::Nvrtc(const std::string& file, int architecture)
    : flags_{"--gpu-architecture=sm_" + std::to_string(architecture), "--std=c++20", "--fmad=false",
             "--device-as-default-execution-space", "--disable-warnings"} {
  const KeptLocale locale;
  std::string problems;
  for (const std::string& candidate : file.empty() ? usual_files() : std::vector{file}) {
    if (void* library = os::open_library_for_good(candidate)) {
      file_ = candidate;
#define TILESTITCH_FIND(symbol, ...) find_symbol(library, file_, #symbol, symbol##_);
      TILESTITCH_NVRTC_FUNCTIONS(TILESTITCH_FIND)
#undef TILESTITCH_FIND
      return;
    }
    problems += "\n  " + os::loading_error().value_or(candidate);
  }
  throw Error(ErrorKind::Runtime,
              "compiling for a GPU needs NVRTC. Install the CUDA toolkit or tilestitch[cuda], or "
              "name the library in TILESTITCH_NVRTC." +
                  problems);
}

std::string Nvrtc::identity() const {
  int major = 0;
  int minor = 0;
  nvrtcVersion_(&major, &minor);
  std::string text = file_ + " " + std::to_string(major) + "." + std::to_string(minor);
  for (const std::string& flag : flags_) text += " " + flag;
  return text + "\n";
}

std::string Nvrtc::compile(const std::string& source) const {
  const KeptLocale locale;
  void* program = nullptr;
  int result = nvrtcCreateProgram_(&program, source.c_str(), "device.cu", 0, nullptr, nullptr);
  const std::unique_ptr<void*, int (*)(void**)> owner(&program, nvrtcDestroyProgram_);
  const auto output = [&](auto get_size, auto get) {
    std::size_t size = 0;
    std::string bytes(get_size(program, &size) == 0 ? size : 0, '\0');
    return !bytes.empty() && get(program, bytes.data()) == 0 ? bytes : std::string();
  };
  std::vector<const char*> flags;
  for (const std::string& flag : flags_) flags.push_back(flag.c_str());
  if (result == 0)
    result = nvrtcCompileProgram_(program, static_cast<int>(flags.size()), flags.data());
  std::string cubin = result == 0 ? output(nvrtcGetCUBINSize_, nvrtcGetCUBIN_) : "";
  if (!cubin.empty()) return cubin;
  throw Error(ErrorKind::Compile, "NVRTC error " + std::to_string(result) + " from " + identity() +
                                      output(nvrtcGetProgramLogSize_, nvrtcGetProgramLog_).c_str());
}

}  // namespace tilestitch::cuda
