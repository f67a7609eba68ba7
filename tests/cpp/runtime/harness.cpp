#include "harness.h"

#include <algorithm>
#include <array>
#include <bit>
#include <chrono>
#include <numeric>
#include <thread>

namespace tilestitch::runtime::test {
namespace {

constexpr int kParameters = 5;

template <class T>
const T& object_in(Word word) {
  return *std::bit_cast<const T*>(word.integer);
}

Index elements_of(std::span<const Index> shape) {
  return std::accumulate(shape.begin(), shape.end(), Index{1}, std::multiplies());
}

abi::Status run_script(abi::Control* control) {
  try {
    object_in<ControlBody>(control->scalars[0])(Script(control));
    return abi::Status::Ok;
  } catch (const Script::Stopped&) {
    return abi::Status::Stop;
  }
}

std::shared_ptr<Executable> executable_of(const Declarations& declarations) {
  auto executable = std::make_shared<Executable>();
  executable->signature.arrays.assign(declarations.arrays,
                                      {.written = declarations.arrays_written});
  executable->signature.results = declarations.results;
  executable->control = run_script;
  executable->slot_count = TestProgram::kSlots;
  for (const int i : declarations.steering_scalars) executable->steering_scalars.push_back(i + 1);
  executable->errors = {{ErrorKind::Index, {"bad ", ""}}};
  executable->origins = {{"test.py:1", "y"}};
  return executable;
}

/// Offers the services that programs without results or errors need.
struct SequentialControl : abi::Control {
  std::array<Array, TestProgram::kSlots> slots;

  static auto& slots_of(abi::Control* control) {
    return static_cast<SequentialControl*>(control)->slots;
  }

  SequentialControl() : abi::Control() {
    shape = [](Control* c, int slot) -> const Index* { return slots_of(c)[slot].shape.data(); };
    allocate = [](Control* c, int slot, int, int, int rank, const Index* extents) {
      const std::span dims(extents, rank);
      const auto values = std::make_shared<std::vector<Element>>(elements_of(dims));
      slots_of(c)[slot] = {ArrayRef::dense(values->data(), DType::Int64, dims), values};
      return true;
    };
    release = [](Control* c, int slot) { slots_of(c)[slot] = {}; };
    rebind = [](Control* c, int count, const int* targets, const int* sources) {
      const auto before = slots_of(c);
      for (int i = 0; i < count; ++i) slots_of(c)[targets[i]] = before[sources[i]];
    };
    emit = [](Control* c, const abi::Grid* grid) {
      std::vector<void*> buffers;
      for (const int slot : std::span(grid->slots, grid->kernel->buffer_count)) {
        buffers.push_back(slots_of(c)[slot].data);
      }
      for (Index tile = 0; tile < grid->tiles; ++tile) {
        grid->kernel->run(tile, grid->parameters, buffers.data(), nullptr);
      }
      return true;
    };
    read = [](Control* c, int slot, const Index* index, void* out) {
      const Array& array = slots_of(c)[slot];
      const Index at =
          std::inner_product(index, index + array.rank, array.strides.data(), Index{0});
      *static_cast<Element*>(out) = static_cast<Element*>(array.data)[at];
      return true;
    };
  }
};

}  // namespace

Kernel::Kernel(const std::vector<Use>& uses, Footprint footprint, Body body)
    : footprint_(std::move(footprint)), body_(std::move(body)) {
  for (const Use use : uses) {
    accesses_.push_back({static_cast<int>(accesses_.size()), use.rank, use.write});
  }
  abi_.run = [](Index tile, const Word* parameters, void* const* buffers, abi::Context* context) {
    const Body& run = object_in<Kernel>(parameters[0]).body_;
    if (run) run({tile, parameters, buffers, context});
    return abi::Status::Ok;
  };
  abi_.footprint = [](Index tile, const Word* parameters, Range* boxes) {
    std::ranges::copy(object_in<Kernel>(parameters[0]).footprint_({tile, parameters}), boxes);
  };
  abi_.parameter_count = kParameters;
  abi_.buffer_count = abi_.access_count = static_cast<int>(uses.size());
  abi_.accesses = accesses_.data();
}

Ranges own_element(const Tile& tile) { return {{tile.number, tile.number + 1}}; }
Ranges given_range(const Tile& tile) { return {{tile.parameter(0), tile.parameter(1)}}; }

void Script::allocate(int slot, const std::vector<Index>& shape) const {
  require(control_->allocate(control_, slot, 0, sizeof(Element), static_cast<int>(shape.size()),
                             shape.data()));
}

void Script::rebind(const std::vector<int>& targets, const std::vector<int>& sources) const {
  control_->rebind(control_, static_cast<int>(targets.size()), targets.data(), sources.data());
}

void Script::emit(const Kernel& kernel, Index tiles, const std::vector<int>& slots,
                  const std::vector<Index>& parameters, Index cost) const {
  std::array<Word, kParameters> words{{{std::bit_cast<Index>(&kernel)}}};
  for (std::size_t i = 0; i < parameters.size(); ++i) words.at(i + 1).integer = parameters[i];
  const abi::Grid grid{&kernel.abi(), 0, tiles, cost, words.data(), slots.data()};
  require(control_->emit(control_, &grid));
}

Element Script::read(int slot, const std::vector<Index>& index) const {
  Element value = -1;
  require(control_->read(control_, slot, index.data(), &value));
  return value;
}

void Script::fail(Index value) const {
  control_->fail(control_, kBadIndex, &value);
  throw Stopped();
}

void Script::return_vector(int result, int slot, Index offset, Index length, Index stride) const {
  control_->return_view(control_, result, slot, offset, 1, &length, &stride);
}

Vector::Vector(const std::vector<Index>& shape, Element value)
    : values(elements_of(shape), value), shape(shape) {}

TestProgram::TestProgram(const Declarations& declarations, ControlBody body)
    : body_(std::move(body)), runner_(executable_of(declarations)) {}

std::vector<Scalar> TestProgram::with_body(const std::vector<Index>& scalars) const {
  std::vector<Scalar> all{Scalar::of_integer(std::bit_cast<Index>(&body_))};
  for (const Index scalar : scalars) all.push_back(Scalar::of_integer(scalar));
  return all;
}

Stats TestProgram::run(const std::vector<ArrayRef>& arrays, const RunOptions& options,
                       const std::vector<Index>& scalars, std::vector<Result>* results) const {
  Stats stats;
  std::vector<Result> returned = runner_.run({arrays, with_body(scalars)}, options, &stats);
  if (results != nullptr) *results = std::move(returned);
  return stats;
}

std::string TestProgram::error(ErrorKind kind, const std::vector<ArrayRef>& arrays,
                               const RunOptions& options, const std::vector<Index>& scalars) const {
  try {
    run(arrays, options, scalars);
  } catch (const Error& error) {
    EXPECT_EQ(error.kind(), kind) << error.what();
    return error.what();
  }
  ADD_FAILURE() << "the call did not fail";
  return "";
}

std::optional<std::int64_t> TestProgram::memory_needed(const std::vector<ArrayRef>& arrays) const {
  return runner_.memory_needed({arrays, with_body({})});
}

void TestProgram::run_sequentially(const std::vector<ArrayRef>& arrays) const {
  SequentialControl control;
  for (std::size_t i = 0; i < arrays.size(); ++i) control.slots[i] = {arrays[i]};
  body_(Script(&control));
}

void await(const std::function<bool()>& condition) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(20);
  while (!condition()) {
    ASSERT_LT(std::chrono::steady_clock::now(), deadline) << "waited in vain";
    std::this_thread::sleep_for(std::chrono::microseconds(100));
  }
}

}  // namespace tilestitch::runtime::test
