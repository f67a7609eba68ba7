// `tilestitch.cuda.Array`: memory on a GPU, for callers who have no library of their own for it.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

#include <optional>

#include "tilestitch/array.h"

namespace tilestitch::python {

/// Nothing that Tilestitch started is still at work on it. `owner` is always set.
struct DeviceArray : Array {
  nanobind::object base = nanobind::none();  ///< See `Call::wrap`.
};

nanobind::dlpack::dtype dlpack_dtype(DType dtype);

}  // namespace tilestitch::python
