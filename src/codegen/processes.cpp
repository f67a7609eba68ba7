#include "codegen/processes.h"

#include <chrono>
#include <fstream>
#include <list>
#include <system_error>
#include <thread>

#include "codegen/text.h"
#include "os/child.h"
#include "os/processors.h"
#include "tilestitch/errors.h"

namespace tilestitch::codegen {
namespace {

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
  const os::Unbound unbound;
  std::list<os::Child> children;
  for (const auto& command : commands) {
    try {
      children.emplace_back(command, log);
    } catch (const std::system_error& error) {
      throw Error(ErrorKind::Compile, cat("cannot run ", command[0], ": ", error.code().message()));
    }
  }
  int waits = 0;
  for (os::Child& child : children) {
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
