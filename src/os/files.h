// Whole files, and what the system knows of them. Failures are `std::filesystem::filesystem_error`.
#pragma once

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

namespace tilestitch::os {

/// At most `limit` bytes from its start.
std::string read_bytes(const std::filesystem::path& path, std::size_t limit = std::string::npos);

struct MappedFile {
  std::string_view bytes;
  std::shared_ptr<void> owner;
};

/// The whole of a file that is not empty, read-only. It shows later writes to the file.
MappedFile map_file(const std::filesystem::path& path);

/// Writes to a descriptor. On failure, `errno` says why.
bool write_all(int file, std::string_view bytes);

/// A file that appears whole or not at all: it is written beside its place, and then renamed. A
/// device or a pipe is written directly.
class AtomicFile {
 public:
  explicit AtomicFile(const std::filesystem::path& path);
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;
  /// Without `commit`, leaves what was there before.
  ~AtomicFile();

  void write(std::string_view bytes);
  void commit();

 private:
  std::filesystem::path path_;
  std::filesystem::path target_;  ///< With links followed.
  std::filesystem::path draft_;   ///< Empty if there is nothing to rename or remove.
  int descriptor_;
};

/// Makes a file that only this user can read appear whole, by way of a draft whose name begins
/// with its own. Says whether it could.
bool replace_privately(const std::filesystem::path& path, std::string_view bytes);

/// Whether it belongs to this user or to root, and not everybody may write it.
bool is_private(const std::filesystem::path& path);
bool is_program(const std::filesystem::path& path);

struct FileUse {
  std::chrono::nanoseconds last;  ///< Its time of access.
  std::int64_t bytes;
};

std::optional<FileUse> use_of(const std::filesystem::path& path);
/// Sets its time of access, if that is allowed.
void mark_used(const std::filesystem::path& path);

/// A new folder for temporary files, removed with this object.
class TemporaryFolder {
 public:
  TemporaryFolder();
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder();

  const std::filesystem::path& path() const { return path_; }

 private:
  std::filesystem::path path_;
};

}  // namespace tilestitch::os
