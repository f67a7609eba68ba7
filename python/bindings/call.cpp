#include "call.h"

#include <algorithm>
#include <memory>
#include <string>

#include "cuda/gpu.h"
#include "device_array.h"
#include "tilestitch/errors.h"

namespace tilestitch::python {
namespace {

bool is_dense(const ArrayRef& array) {
  std::int64_t stride = 1;
  for (int axis = array.rank - 1; axis >= 0; --axis) {
    if (array.shape[axis] > 1 && array.strides[axis] != stride) return is_empty(array);
    stride *= array.shape[axis];
  }
  return true;
}

std::optional<DType> dtype_from_dlpack(nb::dlpack::dtype given) {
  for (int i = 0; i < kDTypeCount; ++i) {
    if (const auto dtype = static_cast<DType>(i); dlpack_dtype(dtype) == given) return dtype;
  }
  return std::nullopt;
}

}  // namespace

bool is_empty(const ArrayRef& array) {
  return std::ranges::count(std::span(array.shape).first(array.rank), 0) > 0;
}

Layout layout_of(const ArrayRef& array) {
  Layout layout{.dense = is_dense(array)};
  for (int axis = 0; axis < array.rank && !layout.dense; ++axis) {
    if (array.shape[axis] > 1 && array.strides[axis] == 1) layout.unit_axis = axis;
  }
  return layout;
}

bool fits(const ArrayParameter& parameter, const ArrayRef& array) {
  if (array.dtype != parameter.dtype || std::ssize(parameter.shape) != array.rank) return false;
  for (int axis = 0; axis < array.rank; ++axis) {
    if (parameter.shape[axis].value_or(array.shape[axis]) != array.shape[axis]) return false;
  }
  if (parameter.layout.dense) return is_dense(array);
  const std::optional<int> unit = parameter.layout.unit_axis;
  return !unit || array.shape[*unit] <= 1 || array.strides[*unit] == 1;
}

bool is_same_array(const ArrayRef& a, const ArrayRef& b) {
  if (a.data != b.data || a.dtype != b.dtype || a.rank != b.rank || a.writable != b.writable) {
    return false;
  }
  for (int axis = 0; axis < a.rank; ++axis) {
    if (a.shape[axis] != b.shape[axis]) return false;
    if (a.shape[axis] > 1 && a.strides[axis] != b.strides[axis]) return false;
  }
  return true;
}

bool Call::add_array(nb::handle object, const ArraySource& source) {
  if (origins_.empty()) origins_.reserve(arrays.capacity());
  origins_.push_back({.object = object});
  arrays.emplace_back();
  if (!is_ndarray(object)) {
    if (!nb::isinstance<DeviceArray>(object)) return import_dlpack(object, source);
    arrays.back() = *nb::inst_ptr<DeviceArray>(object);
    return true;
  }
  if (!describe_ndarray(object, arrays.back())) return false;
  if (!is_aligned(object)) use_aligned_copy(nb::borrow(object));
  return true;
}

void Call::drop_last_array() {
  if (!counted_.empty() && counted_.back().array + 1 == arrays.size()) {
    const auto same = [&](const ArrayRef& array) { return is_same_array(array, arrays.back()); };
    counted_.back().array = std::ranges::find_if(arrays, same) - arrays.begin();
    if (counted_.back().array + 1 == arrays.size()) counted_.pop_back();
  }
  arrays.pop_back();
  origins_.pop_back();
}

bool Call::import_dlpack(nb::handle object, const ArraySource& source) {
  Origin& origin = origins_.back();
  ArrayRef& array = arrays.back();
  origin.returnable = !source.exporter.is_none();
  const nb::object exported = origin.returnable ? source.exporter(object) : nb::borrow(object);
  nb::ndarray<> writable;
  array.writable = source.writable && nb::try_cast(exported, writable, /*convert=*/false);
  if (array.writable) {
    origin.imported = nb::ndarray<nb::ro>(writable);
  } else if (!nb::try_cast(exported, origin.imported, /*convert=*/false)) {
    return false;
  }
  const nb::ndarray<nb::ro>& tensor = origin.imported;
  const std::optional<DType> dtype = dtype_from_dlpack(tensor.dtype());
  if (!dtype || tensor.ndim() > kMaxRank) return false;
  if (const int device = tensor.device_type();
      device == nb::device::cuda::value || device == nb::device::cuda_managed::value) {
    array.gpu = tensor.device_id();
    const auto same = [&](nb::handle other) { return other.is(source.stream); };
    if (std::ranges::none_of(streams_, same)) streams_.push_back(source.stream);
  } else if (device != nb::device::cpu::value && device != nb::device::cuda_host::value) {
    return false;
  }
  array.data = const_cast<void*>(tensor.data());
  array.dtype = *dtype;
  array.rank = static_cast<int>(tensor.ndim());
  for (int axis = 0; axis < array.rank; ++axis) {
    array.shape[axis] = static_cast<std::int64_t>(tensor.shape(axis));
    array.strides[axis] = tensor.stride(axis);
  }
  if (!array.gpu && reinterpret_cast<std::uintptr_t>(array.data) % size_of(part_of(*dtype)) != 0) {
    use_aligned_copy(to_ndarray(array, object));
  }
  if (!source.on_write.is_none()) counted_.push_back({arrays.size() - 1, object, source.on_write});
  return true;
}

void Call::use_aligned_copy(nb::object ndarray) {
  Origin& origin = origins_.back();
  // The same array passed twice must get one copy.
  const auto first = std::ranges::find_if(
      origins_, [&](const Origin& other) { return other.object.is(origin.object); });
  origin.copy = &*first == &origin ? ndarray.attr("copy")() : first->copy;
  origin.misaligned = std::move(ndarray);
  const bool writable = arrays.back().writable;
  describe_ndarray(origin.copy, arrays.back());
  arrays.back().writable = writable;
}

bool Call::has_duplicates() const {
  if (arrays.size() < 2) return false;
  std::vector<std::pair<const void*, const ArrayRef*>> by_address;
  by_address.reserve(arrays.size());
  for (const ArrayRef& array : arrays) by_address.emplace_back(array.data, &array);
  std::ranges::sort(by_address);
  for (auto a = by_address.begin(); a != by_address.end(); ++a) {
    for (auto b = a + 1; b != by_address.end() && b->first == a->first; ++b) {
      if (is_same_array(*a->second, *b->second) && !is_empty(*a->second)) return true;
    }
  }
  return false;
}

std::optional<int> Call::gpu() const {
  for (const ArrayRef& array : arrays) {
    if (array.gpu) return array.gpu;
  }
  return std::nullopt;
}

void* Call::choose_stream() const {
  void* chosen = nullptr;
  for (const nb::object& current : streams_) {
    const auto number = current.is_none() ? 0 : nb::cast<std::uintptr_t>(current(*gpu()));
    void* const stream = reinterpret_cast<void*>(number);
    if (&current == streams_.data()) chosen = stream;
    if (stream == chosen) continue;
    const nb::gil_scoped_release released;
    cuda::Gpu& device = cuda::Gpu::at(*gpu());
    const cuda::Gpu::Context context(device);
    device.stream(stream).synchronize();
  }
  return chosen;
}

nb::object Call::as_ndarray(std::size_t argument) const {
  const Origin& origin = origins_[argument];
  return origin.copy.is_valid() ? origin.misaligned : to_ndarray(arrays[argument], origin.object);
}

nb::object Call::counted_object(std::size_t argument) const {
  const auto found = std::ranges::find(counted_, argument, &Counted::array);
  return found != counted_.end() ? nb::borrow(found->object) : nb::none();
}

void Call::check_copies(const Signature& signature) const {
  for (std::size_t a = 0; a < arrays.size(); ++a) {
    for (std::size_t b = 0; origins_[a].copy.is_valid() && b < arrays.size(); ++b) {
      if (a == b || arrays[b].gpu || !(signature.arrays[a].written || signature.arrays[b].written))
        continue;
      const nb::object shares_memory = nb::module_::import_("numpy").attr("shares_memory");
      if (nb::bool_(shares_memory(as_ndarray(a), as_ndarray(b)))) {
        throw Error(ErrorKind::Value, signature.arrays[a].name + " is misaligned and overlaps " +
                                          signature.arrays[b].name +
                                          ", and one of them is written; pass a copy");
      }
    }
  }
}

void Call::announce_writes(const Signature& signature) const {
  for (const Counted& counted : counted_) {
    if (signature.arrays[counted.array].written) counted.on_write(counted.object);
  }
}

void Call::write_back(const Signature& signature) const {
  for (std::size_t i = 0; i < arrays.size(); ++i) {
    if (origins_[i].copy.is_valid() && signature.arrays[i].written && arrays[i].writable) {
      origins_[i].misaligned[nb::ellipsis()] = origins_[i].copy;
    }
  }
}

nb::object Call::wrap(Array&& result) const {
  // As in NumPy, a broadcast view is read-only.
  for (int axis = 0; axis < result.rank && !is_empty(result); ++axis) {
    if (result.shape[axis] > 1 && result.strides[axis] == 0) result.writable = false;
  }
  if (!result.argument) {
    return result.gpu ? nb::cast(DeviceArray{std::move(result)}) : to_ndarray(std::move(result));
  }
  const Origin& origin = origins_[*result.argument];
  const ArrayRef& argument = arrays[*result.argument];
  result.writable = result.writable && argument.writable;
  if (origin.returnable && is_same_array(result, argument)) return nb::borrow(origin.object);
  using Import = nb::ndarray<nb::ro>;
  const nb::object viewed = counted_object(*result.argument);
  const auto base_with = [&](const nb::object& owner) {
    return viewed.is_none() ? owner : nb::make_tuple(viewed, owner);
  };
  if (result.gpu) {
    result.owner = origin.imported.is_valid() ? std::make_shared<Import>(origin.imported)
                                              : nb::inst_ptr<DeviceArray>(origin.object)->owner;
    return nb::cast(DeviceArray{std::move(result), base_with(nb::none())});
  }
  if (origin.copy.is_valid()) {
    if (!nb::bool_(origin.misaligned.attr("flags").attr("c_contiguous"))) {
      return to_ndarray(result, origin.copy);
    }
    ArrayRef original;
    describe_ndarray(origin.misaligned, original);
    const auto offset =
        static_cast<std::byte*>(result.data) - static_cast<std::byte*>(argument.data);
    result.data = static_cast<std::byte*>(original.data) + offset;
    return to_ndarray(result, base_with(origin.misaligned));
  }
  // Memory from DLPack is good for as long as its import lives, whatever becomes of the exporter.
  if (!origin.imported.is_valid()) return to_ndarray(result, origin.object);
  const nb::capsule base(new Import(origin.imported),
                         [](void* held) noexcept { delete static_cast<Import*>(held); });
  return to_ndarray(result, base_with(base));
}

}  // namespace tilestitch::python
