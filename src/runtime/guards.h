// The argument elements that a control program read. A recording is valid while they are the same.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>
#include <vector>

#include "tilestitch/array.h"

namespace tilestitch::runtime {

/// Copies 1, 2, 4 or 8 bytes without a library call.
inline void copy_element(void* to, const void* from, int bytes) {
  switch (bytes) {
    case 1: std::memcpy(to, from, 1); break;
    case 2: std::memcpy(to, from, 2); break;
    case 4: std::memcpy(to, from, 4); break;
    default: std::memcpy(to, from, 8);
  }
}

inline std::uint64_t element_bits(const void* element, int bytes) {
  std::uint64_t bits = 0;
  copy_element(&bits, element, bytes);
  return bits;
}

struct Guard {
  int argument;
  int bytes;
  std::ptrdiff_t byte_offset;
  std::uint64_t bits;

  /// The arguments must have the shapes and strides that they had when the guard was made.
  bool holds(const Arguments& arguments) const {
    const auto* data = static_cast<const std::byte*>(arguments.arrays[argument].data);
    return element_bits(data + byte_offset, bytes) == bits;
  }
};

class GuardLog {
 public:
  static constexpr std::size_t kMostGuards = 1 << 17;

  void clear() { guards_.clear(); }
  /// A launch that reads more is not replayed.
  bool complete() const { return guards_.size() < kMostGuards; }
  std::span<const Guard> guards() const { return guards_; }

  /// Loops read the same few elements again and again, so recent ones are left out.
  void add(int argument, const std::byte* data, std::ptrdiff_t byte_offset, int bytes) {
    const auto address = reinterpret_cast<std::uintptr_t>(data + byte_offset);
    std::uint32_t& recent = recent_[address * 0x9E3779B97F4A7C15 >> (64 - kRecentBits)];
    if (recent < guards_.size() && guards_[recent].byte_offset == byte_offset &&
        guards_[recent].argument == argument) {
      return;
    }
    if (!complete()) return;
    recent = static_cast<std::uint32_t>(guards_.size());
    guards_.push_back({argument, bytes, byte_offset, element_bits(data + byte_offset, bytes)});
  }

 private:
  static constexpr int kRecentBits = 11;

  std::vector<Guard> guards_;
  std::array<std::uint32_t, 1 << kRecentBits> recent_{};  ///< Positions in `guards_`.
};

}  // namespace tilestitch::runtime
