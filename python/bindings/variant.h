// One compilation of a Python function, and the options under which a thread compiles and runs.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "guards.h"
#include "tilestitch/program.h"
#include "tilestitch/trace.h"

namespace tilestitch::python {

/// A `Function`, under a type that Python can hold.
struct Built {
  Function function;
};

/// The options that select a variant.
struct CompileSettings {
  std::int64_t grain = kDefaultGrain;
  bool interpret = false;
  bool fuse = true;
  bool keep_edits = false;
  std::optional<std::filesystem::path> dump_dir;
  std::optional<std::string> stop_after;
  std::optional<int> device;  ///< The GPU for calls whose arrays are all on the host.

  bool operator==(const CompileSettings&) const = default;
};

struct Settings {
  CompileSettings compile;
  RunOptions run;
  std::shared_ptr<Trace> trace;  ///< Owns that of `run`.
};

/// The settings of the calling thread.
Settings& settings();

class Variant {
 public:
  /// Compiles under the calling thread's settings. `weak` says which results are Python numbers.
  /// `assemble` makes the function's result from a list of the program's, and is None if the
  /// program's only result is the function's.
  /// `gpu` is where it will run. `progress` is None, or is told each step.
  Variant(const Built& built, std::vector<Guard> guards, std::vector<bool> weak,
          nb::object assemble, const std::string& name, std::optional<int> gpu,
          nb::handle progress);
  /// Loads a saved program, which has no guards and gives a list of its results.
  Variant(const std::filesystem::path& path, nb::handle progress);

  const Program& program() const { return program_; }
  const std::vector<Guard>& guards() const { return guards_; }
  const std::vector<bool>& weak() const { return weak_; }
  nb::object assemble() const { return assemble_; }
  void save(const std::filesystem::path& path, const SaveOptions& options) const;

  bool suits(const Settings& wanted) const;
  std::optional<Call> match(nb::handle arguments) const;
  std::size_t guards_passed(nb::handle arguments) const;
  nb::object run(const Call& call, Stats* stats) const;
  std::optional<std::int64_t> memory_needed(const Call& call) const;

  /// Shows the garbage collector the objects that this holds.
  int traverse(visitproc visit, void* arg) const;

 private:
  CompileSettings compiled_under_ = settings().compile;
  std::optional<int> gpu_;
  Program program_;
  std::vector<Guard> guards_;
  std::vector<bool> weak_;
  nb::object assemble_;
};

}  // namespace tilestitch::python
