// Reading and writing whole files. Failures are `std::filesystem::filesystem_error`.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace tilestitch {

/// At most `limit` bytes from its start.
std::string read_bytes(const std::filesystem::path& path, std::size_t limit = std::string::npos);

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

}  // namespace tilestitch
