// `stop_after` accepts the name of every stage that a release has had.
#pragma once

#include <map>
#include <string>

namespace tilestitch::driver {

/// The stage that a name stands for today.
inline std::string current_stage(const std::string& name) {
  // Each stage that is gone, and the one that now does its work.
  const std::map<std::string, std::string> successors{{"hoist-checks", "schedule-loops"},
                                                      {"raise-loops", "schedule-loops"}};
  const auto found = successors.find(name);
  return found == successors.end() ? name : found->second;
}

}  // namespace tilestitch::driver
