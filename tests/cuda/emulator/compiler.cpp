// NVRTC's interface over the host's compiler. TILESTITCH_EMULATOR_CXX is a shell command that makes
// the shared library "$2" of the source "$1", with `primitives.h` included first.
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <sstream>
#include <string>

#include "cuda/nvrtc.h"

namespace emulator {
namespace {

constexpr int kCompilationFailed = 6;

struct Program {
  std::string source, log, image;
};

Program& program_of(void* handle) { return *static_cast<Program*>(handle); }

std::string contents(const std::string& path) {
  std::ostringstream bytes;
  bytes << std::ifstream(path, std::ios::binary).rdbuf();
  return bytes.str();
}

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

#define TILESTITCH_DECLARE_NVRTC(symbol, ...) int symbol(__VA_ARGS__);
TILESTITCH_NVRTC_FUNCTIONS(TILESTITCH_DECLARE_NVRTC)

int nvrtcVersion(int* major, int* minor) { return *major = *minor = 0; }

int nvrtcCreateProgram(void** handle, const char* source, const char*, int, const char* const*,
                       const char* const*) {
  *handle = new Program{source};
  return 0;
}

int nvrtcCompileProgram(void* handle, int, const char* const*) {
  Program& program = program_of(handle);
  const char* compiler = std::getenv("TILESTITCH_EMULATOR_CXX");
  std::string folder = std::filesystem::temp_directory_path() / "tilestitch-XXXXXX";
  if (compiler == nullptr || mkdtemp(folder.data()) == nullptr) return kCompilationFailed;
  const std::string source = folder + "/device.cpp";
  const std::string image = folder + "/device.so";
  std::ofstream(source) << program.source;
  const std::string command = compiler + std::string(" 2> \"$1.log\"");
  const char* words[] = {"sh", "-c", command.c_str(), "sh", source.c_str(), image.c_str(), nullptr};
  pid_t child = 0;
  if (posix_spawnp(&child, "sh", nullptr, nullptr, const_cast<char**>(words), environ) == 0) {
    while (waitpid(child, nullptr, 0) < 0 && errno == EINTR) {
    }
  }
  program.log = contents(source + ".log");
  program.image = contents(image);
  std::filesystem::remove_all(folder);
  return program.image.empty() ? kCompilationFailed : 0;
}

int nvrtcGetProgramLogSize(void* handle, std::size_t* size) {
  *size = program_of(handle).log.size() + 1;
  return 0;
}

int nvrtcGetProgramLog(void* handle, char* out) {
  out[program_of(handle).log.copy(out, std::string::npos)] = '\0';
  return 0;
}

int nvrtcGetCUBINSize(void* handle, std::size_t* size) {
  *size = program_of(handle).image.size();
  return 0;
}

int nvrtcGetCUBIN(void* handle, char* out) {
  program_of(handle).image.copy(out, std::string::npos);
  return 0;
}

int nvrtcDestroyProgram(void** handle) {
  delete static_cast<Program*>(*handle);
  return 0;
}
}
#pragma GCC visibility pop

}  // namespace emulator
