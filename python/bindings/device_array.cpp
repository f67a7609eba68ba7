#include "device_array.h"

#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <string>
#include <vector>

#include "cuda/staging.h"
#include "module.h"
#include "numpy.h"
#include "tilestitch/errors.h"

namespace tilestitch::python {
namespace {

using namespace nb::literals;

/// Runs `work` on the device's default stream.
template <class Work>
Array on_gpu(int ordinal, Work work) {
  const nb::gil_scoped_release released;
  cuda::Gpu& gpu = cuda::Gpu::at(ordinal);
  const cuda::Gpu::Context context(gpu);
  return work(gpu.stream(nullptr));
}

DeviceArray upload(nb::handle ndarray, int ordinal) {
  ArrayRef source;
  if (!is_ndarray(ndarray) || !describe_ndarray(ndarray, source)) {
    throw Error(ErrorKind::Type, "a GPU takes an array of real numbers with at most 16 axes");
  }
  source.writable = true;
  return {on_gpu(ordinal, [&](cuda::Stream& stream) { return cuda::to_device(source, stream); })};
}

nb::object download(const DeviceArray& array) {
  return to_ndarray(
      on_gpu(*array.gpu, [&](cuda::Stream& stream) { return cuda::to_host(array, stream); }));
}

nb::tuple shape_of(const DeviceArray& array) {
  return nb::tuple(nb::cast(std::vector(array.shape.begin(), array.shape.begin() + array.rank)));
}

template <class... ReadOnly>
nb::object exporter_of(nb::handle self) {
  const auto& array = nb::cast<const DeviceArray&>(self);
  const std::vector<std::size_t> shape(array.shape.begin(), array.shape.begin() + array.rank);
  return nb::cast(nb::ndarray<nb::array_api, ReadOnly...>(
      array.data, shape.size(), shape.data(), self, array.strides.data(), dlpack_dtype(array.dtype),
      nb::device::cuda::value, *array.gpu));
}

nb::object export_dlpack(nb::handle self, const nb::kwargs& options) {
  const auto& array = nb::cast<const DeviceArray&>(self);
  const nb::object stream = options.get("stream", nb::none());
  // With -1, the consumer sees to the order itself.
  if (const auto user = stream.is_none() ? 0 : nb::cast<std::intptr_t>(stream); user != -1) {
    cuda::Stream::lend(array.owner, reinterpret_cast<void*>(user));
  }
  return (array.writable ? exporter_of<>(self) : exporter_of<nb::ro>(self))
      .attr("__dlpack__")(**options);
}

}  // namespace

nb::dlpack::dtype dlpack_dtype(DType dtype) {
  using Code = nb::dlpack::dtype_code;
  const Code code = dtype == DType::Bool       ? Code::Bool
                    : dtype == DType::BFloat16 ? Code::Bfloat
                    : is_complex(dtype)        ? Code::Complex
                    : is_float(dtype)          ? Code::Float
                    : is_signed(dtype)         ? Code::Int
                                               : Code::UInt;
  return {static_cast<std::uint8_t>(code), static_cast<std::uint8_t>(8 * size_of(dtype)), 1};
}

void bind_device_array(nb::module_& module) {
  using Self = const DeviceArray&;
  nb::class_<DeviceArray>(module, "DeviceArray",
                          "An array on a GPU. Other libraries take it through DLPack.")
      .def_prop_ro("shape", shape_of)
      .def_prop_ro("dtype", [](Self self) { return self.dtype; })
      .def_prop_ro("device", [](Self self) { return "cuda:" + std::to_string(*self.gpu); })
      .def("numpy", download, "A copy on the host.",
           nb::sig("def numpy(self) -> numpy.typing.NDArray[typing.Any]"))
      .def_ro("_base", &DeviceArray::base)
      .def_prop_ro("_is_plain",
                   [](Self self) {
                     const auto strides = std::span(self.strides).first(self.rank);
                     return self.writable &&
                            std::ranges::none_of(strides, [](auto step) { return step < 0; });
                   })
      .def("__dlpack__", export_dlpack,
           nb::sig("def __dlpack__(self, **options: object) -> object"))
      .def("__dlpack_device__",
           [](Self self) { return std::pair(nb::device::cuda::value, *self.gpu); })
      .def(
          "__array__",
          [](Self, const nb::args&, const nb::kwargs&) {
            throw Error(ErrorKind::Type,
                        "the array is on a GPU; its .numpy() is a copy on the host");
          },
          nb::sig("def __array__(self, *args: object, **kwargs: object) -> typing.NoReturn"))
      .def("__repr__", [](nb::handle self) {
        return nb::str("<{} array of shape {} on {}>")
            .format(self.attr("dtype"), self.attr("shape"), self.attr("device"));
      });
  module.def("upload", upload, "array"_a, "gpu"_a);
  module.def("open_gpu", [](int ordinal) { cuda::Gpu::at(ordinal); });
}

}  // namespace tilestitch::python
