// One compilation of a Python function, and the options under which a thread compiles and runs.
#pragma once

#include <vector>

#include "guards.h"
#include "tilestitch/program.h"

namespace tilestitch::python {

/// A `Function`, under a type that Python can hold.
struct Built {
  Function function;
};

struct Settings {
  std::int64_t grain = kDefaultGrain;
  bool interpret = false;
  RunOptions run;
};

/// The settings of the calling thread.
Settings& settings();

class Variant {
 public:
  /// Compiles under the calling thread's settings. `weak` says which results are Python numbers.
  /// `assemble` makes the function's result from a list of the program's, and is None if the
  /// program's only result is the function's.
  Variant(const Built& built, std::vector<Guard> guards, std::vector<bool> weak,
          nb::object assemble);

  bool suits(const Settings& wanted) const;
  std::optional<Call> match(nb::handle arguments) const;
  std::size_t guards_passed(nb::handle arguments) const;
  nb::object run(const Call& call, Stats* stats) const;
  std::optional<std::int64_t> memory_needed(const Call& call) const;

  /// Shows the garbage collector the objects that this holds.
  int traverse(visitproc visit, void* arg) const;

 private:
  std::int64_t grain_ = settings().grain;
  bool interpret_ = settings().interpret;
  Program program_;
  std::vector<Guard> guards_;
  std::vector<bool> weak_;
  nb::object assemble_;
};

}  // namespace tilestitch::python
