#include "module.h"

#include <nanobind/stl/filesystem.h>

#include <cerrno>
#include <exception>

#include "numpy.h"
#include "runtime/placement.h"
#include "tileops/library/keeper.h"
#include "tilestitch/errors.h"
#include "tilestitch/options.h"

namespace tilestitch::python {
namespace {

PyObject* exception_type(ErrorKind kind, PyObject* compile_error) {
  switch (kind) {
    case ErrorKind::Compile: return compile_error;
    case ErrorKind::Index: return PyExc_IndexError;
    case ErrorKind::Value: return PyExc_ValueError;
    case ErrorKind::Type: return PyExc_TypeError;
    case ErrorKind::ZeroDivision: return PyExc_ZeroDivisionError;
    case ErrorKind::Overflow: return PyExc_OverflowError;
    case ErrorKind::Memory: return PyExc_MemoryError;
    case ErrorKind::Assertion: return PyExc_AssertionError;
    case ErrorKind::Interrupt: return PyExc_KeyboardInterrupt;
    case ErrorKind::Timeout: return PyExc_TimeoutError;
    case ErrorKind::Runtime: return PyExc_RuntimeError;
    case ErrorKind::Key: return PyExc_KeyError;
    case ErrorKind::LinAlg: return nb::module_::import_("numpy.linalg").attr("LinAlgError").ptr();
  }
  return PyExc_RuntimeError;
}

void translate(const std::exception_ptr& thrown, void* compile_error) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Error& error) {
    // If a signal handler raised while the work ran, its exception stands.
    if (PyErr_Occurred() != nullptr) return;
    // Unlike PyErr_SetString, this takes text that is not UTF-8, such as a compiler's.
    PyErr_Format(exception_type(error.kind(), static_cast<PyObject*>(compile_error)), "%s",
                 error.what());
  } catch (const std::filesystem::filesystem_error& error) {
    errno = error.code().value();
    PyErr_SetFromErrnoWithFilename(PyExc_OSError, error.path1().c_str());
  }
}

void bind_errors(nb::module_& module) {
  PyObject* compile_error = PyErr_NewExceptionWithDoc(
      "tilestitch.CompileError",
      "The function cannot be compiled. The message says what to change.", nullptr, nullptr);
  module.attr("CompileError") = nb::handle(compile_error);
  nb::register_exception_translator(translate, compile_error);

  nb::enum_<ErrorKind>(module, "ErrorKind")
      .value("IndexError", ErrorKind::Index)
      .value("ValueError", ErrorKind::Value)
      .value("TypeError", ErrorKind::Type)
      .value("ZeroDivisionError", ErrorKind::ZeroDivision)
      .value("OverflowError", ErrorKind::Overflow)
      .value("KeyError", ErrorKind::Key)
      .value("LinAlgError", ErrorKind::LinAlg)
      .value("MemoryError", ErrorKind::Memory)
      .value("RuntimeError", ErrorKind::Runtime)
      .value("AssertionError", ErrorKind::Assertion);
}

void bind_keeper(nb::module_& module) {
  module.attr("CONSTANT_ALIGNMENT") = tile::kConstantAlignment;
  nb::class_<tile::Keeper>(module, "Keeper")
      .def("__init__",
           [](tile::Keeper* self, std::uintptr_t address, tile::Index bytes) {
             new (self) tile::Keeper(reinterpret_cast<const void*>(address), bytes);
           })
      .def_prop_ro("kept_bytes", &tile::Keeper::kept_bytes);
  module.def("spread_pages", [](std::uintptr_t address, std::int64_t bytes) {
    runtime::Placement::of_machine().spread(reinterpret_cast<void*>(address), bytes);
  });
}

}  // namespace
}  // namespace tilestitch::python

NB_MODULE(_core, module) {
  namespace python = tilestitch::python;
  // A jitted function that is a module's global is still alive when the interpreter exits.
  nanobind::set_leak_warnings(false);
  module.attr("version") = TILESTITCH_VERSION;
  module.def("cache_dir", tilestitch::default_cache_dir);
  module.def("cache_bytes", tilestitch::default_cache_bytes);
  python::import_numpy();
  python::bind_errors(module);
  python::bind_keeper(module);
  python::bind_values(module);
  python::bind_operations(module);
  python::bind_composites(module);
  python::bind_flow(module);
  python::bind_device_array(module);
  python::bind_calls(module);
  python::bind_result_shapes(module);
}
