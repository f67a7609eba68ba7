// The extension module `tilestitch._mpi`, behind `tilestitch.dist`. `_core` translates its errors.
#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <array>

#include "dist/session.h"
#include "mpi/turns.h"
#include "os/process.h"
#include "tilestitch/group.h"

namespace tilestitch::python {
namespace {

namespace nb = nanobind;
using namespace nb::literals;
using dist::Group;
using dist::Seconds;
using WithoutGil = nb::call_guard<nb::gil_scoped_release>;

/// Runs Python's signal handlers. What one raises stays pending until the wait has stopped.
bool has_signal_raised() {
  if (!os::is_main_thread()) return false;
  const nb::gil_scoped_acquire gil;
  return PyErr_Occurred() != nullptr || PyErr_CheckSignals() < 0;
}

/// Of the lines of the user's frames on this thread.
std::uint32_t hash_stack() {
  const nb::gil_scoped_acquire gil;
  const nb::error_scope pending;
  std::uint32_t hash = 0;
  nb::object frame = nb::borrow(reinterpret_cast<PyObject*>(PyEval_GetFrame()));
  while (frame.is_valid()) {
    auto* const raw = reinterpret_cast<PyFrameObject*>(frame.ptr());
    const nb::object module = nb::steal(PyFrame_GetGlobals(raw)).attr("get")("__name__");
    if (std::string name; !nb::try_cast(module, name) || !name.starts_with("tilestitch.")) {
      hash = (hash ^ PyFrame_GetLineNumber(raw)) * 0x01000193;  // FNV-1a's step.
    }
    frame = nb::steal(reinterpret_cast<PyObject*>(PyFrame_GetBack(raw)));
  }
  return hash;
}

/// Once all ranks are about to do `what`, calls `collective` with the group's communicator.
nb::object run_plain(const Group& group, const std::string& what, const nb::callable& collective) {
  dist::Channel& channel = group.channel();
  nb::object result;
  const nb::gil_scoped_release released;
  if (!channel.is_closed()) dist::check_thread_level();
  // MPI's collectives would hang on a rank that is absent, or that does something else.
  dist::agree(channel, what, has_signal_raised);
  channel.window().in_turn([&] {
    const nb::gil_scoped_acquire gil;
    result = collective(channel.window().communicator());
  });
  return result;
}

DType dtype_named(const std::string& name) {
  for (int i = 0; i <= static_cast<int>(DType::Float64); ++i) {
    if (name_of(static_cast<DType>(i)) == name) return static_cast<DType>(i);
  }
  throw Error(ErrorKind::Type, "the dtype " + name + " is not supported");
}

/// The bytes of a new symmetric array.
auto zeros(Group& group, const std::string& dtype, const std::vector<std::int64_t>& shape) {
  const Array array = [&] {
    const nb::gil_scoped_release released;
    return group.zeros(dtype_named(dtype), shape);
  }();
  std::size_t bytes = size_of(array.dtype);
  for (const std::int64_t length : shape) bytes *= length;
  using Owner = std::shared_ptr<void>;
  const nb::capsule base(new Owner(array.owner),
                         [](void* owner) noexcept { delete static_cast<Owner*>(owner); });
  return nb::ndarray<nb::numpy, std::uint8_t>(array.data, {bytes}, base);
}

void report_error(const std::vector<Group*>& groups, const std::string& kind,
                  const std::string& message) {
  constexpr std::array<std::string_view, 10> kNames{
      "CompileError",  "IndexError",  "ValueError",     "TypeError",         "ZeroDivisionError",
      "OverflowError", "MemoryError", "AssertionError", "KeyboardInterrupt", "TimeoutError"};
  static_assert(kNames.size() == static_cast<std::size_t>(ErrorKind::Runtime));
  const auto known = static_cast<ErrorKind>(std::ranges::find(kNames, kind) - kNames.begin());
  std::vector<dist::Channel*> channels;
  channels.reserve(groups.size());
  for (const Group* group : groups) channels.push_back(&group->channel());
  dist::report(std::move(channels),
               {known, known == ErrorKind::Runtime ? kind + ": " + message : message},
               has_signal_raised);
}

std::string library_version() {
  std::array<char, MPI_MAX_LIBRARY_VERSION_STRING> text{};
  int length = 0;
  MPI_Get_library_version(text.data(), &length);
  return text.data();
}

void bind_group(nb::module_& module) {
  nb::class_<Group>(module, "Group")
      .def(
          "__init__",
          [](Group* self, MPI_Fint communicator, std::int64_t window_bytes, double timeout,
             std::optional<int> ranks_per_node) {
            new (self) Group(MPI_Comm_f2c(communicator),
                             {window_bytes, Seconds(timeout), ranks_per_node, has_signal_raised});
            self->channel().hash_stack = hash_stack;
          },
          "communicator"_a, "window_bytes"_a, "timeout"_a, "ranks_per_node"_a.none(), WithoutGil())
      .def_prop_ro("rank", &Group::rank)
      .def_prop_ro("size", &Group::size)
      .def_prop_rw(
          "timeout", [](const Group& self) { return self.channel().timeout.count(); },
          [](Group& self, double timeout) { self.set_timeout(Seconds(timeout)); })
      .def("argument",
           [](const Group& self) {
             return nb::ndarray<nb::numpy, const std::int64_t>(
                 static_cast<const std::int64_t*>(self.argument().data), {abi::kGroupWords},
                 nb::find(self));
           })
      .def("zeros", zeros)
      .def("run_plain", run_plain)
      .def("take_failure", [](const Group& self) { return self.channel().take_failure(); })
      .def("leave", [](const Group& self) { self.channel().leave(); })
      .def("close", &Group::close, WithoutGil());
}

}  // namespace
}  // namespace tilestitch::python

NB_MODULE(_mpi, module) {
  namespace python = tilestitch::python;
  module.def("library_version", python::library_version);
  python::bind_group(module);
  module.def("report", python::report_error, python::WithoutGil());
}
