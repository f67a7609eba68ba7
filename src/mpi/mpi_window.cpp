#include "mpi/mpi_window.h"

#include <array>
#include <map>
#include <mutex>
#include <string>
#include <utility>

#include "dist/layout.h"
#include "mpi/turns.h"
#include "mpi/wire.h"
#include "os/memory.h"
#include "tilestitch/errors.h"

namespace tilestitch::dist {
namespace {

constexpr std::uintptr_t kPageBytes = 4096;

int rank_in(MPI_Comm communicator) {
  int rank = 0;
  MPI_Comm_rank(communicator, &rank);
  return rank;
}

int size_in(MPI_Comm communicator) {
  int size = 0;
  MPI_Comm_size(communicator, &size);
  return size;
}

/// Processes map a shared window at different addresses, but at the same place in a page.
std::byte* page_at_or_after(void* address) {
  return static_cast<std::byte*>(address) + -reinterpret_cast<std::uintptr_t>(address) % kPageBytes;
}

/// Some MPIs hang or crash if a shared window does not fit.
bool node_has_room(std::int64_t bytes, int ranks) {
  const std::optional<double> room = os::room_for_shared_memory();
  return !room || static_cast<double>(bytes) * ranks * 1.05 <= *room;
}

/// The windows that have not been freed. MPI must not end with any, so it frees them as it does.
class OpenWindows {
 public:
  /// The rank in the job of a group's first rank, and that rank's count of windows. All ranks sort
  /// windows alike by it, in whatever order their threads made them, so freeing cannot deadlock.
  using Key = std::array<int, 2>;

  /// Never destroyed, since MPI may end in an exit handler.
  static OpenWindows& of_process() {
    static auto* const windows = new OpenWindows;
    return *windows;
  }

  Key new_key() {
    const std::lock_guard lock(mutex_);
    return {rank_in(MPI_COMM_WORLD), made_++};
  }
  void add(const Key& key, std::shared_ptr<Window> window) {
    const std::lock_guard lock(mutex_);
    windows_[key] = std::move(window);
  }
  void remove(const Key& key) {
    const std::lock_guard lock(mutex_);
    windows_.erase(key);
  }

 private:
  /// MPI_Finalize begins by deleting the attributes of MPI_COMM_SELF, while all of MPI still works.
  OpenWindows() {
    int name = MPI_KEYVAL_INVALID;
    check_mpi(MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, on_finalize, &name, nullptr),
              "MPI_Comm_create_keyval");
    check_mpi(MPI_Comm_set_attr(MPI_COMM_SELF, name, this), "MPI_Comm_set_attr");
    MPI_Comm_free_keyval(&name);
  }

  static int on_finalize(MPI_Comm /*self*/, int /*name*/, void* windows, void* /*extra*/) try {
    static_cast<OpenWindows*>(windows)->free_all();
    return MPI_SUCCESS;
  } catch (const std::exception&) {
    return MPI_ERR_OTHER;
  }

  void free_all() {
    const Turn turn;
    std::unique_lock lock(mutex_);
    const auto windows = std::exchange(windows_, {});
    lock.unlock();
    // Another rank may be waiting for any of these messages, so all start before any call blocks.
    for (const auto& [key, window] : windows) window->progress(Activity::Idle);
    for (const auto& [key, window] : windows) window->free();
  }

  std::mutex mutex_;
  int made_ = 0;
  std::map<Key, std::shared_ptr<Window>> windows_;
};

class MpiWindow final : public Window {
 public:
  MpiWindow(MPI_Comm communicator, std::int64_t bytes, std::optional<int> ranks_per_node) {
    check_mpi(MPI_Comm_dup(communicator, &group_), "MPI_Comm_dup");
    MPI_Comm_set_errhandler(group_, MPI_ERRORS_RETURN);
    handle_ = MPI_Comm_c2f(group_);
    rank_ = rank_in(group_);
    memory_.resize(size_in(group_));
    find_node(ranks_per_node);
    check_mpi(MPI_Bcast(key_.data(), key_.size(), MPI_INT, 0, group_), "MPI_Bcast");
    share_memory(bytes);
    if (size_in(node_) < size_in(group_)) wire_.emplace(group_, memory_[rank_], size_in(group_));
  }

  const OpenWindows::Key& key() const { return key_; }

  int rank() const override { return rank_; }
  int size() const override { return static_cast<int>(memory_.size()); }
  int rank_in_job() const override { return rank_in_job_; }
  bool is_open() const override {
    int finalized = 0;
    MPI_Finalized(&finalized);
    return finalized == 0 && group_ != MPI_COMM_NULL;
  }
  void check_thread() const override {
    if (wire_) check_thread_level();
  }
  std::int64_t communicator() const override { return handle_; }

  std::byte* memory_of(int rank) const override { return memory_[rank]; }

  void post(const Post& post, const std::function<void(std::byte*)>& fill) override {
    wire_->courier.post(post, fill);
  }
  void submit(std::shared_ptr<Transfer> transfer) override {
    wire_->courier.submit(std::move(transfer));
  }

  bool progress(Activity activity) override {
    if (!wire_) return true;
    if (activity == Activity::Busy && !wire_->is_due()) return false;
    const Turn turn(std::try_to_lock);
    return turn && wire_->progress(activity);
  }

  void in_turn(const std::function<void()>& calls) override { in_common_turn(group_, calls); }

  void take_greatest(std::span<int> values) override {
    check_mpi(MPI_Allreduce(MPI_IN_PLACE, values.data(), static_cast<int>(values.size()), MPI_INT,
                            MPI_MAX, group_),
              "MPI_Allreduce");
  }

  void free() override {
    if (wire_) wire_->drain();
    if (shared_ != MPI_WIN_NULL) check_mpi(MPI_Win_free(&shared_), "MPI_Win_free");
    MPI_Comm_free(&node_);
    MPI_Comm_free(&group_);
    OpenWindows::of_process().remove(key_);
  }

 private:
  bool on_any_rank(bool holds) {
    std::array<int, 1> any{holds ? 1 : 0};
    take_greatest(any);
    return any[0] != 0;
  }

  void find_node(std::optional<int> most_ranks) {
    check_mpi(MPI_Comm_split_type(group_, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node_),
              "MPI_Comm_split_type");
    MPI_Comm machine = node_;
    const int part = most_ranks ? rank_in(machine) / *most_ranks : 0;
    check_mpi(MPI_Comm_split(machine, part, 0, &node_), "MPI_Comm_split");
    ranks_on_machine_ = size_in(machine);
    MPI_Comm_free(&machine);
  }

  void share_memory(std::int64_t bytes) {
    void* own = nullptr;
    if (on_any_rank(!node_has_room(bytes, ranks_on_machine_)) ||
        on_any_rank(MPI_Win_allocate_shared(static_cast<MPI_Aint>(bytes + kPageBytes), 1,
                                            MPI_INFO_NULL, node_, &own, &shared_) != MPI_SUCCESS)) {
      throw Error(ErrorKind::Memory,
                  "the group needs a window of " + std::to_string(bytes) +
                      " bytes for each rank, which a node cannot give; lower window_bytes, or " +
                      "enlarge /dev/shm");
    }
    std::vector<int> ranks(size_in(node_));
    check_mpi(MPI_Allgather(&rank_, 1, MPI_INT, ranks.data(), 1, MPI_INT, node_), "MPI_Allgather");
    for (int neighbour = 0; neighbour < std::ssize(ranks); ++neighbour) {
      MPI_Aint length = 0;
      int unit = 0;
      void* base = nullptr;
      check_mpi(MPI_Win_shared_query(shared_, neighbour, &length, &unit, &base),
                "MPI_Win_shared_query");
      memory_[ranks[neighbour]] = page_at_or_after(base);
    }
    clear_stamps(memory_[rank_], size());
    check_mpi(MPI_Barrier(group_), "MPI_Barrier");
  }

  MPI_Comm group_ = MPI_COMM_NULL;
  MPI_Comm node_ = MPI_COMM_NULL;
  MPI_Win shared_ = MPI_WIN_NULL;
  MPI_Fint handle_ = 0;
  OpenWindows::Key key_ = OpenWindows::of_process().new_key();
  const int rank_in_job_ = rank_in(MPI_COMM_WORLD);
  int rank_ = 0;
  int ranks_on_machine_ = 1;
  std::vector<std::byte*> memory_;
  std::optional<Wire> wire_;  ///< If the group has several nodes.
};

}  // namespace

std::shared_ptr<Window> open_window(MPI_Comm communicator, std::int64_t bytes,
                                    std::optional<int> ranks_per_node) {
  std::shared_ptr<MpiWindow> window;
  in_common_turn(communicator, [&] {
    window = std::make_shared<MpiWindow>(communicator, bytes, ranks_per_node);
    OpenWindows::of_process().add(window->key(), window);
  });
  return window;
}

void check_mpi(int result, const char* function) {
  if (result == MPI_SUCCESS) return;
  std::array<char, MPI_MAX_ERROR_STRING> text{};
  int length = 0;
  MPI_Error_string(result, text.data(), &length);
  throw Error(ErrorKind::Runtime, std::string(function) + " failed: " + text.data());
}

}  // namespace tilestitch::dist
