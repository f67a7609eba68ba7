// A record of what calls did, and when.
#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <string>

#include "tilestitch/errors.h"

namespace tilestitch {

/// Records each call that has it as its `RunOptions::trace`. Any number of threads may share one.
class Trace {
 public:
  /// Gives the text of the source line at a place such as "model.py:41", or nothing.
  using SourceText = std::function<std::string(const std::string& place)>;

  Trace();
  Trace(const Trace&) = delete;
  Trace& operator=(const Trace&) = delete;
  ~Trace();

  /// Writes the calls that have ended, for Perfetto and for `tilestitch report`.
  void save(const std::filesystem::path& path, const SourceText& source_text = nullptr) const;

  class State;
  State& state() const { return *state_; }

 private:
  std::unique_ptr<State> state_;
};

}  // namespace tilestitch
