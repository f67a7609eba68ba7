#include "program/real_form.h"

#include <algorithm>

namespace tilestitch {

bool has_complex(const Signature& signature) {
  const auto is = [](const auto& item) { return is_complex(item.dtype); };
  return std::ranges::any_of(signature.arrays, is) || std::ranges::any_of(signature.scalars, is) ||
         std::ranges::any_of(signature.results, is);
}

ArrayParameter real_form(ArrayParameter parameter) {
  if (!is_complex(parameter.dtype)) return parameter;
  parameter.dtype = part_of(parameter.dtype);
  if (!parameter.layout.dense)
    parameter.layout.unit_axis = static_cast<int>(parameter.shape.size());
  parameter.shape.emplace_back(2);
  return parameter;
}

Signature real_form(const Signature& signature) {
  Signature real{.sites = signature.sites};
  for (const ArrayParameter& array : signature.arrays) real.arrays.push_back(real_form(array));
  for (const auto& [name, dtype] : signature.scalars) {
    real.scalars.insert(real.scalars.end(), is_complex(dtype) ? 2 : 1, {name, part_of(dtype)});
  }
  for (const auto& [dtype, rank] : signature.results) {
    real.results.push_back({part_of(dtype), rank});
    if (is_complex(dtype) && rank) real.results.back().rank = *rank + 1;
    if (is_complex(dtype) && !rank) real.results.push_back({part_of(dtype)});
  }
  return real;
}

RealArguments::RealArguments(const Arguments& given)
    : arrays_(given.arrays.begin(), given.arrays.end()) {
  for (ArrayRef& array : arrays_) {
    if (!is_complex(array.dtype)) continue;
    array.dtype = part_of(array.dtype);
    for (int axis = 0; axis < array.rank; ++axis) array.strides[axis] *= 2;
    array.shape.at(array.rank) = 2;
    array.strides.at(array.rank++) = 1;
  }
  for (const Scalar& scalar : given.scalars) {
    scalars_.push_back({part_of(scalar.dtype), {scalar.integer}});
    if (is_complex(scalar.dtype))
      scalars_.push_back({part_of(scalar.dtype), {.real = scalar.imag}});
  }
}

std::vector<Result> complex_results(const Signature& signature, std::vector<Result> parts) {
  std::vector<Result> results;
  auto next = parts.begin();
  for (const auto& [dtype, rank] : signature.results) {
    Result& result = results.emplace_back(std::move(*next++));
    if (!is_complex(dtype)) continue;
    if (auto* array = std::get_if<Array>(&result)) {
      array->dtype = dtype;
      --array->rank;
      for (int axis = 0; axis < array->rank; ++axis) array->strides[axis] /= 2;
    } else {
      result =
          Scalar::of_complex(std::get<Scalar>(result).real, std::get<Scalar>(*next++).real, dtype);
    }
  }
  return results;
}

}  // namespace tilestitch
