// The path of a warm call: bind the arguments, find the variant whose guards pass, and run it.
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <exception>
#include <string>

#include "builder/front_end.h"
#include "module.h"
#include "tilestitch/errors.h"
#include "variant.h"

namespace tilestitch::python {
namespace {

using namespace nb::literals;
using Variants = nb::typed<nb::list, Variant>;

/// The base of a jitted function. Its Python subclass compiles, in `_add_variant(arguments)`,
/// and learns of each call that raises, in `_recover(args, kwargs, error)`. That gives None, or a
/// tuple of the result if the call has been made good.
class Dispatcher {
 public:
  /// `bind` takes the function's arguments, and returns them as a tuple in declared order. If it
  /// has only positional parameters, `positional` is their number. `defaults_from` is None, or the
  /// Python function whose defaults `bind` must keep up with.
  Dispatcher(nb::callable bind, std::optional<Py_ssize_t> positional, nb::object defaults_from)
      : bind_(std::move(bind)), positional_(positional), defaults_from_(std::move(defaults_from)) {}

  /// The arguments as a tuple, in declared order. `kwargs` may be null.
  nb::object bound(nb::handle args, nb::handle kwargs) const {
    if (!kwargs.is_valid() && PyTuple_GET_SIZE(args.ptr()) == positional_) return nb::borrow(args);
    if (!defaults_from_.is_none()) {
      follow(PyFunction_GetDefaults, PyFunction_SetDefaults);
      follow(PyFunction_GetKwDefaults, PyFunction_SetKwDefaults);
    }
    nb::object arguments = nb::steal(PyObject_Call(bind_.ptr(), args.ptr(), kwargs.ptr()));
    if (!arguments.is_valid()) throw nb::python_error();
    return arguments;
  }

  Variants variants;  ///< Replaced whole and never changed, so that a search needs no lock.

  nb::object call(nb::handle self, nb::handle args, nb::handle kwargs) const {
    const nb::object arguments = bound(args, kwargs);
    std::optional<Found> found = find(arguments);
    while (!found) {
      self.attr("_add_variant")(arguments);
      found = find(arguments);
    }
    const nb::object stats = stats_object();
    return nb::inst_ptr<Variant>(found->variant)->run(found->call, nb::inst_ptr<Stats>(stats));
  }

  struct Found {
    nb::object variant;
    Call call;
  };

  std::optional<Found> find(nb::handle arguments) const {
    const Variants candidates = variants;
    for (const nb::handle candidate : candidates) {
      const Variant& variant = *nb::inst_ptr<Variant>(candidate);
      if (!variant.suits(settings())) continue;
      if (auto call = variant.match(arguments)) {
        return Found{nb::borrow(candidate), std::move(*call)};
      }
    }
    return std::nullopt;
  }

  /// The `Stats` of the calling thread.
  nb::object stats_object() const {
    const std::uint64_t thread = PyThreadState_GetID(PyThreadState_Get());
    if (thread == last_thread_) return last_stats_;
    nb::object stats = nb::getattr(per_thread_, stats_name_, nb::handle());
    if (!stats.is_valid()) nb::setattr(per_thread_, stats_name_, stats = nb::cast(Stats{}));
    last_stats_ = stats;
    last_thread_ = thread;
    return stats;
  }

  int traverse(visitproc visit, void* arg) const {
    Py_VISIT(bind_.ptr());
    Py_VISIT(defaults_from_.ptr());
    Py_VISIT(variants.ptr());
    return 0;
  }

 private:
  void follow(PyObject* (*get)(PyObject*), int (*set)(PyObject*, PyObject*)) const {
    PyObject* const defaults = get(defaults_from_.ptr());
    if (defaults != get(bind_.ptr())) set(bind_.ptr(), defaults != nullptr ? defaults : Py_None);
  }

  nb::callable bind_;
  std::optional<Py_ssize_t> positional_;
  nb::object defaults_from_;
  nb::object per_thread_ = nb::module_::import_("threading").attr("local")();
  nb::object stats_name_ = nb::steal(PyUnicode_InternFromString("stats"));
  // The last thread's entry of `per_thread_`, whose look-up would be a twentieth of a short call.
  mutable std::optional<std::uint64_t> last_thread_;
  mutable nb::object last_stats_;
};

template <class T>
int traverse(PyObject* self, visitproc visit, void* arg) {
  Py_VISIT(Py_TYPE(self));
  return nb::inst_ready(self) ? nb::inst_ptr<T>(self)->traverse(visit, arg) : 0;
}

/// Python's call slot. A bound `__call__` would cost a look-up, a tuple and a dict for each call.
PyObject* call_dispatcher(PyObject* self, PyObject* args, PyObject* kwargs) {
  try {
    return nb::cast<const Dispatcher&>(nb::handle(self)).call(self, args, kwargs).release().ptr();
  } catch (const std::exception&) {
    // Only what a bound function throws is translated into a Python exception.
    const auto rethrow = [thrown = std::current_exception()] { std::rethrow_exception(thrown); };
    if (PyErr_Occurred() == nullptr) PyObject_CallNoArgs(nb::cpp_function(rethrow).ptr());
  }
  nb::python_error error;
  const nb::object recovered = nb::steal(PyObject_CallMethod(
      self, "_recover", "OOO", args, kwargs ? kwargs : Py_None, error.value().ptr()));
  if (!recovered.is_valid()) return nullptr;
  if (!recovered.is_none()) return PySequence_GetItem(recovered.ptr(), 0);
  error.restore();
  return nullptr;
}

const PyType_Slot kVariantSlots[] = {{Py_tp_traverse, reinterpret_cast<void*>(traverse<Variant>)},
                                     {}};
const PyType_Slot kDispatcherSlots[] = {
    {Py_tp_traverse, reinterpret_cast<void*>(traverse<Dispatcher>)},
    {Py_tp_call, reinterpret_cast<void*>(call_dispatcher)},
    {}};

Call matched(const Variant& variant, nb::handle arguments) {
  std::optional<Call> call = variant.match(arguments);
  if (!call) {
    throw Error(ErrorKind::Type,
                "these arguments, or the function's globals, differ from those that the program "
                "was compiled for");
  }
  return std::move(*call);
}

/// The number of the parameter, and the array's dtype, shape and layout.
using Description = std::tuple<std::size_t, DType, std::vector<std::int64_t>, Layout>;

/// Adds an array unless the same one is there already. Gives nothing if it is unsupported.
std::optional<Description> add_distinct(Call& call, nb::handle object, const ArraySource& source) {
  call.objects.push_back(nb::borrow(object));
  if (!call.add_array(object, source)) return std::nullopt;
  const ArrayRef array = call.arrays.back();
  const std::size_t last = call.arrays.size() - 1;
  std::size_t parameter = is_empty(array) ? last : 0;
  while (!is_same_array(call.arrays[parameter], array)) ++parameter;
  if (parameter != last) call.drop_last_array();
  return Description{parameter, array.dtype,
                     std::vector(array.shape.begin(), array.shape.begin() + array.rank),
                     layout_of(array)};
}

void bind_settings(nb::module_& module) {
  nb::class_<RunOptions>(module, "RunOptions")
      .def_rw("threads", &RunOptions::threads)
      .def_rw("window", &RunOptions::window)
      .def_rw("memory_limit", &RunOptions::memory_limit)
      .def_rw("replay", &RunOptions::replay)
      .def_rw("verify", &RunOptions::verify)
      .def_rw("pin", &RunOptions::pin)
      .def_rw("barriers", &RunOptions::barriers)
      .def_rw("reuse_memory", &RunOptions::reuse_memory)
      .def_rw("persistent", &RunOptions::persistent)
      .def_rw("watchdog", &RunOptions::watchdog);
  nb::class_<CompileSettings>(module, "CompileSettings")
      .def_rw("grain", &CompileSettings::grain)
      .def_rw("interpret", &CompileSettings::interpret)
      .def_rw("fuse", &CompileSettings::fuse)
      .def_rw("keep_edits", &CompileSettings::keep_edits)
      .def_rw("dump_dir", &CompileSettings::dump_dir)
      .def_rw("stop_after", &CompileSettings::stop_after)
      .def_rw("device", &CompileSettings::device);
  nb::class_<Settings>(module, "Settings")
      .def_rw("compile", &Settings::compile)
      .def_rw("run", &Settings::run)
      .def("begin_trace",
           [](Settings& self) {
             self.trace = std::make_shared<Trace>();
             self.run.trace = self.trace.get();
           })
      .def("save_trace", [](const Settings& self, const std::filesystem::path& path,
                            const nb::callable& source_text) {
        self.trace->save(path, [&](const std::string& place) {
          return nb::cast<std::string>(source_text(place));
        });
      });
  module.def("get_settings", [] { return settings(); });
  module.def("set_settings", [](const Settings& wanted) { settings() = wanted; });

  nb::class_<Stats>(module, "Stats")
      .def_ro("tasks", &Stats::tasks)
      .def_ro("edges", &Stats::edges)
      .def_ro("joins", &Stats::joins)
      .def_ro("reuse_edges", &Stats::reuse_edges)
      .def_ro("windows", &Stats::windows)
      .def_ro("peak_bytes", &Stats::peak_bytes)
      .def_ro("replayed_tasks", &Stats::replayed_tasks)
      .def_ro("critical_path", &Stats::critical_path);
}

void bind_guards(nb::module_& module) {
  nb::enum_<Guard::Access>(module, "Access")
      .value("Root", Guard::Access::Root)
      .value("Item", Guard::Access::Item)
      .value("Attribute", Guard::Access::Attribute)
      .value("Declared", Guard::Access::Declared)
      .value("Code", Guard::Access::Code)
      .value("Call", Guard::Access::Call);
  nb::enum_<Guard::Test>(module, "Test")
      .value("Absent", Guard::Test::Absent)
      .value("Is", Guard::Test::Is)
      .value("Same", Guard::Test::Same)
      .value("Equals", Guard::Test::Equals)
      .value("Type", Guard::Test::Type)
      .value("Length", Guard::Test::Length)
      .value("Keys", Guard::Test::Keys)
      .value("Scalar", Guard::Test::Scalar)
      .value("Held", Guard::Test::Held)
      .value("Array", Guard::Test::Array);
  nb::class_<ArraySource>(module, "ArraySource")
      .def(nb::init<nb::object, bool, nb::object, nb::object>(), "exporter"_a.none(), "writable"_a,
           "stream"_a.none() = nb::none(), "on_write"_a.none() = nb::none());
  nb::class_<Guard>(module, "Guard")
      .def(nb::init<std::size_t, Guard::Access, nb::object, Guard::Test, nb::object, std::size_t,
                    ArraySource>(),
           "parent"_a, "access"_a, "key"_a.none(), "test"_a, "expected"_a.none(), "parameter"_a,
           "source"_a)
      .def_ro("parent", &Guard::parent)
      .def_ro("access", &Guard::access)
      .def_ro("key", &Guard::key)
      .def_ro("test", &Guard::test)
      .def_ro("expected", &Guard::expected)
      .def_ro("parameter", &Guard::parameter);
  nb::class_<Call>(module, "Arrays", "The distinct arrays of a function that is being compiled.")
      .def(nb::init<>())
      .def("add", add_distinct)
      .def("gpu", &Call::gpu);
  module.def("identical", builder::identical);
  module.def("is_of_lengths", builder::is_of_lengths);
}

}  // namespace

void bind_calls(nb::module_& module) {
  bind_settings(module);
  bind_guards(module);
  nb::class_<Variant> variant(module, "Variant", nb::type_slots(kVariantSlots));
  bind_saving(module, variant);
  variant
      .def(nb::init<const Built&, std::vector<Guard>, std::vector<bool>, nb::object,
                    const std::string&, std::optional<int>, nb::handle>(),
           "function"_a, "guards"_a, "weak"_a, "assemble"_a.none(), "name"_a, "gpu"_a.none(),
           "progress"_a.none())
      .def("_guards_passed", &Variant::guards_passed)
      .def("_run", [](const Variant& self,
                      nb::handle arguments) { return self.run(matched(self, arguments), nullptr); })
      .def("_memory_needed", [](const Variant& self, nb::handle arguments) {
        return self.memory_needed(matched(self, arguments));
      });
  nb::class_<Dispatcher>(module, "Dispatcher", nb::type_slots(kDispatcherSlots))
      .def(nb::init<nb::callable, std::optional<Py_ssize_t>, nb::object>(), "bind"_a,
           "positional"_a.none(), "defaults_from"_a.none())
      .def("_bound", &Dispatcher::bound)
      .def_rw("_variants", &Dispatcher::variants)
      .def("_last_stats",
           [](const Dispatcher& self) { return nb::cast<Stats>(self.stats_object()); })
      .def("_find", [](const Dispatcher& self, nb::handle arguments) {
        const auto found = self.find(arguments);
        return found ? found->variant : nb::none();
      });
}

}  // namespace tilestitch::python
