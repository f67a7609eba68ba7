// A workload as the compiler would emit it: a grid for each step, with boxes and no edges.
#include <bit>
#include <memory>
#include <stdexcept>

#include "runtime/launch.h"
#include "workload.h"

namespace bench {
namespace {

using namespace tilestitch;
using abi::Index;
using abi::Word;

/// One iteration takes about as long as this many vectorised element operations.
constexpr Index kCostOfIteration = 8;

const Workload& workload_in(Word word) { return *std::bit_cast<const Workload*>(word.integer); }

abi::Status run_tile(Index tile, const Word* parameters, void* const* buffers, abi::Context*) {
  workload_in(parameters[0])
      .run_task(parameters[1].integer, tile, static_cast<Cell*>(buffers[0]),
                static_cast<Cell*>(buffers[1]));
  return abi::Status::Ok;
}

void footprint(Index tile, const Word* parameters, abi::Range* boxes) {
  const auto [first, second] = workload_in(parameters[0]).inputs(parameters[1].integer, tile);
  boxes[0] = {tile, tile + 1};
  boxes[1] = {first.begin, first.end};
  boxes[2] = {second.begin, second.end};
}

void barrier_footprint(Index tile, const Word* parameters, abi::Range* boxes) {
  boxes[0] = {tile, tile + 1};
  boxes[1] = {0, workload_in(parameters[0]).width};
}

constexpr std::array<abi::Access, 3> kAccesses{{{1, 1, true}, {0, 1, false}, {0, 1, false}}};
constexpr abi::Kernel kKernel{run_tile, footprint, 2, 2, 3, kAccesses.data()};
constexpr abi::Kernel kBarrierKernel{run_tile, barrier_footprint, 2, 2, 2, kAccesses.data()};

template <const abi::Kernel& Kernel>
abi::Status emit_steps(abi::Control* control) {
  const Workload& workload = workload_in(control->scalars[0]);
  const Index cost = workload.iterations * kCostOfIteration;
  for (Index step = 0; step < workload.steps; ++step) {
    const std::array<Word, 2> parameters{control->scalars[0], {step}};
    const std::array slots{static_cast<int>(step % 2), static_cast<int>(1 - step % 2)};
    const abi::Grid grid{&Kernel, 0, workload.width, cost, parameters.data(), slots.data()};
    if (!control->emit(control, &grid)) return abi::Status::Stop;
  }
  return abi::Status::Ok;
}

ArrayRef row(const Workload& workload, Cell* cells) {
  ArrayRef array = ArrayRef::dense(cells, DType::UInt64, std::array{workload.width});
  array.strides[0] = sizeof(Cell) / sizeof(std::uint64_t);
  return array;
}

Runtime launching(const char* name, abi::ControlFunction control, const RunOptions& options) {
  auto executable = std::make_shared<Executable>();
  executable->signature.arrays.assign(2, {.written = true});
  executable->control = control;
  executable->slot_count = 2;
  executable->steering_scalars = {0};
  executable->origins = {{}};
  return {name, [=](const Workload& workload, Rows& rows) -> std::function<void()> {
            const auto runner = std::make_shared<runtime::Runner>(executable);
            const std::array arrays{row(workload, rows.at(0)), row(workload, rows.at(1))};
            const std::array scalars{Scalar::of_integer(std::bit_cast<Index>(&workload))};
            for (int call = 0; options.replay && call < 2; ++call) {
              runner->run({arrays, scalars}, options, nullptr);
            }
            return [=] {
              Stats stats;
              runner->run({arrays, scalars}, options, &stats);
              if (options.replay && stats.replayed_tasks != stats.tasks) {
                throw std::runtime_error("the graph was not replayed");
              }
            };
          }};
}

}  // namespace

Runtime stitched(int threads) {
  return launching("stitched", emit_steps<kKernel>, {.threads = threads, .replay = false});
}

Runtime replayed(int threads) {
  return launching("replayed", emit_steps<kKernel>, {.threads = threads});
}

Runtime with_barriers(int threads) {
  return launching("barriers", emit_steps<kBarrierKernel>, {.threads = threads, .replay = false});
}

}  // namespace bench
