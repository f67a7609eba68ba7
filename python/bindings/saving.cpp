// Saving, loading and describing programs. A loaded one has no guards: Python gathers its
// arguments.
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "driver/result_shapes.h"
#include "module.h"
#include "program/saved_program.h"
#include "variant.h"

namespace tilestitch::python {
namespace {

using namespace nb::literals;
using Path = std::filesystem::path;
using SourcedArray = std::pair<nb::object, ArraySource>;

void add_array(Call& call, const SourcedArray& array, const ArrayParameter& parameter) {
  call.objects.push_back(array.first);
  if (call.add_array(array.first, array.second)) return;
  throw Error(ErrorKind::Type, "argument " + parameter.name + " must be an array of " +
                                   std::string(name_of(parameter.dtype)));
}

Call gather(const Variant& variant, const std::vector<SourcedArray>& arrays,
            const std::vector<nb::object>& scalars) {
  Call call;
  for (const SourcedArray& array : arrays) {
    add_array(call, array, variant.program().signature().arrays.at(call.arrays.size()));
  }
  for (const nb::object& scalar : scalars) call.scalars.push_back(scalar_from(scalar).value());
  return call;
}

void save(const Variant& variant, const Path& path, const Metadata& metadata,
          const std::map<int, SourcedArray>& constants) {
  SaveOptions options{metadata};
  Call held;
  for (const auto& [position, array] : constants) {
    add_array(held, array, variant.program().signature().arrays.at(position));
    options.constants[position] = held.arrays.back();
  }
  variant.save(path, options);
}

void bind_signature(nb::module_& module) {
  nb::class_<ArrayParameter>(module, "ArrayParameter")
      .def_ro("name", &ArrayParameter::name)
      .def_ro("dtype", &ArrayParameter::dtype)
      .def_ro("shape", &ArrayParameter::shape)
      .def_prop_ro("dense", [](const ArrayParameter& self) { return self.layout.dense; })
      .def_prop_ro("unit_axis", [](const ArrayParameter& self) { return self.layout.unit_axis; })
      .def_ro("packing", &ArrayParameter::packing)
      .def_ro("written", &ArrayParameter::written);
  nb::class_<ScalarParameter>(module, "ScalarParameter")
      .def_ro("name", &ScalarParameter::name)
      .def_ro("dtype", &ScalarParameter::dtype);
  nb::class_<ResultType>(module, "ResultType")
      .def_ro("dtype", &ResultType::dtype)
      .def_ro("rank", &ResultType::rank);
  nb::class_<Signature>(module, "Signature")
      .def_ro("arrays", &Signature::arrays)
      .def_ro("scalars", &Signature::scalars)
      .def_ro("results", &Signature::results);
  module.def("result_shapes",
             [](const Built& built) { return driver::result_shapes(built.function); });
}

void bind_file(nb::module_& module) {
  nb::class_<NativeCode>(module, "NativeCode")
      .def_ro("machine", &NativeCode::machine)
      .def_ro("features", &NativeCode::features)
      .def_prop_ro("size", [](const NativeCode& self) { return self.library.size(); })
      .def("obstacle", obstacle_to);
  nb::class_<SavedProgram>(module, "SavedProgram")
      .def_ro("release", &SavedProgram::release)
      .def_ro("name", &SavedProgram::name)
      .def_ro("grain", &SavedProgram::grain)
      .def_ro("signature", &SavedProgram::signature)
      .def_ro("metadata", &SavedProgram::metadata)
      .def_ro("explanation", &SavedProgram::explanation)
      .def_ro("code", &SavedProgram::code)
      .def_prop_ro("device_code",
                   [](const SavedProgram& self) {
                     const auto& code = self.device_code;
                     return code ? std::optional(std::pair(code->device, code->cubin.size()))
                                 : std::nullopt;
                   })
      .def_prop_ro("ir_size", [](const SavedProgram& self) { return self.ir.size(); })
      .def_prop_ro("constant_sizes", [](const SavedProgram& self) {
        std::map<int, std::size_t> sizes;
        for (const Constant& constant : self.constants) {
          sizes[constant.parameter] = constant.bytes().size();
        }
        return sizes;
      });
  module.def("read_program", read_program);
}

}  // namespace

void bind_saving(nb::module_& module, nb::class_<Variant>& variant) {
  bind_signature(module);
  bind_file(module);
  using Arrays = const std::vector<SourcedArray>&;
  using Scalars = const std::vector<nb::object>&;
  variant.def(nb::init<const Path&, nb::handle>(), "path"_a, "progress"_a.none())
      .def("_signature", [](const Variant& self) { return self.program().signature(); })
      .def("_metadata", [](const Variant& self) { return self.program().metadata(); })
      .def("_explain", [](const Variant& self) { return self.program().explain(); })
      .def("_guards", [](const Variant& self) { return self.guards(); })
      .def("_weak", &Variant::weak)
      .def("_assemble", &Variant::assemble)
      .def("_save", save)
      .def("_run_gathered",
           [](const Variant& self, Arrays arrays, Scalars scalars) {
             return self.run(gather(self, arrays, scalars), nullptr);
           })
      .def("_memory_needed_gathered", [](const Variant& self, Arrays arrays, Scalars scalars) {
        return self.memory_needed(gather(self, arrays, scalars));
      });
}

}  // namespace tilestitch::python
