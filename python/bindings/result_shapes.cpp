// What a PyTorch operator promises of its results before it runs.
#include "driver/result_shapes.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "driver/contents.h"
#include "module.h"
#include "variant.h"

namespace tilestitch::python {

void bind_result_shapes(nb::module_& module) {
  nb::class_<driver::ResultShape>(module, "ResultShape")
      .def_ro("lengths", &driver::ResultShape::lengths)
      .def_ro("may_be_view", &driver::ResultShape::may_be_view);
  module.def("result_shapes", [](const Variant& variant) {
    return driver::result_shapes(driver::contents_of(variant.program()));
  });
}

}  // namespace tilestitch::python
