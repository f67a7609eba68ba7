#include "os/child.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <system_error>

namespace tilestitch::os {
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

}  // namespace

Child::Child(std::vector<std::string> command, const std::filesystem::path& log) {
  std::vector<std::string> variables = environment_for(log);
  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  posix_spawn_file_actions_addopen(&files, STDOUT_FILENO, log.c_str(),
                                   O_WRONLY | O_CREAT | O_APPEND, S_IRUSR | S_IWUSR);
  posix_spawn_file_actions_adddup2(&files, STDOUT_FILENO, STDERR_FILENO);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);
  const int error = posix_spawn(&id_, command[0].c_str(), &files, &attributes,
                                null_terminated(command).data(), null_terminated(variables).data());
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&files);
  if (error != 0) throw std::system_error(error, std::generic_category());
}

Child::~Child() {
  if (ended_) return;
  kill(-id_, SIGKILL);
  waitpid(id_, nullptr, 0);
}

bool Child::has_ended() {
  if (!ended_) ended_ = waitpid(id_, &status_, WNOHANG) != 0;
  return ended_;
}

bool Child::was_killed() const { return WIFSIGNALED(status_); }

}  // namespace tilestitch::os
