#include "runtime/topology.h"

#include <algorithm>
#include <map>
#include <memory>
#include <utility>

#include "os/libraries.h"
#include "os/processors.h"

#if __has_include(<hwloc.h>)
#include <hwloc.h>
#include <set>
#endif

namespace tilestitch::runtime {
namespace {

using Processors = std::vector<Topology::Processor>;

#if defined(HWLOC_API_VERSION) && (HWLOC_API_VERSION >> 16) == 2

/// Only the header is used at build time, so the result runs where the library is missing.
#define TILESTITCH_HWLOC(library, name) \
  reinterpret_cast<decltype(&(name))>(os::find_symbol(library, #name))

/// The smaller of the last-level cache and the NUMA node that a processing unit belongs to.
hwloc_obj_t domain_above(hwloc_obj_t object) {
  while (object->parent != nullptr && object->type != HWLOC_OBJ_L3CACHE &&
         object->memory_arity == 0) {
    object = object->parent;
  }
  return object;
}

/// Reads this machine if `synthetic` is null. Empty if hwloc is missing or fails.
Processors ask_hwloc(const char* synthetic) {
  void* library = os::open_library_for_good("libhwloc.so.15");
  hwloc_topology_t tree = nullptr;
  if (library == nullptr || TILESTITCH_HWLOC(library, hwloc_topology_init)(&tree) != 0) return {};
  const std::unique_ptr<hwloc_topology, void (*)(hwloc_topology_t)> owner(
      tree, TILESTITCH_HWLOC(library, hwloc_topology_destroy));
  if (synthetic != nullptr &&
      TILESTITCH_HWLOC(library, hwloc_topology_set_synthetic)(tree, synthetic) != 0) {
    return {};
  }
  if (TILESTITCH_HWLOC(library, hwloc_topology_load)(tree) != 0) return {};

  const int depth = TILESTITCH_HWLOC(library, hwloc_get_type_depth)(tree, HWLOC_OBJ_PU);
  Processors processors;
  std::map<hwloc_obj_t, int> domains;
  for (hwloc_obj_t unit = TILESTITCH_HWLOC(library, hwloc_get_obj_by_depth)(tree, depth, 0);
       unit != nullptr; unit = unit->next_cousin) {
    const int domain = domains.emplace(domain_above(unit), domains.size()).first->second;
    const unsigned sibling = unit->parent->type == HWLOC_OBJ_CORE ? unit->sibling_rank : 0;
    const int node = std::max(TILESTITCH_HWLOC(library, hwloc_bitmap_first)(unit->nodeset), 0);
    processors.push_back(
        {static_cast<int>(unit->os_index), domain, static_cast<int>(sibling), node});
  }
  return processors;
}

#else

Processors ask_hwloc(const char*) { return {}; }

#endif

}  // namespace

Topology::Topology(Processors processors) : processors_(std::move(processors)) {
  std::ranges::stable_sort(processors_, {}, &Processor::sibling);
  for (const Processor& processor : processors_) {
    if (processor.number >= std::ssize(by_number_)) by_number_.resize(processor.number + 1);
    by_number_[processor.number] = processor;
  }
}

Topology Topology::flat(const std::vector<int>& processors) {
  Processors all;
  all.reserve(processors.size());
  for (const int number : processors) all.push_back({number});
  return Topology(std::move(all));
}

Topology Topology::of_machine() {
  const std::vector<int> allowed = os::allowed_processors();
  // Two processors leave no choice of placement, so they do not pay for discovery.
  if (allowed.size() <= 2) return flat(allowed);
  Processors known = ask_hwloc(nullptr);
  std::erase_if(known, [&](Processor p) { return !std::ranges::binary_search(allowed, p.number); });
  return known.empty() ? flat(allowed) : Topology(std::move(known));
}

std::optional<Topology> Topology::synthetic(const std::string& description) {
  Processors processors = ask_hwloc(description.c_str());
  if (processors.empty()) return std::nullopt;
  return Topology(std::move(processors));
}

std::optional<int> Topology::processor_for_seat(int seat) const {
  if (processors_.empty()) return std::nullopt;
  return processors_[seat % processors_.size()].number;
}

int Topology::domain_of(int processor) const {
  return processor >= 0 && processor < std::ssize(by_number_) ? by_number_[processor].domain : 0;
}

int Topology::node_of(int processor) const {
  return processor >= 0 && processor < std::ssize(by_number_) ? by_number_[processor].node : 0;
}

std::vector<int> Topology::nodes() const {
  std::set<int> distinct;
  for (const Processor& processor : processors_) distinct.insert(processor.node);
  return {distinct.begin(), distinct.end()};
}

}  // namespace tilestitch::runtime
