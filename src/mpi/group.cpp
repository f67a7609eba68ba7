#include "tilestitch/group.h"

#include <algorithm>
#include <cstring>
#include <string>

#include "dist/session.h"
#include "mpi/mpi_window.h"
#include "mpi/turns.h"

namespace tilestitch::dist {
namespace {

using std::to_string;

constexpr Index kArrayAlignment = 64;
constexpr Index kLargestWindow = Index{1} << 50;

/// Gives its size.
int check_communicator(MPI_Comm communicator) {
  int initialised = 0;
  int finalized = 0;
  MPI_Initialized(&initialised);
  MPI_Finalized(&finalized);
  if (initialised == 0 || finalized != 0) {
    throw Error(ErrorKind::Value, "a group needs MPI to be initialised, and not yet finalized");
  }
  const Turn turn;
  int between_groups = 0;
  if (communicator != MPI_COMM_NULL) MPI_Comm_test_inter(communicator, &between_groups);
  if (communicator == MPI_COMM_NULL || between_groups != 0) {
    throw Error(ErrorKind::Value, "a group needs an intracommunicator that this rank belongs to");
  }
  int ranks = 0;
  MPI_Comm_size(communicator, &ranks);
  return ranks;
}

bool is_valid(Seconds timeout) { return timeout.count() > 0; }

/// Collective, but gives up at the time-out. Gives the greatest of each value.
template <std::size_t N>
auto greatest_of_all(MPI_Comm communicator, const GroupOptions& options,
                     const std::array<std::int64_t, N>& values) {
  const auto timeout = is_valid(options.timeout) ? options.timeout : GroupOptions{}.timeout;
  // A collective cannot be cancelled, so one that is given up keeps its memory.
  auto* greatest = new std::array(values);
  MPI_Request request = MPI_REQUEST_NULL;
  poll_until(options.interrupted, [&](Seconds waited) {
    const Turn turn;
    if (request == MPI_REQUEST_NULL) {
      check_mpi(MPI_Iallreduce(MPI_IN_PLACE, greatest->data(), N, MPI_INT64_T, MPI_MAX,
                               communicator, &request),
                "MPI_Iallreduce");
    }
    int done = 0;
    check_mpi(MPI_Test(&request, &done, MPI_STATUS_IGNORE), "MPI_Test");
    if (done != 0 || waited <= timeout) return done != 0;
    throw Error(ErrorKind::Timeout, "making a group " + timed_out(timeout) +
                                        ": every rank of the communicator must make it");
  });
  return *std::unique_ptr<std::array<std::int64_t, N>>(greatest);
}

/// Every rank sees every rank's options, so all throw or none does.
void check_options(MPI_Comm communicator, const GroupOptions& options) {
  const std::int64_t per_node = options.ranks_per_node.value_or(1 << 30);
  auto greatest =
      greatest_of_all<5>(communicator, options,
                         {options.window_bytes, -std::max<std::int64_t>(options.window_bytes, -1),
                          per_node, -per_node, is_valid(options.timeout) ? 0 : 1});
  // The first round also completes with a rank that has given it up. This one does not.
  greatest = greatest_of_all(communicator, options, greatest);
  const auto require = [](bool holds, const std::string& rule) {
    if (!holds) throw Error(ErrorKind::Value, rule);
  };
  require(greatest[1] <= 0 && greatest[0] <= kLargestWindow,
          "window_bytes must be from 0 to 2**50");
  require(greatest[0] == -greatest[1], "the ranks differ in window_bytes, from " +
                                           to_string(-greatest[1]) + " to " +
                                           to_string(greatest[0]));
  require(greatest[3] < 0, "ranks_per_node must be at least 1");
  require(greatest[2] == -greatest[3], "the ranks differ in ranks_per_node");
  require(greatest[4] == 0, "timeout must be more than 0 seconds");
}

/// Stops above any window.
Index bytes_of(DType dtype, const std::vector<Index>& shape) {
  double bytes = size_of(dtype);
  for (const Index length : shape) bytes = std::min(bytes * static_cast<double>(length), 0x1p62);
  return static_cast<Index>(bytes);
}

}  // namespace

struct Group::State {
  /// The space of one symmetric array. Every rank has the same list.
  struct Block {
    Index offset, bytes;
    std::weak_ptr<void> owner;
  };

  /// Collective. Forgets the blocks that no rank holds any more.
  void collect(Window& window) {
    std::vector<int> held;
    held.reserve(blocks.size());
    for (const Block& block : blocks) held.push_back(block.owner.expired() ? 0 : 1);
    if (!held.empty()) window.in_turn([&] { window.take_greatest(held); });
    std::vector<Block> kept;
    for (std::size_t i = 0; i < blocks.size(); ++i) {
      if (held[i] != 0) kept.push_back(blocks[i]);
    }
    blocks = std::move(kept);
  }

  InterruptCheck interrupted;
  std::vector<Block> blocks;  ///< By rising offset.
};

Group::Group(MPI_Comm communicator, const GroupOptions& options)
    : state_(std::make_unique<State>(State{options.interrupted})) {
  const int ranks = check_communicator(communicator);
  check_options(communicator, options);
  channel_ = std::make_unique<Channel>(
      open_window(communicator, heap_offset(ranks) + options.window_bytes, options.ranks_per_node),
      options.window_bytes);
  channel_->timeout = options.timeout;
}

Group::~Group() { channel_->leave(); }

int Group::rank() const { return channel_->rank(); }
int Group::size() const { return channel_->size(); }
ArrayRef Group::argument() const { return channel_->argument(); }

void Group::set_timeout(Seconds timeout) {
  if (!is_valid(timeout)) throw Error(ErrorKind::Value, "timeout must be more than 0 seconds");
  channel_->timeout = timeout;
}

Array Group::zeros(DType dtype, const std::vector<std::int64_t>& shape) {
  std::string what = "zeros of " + std::string(name_of(dtype)) + " [";
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    what += (axis > 0 ? ", " : "") + to_string(shape[axis]);
  }
  what += "]";
  if (!channel_->is_closed()) check_thread_level();
  agree(*channel_, what, state_->interrupted);
  if (shape.size() > kMaxRank || std::ranges::any_of(shape, [](Index n) { return n < 0; })) {
    throw Error(ErrorKind::Value, what + ": an array has at most " + to_string(kMaxRank) +
                                      " axes, and none of negative length");
  }

  state_->collect(channel_->window());
  std::vector<State::Block>& blocks = state_->blocks;
  const Index bytes = bytes_of(dtype, shape);
  Index offset = 0;
  auto next = blocks.begin();
  for (; next != blocks.end() && offset + bytes > next->offset; ++next) {
    offset = (next->offset + next->bytes + kArrayAlignment - 1) / kArrayAlignment * kArrayAlignment;
  }
  if (offset + bytes > channel_->heap_bytes()) {
    Index used = 0;
    for (const State::Block& block : blocks) used += block.bytes;
    throw Error(ErrorKind::Memory, "the group is out of window space: " + what + " needs " +
                                       to_string(bytes) +
                                       " bytes in one piece, but window_bytes is " +
                                       to_string(channel_->heap_bytes()) +
                                       ", of which symmetric arrays hold " + to_string(used));
  }
  void* data = std::memset(channel_->heap() + offset, 0, bytes);
  Array array{ArrayRef::dense(data, dtype, shape), std::make_shared<char>()};
  blocks.insert(next, {offset, bytes, array.owner});
  return array;
}

void Group::close() {
  if (channel_->is_closed()) return;
  check_thread_level();
  agree(*channel_, "close", state_->interrupted);
  state_->collect(channel_->window());
  Window& window = channel_->window();
  if (state_->blocks.empty()) window.in_turn([&] { window.free(); });
  channel_->leave();
}

}  // namespace tilestitch::dist
