// The control program's view of a device's memory. A trip to the device costs far more than the
// bytes that it brings, so each brings a page of neighbouring elements.
#pragma once

#include <cstddef>
#include <cstdint>
#include <unordered_map>
#include <vector>

#include "runtime/live_graph.h"
#include "runtime/slots.h"
#include "runtime/stitcher.h"

namespace tilestitch::runtime {

/// Keeps the last page of each buffer that control has read.
class Pages {
 public:
  /// Waits for the writers of the element's page, unless that is here already. `offset` is in
  /// bytes.
  const std::byte* read(Buffer& buffer, const Index* index, Index offset, Stitcher& stitcher,
                        LiveGraph& graph);

  /// Call it when a buffer is freed, or may be written.
  void forget(const Buffer& buffer) { pages_.erase(buffer.number); }
  bool empty() const { return pages_.empty(); }
  void clear() { pages_.clear(); }

 private:
  struct Page {
    Index offset = 0;
    std::vector<std::byte> bytes;
  };

  std::unordered_map<std::int64_t, Page> pages_;
};

}  // namespace tilestitch::runtime
