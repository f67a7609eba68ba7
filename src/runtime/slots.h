// The variables of the control program, and the reference-counted buffers that they hold.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "program/executable.h"
#include "runtime/hazards.h"
#include "tilestitch/array.h"

namespace tilestitch::runtime {

struct Block;

struct Buffer {
  std::byte* data = nullptr;
  Block* block = nullptr;   ///< Null for an argument.
  std::int64_t number = 0;  ///< Arguments come first, then allocations in program order.
  int references = 0;
  int element_bytes = 0;
  int rank = 0;
  bool is_argument = false;
  bool tracked = false;    ///< Something may write it.
  bool computed = false;   ///< A task emitted so far may have written it.
  TaskId fence = 0;        ///< Finishes after every access to the block's earlier contents.
  std::int64_t bytes = 0;  ///< Its `counted_size`, or more than `kMostBytes`.
  std::array<Index, kMaxRank> shape{};
  std::array<Index, kMaxRank> strides{};
  Hazards hazards;

  std::span<const Index> extents() const { return {shape.data(), static_cast<std::size_t>(rank)}; }
};

/// Keeps its buffer objects from launch to launch, and with them the memory of their tables.
class Slots {
 public:
  void begin(const Executable& executable, const Arguments& arguments);

  int count() const { return static_cast<int>(slots_.size()); }
  /// Null if the slot is empty.
  Buffer* peek(int slot) const { return slots_[slot]; }
  Buffer& operator[](int slot) const {
    if (slots_[slot] == nullptr) throw InternalError("the control program used an empty slot");
    return *slots_[slot];
  }

  /// A new C-ordered buffer with one reference and no memory.
  Buffer& create(int element_bytes, std::span<const Index> shape);

  /// Stores a counted reference, or null. Returns the buffer that this leaves unreferenced, if any,
  /// which stays valid until the next `create`.
  Buffer* replace(int slot, Buffer* buffer);

 private:
  Buffer& blank(int element_bytes, std::span<const Index> shape);

  std::vector<Buffer*> slots_;
  std::vector<std::unique_ptr<Buffer>> buffers_;
  std::size_t used_ = 0;
  std::vector<Buffer*> spare_;
  std::int64_t next_number_ = 0;
};

}  // namespace tilestitch::runtime
