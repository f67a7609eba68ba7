// The parts of the extension module `tilestitch._core`.
#pragma once

#include <nanobind/nanobind.h>

namespace tilestitch::python {

class Variant;

void bind_values(nanobind::module_& module);
void bind_operations(nanobind::module_& module);
void bind_composites(nanobind::module_& module);
void bind_flow(nanobind::module_& module);
void bind_device_array(nanobind::module_& module);
void bind_calls(nanobind::module_& module);
void bind_result_shapes(nanobind::module_& module);
void bind_saving(nanobind::module_& module, nanobind::class_<Variant>& variant);

}  // namespace tilestitch::python
