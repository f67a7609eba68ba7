#include "cuda/staging.h"

#include <algorithm>
#include <cstring>
#include <map>

#include "program/overlap.h"
#include "runtime/results.h"
#include "tilestitch/errors.h"

namespace tilestitch::cuda {
namespace {

/// Smaller arrays travel together, since each copy costs microseconds.
constexpr std::size_t kMostBundledBytes = 64 << 10;

/// The memory from an array's lowest element to its highest.
std::span<std::byte> span_of(const ArrayRef& array) {
  auto* data = static_cast<std::byte*>(array.data);
  if (is_empty(array)) return {data, 0};
  const Extent extent = extent_of(array);
  return {data - (reinterpret_cast<std::uintptr_t>(data) - extent.begin),
          static_cast<std::size_t>(extent.end - extent.begin)};
}

/// Where `data` is, in a copy at `to` of the memory at `from`.
void* moved(const void* data, const void* from, void* to) {
  return static_cast<std::byte*>(to) +
         (static_cast<const std::byte*>(data) - static_cast<const std::byte*>(from));
}

runtime::Memory host_memory(std::size_t bytes) {
  if (runtime::Memory memory = runtime::acquire_memory(static_cast<std::int64_t>(bytes)))
    return memory;
  throw Error(ErrorKind::Memory,
              "the host has no room for " + std::to_string(bytes) + " bytes from the GPU");
}

/// Leaves alone the gaps between elements, which may be another array's.
void copy_elements(const ArrayRef& array, std::byte* to, const std::byte* from, int axis = 0) {
  const std::int64_t size = size_of(array.dtype);
  if (axis == array.rank || (axis == array.rank - 1 && array.strides[axis] == 1)) {
    std::memcpy(to, from, size * (axis == array.rank ? 1 : array.shape[axis]));
    return;
  }
  for (std::int64_t i = 0, step = array.strides[axis] * size; i < array.shape[axis]; ++i) {
    copy_elements(array, to + i * step, from + i * step, axis + 1);
  }
}

}  // namespace

Array to_device(const ArrayRef& array, Stream& stream) {
  const std::span<std::byte> span = span_of(array);
  Array copy{array, stream.allocate(std::ssize(span), "an array")};
  copy.data = moved(array.data, span.data(), copy.owner.get());
  copy.gpu = stream.gpu().ordinal;
  stream.upload(copy.owner.get(), span.data(), span.size());
  stream.synchronize();
  return copy;
}

Array to_host(const ArrayRef& array, const Stream& stream) {
  const std::span<std::byte> span = span_of(array);
  Array copy{array, host_memory(span.size())};
  copy.data = moved(array.data, span.data(), copy.owner.get());
  copy.gpu.reset();
  stream.download(copy.owner.get(), span.data(), span.size());
  stream.synchronize();
  return copy;
}

Staging::Staging(const Signature& signature, const Arguments& given, std::span<const int> steering,
                 const Resident& resident, Stream& stream)
    : signature_(signature),
      given_(given),
      stream_(stream),
      device_arrays_(given.arrays.begin(), given.arrays.end()),
      host_arrays_(device_arrays_),
      device_view_{device_arrays_, given.scalars},
      host_view_{host_arrays_, given.scalars} {
  for (ArrayRef& array : host_arrays_) array.data = nullptr;
  bool waits = false;
  for (const int argument : steering) {
    const ArrayRef& array = given.arrays[argument];
    if (span_of(array).size() > kMostSteeringBytes) continue;
    host_arrays_[argument].data = array.data;
    if (array.gpu) copy_for_control(argument);
    waits |= array.gpu.has_value();
  }
  if (waits) stream.synchronize();
  for (const auto& [argument, copy] : resident) device_arrays_[argument] = copy;
  send();
}

void Staging::copy_for_control(int argument) {
  ArrayRef& array = host_arrays_[argument];
  const std::span<std::byte> span = span_of(array);
  std::byte* copy = held_.emplace_back(host_memory(span.size())).get();
  stream_.download(copy, span.data(), span.size());
  array.data = moved(array.data, span.data(), copy);
}

void Staging::send() {
  std::vector<std::byte> bundle;
  const auto add = [&](const void* data, std::size_t bytes) {
    const auto* first = static_cast<const std::byte*>(data);
    bundle.insert(bundle.end(), first, first + bytes);
  };
  for (const Scalar& scalar : given_.scalars) add(&scalar.integer, sizeof scalar.integer);
  std::vector<std::pair<ArrayRef*, std::size_t>> bundled;
  for (ArrayRef& array : device_arrays_) {
    if (array.gpu) continue;
    const std::span<std::byte> span = span_of(array);
    if (span.size() > kMostBundledBytes) {
      std::byte* copy = held_.emplace_back(stream_.allocate(std::ssize(span), "an argument")).get();
      stream_.upload(copy, span.data(), span.size());
      array.data = moved(array.data, span.data(), copy);
    } else {
      bundle.resize(bundle.size() + (-bundle.size() % runtime::kAlignment));
      bundled.emplace_back(&array, bundle.size());
      add(span.data(), span.size());
    }
  }
  bundle_ = stream_.allocate(std::ssize(bundle), "arguments");
  for (const auto& [array, offset] : bundled) {
    array->data = moved(array->data, span_of(*array).data(), bundle_.get() + offset);
  }
  stream_.upload(bundle_.get(), bundle.data(), bundle.size());
}

void Staging::write_back() const {
  for (std::size_t i = 0; i < given_.arrays.size(); ++i) {
    const ArrayRef& array = given_.arrays[i];
    if (array.gpu || !signature_.arrays[i].written || is_empty(array)) continue;
    const Array copy = to_host(device_arrays_[i], stream_);
    copy_elements(array, static_cast<std::byte*>(array.data), static_cast<std::byte*>(copy.data));
  }
}

void Staging::deliver(std::vector<Result>& results) const {
  for (std::size_t i = 0; i < results.size(); ++i) {
    auto* array = std::get_if<Array>(&results[i]);
    if (array == nullptr) continue;
    if (!signature_.results[i].rank) {
      results[i] = runtime::load_scalar(to_host(*array, stream_).data, array->dtype);
    } else if (const std::optional<int> argument = array->argument) {
      const ArrayRef& original = given_.arrays[*argument];
      array->data = moved(array->data, device_arrays_[*argument].data, original.data);
      array->gpu = original.gpu;
    } else {
      array->gpu = stream_.gpu().ordinal;
    }
  }
  if (std::ranges::none_of(given_.arrays, [](const ArrayRef& a) { return a.gpu.has_value(); })) {
    bring_to_host(results);
  }
}

/// Views of one block stay views of one block.
void Staging::bring_to_host(std::vector<Result>& results) const {
  std::map<std::shared_ptr<void>, std::vector<Array*>> views;
  for (Result& result : results) {
    auto* array = std::get_if<Array>(&result);
    if (array != nullptr && array->gpu) views[array->owner].push_back(array);
  }
  for (const auto& [block, arrays] : views) {
    auto* const first = static_cast<std::byte*>(block.get());
    std::size_t bytes = 0;
    for (const Array* array : arrays) {
      const std::span<std::byte> span = span_of(*array);
      bytes = std::max(bytes, span.data() - first + span.size());
    }
    const std::shared_ptr<void> copy = host_memory(bytes);
    stream_.download(copy.get(), first, bytes);
    stream_.synchronize();
    for (Array* array : arrays) {
      array->data = moved(array->data, first, copy.get());
      array->owner = copy;
      array->gpu.reset();
    }
  }
}

}  // namespace tilestitch::cuda
