// The interface between generated code and the runtime. Generated code embeds this file, so it
// includes nothing.
#pragma once

namespace tilestitch::tile {
struct Library;
}

namespace tilestitch::abi {

using Index = __INT64_TYPE__;

/// One scalar, held as `tilestitch::Scalar` holds it.
union Word {
  Index integer;
  double real;
};

/// Half-open. The stitcher clamps it to the buffer, and ignores a box with an empty axis.
struct Range {
  Index begin;
  Index end;
};

/// An end beyond any axis.
inline constexpr Index kWholeAxis = Index{1} << 62;

/// Loops ask whether to stop after about so many scalar iterations.
inline constexpr Index kPollBudget = 65536;

/// `Stop` follows a call of `fail`, or any service that reported that the launch is over.
enum class Status : int { Ok, Stop };

/// What a worker lends to the kernel that it runs.
struct Context {
  const Word* scalars;           ///< The call's scalar arguments.
  const tile::Library* library;  ///< Matmul and sorting, built for this processor.
  void* workspace;               ///< `tile::kWorkspaceBytes` for the library, aligned to 64.
  /// Private memory aligned to 64, valid until the task ends or asks for the same `site` again.
  /// Sites are small numbers. Null: out of memory, and the error is already recorded.
  void* (*scratch)(Context*, int site, Index bytes);
  /// Records an error at this task's place in program order.
  void (*fail)(Context*, Index error, const Index* values);
  /// Whether this task should give up. Kernels call it about every 100 microseconds.
  bool (*cancelled)(Context*);
};

/// Runs one tile. `buffers` holds the address of element zero of each bound slot.
using KernelFunction = Status (*)(Index tile, const Word* parameters, void* const* buffers,
                                  Context* context);

/// Writes one box for each access, one after another; a box has a range for each axis of its
/// buffer. It is a pure function, and never faults.
using FootprintFunction = void (*)(Index tile, const Word* parameters, Range* boxes);

/// A write is a may-write, and may also read its box. Buffers that nothing writes are not listed.
struct Access {
  int buffer;  ///< Position in the kernel's `buffers`.
  int rank;
  bool write;
};

struct Kernel {
  KernelFunction run;
  FootprintFunction footprint;
  int parameter_count;
  int buffer_count;
  int access_count;
  const Access* accesses;
};

/// Tiles 0 to `tiles - 1` of one kernel, in that program order. Tiles may conflict with each other.
struct Grid {
  const Kernel* kernel;
  int origin;   ///< Position in `Executable::origins`.
  Index tiles;  ///< May be 0.
  Index cost;   ///< Estimated element operations of one tile.
  const Word* parameters;
  const int* slots;  ///< The slot bound to each of the kernel's buffers.
};

/// What the launch lends to the control program. Array argument `i` starts in slot `i`. The runtime
/// copies whatever a pointer argument points to. A service that returns false has ended the launch.
struct Control {
  const Word* scalars;

  /// The shape and strides of the buffer in a slot.
  const Index* (*shape)(Control*, int slot);
  const Index* (*strides)(Control*, int slot);
  /// Puts a new C-ordered buffer with undefined contents in a slot. Extents are not negative, but
  /// their product may overflow.
  bool (*allocate)(Control*, int slot, int origin, int element_bytes, int rank, const Index* shape);
  /// Empties a slot, which may be empty already. The end of the launch empties every slot.
  void (*release)(Control*, int slot);
  /// Simultaneously makes each target hold the buffer of its source.
  void (*rebind)(Control*, int count, const int* targets, const int* sources);
  bool (*emit)(Control*, const Grid* grid);
  /// Copies one element to `out`, once its writer has finished. Out of range, it gives zero bytes.
  bool (*read)(Control*, int slot, const Index* index, void* out);
  /// Records an error after all tasks emitted so far.
  void (*fail)(Control*, Index error, const Index* values);
  /// Called now and then by loops that may run long without calling another service.
  bool (*proceed)(Control*);
  /// Sets a result to a view of a slot's buffer. The offset and strides count elements from element
  /// zero; an empty view's offset is meaningless. Where the signature says that the result is a
  /// scalar, the view has rank 0 and its element is read after all tasks have finished.
  void (*return_view)(Control*, int result, int slot, Index offset, int rank, const Index* shape,
                      const Index* strides);
  void (*return_scalar)(Control*, int result, Word value);
};

/// Deterministic: what it does depends only on what the services return and on the scalars listed
/// in `Executable::steering_scalars`. It holds no resource, so it may return at any point.
using ControlFunction = Status (*)(Control* control);

/// The name under which generated code exports its `ControlFunction`.
inline constexpr const char* kEntryPoint = "tilestitch_control";

}  // namespace tilestitch::abi
