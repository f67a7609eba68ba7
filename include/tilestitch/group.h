// The ranks that run a program together. This header needs MPI, and `Tilestitch::mpi`.
#pragma once

#include <mpi.h>

#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "tilestitch/array.h"
#include "tilestitch/errors.h"
#include "tilestitch/options.h"

namespace tilestitch::dist {

class Channel;

struct GroupOptions {
  std::int64_t window_bytes = std::int64_t{16} << 20;  ///< For each rank's symmetric arrays.
  /// How long a rank that has nothing else to do waits for the others.
  std::chrono::duration<double> timeout = std::chrono::seconds(60);
  /// The most ranks that share memory. With 1, all data moves as it does between machines.
  std::optional<int> ranks_per_node = std::nullopt;
  InterruptCheck interrupted = nullptr;  ///< For making it, `zeros` and `close`.
};

/// One thread at a time may use a group, and only that thread calls MPI for it. MPI's thread level
/// must allow that thread to.
class Group {
 public:
  /// Collective over `communicator`, which it duplicates. MPI must have been initialised.
  explicit Group(MPI_Comm communicator, const GroupOptions& options = {});
  Group(const Group&) = delete;
  Group& operator=(const Group&) = delete;
  /// Tells the others that this rank has left. Without `close`, the windows last until MPI ends.
  ~Group();

  int rank() const;
  int size() const;
  void set_timeout(std::chrono::duration<double> timeout);

  /// What to pass for a parameter that `declare_group` made.
  ArrayRef argument() const;

  /// Collective. A symmetric array: every rank has one, which the others can `put` to and `get`
  /// from. Its space is reused once all ranks have dropped its `owner`.
  Array zeros(DType dtype, const std::vector<std::int64_t>& shape);

  /// Collective. Frees the windows, unless a rank still holds a symmetric array.
  void close();

  /// For the bindings.
  Channel& channel() const { return *channel_; }

 private:
  struct State;
  std::unique_ptr<Channel> channel_;
  std::unique_ptr<State> state_;
};

}  // namespace tilestitch::dist
