// Gathers the tasks of a window, and lays them out as the persistent kernel reads them.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "cuda/device/protocol.h"
#include "runtime/task.h"

namespace tilestitch::cuda {

class WindowWriter {
 public:
  /// Names a task of this window or of an earlier one.
  struct Place {
    std::uint64_t window = 0;
    gpu::Task* address = nullptr;  ///< On the device.

    bool operator==(const Place&) const = default;
    bool operator<(const Place& other) const {
      return window != other.window ? window < other.window : address < other.address;
    }
  };

  /// Starts a window with a higher number than the last, to be at that address of the device.
  void open(std::uint64_t number, char* address);
  /// A window's tasks follow its head, in the order in which they were added.
  static gpu::Task* tasks_of(char* window) {
    return reinterpret_cast<gpu::Task*>(window + sizeof(gpu::Window));
  }

  /// The next tiles are of this grid.
  void set_grid(const runtime::BoundGrid& grid, const abi::Kernel& kernel);
  /// Adds a task. If its kernel is the program's, it gets the arguments of the grid.
  Place add(const gpu::Task& task);
  /// Makes the last task wait for `producer`.
  void add_edge(Place producer);

  bool empty() const { return tasks_.empty(); }
  /// No fewer than `write` will take.
  std::uint64_t most_bytes() const;
  /// Writes the window to the host's ring, and gives its bytes. Windows below `oldest` have
  /// finished, and their tasks may be gone.
  std::uint64_t write(char* out, std::uint64_t oldest);

 private:
  /// Positions in `words_`.
  struct Arguments {
    std::size_t parameters, buffers;
  };
  struct Edge {
    Place producer;
    std::uint32_t consumer;
  };

  std::uint64_t number_ = 0;
  char* address_ = nullptr;
  std::vector<gpu::Task> tasks_;
  std::vector<Arguments> arguments_;  ///< Of each task.
  std::vector<std::uint64_t> words_;
  std::vector<Edge> edges_;

  const runtime::BoundGrid* grid_ = nullptr;
  const abi::Kernel* kernel_ = nullptr;
  std::optional<Arguments> copied_;  ///< Those of the grid, once this window holds them.
};

}  // namespace tilestitch::cuda
