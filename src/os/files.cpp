#include "os/files.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <memory>
#include <random>

namespace tilestitch::os {
namespace {

namespace fs = std::filesystem;

[[noreturn]] void fail(const char* action, const fs::path& path) {
  throw fs::filesystem_error(action, path, std::error_code(errno, std::generic_category()));
}

}  // namespace

std::string read_bytes(const fs::path& path, std::size_t limit) {
  constexpr std::size_t kPiece = std::size_t{1} << 16;
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> file(std::fopen(path.c_str(), "rbe"),
                                                             std::fclose);
  if (!file) fail("cannot read", path);
  std::string bytes;
  std::error_code no_size;
  const std::size_t expected = fs::file_size(path, no_size);
  if (!no_size) bytes.reserve(std::min(expected, limit) + kPiece);
  while (bytes.size() < limit && std::feof(file.get()) == 0) {
    const std::size_t size = bytes.size();
    bytes.resize(size + std::min(kPiece, limit - size));
    bytes.resize(size + std::fread(bytes.data() + size, 1, bytes.size() - size, file.get()));
    if (std::ferror(file.get()) != 0) fail("cannot read", path);
  }
  return bytes;
}

MappedFile map_file(const fs::path& path) {
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> file(std::fopen(path.c_str(), "rbe"),
                                                             std::fclose);
  struct stat status {};
  if (!file || fstat(fileno(file.get()), &status) != 0) fail("cannot read", path);
  const auto size = static_cast<std::size_t>(status.st_size);
  void* const data = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, fileno(file.get()), 0);
  if (data == MAP_FAILED) fail("cannot map", path);
  return {{static_cast<const char*>(data), size},
          std::shared_ptr<void>(data, [size](void* first) { munmap(first, size); })};
}

bool write_all(int file, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = write(file, bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR) return false;
    bytes.remove_prefix(std::max<ssize_t>(written, 0));
  }
  return true;
}

AtomicFile::AtomicFile(const fs::path& path) : path_(path) {
  if (fs::exists(path) && !fs::is_regular_file(path)) {
    descriptor_ = open(path.c_str(), O_WRONLY | O_CLOEXEC);
  } else {
    target_ = fs::weakly_canonical(path);
    draft_ = target_.parent_path() / (".tilestitch-" + std::to_string(std::random_device()()));
    descriptor_ = open(draft_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
  }
  if (descriptor_ < 0) fail("cannot write", path_);
}

AtomicFile::~AtomicFile() {
  close(descriptor_);
  if (!draft_.empty()) unlink(draft_.c_str());
}

void AtomicFile::write(std::string_view bytes) {
  if (!write_all(descriptor_, bytes)) fail("cannot write", path_);
}

void AtomicFile::commit() {
  if (draft_.empty()) return;
  if (fsync(descriptor_) != 0 || std::rename(draft_.c_str(), target_.c_str()) != 0) {
    fail("cannot write", path_);
  }
  draft_.clear();
}

bool replace_privately(const fs::path& path, std::string_view bytes) {
  std::string draft = path.string() + ".XXXXXX";
  const int file = mkostemp(draft.data(), O_CLOEXEC);
  if (file < 0) return false;
  const bool written = write_all(file, bytes);
  if (close(file) == 0 && written && rename(draft.c_str(), path.c_str()) == 0) return true;
  unlink(draft.c_str());
  return false;
}

bool is_private(const fs::path& path) {
  struct stat status {};
  return stat(path.c_str(), &status) == 0 && (status.st_uid == geteuid() || status.st_uid == 0) &&
         (status.st_mode & S_IWOTH) == 0;
}

bool is_program(const fs::path& path) {
  std::error_code error;
  return fs::is_regular_file(path, error) && access(path.c_str(), X_OK) == 0;
}

std::optional<FileUse> use_of(const fs::path& path) {
  struct stat status {};
  if (stat(path.c_str(), &status) != 0) return std::nullopt;
  const std::chrono::seconds seconds(status.st_atim.tv_sec);
  return FileUse{seconds + std::chrono::nanoseconds(status.st_atim.tv_nsec), status.st_size};
}

void mark_used(const fs::path& path) {
  const std::array<timespec, 2> used_now{{{.tv_nsec = UTIME_NOW}, {.tv_nsec = UTIME_OMIT}}};
  utimensat(AT_FDCWD, path.c_str(), used_now.data(), 0);
}

TemporaryFolder::TemporaryFolder() {
  std::error_code error;
  const fs::path parent = fs::temp_directory_path(error);
  std::string name = (error ? "/tmp" : parent) / "tilestitch-XXXXXX";
  if (mkdtemp(name.data()) == nullptr) fail("cannot make", name);
  path_ = name;
}

TemporaryFolder::~TemporaryFolder() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

}  // namespace tilestitch::os
