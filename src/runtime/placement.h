// On which NUMA nodes memory lies. Any thread may run any task, so what tasks share is spread over
// all the nodes, and has the bandwidth of them all. What a worker has to itself lies on its own.
#pragma once

#include <functional>
#include <map>
#include <span>
#include <vector>

#include "runtime/memory.h"
#include "runtime/topology.h"

namespace tilestitch::runtime {

class Placement {
 public:
  using PlacePages =
      std::function<void(void* data, std::int64_t bytes, std::span<const int> nodes)>;

  /// With one node, it places nothing.
  Placement(const Topology& topology, PlacePages place);
  Placement(const Placement&) = delete;
  Placement& operator=(const Placement&) = delete;

  /// For the processors of the first thread that asks. It places nothing if the user has set a
  /// policy. It is never destroyed.
  static Placement& of_machine();

  /// For a mapping that nothing has written yet.
  void spread(void* data, std::int64_t bytes) const;
  /// Null where any memory is as near as any other.
  Heap* heap_on(int node);

 private:
  class NodeHeap final : public Heap {
   public:
    NodeHeap(int node, const PlacePages& place) : node_(node), place_(place) {}
    Memory acquire(std::int64_t bytes) override;
    void give_back(std::byte* data, std::int64_t bytes) noexcept override;

   private:
    const int node_;
    const PlacePages& place_;
  };

  const std::vector<int> nodes_;
  const PlacePages place_;
  std::map<int, NodeHeap> heaps_;
};

}  // namespace tilestitch::runtime
