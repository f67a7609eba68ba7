// An entry is a shared library named by the hash of all that it was built from, with the hash of
// its own bytes at its end. It appears by a rename, so it is whole or absent; a damaged one is
// rebuilt.
#include "codegen/cache.h"

#include <dlfcn.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <fstream>
#include <sstream>
#include <system_error>

#include "codegen/compiler.h"
#include "codegen/prelude.h"
#include "codegen/text.h"

namespace tilestitch::codegen {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t kDigestLength = 32;

/// 128-bit FNV-1a, in hex. It guards against accidents; the folder's owner guards against intent.
std::string digest(std::string_view bytes) {
  __extension__ using Wide = unsigned __int128;
  constexpr Wide kPrime = Wide{1} << 88 | 0x13b;
  Wide hash = Wide{0x6c62272e07bb0142} << 64 | 0x62b821756295c58d;
  for (const char byte : bytes) hash = (hash ^ static_cast<unsigned char>(byte)) * kPrime;
  std::string text;
  for (; text.size() < kDigestLength; hash >>= 4) text += "0123456789abcdef"[hash & 15];
  return text;
}

std::string read_file(const fs::path& path) {
  std::ostringstream bytes;
  bytes << std::ifstream(path, std::ios::binary).rdbuf();
  return std::move(bytes).str();
}

bool is_intact(std::string_view entry) {
  const std::size_t length = entry.size() - kDigestLength;
  return entry.size() > kDigestLength && entry.ends_with(digest(entry.substr(0, length)));
}

/// Makes the folder. Code is never loaded from one that another user could write.
bool prepare_private(const fs::path& folder) {
  std::error_code error;
  if (fs::create_directories(folder, error)) fs::permissions(folder, fs::perms::owner_all, error);
  struct stat status {};
  return stat(folder.c_str(), &status) == 0 && (status.st_uid == geteuid() || status.st_uid == 0) &&
         (status.st_mode & S_IWOTH) == 0;
}

std::optional<LoadedCode> load(const fs::path& library) {
  void* handle = dlopen(library.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (!handle) return std::nullopt;
  return LoadedCode{reinterpret_cast<abi::ControlFunction>(dlsym(handle, kEntryPoint)),
                    std::shared_ptr<void>(handle, dlclose)};
}

/// A new folder for temporary files, removed with this object.
class Workshop {
 public:
  Workshop() {
    std::error_code error;
    const fs::path parent = fs::temp_directory_path(error);
    std::string name = (error ? "/tmp" : parent) / "tilestitch-XXXXXX";
    if (!mkdtemp(name.data())) {
      throw Error(ErrorKind::Compile, cat("cannot make the folder ", name, " to compile in: ",
                                          std::generic_category().message(errno)));
    }
    path_ = name;
  }
  Workshop(const Workshop&) = delete;
  Workshop& operator=(const Workshop&) = delete;
  ~Workshop() {
    std::error_code ignored;
    fs::remove_all(path_, ignored);
  }

  const fs::path& path() const { return path_; }

 private:
  fs::path path_;
};

bool store(const fs::path& library, const fs::path& entry) {
  const std::string bytes = read_file(library);
  std::string draft = entry.string() + ".XXXXXX";
  const int file = mkstemp(draft.data());
  if (file < 0) return false;
  close(file);
  const bool written = static_cast<bool>(std::ofstream(draft, std::ios::binary)
                                         << bytes << digest(bytes) << std::flush);
  if (written && rename(draft.c_str(), entry.c_str()) == 0) return true;
  unlink(draft.c_str());
  return false;
}

}  // namespace

LoadedCode load_or_build(const Sources& sources, const CompileOptions& options) {
  const Compiler compiler(options.compiler);
  const std::string key =
      digest(cat(compiler.identity(), prelude(), sources.control, join(sources.kernels, "")));
  const bool usable = !options.cache_dir.empty() && prepare_private(options.cache_dir);
  const fs::path entry = usable ? fs::absolute(options.cache_dir / (key + ".so")) : "";
  if (usable && is_intact(read_file(entry))) {
    if (auto code = load(entry)) return *code;
  }

  const Workshop workshop;
  const fs::path library = compiler.build(sources, workshop.path(), options.interrupted);
  // Either folder may forbid running code.
  auto code = usable && store(library, entry) ? load(entry) : std::nullopt;
  if (!code) code = load(library);
  if (!code) throw Error(ErrorKind::Compile, cat("cannot load compiled code: ", dlerror()));
  return *code;
}

}  // namespace tilestitch::codegen
