// Control programs and kernels written as C++ lambdas, so that the runtime is tested on its own.
#pragma once

#include <gtest/gtest.h>

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "runtime/launch.h"
#include "runtime/task.h"

namespace tilestitch::runtime::test {

/// The type of every array in these tests.
using Element = std::int64_t;
using Ranges = std::vector<Range>;

/// A cost at which workers are woken and windows are published as soon as they can be.
inline constexpr Index kCostly = 1 << 20;
/// The errors of a test program: an `IndexError` "bad <value>".
inline constexpr Index kBadIndex = 0;

struct Tile {
  Index number;
  const Word* parameters;
  void* const* buffers;
  abi::Context* context;

  Index parameter(int i) const { return parameters[i + 1].integer; }
  Element* buffer(int i) const { return static_cast<Element*>(buffers[i]); }
  Index scalar(int i) const { return context->scalars[i + 1].integer; }
  bool cancelled() const { return context->cancelled(context); }
  void fail(Index value) const { context->fail(context, kBadIndex, &value); }
};

struct Use {
  int rank;
  bool write;
};
constexpr Use reads(int rank = 1) { return {rank, false}; }
constexpr Use writes(int rank = 1) { return {rank, true}; }

/// Has one buffer for each use, and four integer parameters.
class Kernel {
 public:
  using Footprint = std::function<Ranges(const Tile&)>;
  using Body = std::function<void(const Tile&)>;

  Kernel(const std::vector<Use>& uses, Footprint footprint, Body body = nullptr);
  /// Touches no buffer.
  explicit Kernel(Body body) : Kernel({}, nullptr, std::move(body)) {}
  Kernel(const Kernel&) = delete;
  Kernel& operator=(const Kernel&) = delete;

  const abi::Kernel& abi() const { return abi_; }

 private:
  std::vector<abi::Access> accesses_;
  Footprint footprint_;
  Body body_;
  abi::Kernel abi_;
};

/// Tile `t` accesses element `t` of its one buffer.
Ranges own_element(const Tile& tile);
/// Accesses the range given by the first two parameters.
Ranges given_range(const Tile& tile);

/// The control program's services. One that reports the end of the launch leaves the script.
class Script {
 public:
  struct Stopped {};

  explicit Script(abi::Control* control) : control_(control) {}

  Index scalar(int i) const { return control_->scalars[i + 1].integer; }
  Index extent(int slot, int axis = 0) const { return control_->shape(control_, slot)[axis]; }
  void allocate(int slot, const std::vector<Index>& shape) const;
  void release(int slot) const { control_->release(control_, slot); }
  void rebind(const std::vector<int>& targets, const std::vector<int>& sources) const;
  void emit(const Kernel& kernel, Index tiles, const std::vector<int>& slots = {},
            const std::vector<Index>& parameters = {}, Index cost = kCostly) const;
  Element read(int slot, const std::vector<Index>& index) const;
  void proceed() const { require(control_->proceed(control_)); }
  [[noreturn]] void fail(Index value) const;
  void return_vector(int result, int slot, Index offset, Index length, Index stride = 1) const;
  abi::Control* control() const { return control_; }

 private:
  static void require(bool going) {
    if (!going) throw Stopped();
  }

  abi::Control* control_;
};

using ControlBody = std::function<void(const Script&)>;

struct Vector {
  explicit Vector(Index length, Element value = 0) : values(length, value), shape{length} {}
  Vector(const std::vector<Index>& shape, Element value);
  operator ArrayRef() { return ArrayRef::dense(values.data(), DType::Int64, shape); }

  std::vector<Element> values;
  std::vector<Index> shape;
};

inline RunOptions with_threads(int threads) { return {.threads = threads}; }

/// Nothing runs before control waits, so the counts in `Stats` do not depend on timing.
inline RunOptions serial() { return {.threads = 1, .window = 1 << 20}; }
inline RunOptions verified() { return {.threads = 2, .verify = true}; }

struct Declarations {
  int arrays = 0;
  std::vector<int> steering_scalars = {};
  std::vector<ResultType> results = {};
  bool arrays_written = true;
};

class TestProgram {
 public:
  static constexpr int kSlots = 16;

  TestProgram(const Declarations& declarations, ControlBody body);

  Stats run(const std::vector<ArrayRef>& arrays, const RunOptions& options,
            const std::vector<Index>& scalars = {}, std::vector<Result>* results = nullptr) const;
  /// The message of the error that `run` throws, which must be of this kind.
  std::string error(ErrorKind kind, const std::vector<ArrayRef>& arrays, const RunOptions& options,
                    const std::vector<Index>& scalars = {}) const;
  std::optional<std::int64_t> memory_needed(const std::vector<ArrayRef>& arrays) const;

  /// The oracle: runs each tile as it is emitted, with no part of the runtime.
  void run_sequentially(const std::vector<ArrayRef>& arrays) const;

 private:
  std::vector<Scalar> with_body(const std::vector<Index>& scalars) const;

  ControlBody body_;
  mutable Runner runner_;
};

/// Waits for something that another thread will do. Fails the test instead of hanging it.
void await(const std::function<bool()>& condition);

}  // namespace tilestitch::runtime::test
