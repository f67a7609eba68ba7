// Moves what one call needs between the host and a GPU.
#pragma once

#include <cstddef>
#include <map>
#include <span>
#include <vector>

#include "cuda/gpu.h"
#include "tilestitch/array.h"
#include "tilestitch/signature.h"

namespace tilestitch::cuda {

/// Control gets a copy of an array up to this size that steers it, and fetches pages of any other.
inline constexpr std::size_t kMostSteeringBytes = 1 << 20;

/// Copies on the device of some arguments of the host's that never change, by position.
using Resident = std::map<int, Array>;

class Staging {
 public:
  /// Sends the scalars and the host's arrays to the device. If the control program may read arrays
  /// that are there, as `steering` says, it waits for the stream to get them.
  Staging(const Signature& signature, const Arguments& given, std::span<const int> steering,
          const Resident& resident, Stream& stream);

  const Arguments& on_device() const { return device_view_; }
  /// Arrays that the host cannot read have no data.
  const Arguments& readable() const { return host_view_; }
  const void* scalars() const { return bundle_.get(); }

  /// Copies what the program wrote back to the host's arrays.
  void write_back() const;
  /// Makes results of arrays that are all on the device. Scalars come to the host, and so does all
  /// the rest if no argument was on the device.
  void deliver(std::vector<Result>& results) const;

 private:
  void send();
  void copy_for_control(int argument);
  void bring_to_host(std::vector<Result>& results) const;

  const Signature& signature_;
  const Arguments& given_;
  Stream& stream_;
  std::vector<ArrayRef> device_arrays_, host_arrays_;
  Arguments device_view_, host_view_;
  runtime::Memory bundle_;  ///< The scalars, and then the small arrays.
  std::vector<runtime::Memory> held_;
};

/// A copy on a device of an array of the host's, with the same strides.
Array to_device(const ArrayRef& array, Stream& stream);
/// The other way. Both have finished when they return.
Array to_host(const ArrayRef& array, const Stream& stream);

}  // namespace tilestitch::cuda
