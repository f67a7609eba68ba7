// An entry is a shared library named by the hash of all that it was built from, with the hash of
// that name and its own bytes at its end. It appears by a rename, so it is whole or absent; a
// damaged one is rebuilt. Its time of access says when it was last used.
#include "codegen/cache.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdlib>
#include <fstream>
#include <sstream>
#include <system_error>

#include "codegen/compiler.h"
#include "codegen/prelude.h"
#include "codegen/text.h"
#include "program/files.h"
#include "program/native_code.h"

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

/// Code is never loaded from a place that another user could write.
bool is_private(const fs::path& path) {
  struct stat status {};
  return stat(path.c_str(), &status) == 0 && (status.st_uid == geteuid() || status.st_uid == 0) &&
         (status.st_mode & S_IWOTH) == 0;
}

bool prepare_private(const fs::path& folder) {
  std::error_code error;
  if (fs::create_directories(folder, error)) fs::permissions(folder, fs::perms::owner_all, error);
  return is_private(folder);
}

std::string seal(const fs::path& entry, std::string_view library) {
  return digest(cat(entry.filename().string(), library));
}

/// The library in an entry, if that is there and intact.
std::optional<std::string> fetch(const fs::path& entry) {
  std::error_code error;
  if (!fs::is_regular_file(entry, error) || !is_private(entry)) return std::nullopt;
  const std::string bytes = read_file(entry);
  std::string library = bytes.substr(0, bytes.size() - kDigestLength);
  if (!bytes.ends_with(seal(entry, library))) return std::nullopt;
  const std::array<timespec, 2> used_now{{{.tv_nsec = UTIME_NOW}, {.tv_nsec = UTIME_OMIT}}};
  utimensat(AT_FDCWD, entry.c_str(), used_now.data(), 0);
  return library;
}

bool store(const std::string& library, const fs::path& entry) {
  std::string draft = entry.string() + ".XXXXXX";
  const int file = mkostemp(draft.data(), O_CLOEXEC);
  if (file < 0) return false;
  const bool written = write_all(file, library + seal(entry, library));
  if (close(file) == 0 && written && rename(draft.c_str(), entry.c_str()) == 0) return true;
  unlink(draft.c_str());
  return false;
}

/// An entry, or the draft of one that a killed process left. Other files are the user's.
bool is_ours(const std::string& name) {
  return name.find_first_not_of("0123456789abcdef") == kDigestLength &&
         name.substr(kDigestLength).starts_with(".so");
}

/// Removes the entries that were used longest ago, until the rest fit.
void trim(const fs::path& folder, std::int64_t most_bytes) {
  struct Entry {
    std::pair<time_t, long> used;
    std::int64_t bytes;
    fs::path path;
  };
  std::vector<Entry> entries;
  std::error_code error;
  for (fs::directory_iterator at(folder, error), end; at != end; at.increment(error)) {
    struct stat status {};
    if (!is_ours(at->path().filename()) || stat(at->path().c_str(), &status) != 0) continue;
    entries.push_back({{status.st_atim.tv_sec, status.st_atim.tv_nsec}, status.st_size, *at});
  }
  std::ranges::sort(entries, std::greater<>(), &Entry::used);
  std::int64_t total = 0;
  for (const Entry& entry : entries) {
    total += entry.bytes;
    if (total > most_bytes) unlink(entry.path.c_str());
  }
}

/// `file` holds the library too. Someone who asks for dumps wants a file that a profiler can read.
std::optional<LoadedCode> load(std::string_view library, const fs::path& file,
                               const CompileOptions& options) {
  auto handle = options.dump_dir.empty() ? nullptr : open_library(file);
  if (!handle) handle = open_library_in_memory(library);
  if (!handle) handle = open_library(file);
  if (!handle) return std::nullopt;
  return LoadedCode{control_in(handle.get()), handle, std::string(library)};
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

bool is_usable(const CompileOptions& options) {
  return !options.cache_dir.empty() && options.cache_bytes > 0 &&
         prepare_private(options.cache_dir);
}

}  // namespace

std::string fetch_or_make(std::string_view recipe, const CompileOptions& options,
                          const std::function<std::string()>& make) {
  const bool usable = is_usable(options);
  const fs::path entry = options.cache_dir / (digest(recipe) + ".so");
  if (auto bytes = usable ? fetch(entry) : std::nullopt) return std::move(*bytes);
  std::string bytes = make();
  if (usable && store(bytes, entry)) trim(options.cache_dir, options.cache_bytes);
  return bytes;
}

LoadedCode load_or_build(const Sources& sources, const CompileOptions& options) {
  const Compiler compiler(options.compiler);
  const std::string key =
      digest(cat(compiler.identity(), prelude(), sources.control, join(sources.kernels, "")));
  const bool usable = is_usable(options);
  const fs::path entry = options.cache_dir / (key + ".so");
  if (const auto library = usable ? fetch(entry) : std::nullopt) {
    if (auto code = load(*library, entry, options)) return *code;
  }

  const Workshop workshop;
  const fs::path built = compiler.build(sources, workshop.path(), options.interrupted);
  const std::string library = read_file(built);
  const bool stored = usable && store(library, entry);
  const auto code = load(library, stored ? entry : built, options);
  if (!code) {
    const char* reason = dlerror();
    if (stored) unlink(entry.c_str());
    throw Error(ErrorKind::Compile, cat("cannot load the code that ", options.compiler,
                                        " built: ", reason ? reason : "it made no library"));
  }
  if (stored) trim(options.cache_dir, options.cache_bytes);
  return *code;
}

}  // namespace tilestitch::codegen
