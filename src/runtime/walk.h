// One run of a control program. This class keeps its slots and reads its arguments; a derived class
// decides what allocations, grids and computed values mean.
#pragma once

#include <exception>
#include <vector>

#include "program/executable.h"
#include "runtime/guards.h"
#include "runtime/ranks.h"
#include "runtime/results.h"
#include "runtime/slots.h"

namespace tilestitch::runtime {

/// What a walk works in, kept from launch to launch for its memory.
struct WalkState {
  std::vector<Word> scalars;
  Slots slots;
  std::vector<Returned> returned;
  std::vector<Buffer*> moving;

  void set_scalars(const Arguments& arguments);
};

class Walk : private abi::ExchangeControl {
 public:
  Walk(const Walk&) = delete;
  Walk& operator=(const Walk&) = delete;

 protected:
  /// The scalars of `state` must be set. Without `ranks`, an exchange gives no grids.
  Walk(const Executable& executable, const Arguments& arguments, WalkState& state,
       Ranks* ranks = nullptr);
  ~Walk() = default;

  /// Says whether the control program reached its end. An exception from a hook ends it early and
  /// is thrown from here, because none may pass through generated code.
  bool walk();

  // Each hook that returns false ends the walk.
  virtual bool on_allocate(Buffer& buffer, const Origin& origin) = 0;
  virtual void on_free(Buffer& buffer) = 0;
  /// The grid has tiles.
  virtual bool on_grid(const abi::Grid& grid) = 0;
  /// During `on_grid`.
  const unsigned* sweeps_of_grid() const { return grid_sweeps_; }
  /// Gives a place where the element at that offset in bytes can be read, or null to end the walk.
  virtual const std::byte* on_computed_read(Buffer& buffer, const Index* index, Index offset) = 0;
  virtual void on_error(const Error& error) = 0;
  /// Called regularly, however the control program spends its time.
  virtual bool on_pause() = 0;

  const Executable& executable_;
  const Arguments& arguments_;
  /// The same arguments where control can read them. An array with no data counts as computed.
  const Arguments* readable_ = &arguments_;
  WalkState& state_;
  Ranks* const ranks_;
  GuardLog* guards_ = nullptr;  ///< If set, gets each argument element read.

 private:
  template <auto Method>
  struct Service;

  const Index* shape_of(int slot) { return state_.slots[slot].shape.data(); }
  const Index* strides_of(int slot) { return state_.slots[slot].strides.data(); }
  bool allocate_buffer(int slot, int origin, int element_bytes, int rank, const Index* extents);
  void release_slot(int slot) { store(slot, nullptr); }
  void rebind_slots(int count, const int* targets, const int* sources);
  bool emit_grid(const abi::Grid* grid);
  bool emit_exchange(const abi::Exchange* what);
  bool read_element(int slot, const Index* index, void* out);
  void raise_error(Index error, const Index* values);
  void set_view(int result, int slot, Index offset, int rank, const Index* extents,
                const Index* steps);
  void set_scalar(int result, Word value) { state_.returned[result] = value; }

  void store(int slot, Buffer* buffer);
  bool tick();

  const unsigned* grid_sweeps_ = nullptr;
  std::exception_ptr exception_;
  unsigned calls_ = 0;
};

}  // namespace tilestitch::runtime
