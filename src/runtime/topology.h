// Which processors share a last-level cache and a NUMA node.
#pragma once

#include <optional>
#include <string>
#include <vector>

namespace tilestitch::runtime {

class Topology {
 public:
  /// One domain. Without hwloc this is all that is known.
  static Topology flat(const std::vector<int>& processors);
  /// The part of this machine that the calling thread may run on.
  static Topology of_machine();
  /// Reads one of hwloc's synthetic descriptions, such as "numa:2 l3:2 core:4 pu:2", if hwloc is
  /// installed.
  static std::optional<Topology> synthetic(const std::string& description);

  /// Neighbouring seats share a domain, and no two share a core until every core has one.
  std::optional<int> processor_for_seat(int seat) const;
  int domain_of(int processor) const;
  int node_of(int processor) const;
  /// The NUMA nodes of its processors, in order.
  std::vector<int> nodes() const;

  struct Processor {
    int number;  ///< The operating system's.
    int domain = 0;
    int sibling = 0;  ///< Its rank among the hardware threads of its core.
    int node = 0;     ///< The operating system's number.
  };

 private:
  explicit Topology(std::vector<Processor> processors);

  std::vector<Processor> processors_;
  std::vector<Processor> by_number_;
};

}  // namespace tilestitch::runtime
