#include "runtime/verify.h"

#include <algorithm>
#include <bitset>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

namespace tilestitch::runtime {
namespace {

/// Reachability is found from this many tasks at a time, which keeps memory linear.
constexpr std::uint32_t kBatch = 512;
constexpr std::size_t kMostInGroup = 32;

struct Access {
  std::uint32_t task;
  std::uint32_t buffer;
  bool write;
  std::vector<Range> box;
};

/// Two buffers in one block conflict as wholes.
bool conflict(const Access& a, const Access& b) {
  if (a.buffer != b.buffer) return true;
  if (!a.write && !b.write) return false;
  return std::ranges::equal(a.box, b.box,
                            [](Range x, Range y) { return x.begin < y.end && y.begin < x.end; });
}

/// Grows `hull` so that it conflicts with whatever `access` does.
void widen(Access& hull, const Access& access) {
  hull.write |= access.write;
  for (std::size_t axis = 0; axis < hull.box.size(); ++axis) {
    hull.box[axis] = {std::min(hull.box[axis].begin, access.box[axis].begin),
                      std::max(hull.box[axis].end, access.box[axis].end)};
  }
}

class Verifier {
 public:
  Verifier(const Graph& graph, const Executable& executable, const std::function<void()>& pause)
      : graph_(graph), executable_(executable), pause_(pause) {}

  std::int64_t run() {
    const std::int64_t critical_path = sort_topologically();
    for (std::uint32_t task = 0; task < graph_.tasks.size(); ++task) add_accesses(task);
    std::span<const Access> rest = accesses_;
    while (!rest.empty()) {
      pause_();
      const std::uint32_t first = rest.front().task;
      const auto end = std::ranges::lower_bound(rest, first + kBatch, {}, &Access::task);
      find_reachable(first);
      check({rest.begin(), end}, rest);
      rest = {end, rest.end()};
    }
    return critical_path;
  }

 private:
  /// Neighbouring accesses to one buffer. Most later accesses miss them all, which their hull
  /// shows.
  struct Group {
    Access hull;
    std::vector<const Access*> members;
  };

  template <class Visit>
  void for_each_successor(std::uint32_t position, Visit visit) const {
    const RecordedTask& task = graph_.tasks[position];
    for (const Handle next :
         std::span(graph_.successors).subspan(task.first_successor, task.successor_count)) {
      if ((next & kRecorded) != 0) visit(next & ~kRecorded);
    }
  }

  const Graph::Grid& grid_of(std::uint32_t task) const {
    return graph_.grids[graph_.tasks[task].grid];
  }

  /// Follows the graph's own roots and counters, as a replay would. Returns the critical path.
  std::int64_t sort_topologically() {
    std::vector<std::int32_t> pending = graph_.pending;
    std::vector<std::int64_t> depth(pending.size());
    std::int64_t longest = 0;
    for (const Ready root : graph_.roots) order_.push_back(root.task() & ~kRecorded);
    for (std::size_t done = 0; done < order_.size(); ++done) {
      const std::uint32_t task = order_[done];
      if (grid_of(task).kernel != nullptr) ++depth[task];
      longest = std::max(longest, depth[task]);
      for_each_successor(task, [&](std::uint32_t next) {
        depth[next] = std::max(depth[next], depth[task]);
        if (--pending[next] == 0) order_.push_back(next);
      });
    }
    if (std::ranges::any_of(pending, [](std::int32_t count) { return count != 0; })) {
      throw InternalError("the task graph has a cycle or a wrong counter");
    }
    return longest;
  }

  void add_accesses(std::uint32_t task) {
    const Graph::Grid& grid = grid_of(task);
    if (grid.kernel == nullptr || grid.kernel->access_count == 0) return;
    const std::span declared(grid.kernel->accesses, grid.kernel->access_count);
    std::vector<Range> ranges(declared.size() * kMaxRank);
    grid.kernel->footprint(graph_.tasks[task].tile, graph_.parameters.data() + grid.first_parameter,
                           ranges.data());
    const Range* range = ranges.data();
    for (const abi::Access& access : declared) {
      Access made{task, graph_.bindings[grid.first_binding + access.buffer], access.write};
      const Index* shape = graph_.extents.data() + graph_.buffers[made.buffer].first_extent;
      for (int axis = 0; axis < access.rank; ++axis, ++range) {
        made.box.push_back({std::max<Index>(range->begin, 0), std::min(range->end, shape[axis])});
      }
      if (std::ranges::all_of(made.box, [](Range r) { return r.begin < r.end; })) {
        accesses_.push_back(std::move(made));
      }
    }
  }

  /// Sets bit `i` of each task that is, or comes after, task `first + i`.
  void find_reachable(std::uint32_t first) {
    after_.assign(order_.size(), {});
    for (const std::uint32_t task : order_) {
      if (task >= first && task < first + kBatch) after_[task].set(task - first);
      if (after_[task].none()) continue;
      for_each_successor(task, [&](std::uint32_t next) { after_[next] |= after_[task]; });
    }
  }

  std::int64_t memory_of(const Access& access) const {
    return graph_.buffers[access.buffer].memory;
  }

  void check(std::span<const Access> batch, std::span<const Access> later) const {
    std::unordered_map<std::int64_t, std::vector<Group>> by_memory;
    for (const Access& access : batch) {
      std::vector<Group>& groups = by_memory[memory_of(access)];
      if (groups.empty() || groups.back().hull.buffer != access.buffer ||
          groups.back().members.size() == kMostInGroup) {
        groups.push_back({access});
      }
      widen(groups.back().hull, access);
      groups.back().members.push_back(&access);
    }
    for (const Access& second : later) {
      const auto groups = by_memory.find(memory_of(second));
      if (groups == by_memory.end() || after_[second.task].all()) continue;
      for (const Group& group : groups->second) {
        if (conflict(group.hull, second)) check(group, second, batch.front().task);
      }
    }
  }

  void check(const Group& group, const Access& second, std::uint32_t batch_start) const {
    for (const Access* first : group.members) {
      if (first->task >= second.task) return;
      if (after_[second.task][first->task - batch_start] || !conflict(*first, second)) continue;
      throw InternalError(describe(first->task) + " and " + describe(second.task) +
                          " conflict, but are not ordered");
    }
  }

  std::string describe(std::uint32_t task) const {
    const std::string& place = executable_.origins.at(grid_of(task).origin).place;
    return "tile " + std::to_string(graph_.tasks[task].tile) + " of grid " +
           std::to_string(graph_.tasks[task].grid) + (place.empty() ? "" : " (" + place + ")");
  }

  const Graph& graph_;
  const Executable& executable_;
  const std::function<void()>& pause_;
  std::vector<std::uint32_t> order_;
  std::vector<Access> accesses_;  ///< In program order.
  std::vector<std::bitset<kBatch>> after_;
};

}  // namespace

std::int64_t verify(const Graph& graph, const Executable& executable,
                    const std::function<void()>& pause) {
  return Verifier(graph, executable, pause).run();
}

}  // namespace tilestitch::runtime
