#include "runtime/placement.h"

#include <utility>

#include "os/memory.h"

namespace tilestitch::runtime {

Placement::Placement(const Topology& topology, PlacePages place)
    : nodes_(topology.nodes()), place_(std::move(place)) {
  if (nodes_.size() <= 1) return;
  for (const int node : nodes_) heaps_.try_emplace(node, node, place_);
}

Placement& Placement::of_machine() {
  static auto* const placement = new Placement(
      os::has_memory_policy() ? Topology::flat({}) : Topology::of_machine(), os::place_pages);
  return *placement;
}

void Placement::spread(void* data, std::int64_t bytes) const {
  if (data != nullptr && nodes_.size() > 1) place_(data, bytes, nodes_);
}

Heap* Placement::heap_on(int node) {
  const auto found = heaps_.find(node);
  return found == heaps_.end() ? nullptr : &found->second;
}

/// It bypasses the cache, whose blocks lie wherever they were first written.
Memory Placement::NodeHeap::acquire(std::int64_t bytes) {
  // A multiple of every size of small page.
  constexpr std::int64_t kUnit = 64 << 10;
  bytes = (size_class(bytes) + kUnit - 1) / kUnit * kUnit;
  std::byte* const data = os::map_huge_pages(bytes);
  if (data != nullptr) place_(data, bytes, {&node_, 1});
  return {data, {bytes, this}};
}

void Placement::NodeHeap::give_back(std::byte* data, std::int64_t bytes) noexcept {
  os::unmap(data, bytes);
}

}  // namespace tilestitch::runtime
