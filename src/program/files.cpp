#include "program/files.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <memory>
#include <random>

namespace tilestitch {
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

}  // namespace tilestitch
