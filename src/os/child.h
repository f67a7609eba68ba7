// A child process. No shell sees its arguments.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace tilestitch::os {

/// Leads a process group, so that ending it also ends what it started.
class Child {
 public:
  /// Its output is appended to `log`. Throws `std::system_error` if it cannot start.
  Child(std::vector<std::string> command, const std::filesystem::path& log);
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  /// Ends it, if it still runs.
  ~Child();

  /// In a process that ignores SIGCHLD the status is lost; a failure then shows as a missing file.
  bool has_ended();
  bool failed() const { return status_ != 0; }
  bool was_killed() const;

 private:
  int id_ = 0;
  int status_ = 0;
  bool ended_ = false;
};

}  // namespace tilestitch::os
