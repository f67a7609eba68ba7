#include "variant.h"

#include <nanobind/stl/filesystem.h>

#include <algorithm>
#include <utility>

#include "os/process.h"

namespace tilestitch::python {
namespace {

/// Runs Python's signal handlers. What one raises stays pending until the work has stopped.
bool interrupted() {
  if (!os::is_main_thread()) return false;  // Only the main thread runs them.
  const nb::gil_scoped_acquire gil;
  return PyErr_Occurred() != nullptr || PyErr_CheckSignals() < 0;
}

class ReleasedGil {
 public:
  ReleasedGil() = default;
  ReleasedGil(const ReleasedGil&) = delete;
  ReleasedGil& operator=(const ReleasedGil&) = delete;

  ~ReleasedGil() {
    try {
      PyEval_RestoreThread(thread_);
    } catch (...) {
      // An exiting interpreter ends a daemon thread by unwinding it. That would release Python
      // objects without the GIL, so wait for the process to end instead.
      os::sleep_until_exit();
    }
  }

 private:
  PyThreadState* thread_ = PyEval_SaveThread();
};

/// Enters each of the context managers once, in one order for all threads.
class Entered {
 public:
  explicit Entered(std::vector<nb::handle> managers) : Entered() {
    std::ranges::sort(managers, {}, [](nb::handle manager) { return manager.ptr(); });
    for (const nb::handle manager : managers) {
      if (!entered_.empty() && entered_.back().is(manager)) continue;
      manager.attr("__enter__")();
      entered_.push_back(manager);
    }
  }
  Entered(const Entered&) = delete;
  Entered& operator=(const Entered&) = delete;
  ~Entered() {
    if (entered_.empty()) return;
    const nb::error_scope pending;
    for (const nb::handle manager : entered_) {
      const nb::object done = nb::steal(
          PyObject_CallMethod(manager.ptr(), "__exit__", "OOO", Py_None, Py_None, Py_None));
      if (!done.is_valid()) PyErr_WriteUnraisable(manager.ptr());
    }
  }

 private:
  Entered() = default;  // Delegating to it makes the destructor run if entering fails.

  std::vector<nb::handle> entered_;
};

template <class Work>
auto without_gil(Work work) {
  auto result = [&] {
    const ReleasedGil released;
    return work();
  }();
  if (PyErr_Occurred() != nullptr) throw nb::python_error();
  return result;
}

CompileOptions compile_options(std::optional<int> gpu, nb::handle progress) {
  const CompileSettings& wanted = settings().compile;
  CompileOptions options{.grain = wanted.grain,
                         .interpret = wanted.interpret,
                         .fuse = wanted.fuse,
                         .dump_dir = wanted.dump_dir.value_or(default_dump_dir()),
                         .keep_edits = wanted.keep_edits,
                         .stop_after = wanted.stop_after.value_or(""),
                         .interrupted = interrupted,
                         .gpu = gpu};
  if (!options.interpret && options.compiler == "c++") {
    const nb::object other = nb::module_::import_("tilestitch._compiler").attr("stand_in")();
    if (!other.is_none()) options.compiler = nb::cast<std::filesystem::path>(other);
  }
  if (progress.is_none()) return options;
  options.progress = [progress](std::string_view step) {
    const nb::gil_scoped_acquire gil;
    progress(nb::steal(PyUnicode_DecodeUTF8(step.data(), std::ssize(step), "replace")));
  };
  return options;
}

Program compile_as(const std::string& name, const Built& built, std::optional<int> gpu,
                   nb::handle progress) {
  CompileOptions options = compile_options(gpu, progress);
  options.name = name;
  return without_gil([&] { return compile(built.function, options); });
}

Program load(const std::filesystem::path& path, nb::handle progress) {
  const CompileOptions options = compile_options(settings().compile.device, progress);
  return without_gil([&] { return Program::load(path, options); });
}

}  // namespace

Settings& settings() {
  thread_local Settings current;
  return current;
}

Variant::Variant(const Built& built, std::vector<Guard> guards, std::vector<bool> weak,
                 nb::object assemble, const std::string& name, std::optional<int> gpu,
                 nb::handle progress)
    : gpu_(gpu),
      program_(compile_as(name, built, gpu, progress)),
      guards_(std::move(guards)),
      weak_(std::move(weak)),
      assemble_(std::move(assemble)) {}

Variant::Variant(const std::filesystem::path& path, nb::handle progress)
    : gpu_(compiled_under_.device),
      program_(load(path, progress)),
      weak_(program_.signature().results.size()),
      assemble_(nb::borrow(reinterpret_cast<PyObject*>(&PyList_Type))) {}

void Variant::save(const std::filesystem::path& path, const SaveOptions& options) const {
  const ReleasedGil released;
  program_.save(path, options);
}

bool Variant::suits(const Settings& wanted) const { return compiled_under_ == wanted.compile; }

std::optional<Call> Variant::match(nb::handle arguments) const {
  std::optional<Call> call(std::in_place);
  const std::size_t passed = check_guards(guards_, program_.signature(), arguments, *call);
  const std::optional<int> holder = call->gpu();
  const bool elsewhere = gpu_ != (holder ? holder : compiled_under_.device);
  if (passed < guards_.size() || elsewhere || call->has_duplicates()) call.reset();
  return call;
}

std::size_t Variant::guards_passed(nb::handle arguments) const {
  Call call;
  return check_guards(guards_, program_.signature(), arguments, call);
}

nb::object Variant::run(const Call& call, Stats* stats) const {
  RunOptions options = settings().run;
  options.interrupted = interrupted;
  if (gpu_) options.stream = call.choose_stream();
  call.check_copies(program_.signature());
  call.announce_writes(program_.signature());
  const Entered entered(call.held);
  std::vector<Result> results = without_gil([&] {
    return program_.run({call.arrays, call.scalars}, options, stats);
  });
  call.write_back(program_.signature());

  const auto wrap = [&](std::size_t i) {
    const Scalar* scalar = std::get_if<Scalar>(&results[i]);
    return scalar != nullptr ? to_python(*scalar, weak_[i])
                             : call.wrap(std::get<Array>(std::move(results[i])));
  };
  if (assemble_.is_none()) return wrap(0);
  nb::list leaves;
  for (std::size_t i = 0; i < results.size(); ++i) leaves.append(wrap(i));
  return assemble_(leaves);
}

std::optional<std::int64_t> Variant::memory_needed(const Call& call) const {
  return program_.memory_needed({call.arrays, call.scalars});
}

int Variant::traverse(visitproc visit, void* arg) const {
  for (const Guard& guard : guards_) {
    Py_VISIT(guard.key.ptr());
    Py_VISIT(guard.expected.ptr());
    Py_VISIT(guard.source.exporter.ptr());
    Py_VISIT(guard.source.stream.ptr());
    Py_VISIT(guard.source.on_write.ptr());
  }
  Py_VISIT(assemble_.ptr());
  return 0;
}

}  // namespace tilestitch::python
