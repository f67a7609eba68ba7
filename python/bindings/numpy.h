// NumPy's arrays, scalars and dtypes, to and from Tilestitch's. All use of NumPy's C API is here.
#pragma once

#include <nanobind/nanobind.h>

#include <optional>

#include "tilestitch/array.h"

namespace tilestitch::python {

namespace nb = nanobind;

void import_numpy();

/// Nothing, unless the object is a `numpy.dtype` that Tilestitch has.
std::optional<DType> dtype_from(nb::handle object);
nb::handle numpy_dtype(DType dtype);

/// A Python number, or a NumPy scalar of a known dtype. Throws if an int is too large.
std::optional<Scalar> scalar_from(nb::handle object);
/// A Python number if `weak`, else a NumPy scalar.
nb::object to_python(const Scalar& scalar, bool weak);

bool is_ndarray(nb::handle object);
/// False if the dtype is unknown or the rank too high. Strides are exact only if it is aligned.
bool describe_ndarray(nb::handle ndarray, ArrayRef& array);
bool is_aligned(nb::handle ndarray);
/// An ndarray over the same memory, which keeps `base` alive.
nb::object to_ndarray(const ArrayRef& array, nb::handle base);
/// One that shares in its owner.
nb::object to_ndarray(Array&& array);

}  // namespace tilestitch::python

template <>
struct nanobind::detail::type_caster<tilestitch::DType> {
  NB_TYPE_CASTER(tilestitch::DType, const_name("numpy.dtype[typing.Any]"))

  template <class Flags>
  bool from_python(handle source, Flags /*flags*/, cleanup_list* /*cleanup*/) noexcept {
    const auto dtype = tilestitch::python::dtype_from(source);
    value = dtype.value_or(tilestitch::DType::Bool);
    return dtype.has_value();
  }

  static handle from_cpp(tilestitch::DType dtype, rv_policy /*policy*/,
                         cleanup_list* /*cleanup*/) noexcept {
    return tilestitch::python::numpy_dtype(dtype).inc_ref();
  }
};
