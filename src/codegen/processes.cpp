#include "codegen/processes.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <csignal>
#include <fstream>
#include <list>
#include <system_error>
#include <thread>

#include "codegen/text.h"
#include "program/processors.h"
#include "tilestitch/errors.h"

namespace tilestitch::codegen {
namespace {

std::vector<char*> null_terminated(std::vector<std::string>& words) {
  std::vector<char*> pointers(words.size() + 1);
  std::ranges::transform(words, pointers.begin(), [](std::string& word) { return word.data(); });
  return pointers;
}

/// A child's temporary files go beside the log, so that none is left behind if it is killed.
std::vector<std::string> environment_for(const std::filesystem::path& log) {
  std::vector<std::string> variables{"TMPDIR=" + log.parent_path().string()};
  for (char** variable = environ; *variable != nullptr; ++variable) {
    if (!std::string_view(*variable).starts_with("TMPDIR=")) variables.emplace_back(*variable);
  }
  return variables;
}

/// Leads a process group, so that ending it also ends what it started.
class Child {
 public:
  Child(std::vector<std::string> command, const std::filesystem::path& log) {
    std::vector<std::string> variables = environment_for(log);
    posix_spawn_file_actions_t files;
    posix_spawn_file_actions_init(&files);
    posix_spawn_file_actions_addopen(&files, STDOUT_FILENO, log.c_str(),
                                     O_WRONLY | O_CREAT | O_APPEND, S_IRUSR | S_IWUSR);
    posix_spawn_file_actions_adddup2(&files, STDOUT_FILENO, STDERR_FILENO);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);
    const int error =
        posix_spawn(&id_, command[0].c_str(), &files, &attributes, null_terminated(command).data(),
                    null_terminated(variables).data());
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&files);
    if (error != 0) {
      throw Error(ErrorKind::Compile,
                  cat("cannot run ", command[0], ": ", std::generic_category().message(error)));
    }
  }
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;

  ~Child() {
    if (ended_) return;
    kill(-id_, SIGKILL);
    waitpid(id_, nullptr, 0);
  }

  /// In a process that ignores SIGCHLD the status is lost; a failure then shows as a missing file.
  bool has_ended() {
    if (!ended_) ended_ = waitpid(id_, &status_, WNOHANG) != 0;
    return ended_;
  }
  bool failed() const { return status_ != 0; }
  bool was_killed() const { return WIFSIGNALED(status_); }

 private:
  pid_t id_ = 0;
  int status_ = 0;
  bool ended_ = false;
};

std::string start_of(const std::filesystem::path& log) {
  std::string text(4000, '\0');
  std::ifstream file(log);
  file.read(text.data(), std::ssize(text));
  text.resize(file.gcount());
  return text;
}

}  // namespace

void run_together(const std::vector<std::vector<std::string>>& commands,
                  const std::filesystem::path& log, const InterruptCheck& interrupted) {
  constexpr int kWaitsPerCheck = 25;
  const Unbound unbound;
  std::list<Child> children;
  for (const auto& command : commands) children.emplace_back(command, log);
  int waits = 0;
  for (Child& child : children) {
    while (!child.has_ended()) {
      std::this_thread::sleep_for(std::chrono::milliseconds(2));
      if (++waits % kWaitsPerCheck == 0 && interrupted && interrupted()) {
        throw Error(ErrorKind::Interrupt, "interrupted while compiling");
      }
    }
    if (child.failed()) {
      const char* outcome = child.was_killed() ? " was killed" : " failed";
      throw Error(ErrorKind::Compile,
                  cat("the C++ compiler ", commands[0][0], outcome, ":\n", start_of(log)));
    }
  }
}

}  // namespace tilestitch::codegen
