// An entry is a shared library named by the hash of all that it was built from, with the hash of
// that name and its own bytes at its end. It appears by a rename, so it is whole or absent; a
// damaged one is rebuilt. Its time of access says when it was last used.
#include "codegen/cache.h"

#include <algorithm>
#include <fstream>
#include <sstream>
#include <system_error>

#include "codegen/compiler.h"
#include "codegen/prelude.h"
#include "codegen/text.h"
#include "os/files.h"
#include "os/libraries.h"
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
bool prepare_private(const fs::path& folder) {
  std::error_code error;
  if (fs::create_directories(folder, error)) fs::permissions(folder, fs::perms::owner_all, error);
  return os::is_private(folder);
}

std::string seal(const fs::path& entry, std::string_view library) {
  return digest(cat(entry.filename().string(), library));
}

/// The library in an entry, if that is there and intact.
std::optional<std::string> fetch(const fs::path& entry) {
  std::error_code error;
  if (!fs::is_regular_file(entry, error) || !os::is_private(entry)) return std::nullopt;
  const std::string bytes = read_file(entry);
  std::string library = bytes.substr(0, bytes.size() - kDigestLength);
  if (!bytes.ends_with(seal(entry, library))) return std::nullopt;
  os::mark_used(entry);
  return library;
}

bool store(const std::string& library, const fs::path& entry) {
  return os::replace_privately(entry, library + seal(entry, library));
}

/// An entry, or the draft of one that a killed process left. Other files are the user's.
bool is_ours(const std::string& name) {
  return name.find_first_not_of("0123456789abcdef") == kDigestLength &&
         name.substr(kDigestLength).starts_with(".so");
}

/// Removes the entries that were used longest ago, until the rest fit.
void trim(const fs::path& folder, std::int64_t most_bytes) {
  struct Entry {
    os::FileUse use;
    fs::path path;
  };
  std::vector<Entry> entries;
  std::error_code error;
  for (fs::directory_iterator at(folder, error), end; at != end; at.increment(error)) {
    if (!is_ours(at->path().filename())) continue;
    if (const auto use = os::use_of(*at)) entries.push_back({*use, *at});
  }
  std::ranges::sort(entries, std::greater<>(), [](const Entry& entry) { return entry.use.last; });
  std::int64_t total = 0;
  for (const Entry& entry : entries) {
    total += entry.use.bytes;
    if (total > most_bytes) fs::remove(entry.path, error);
  }
}

/// `file` holds the library too. Someone who asks for dumps wants a file that a profiler can read.
std::optional<LoadedCode> load(std::string_view library, const fs::path& file,
                               const CompileOptions& options) {
  auto handle = options.dump_dir.empty() ? nullptr : os::open_library(file);
  if (!handle) handle = os::open_library_in_memory(library);
  if (!handle) handle = os::open_library(file);
  if (!handle) return std::nullopt;
  return LoadedCode{control_in(handle.get()), handle, std::string(library)};
}

os::TemporaryFolder folder_to_compile_in() {
  try {
    return os::TemporaryFolder();
  } catch (const fs::filesystem_error& error) {
    throw Error(ErrorKind::Compile, cat("cannot make the folder ", error.path1().string(),
                                        " to compile in: ", error.code().message()));
  }
}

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

LoadedCode load_or_build(const Sources& sources, const CompileOptions& options,
                         std::string_view processor) {
  const Compiler compiler(options.compiler, processor);
  const std::string key =
      digest(cat(compiler.identity(), prelude(), sources.control, join(sources.kernels, "")));
  const bool usable = is_usable(options);
  const fs::path entry = options.cache_dir / (key + ".so");
  if (const auto library = usable ? fetch(entry) : std::nullopt) {
    if (auto code = load(*library, entry, options)) return *code;
  }

  const os::TemporaryFolder folder = folder_to_compile_in();
  const fs::path built = compiler.build(sources, folder.path(), options.interrupted);
  const std::string library = read_file(built);
  const bool stored = usable && store(library, entry);
  const auto code = load(library, stored ? entry : built, options);
  if (!code) {
    const std::string reason = os::loading_error().value_or("it made no library");
    std::error_code ignored;
    if (stored) fs::remove(entry, ignored);
    throw Error(ErrorKind::Compile,
                cat("cannot load the code that ", options.compiler, " built: ", reason));
  }
  if (stored) trim(options.cache_dir, options.cache_bytes);
  return *code;
}

}  // namespace tilestitch::codegen
