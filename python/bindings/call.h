// The arrays and scalars of one call, gathered from Python objects.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

#include <optional>
#include <vector>

#include "numpy.h"
#include "tilestitch/signature.h"

namespace tilestitch::python {

/// How to get at the memory of one type of array.
struct ArraySource {
  nb::object exporter;   ///< Gives a DLPack capsule. None if the object can be read as it is.
  bool writable = true;  ///< False for a library whose arrays are immutable, but do not say so.
  /// Gives the library's current stream on a GPU. None if its capsules follow the default stream.
  nb::object stream;
  /// Is given each array that a call may write, if the library counts writes as PyTorch does.
  nb::object on_write;
};

bool is_empty(const ArrayRef& array);
Layout layout_of(const ArrayRef& array);
bool fits(const ArrayParameter& parameter, const ArrayRef& array);
/// Whether they are the same elements in the same order.
bool is_same_array(const ArrayRef& a, const ArrayRef& b);

class Call {
 public:
  std::vector<nb::object> objects;  ///< All that the guards have read, kept alive for the run.
  std::vector<ArrayRef> arrays;
  std::vector<Scalar> scalars;
  std::vector<nb::handle> held;  ///< Those of `objects` to enter, such as the lock of a generator.

  /// Adds to `arrays`, unless the dtype or the rank is one that no program has.
  bool add_array(nb::handle object, const ArraySource& source);
  void drop_last_array();
  /// Whether two of `arrays` are the same, and not empty.
  bool has_duplicates() const;

  /// That of the first array that is on one.
  std::optional<int> gpu() const;
  /// The stream of the first library that has arrays on the GPU. It waits for those of the others.
  void* choose_stream() const;

  /// Throws if a misaligned array, which runs as a copy, overlaps one where either is written.
  void check_copies(const Signature& signature) const;
  /// Comes before the run, since one that fails may have written too.
  void announce_writes(const Signature& signature) const;
  /// Copies what the program wrote back to the misaligned arrays.
  void write_back(const Signature& signature) const;

  /// The ndarray or `DeviceArray` for a result, or the argument itself where the result is all of
  /// it. The `base` of a view of a tensor is a tuple that starts with the tensor.
  nb::object wrap(Array&& result) const;

 private:
  struct Origin {
    nb::handle object;
    bool returnable = true;  ///< Results are of its own kind: it is an ndarray or a tensor.
    nb::ndarray<nb::ro> imported;
    nb::object misaligned, copy;
  };
  /// An object whose library counts writes. Several may be the same one of `arrays`.
  struct Counted {
    std::size_t array;
    nb::handle object;
    nb::object on_write;
  };

  bool import_dlpack(nb::handle object, const ArraySource& source);
  void use_aligned_copy(nb::object ndarray);
  nb::object as_ndarray(std::size_t argument) const;
  /// The object of `counted_` for this array, or None.
  nb::object counted_object(std::size_t argument) const;

  std::vector<Origin> origins_;
  std::vector<Counted> counted_;
  std::vector<nb::object> streams_;  ///< The distinct `ArraySource::stream` of arrays on a GPU.
};

}  // namespace tilestitch::python
