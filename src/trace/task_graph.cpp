#include "trace/task_graph.h"

#include <algorithm>
#include <array>

namespace tilestitch::trace {
namespace {

using abi::Index;
using abi::Range;
using runtime::kRecorded;

/// Where two tasks conflict in several ways, the first of these is given.
enum Reason : std::uint8_t { kReadAfterWrite, kWriteAfterWrite, kWriteAfterRead, kReuse, kNone };
constexpr std::array<std::string_view, 5> kReasons{"read-after-write", "write-after-write",
                                                   "write-after-read", "reuse", "join"};

/// A join stands for accesses to one box, so a few of its tasks show which.
constexpr std::size_t kTasksTriedForJoin = 8;

Reason reason_between(const TaskGraph::Access& first, const TaskGraph::Access& second) {
  if (first.buffer != second.buffer) return kReuse;
  const auto overlap = [](Range a, Range b) { return a.begin < b.end && b.begin < a.end; };
  if (!std::ranges::equal(first.box, second.box, overlap)) return kNone;
  if (first.write) return second.write ? kWriteAfterWrite : kReadAfterWrite;
  return second.write ? kWriteAfterRead : kNone;
}

std::string common_box(const TaskGraph::Access& a, const TaskGraph::Access& b) {
  std::string text = "[";
  for (std::size_t axis = 0; axis < a.box.size(); ++axis) {
    if (axis > 0) text += ", ";
    text += std::to_string(std::max(a.box[axis].begin, b.box[axis].begin)) + ":" +
            std::to_string(std::min(a.box[axis].end, b.box[axis].end));
  }
  return text + (a.box.empty() ? "()]" : "]");
}

}  // namespace

TaskGraph::TaskGraph(runtime::Graph recorded, const Executable& program)
    : graph(std::move(recorded)), executable(program) {
  Neighbours producers(size());
  Neighbours consumers(size());
  for (Position task = 0; task < size(); ++task) {
    accesses_.push_back(accesses_of(task));
    const runtime::RecordedTask& node = graph.tasks[task];
    for (const runtime::Handle next :
         std::span(graph.successors).subspan(node.first_successor, node.successor_count)) {
      if ((next & kRecorded) == 0) continue;
      consumers[task].push_back(next & ~kRecorded);
      producers[next & ~kRecorded].push_back(task);
    }
  }
  sort_topologically(consumers);
  for (Position to = 0; to < size(); ++to) {
    const std::vector<Position> seconds = tasks_behind(to, consumers);
    for (const Position from : producers[to]) {
      Edge& edge = edges_.emplace_back(Edge{from, to, kReasons[kNone]});
      for (const Position first : tasks_behind(from, producers)) {
        const auto conflicts = [&](Position second) { return explain(first, second, edge); };
        if (std::ranges::any_of(seconds, conflicts)) break;
      }
    }
  }
}

std::vector<TaskGraph::Access> TaskGraph::accesses_of(Position task) const {
  const runtime::Graph::Grid& grid = grid_of(task);
  if (is_join(task) || grid.kernel->access_count == 0) return {};
  const std::span declared(grid.kernel->accesses, grid.kernel->access_count);
  std::vector<Range> ranges(declared.size() * kMaxRank);
  grid.kernel->footprint(graph.tasks[task].tile, graph.parameters.data() + grid.first_parameter,
                         ranges.data());
  std::vector<Access> accesses;
  const Range* range = ranges.data();
  for (const abi::Access& access : declared) {
    Access made{graph.bindings[grid.first_binding + access.buffer], access.write};
    for (const Index length : shape_of(made.buffer)) {
      made.box.push_back({std::max<Index>(range->begin, 0), std::min(range->end, length)});
      ++range;
    }
    const auto is_empty = [](Range axis) { return axis.begin >= axis.end; };
    if (std::ranges::none_of(made.box, is_empty)) accesses.push_back(std::move(made));
  }
  return accesses;
}

void TaskGraph::sort_topologically(const Neighbours& consumers) {
  std::vector<std::int32_t> pending = graph.pending;
  for (const runtime::Ready root : graph.roots) order_.push_back(root.task() & ~kRecorded);
  for (std::size_t done = 0; done < order_.size(); ++done) {
    for (const Position next : consumers[order_[done]]) {
      if (--pending[next] == 0) order_.push_back(next);
    }
  }
}

/// The task itself or, for a join, some of those that it leads to.
std::vector<Position> TaskGraph::tasks_behind(Position task, const Neighbours& neighbours) const {
  std::vector<Position> found{task};
  for (std::size_t i = 0; i < found.size(); ++i) {
    if (!is_join(found[i])) continue;
    for (const Position next : neighbours[found[i]]) {
      if (found.size() > kTasksTriedForJoin) break;
      found.push_back(next);
    }
  }
  std::erase_if(found, [&](Position position) { return is_join(position); });
  return found;
}

bool TaskGraph::explain(Position first, Position second, Edge& edge) const {
  Reason best = kNone;
  for (const Access& a : accesses_[first]) {
    for (const Access& b : accesses_[second]) {
      if (graph.buffers[a.buffer].memory != graph.buffers[b.buffer].memory) continue;
      const Reason reason = reason_between(a, b);
      if (reason >= best) continue;
      best = reason;
      // An edge of a join has only one task, and shows the box of that.
      const Access& early = is_join(edge.from) || (reason == kReuse && !is_join(edge.to)) ? b : a;
      const Access& late = is_join(edge.to) ? early : b;
      edge.buffer = late.buffer;
      edge.box = common_box(early, late);
    }
  }
  const bool direct = !is_join(edge.from) && !is_join(edge.to);
  if (direct || best == kReuse) edge.reason = kReasons[best];
  return best != kNone;
}

std::span<const TaskGraph::Edge> TaskGraph::edges_into(Position task) const {
  return {std::ranges::lower_bound(edges_, task, {}, &Edge::to),
          std::ranges::upper_bound(edges_, task, {}, &Edge::to)};
}

std::span<const Index> TaskGraph::shape_of(std::uint32_t buffer) const {
  const std::size_t first = graph.buffers[buffer].first_extent;
  const bool last = buffer + 1 == graph.buffers.size();
  const std::size_t end = last ? graph.extents.size() : graph.buffers[buffer + 1].first_extent;
  return std::span(graph.extents).subspan(first, end - first);
}

int TaskGraph::slot_of(std::uint32_t buffer) const {
  const Origin* origin = graph.buffers[buffer].origin;
  return origin != nullptr ? origin->slot.value() : static_cast<int>(buffer);
}

std::int64_t TaskGraph::bytes_of(std::uint32_t buffer) const {
  std::int64_t bytes = size_of(slot_info(buffer).dtype);
  for (const Index length : shape_of(buffer)) bytes *= length;
  return bytes;
}

std::string TaskGraph::name_of(std::uint32_t buffer) const {
  const Origin* origin = graph.buffers[buffer].origin;
  if (!slot_info(buffer).name.empty() || origin == nullptr) return slot_info(buffer).name;
  return origin->place.empty() ? "temporary" : "temporary at " + origin->place;
}

}  // namespace tilestitch::trace
