#include "runtime/recording.h"

namespace tilestitch::runtime {
namespace {

template <class... Items>
std::size_t bytes_of(const std::vector<Items>&... vectors) {
  return (... + (vectors.size() * sizeof(Items)));
}

}  // namespace

std::size_t Graph::bytes() const {
  return bytes_of(tasks, successors, pending, exit_pending, roots, grids, parameters, bindings,
                  buffers, extents);
}

std::size_t Recording::bytes() const {
  return graph.bytes() + bytes_of(blocks, results) +
         (snapshot ? bytes_of(snapshot->accesses, snapshot->ranges) : 0);
}

}  // namespace tilestitch::runtime
