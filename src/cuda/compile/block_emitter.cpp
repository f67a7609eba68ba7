// All threads of the block follow the kernel's control flow together, and each keeps a copy of its
// scalars. They share the points of an array operation, and meet at a barrier wherever one
// statement may touch what another has. A loop of scalars is left to the leader.
#include "cuda/compile/block_emitter.h"

#include "codegen/rows_ahead.h"
#include "cuda/compile/block_nest.h"
#include "cuda/compile/block_operations.h"
#include "cuda/compile/fixed_scratch.h"
#include "cuda/device/protocol.h"

namespace tilestitch::cuda {
namespace {

using namespace codegen;
using namespace ir;

/// The buffers that threads have accessed since their last barrier.
struct Unordered {
  BufferSet read, written;

  bool is_within(const Unordered& other) const {
    return std::ranges::includes(other.read, read, ById()) &&
           std::ranges::includes(other.written, written, ById());
  }
};

bool is_sort(const Stmt& stmt) {
  const auto* compute = stmt.as<Compute>();
  return compute &&
         (compute->kind == Compute::Kind::Sort || compute->kind == Compute::Kind::ArgSort);
}

/// The scratch of rank 0 that only scalar statements write.
BufferSet registers_among(BufferSet scratch, const Block& body) {
  std::erase_if(scratch, [](const Buffer* buffer) { return !buffer->shape.empty(); });
  for_each_stmt(body, [&](const Stmt& stmt) {
    if (stmt.as<Compute>() && !all_axes(stmt).empty())
      scratch.erase(stmt.as<Compute>()->target->buffer);
  });
  return scratch;
}

class BlockPrinter : public KernelPrinter {
 public:
  BlockPrinter(const Launch& launch, i64 shared_bytes, KernelSource& source)
      : KernelPrinter(launch, source, "in_global(shared().resources.scalars)"),
        effects_(Effects::of(launch.body)),
        in_registers_(registers_among(effects_.declared, launch.body)),
        fixed_(launch.body, shared_bytes - gpu::kReservedSharedBytes, in_registers_) {
    std::string spill;
    if (launch.spill) {
      const std::string row = address(launch.spill);
      spill = cat(", ", row, ", ", scalar(launch.spill->buffer->shape[1]));
    }
    line("Scratch ", room_ = new_name("room"), "{", fixed_.bytes(), spill, "};");
    FunctionPrinter::print(launch.body);
  }

 private:
  std::string load(Expr element) override {
    return in_registers_.contains(element->buffer) ? pointer(element->buffer)
                                                   : KernelPrinter::load(element);
  }

  /// It lies in shared memory, and so need hold no register from one operation to the next.
  std::string hold(const std::string& parameter) override { return parameter; }

  std::string stop_condition() const override {
    return alone_ ? "leader_must_stop()" : "must_stop()";
  }

  /// A block has nothing to do while it waits for memory, so its last warp asks for rows early.
  void start_iteration(const For& loop) override {
    if (alone_) return;
    for (const RowAhead& row : rows_ahead(loop)) {
      if (is_scratch(row.buffer)) continue;
      open("if (thread_index() >= kThreads - kWarp)");
      open(cat("if (", scalar(row.wanted), ")"));
      const std::string place = scalars({row.offset, row.length});
      line("prefetch_row(", pointer(row.buffer), " + ", place, ");");
      close();
      close();
    }
  }

  /// A block orders all that it adds before it ends. Whatever follows it, its own next iteration
  /// included, then needs to know only what was unordered before it.
  void print(const Block& block) override {
    const Unordered before = unordered_;
    const std::string outer_room = room_;
    if (std::ranges::any_of(block, [](const Stmt& stmt) { return stmt.as<Allocate>(); })) {
      line("Scratch ", room_ = new_name("room"), " = ", outer_room, ";");
    }
    FunctionPrinter::print(block);
    if (!unordered_.is_within(before)) print_barrier();
    unordered_ = before;
    room_ = outer_room;
  }

  void print(const Stmt& stmt) override {
    if (alone_) return FunctionPrinter::print(stmt);
    if (stmt.as<Exit>()) {
      if (!unordered_.is_within({})) print_barrier();
    } else if (suits_leader(stmt)) {
      return print_for_leader(stmt);
    } else if (blocks_of(stmt).empty()) {
      order_after_conflicts(Effects::of(stmt));
    }
    FunctionPrinter::print(stmt);
  }

  void print_barrier() {
    line("barrier();");
    unordered_ = {};
  }

  /// Only a slot can hold the memory of another buffer, and never that of scratch, but fixed
  /// scratch shares its places.
  bool meets(const Buffer* buffer, const BufferSet& others) const {
    return std::ranges::any_of(others, [&](const Buffer* other) {
      const bool slot =
          buffer->storage == Buffer::Storage::Slot || other->storage == Buffer::Storage::Slot;
      return other == buffer || fixed_.overlap(buffer, other) ||
             (slot && !effects_.declared.contains(buffer) && !effects_.declared.contains(other));
    });
  }

  void order_after_conflicts(Effects effects) {
    std::erase_if(effects.written, [&](const Buffer* b) { return in_registers_.contains(b); });
    std::erase_if(effects.read, [&](const Buffer* b) {
      return in_registers_.contains(b) || !meets(b, effects_.written);
    });
    const auto follows_write = [&](const Buffer* b) { return meets(b, unordered_.written); };
    const auto follows_read = [&](const Buffer* b) { return meets(b, unordered_.read); };
    if (std::ranges::any_of(effects.read, follows_write) ||
        std::ranges::any_of(effects.written, follows_write) ||
        std::ranges::any_of(effects.written, follows_read)) {
      print_barrier();
    }
    unordered_.read.merge(effects.read);
    unordered_.written.merge(effects.written);
  }

  static bool suits_leader(const Stmt& stmt) {
    return (stmt.as<For>() || stmt.as<Loop>()) && !has_array_operation(*blocks_of(stmt)[0]) &&
           Effects::of(stmt).exits.empty();
  }

  void print_for_leader(const Stmt& loop) {
    const Effects effects = Effects::of(loop);
    order_after_conflicts(effects);
    const std::string status = new_name("status");
    open(cat("const Status ", status, " = !is_leader() ? Status::Ok : [&]"));
    line("int budget = kPollBudget;");
    alone_ = true;
    unordered_ = {};
    FunctionPrinter::print(loop);
    alone_ = false;
    line("return Status::Ok;");
    close("();");
    line("if (broadcast(", status, ") == Status::Stop) return Status::Stop;");
    for (const Buffer* buffer : effects.written) {
      if (in_registers_.contains(buffer) && !effects.declared.contains(buffer)) {
        line(pointer(buffer), " = broadcast(", pointer(buffer), ");");
      }
    }
  }

  void print_action(const Stmt& stmt) override {
    if (const auto* allocate = stmt.as<Allocate>()) return print_allocate(allocate->buffer);
    open("");
    if (stmt.as<Check>()) {
      print_check(stmt);
    } else if (const Compute& compute = *stmt.as<Compute>(); all_axes(stmt).empty()) {
      print_scalar_store(compute);
    } else {
      std::string spare;
      if (is_sort(stmt)) {
        line("Scratch spare_room = ", room_, ";");
        spare =
            take("spare_room", "SortEntry", {points_of(*compute.target->pool, all_axes(stmt)) * 2});
      }
      print_block_operation(compute, *this, room_, spare);
    }
    close();
  }

  std::string take(const std::string& room, std::string_view type, const std::vector<Expr>& shape) {
    const std::string lengths = scalars(shape);
    std::string name = new_name("s");
    line("auto* const ", name, " = ", room, ".take<", type, ">(", lengths, ");");
    line("if (!", name, ") return Status::Stop;");
    return name;
  }

  void print_allocate(const Buffer* buffer) {
    if (in_registers_.contains(buffer)) {
      line(register_type(buffer->dtype), " ", scratch_[buffer] = new_name("c"), "{};");
    } else if (const std::optional<i64> depth = fixed_.depth_of(buffer)) {
      scratch_[buffer] = cat("fixed_scratch<", storage_type(buffer->dtype), ">(", *depth, ")");
    } else {
      scratch_[buffer] = take(room_, storage_type(buffer->dtype), buffer->shape);
    }
  }

  void print_scalar_store(const Compute& compute) {
    const Buffer* target = compute.target->buffer;
    const bool everyone = alone_ || in_registers_.contains(target);
    if (!everyone) open("if (is_leader())");
    const bool guarded = compute.kind == Compute::Kind::Scatter;
    if (guarded) open(cat("if (", scalar(compute.operands[1]), ")"));
    const std::string value = scalar(compute.operands[0]);
    if (in_registers_.contains(target)) {
      line(pointer(target), " = ", value, ";");
    } else {
      const std::string place = address(compute.target);
      line("store(", place, ", ", value, ");");
    }
    if (guarded) close();
    if (!everyone) close();
  }

  void print_check(const Stmt& stmt) {
    const Check& check = *stmt.as<Check>();
    if (!check.axes.empty()) {
      const std::string points = scalar(points_of(*check.condition->pool, check.axes));
      open(cat("const i64 failure = first_failure(", points, ", [&](i64 point)"));
      bind_point(check.axes, "point", *this);
      line("return ", scalar(check.condition), ";");
      close(");");
      open(cat("if (failure < ", points, ")"));
      bind_point(check.axes, "failure", *this);
    }
    print_test(check, cat("fail(parameters[0].integer + ", source_.checks.size()));
    if (!check.axes.empty()) close();
    source_.checks.push_back(&stmt);
  }

  const Effects effects_;
  const BufferSet in_registers_;
  const FixedScratch fixed_;
  Unordered unordered_;
  std::string room_;    ///< The `Scratch` of the current scope.
  bool alone_ = false;  ///< The leader runs this code alone.
};

}  // namespace

std::string emit_block_run(const Launch& launch, i64 shared_bytes, KernelSource& source) {
  const BlockPrinter printer(launch, shared_bytes, source);
  std::string pointers;
  for (std::size_t i = 0; i < source.buffers.size(); ++i) {
    const std::string_view type = storage_type(source.buffers[i]->dtype);
    pointers += i < gpu::kStagedWords
                    ? cat("  const StagedBuffer<", type, ", ", i, "> b", i, "{};\n")
                    : cat("  auto* const b", i, " = in_global((", type, "*)buffers[", i, "]);\n");
  }
  return cat(
      "TILESTITCH_ROUTINE Status run(i64 tile, const StagedParameters parameters, "
      "void* const* buffers) {\n  int budget = kPollBudget;\n",
      pointers, printer.body(), "  return Status::Ok;\n}\n");
}

}  // namespace tilestitch::cuda
