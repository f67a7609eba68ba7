#include "numpy.h"

#define NPY_NO_DEPRECATED_API NPY_2_0_API_VERSION
#define NPY_TARGET_VERSION NPY_2_0_API_VERSION
#include <numpy/arrayobject.h>

#include <algorithm>
#include <array>
#include <bit>
#include <string>

#include "tilestitch/errors.h"

namespace tilestitch::python {
namespace {

/// NumPy's descriptor of each DType. Set once at import, and never released.
std::array<PyArray_Descr*, kDTypeCount> descriptors;

PyArray_Descr* descriptor(DType dtype) { return descriptors[static_cast<int>(dtype)]; }
PyArrayObject* as_array(nb::handle ndarray) {
  return reinterpret_cast<PyArrayObject*>(ndarray.ptr());
}

nb::object owned(PyObject* object) {
  if (object == nullptr) throw nb::python_error();
  return nb::steal(object);
}

std::optional<DType> find_dtype(PyArray_Descr* wanted) {
  const auto* found = std::ranges::find(descriptors, wanted);
  if (found == descriptors.end()) {
    // One type may have several descriptors, such as `long long` and `long`.
    found = std::ranges::find_if(
        descriptors, [&](PyArray_Descr* known) { return PyArray_EquivTypes(known, wanted) != 0; });
  }
  if (found == descriptors.end()) return std::nullopt;
  return static_cast<DType>(found - descriptors.begin());
}

Scalar complex_from(nb::handle object, DType dtype) {
  const Py_complex number = PyComplex_AsCComplex(object.ptr());
  return Scalar::of_complex(number.real, number.imag, dtype);
}

std::optional<Scalar> numpy_scalar_from(nb::handle object) {
  const nb::object type = owned(reinterpret_cast<PyObject*>(PyArray_DescrFromScalar(object.ptr())));
  const std::optional<DType> dtype = dtype_from(type);
  if (!dtype) return std::nullopt;
  if (is_complex(*dtype)) return complex_from(object, *dtype);
  if (is_float(*dtype)) return Scalar::of_real(static_cast<double>(nb::float_(object)), *dtype);
  const auto bits = PyLong_AsUnsignedLongLongMask(nb::int_(object).ptr());
  return Scalar::of_integer(static_cast<std::int64_t>(bits), *dtype);
}

}  // namespace

void import_numpy() {
  if (PyArray_ImportNumPyAPI() < 0) throw nb::python_error();
  nb::module_::import_("ml_dtypes");  // Gives NumPy the name "bfloat16".
  const nb::object make_dtype = nb::module_::import_("numpy").attr("dtype");
  for (int i = 0; i < kDTypeCount; ++i) {
    const std::string name(name_of(static_cast<DType>(i)));
    descriptors[i] = reinterpret_cast<PyArray_Descr*>(make_dtype(name.c_str()).release().ptr());
  }
}

std::optional<DType> dtype_from(nb::handle object) {
  if (!PyArray_DescrCheck(object.ptr())) return std::nullopt;
  return find_dtype(reinterpret_cast<PyArray_Descr*>(object.ptr()));
}

nb::handle numpy_dtype(DType dtype) { return reinterpret_cast<PyObject*>(descriptor(dtype)); }

std::optional<Scalar> scalar_from(nb::handle object) {
  PyObject* const pointer = object.ptr();
  if (PyBool_Check(pointer)) return Scalar::of_integer(pointer == Py_True ? 1 : 0, DType::Bool);
  if (PyFloat_Check(pointer)) return Scalar::of_real(PyFloat_AS_DOUBLE(pointer));
  if (PyLong_Check(pointer)) {
    int overflow = 0;
    const std::int64_t value = PyLong_AsLongLongAndOverflow(pointer, &overflow);
    if (overflow == 0) return Scalar::of_integer(value);
    throw Error(ErrorKind::Overflow,
                std::string("the integer ") + nb::str(object).c_str() + " does not fit in 64 bits");
  }
  if (PyComplex_Check(pointer)) return complex_from(object, DType::Complex128);
  return PyArray_IsScalar(pointer, Generic) ? numpy_scalar_from(object) : std::nullopt;
}

nb::object to_python(const Scalar& scalar, bool weak) {
  nb::object number;
  if (scalar.dtype == DType::Bool) {
    number = nb::bool_(scalar.integer != 0);
  } else if (is_float(scalar.dtype)) {
    number = nb::float_(scalar.real);
  } else if (is_complex(scalar.dtype)) {
    number = owned(PyComplex_FromDoubles(scalar.real, scalar.imag));
  } else if (scalar.dtype == DType::UInt64) {
    number = nb::int_(static_cast<std::uint64_t>(scalar.integer));
  } else {
    number = nb::int_(scalar.integer);
  }
  if (weak) return number;

  // The low bytes of an integer are its value in any narrower type; NumPy converts the floats.
  static_assert(std::endian::native == std::endian::little);
  PyArray_Descr* const type = descriptor(scalar.dtype);
  std::array<std::int64_t, 2> bytes{scalar.integer};
  if (is_inexact(scalar.dtype) && PyArray_Pack(type, bytes.data(), number.ptr()) < 0) {
    throw nb::python_error();
  }
  return owned(PyArray_Scalar(bytes.data(), type, nullptr));
}

bool is_ndarray(nb::handle object) { return PyArray_Check(object.ptr()); }

bool describe_ndarray(nb::handle ndarray, ArrayRef& array) {
  PyArrayObject* const source = as_array(ndarray);
  const std::optional<DType> dtype = find_dtype(PyArray_DESCR(source));
  if (!dtype || PyArray_NDIM(source) > kMaxRank) return false;
  array.data = PyArray_DATA(source);
  array.dtype = *dtype;
  array.writable = PyArray_ISWRITEABLE(source);
  array.rank = PyArray_NDIM(source);
  const int shift = std::countr_zero(static_cast<unsigned>(size_of(*dtype)));
  for (int axis = 0; axis < array.rank; ++axis) {
    array.shape[axis] = PyArray_DIM(source, axis);
    array.strides[axis] = PyArray_STRIDE(source, axis) >> shift;
  }
  return true;
}

bool is_aligned(nb::handle ndarray) {
  PyArrayObject* const array = as_array(ndarray);
  // NumPy lets a complex array step by half an element, as a field of a record may.
  for (int axis = 0; PyArray_ISCOMPLEX(array) && axis < PyArray_NDIM(array); ++axis) {
    if (PyArray_STRIDE(array, axis) % PyArray_ITEMSIZE(array) != 0) return false;
  }
  return PyArray_ISALIGNED(array);
}

nb::object to_ndarray(const ArrayRef& array, nb::handle base) {
  std::array<npy_intp, kMaxRank> shape{};
  std::array<npy_intp, kMaxRank> strides{};
  for (int axis = 0; axis < array.rank; ++axis) {
    shape[axis] = array.shape[axis];
    strides[axis] = array.strides[axis] * size_of(array.dtype);
  }
  numpy_dtype(array.dtype).inc_ref();  // The new array steals it.
  nb::object result = owned(PyArray_NewFromDescr(
      &PyArray_Type, descriptor(array.dtype), array.rank, shape.data(), strides.data(), array.data,
      array.writable && array.data != nullptr ? NPY_ARRAY_WRITEABLE : 0, nullptr));
  // An empty array may have no memory, and then NumPy has given it some of its own.
  if (array.data != nullptr && PyArray_SetBaseObject(as_array(result), base.inc_ref().ptr()) < 0) {
    throw nb::python_error();
  }
  return result;
}

nb::object to_ndarray(Array&& array) {
  using Owner = std::shared_ptr<void>;
  const nb::capsule base(new Owner(std::move(array.owner)),
                         [](void* owner) noexcept { delete static_cast<Owner*>(owner); });
  return to_ndarray(array, base);
}

}  // namespace tilestitch::python
