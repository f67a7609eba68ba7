#include "guards.h"

#include <bit>

namespace tilestitch::python {
namespace {

/// Null if there is no such item or attribute.
nb::object read(const Guard& guard, nb::handle parent) {
  PyObject* found = nullptr;
  switch (guard.access) {
    case Guard::Access::Root: return guard.key;
    case Guard::Access::Attribute: found = PyObject_GetAttr(parent.ptr(), guard.key.ptr()); break;
    // Python has no public look-up that leaves descriptors alone.
    case Guard::Access::Declared:
      return nb::borrow(
          _PyType_Lookup(reinterpret_cast<PyTypeObject*>(parent.ptr()), guard.key.ptr()));
    case Guard::Access::Code: return nb::borrow(PyFunction_GetCode(guard.key.ptr()));
    case Guard::Access::Call: found = PyObject_CallOneArg(guard.key.ptr(), parent.ptr()); break;
    case Guard::Access::Item:
      // The direct look-up also keeps a defaultdict from growing.
      found = PyDict_Check(parent.ptr())
                  ? Py_XNewRef(PyDict_GetItemWithError(parent.ptr(), guard.key.ptr()))
                  : PyObject_GetItem(parent.ptr(), guard.key.ptr());
  }
  if (found == nullptr && PyErr_Occurred() != nullptr) {
    if (PyErr_ExceptionMatches(PyExc_Exception) == 0) throw nb::python_error();
    PyErr_Clear();
  }
  return nb::steal(found);
}

bool equals(nb::handle a, nb::handle b);

/// Whether iterating over the object gives the items of the tuple, in order.
bool has_keys(nb::handle object, nb::handle keys) {
  if (nb::len(object) != nb::len(keys)) return false;
  Py_ssize_t position = 0;
  for (const nb::handle key : object) {
    if (!equals(key, PyTuple_GET_ITEM(keys.ptr(), position++))) return false;
  }
  return true;
}

/// Tells {1} from {1.0} and {True}, whatever the order of the members.
std::size_t digest_of_types(nb::handle set) {
  std::size_t digest = 0;
  for (const nb::handle member : set) {
    digest += (static_cast<std::size_t>(nb::hash(member)) * 2 + 1) *
              reinterpret_cast<std::uintptr_t>(member.type().ptr());
  }
  return digest;
}

/// Stricter than `==`: types must match, also those of the parts.
bool equals(nb::handle a, nb::handle b) {
  if (a.is(b)) return true;
  if (!a.type().is(b.type())) return false;
  if (PyTuple_CheckExact(a.ptr())) return has_keys(a, b);
  if (PySlice_Check(a.ptr()) || PyRange_Check(a.ptr())) {
    return equals(a.attr("start"), b.attr("start")) && equals(a.attr("stop"), b.attr("stop")) &&
           equals(a.attr("step"), b.attr("step"));
  }
  if (PyAnySet_Check(a.ptr())) return a.equal(b) && digest_of_types(a) == digest_of_types(b);
  if (!PyLong_Check(a.ptr())) {
    // Compared as bits, 0.0 differs from -0.0 and NaN equals itself.
    const std::optional<Scalar> first = scalar_from(a);
    const std::optional<Scalar> second = scalar_from(b);
    if (first && second) {
      return first->integer == second->integer &&
             std::bit_cast<std::int64_t>(first->imag) == std::bit_cast<std::int64_t>(second->imag);
    }
  }
  return a.equal(b);
}

bool take_array(const Guard& guard, nb::handle object, const Signature& signature, Call& call) {
  if (!call.add_array(object, guard.source)) return false;
  if (guard.parameter + 1 == call.arrays.size()) {
    return fits(signature.arrays[guard.parameter], call.arrays.back());
  }
  const bool same = is_same_array(call.arrays[guard.parameter], call.arrays.back());
  call.drop_last_array();
  return same;
}

bool passes(const Guard& guard, nb::handle object, const Signature& signature, Call& call) {
  if (!object.is_valid()) return guard.test == Guard::Test::Absent;
  const bool has_type = object.type().is(guard.expected);
  switch (guard.test) {
    case Guard::Test::Absent: return false;
    case Guard::Test::Is: return object.is(guard.expected);
    case Guard::Test::Same:
      return call.objects[guard.parent].is(call.objects[guard.parameter]) ==
             guard.expected.is(Py_True);
    case Guard::Test::Equals: return equals(object, guard.expected);
    case Guard::Test::Type: return has_type;
    case Guard::Test::Length: return nb::len(object) == PyLong_AsSize_t(guard.expected.ptr());
    case Guard::Test::Keys: return has_keys(object, guard.expected);
    case Guard::Test::Scalar:
      if (has_type) call.scalars.push_back(scalar_from(object).value());
      return has_type;
    case Guard::Test::Held: call.held.push_back(object); return true;
    case Guard::Test::Array: return has_type && take_array(guard, object, signature, call);
  }
  return false;
}

}  // namespace

std::size_t check_guards(const std::vector<Guard>& guards, const Signature& signature,
                         nb::handle arguments, Call& call) {
  call.objects.reserve(guards.size() + 1);
  call.arrays.reserve(signature.arrays.size() + 1);
  call.scalars.reserve(signature.scalars.size());
  call.objects.push_back(nb::borrow(arguments));
  for (std::size_t i = 0; i < guards.size(); ++i) {
    call.objects.push_back(read(guards[i], call.objects[guards[i].parent]));
    if (!passes(guards[i], call.objects.back(), signature, call)) return i;
  }
  return guards.size();
}

}  // namespace tilestitch::python
