#include "trace/timeline.h"

#include <algorithm>
#include <array>
#include <map>

namespace tilestitch::trace {

std::string_view name_of(Stage stage) {
  constexpr std::array kNames{"control",         "stitch",           "window",
                              "replay",          "wait for a value", "wait for room",
                              "wait for memory", "wait for the end"};
  return kNames[static_cast<int>(stage)];
}

Timeline::Timeline(const runtime::CallLog& call, const TaskGraph& task_graph, Time start)
    : log(call),
      graph(task_graph),
      begin(call.begin - start),
      end(call.end - start),
      tasks(graph.size()) {
  // Replayed tasks come first, and then the live ones, whose numbers start at 1.
  const Position replayed = log.replayed ? log.replayed->graph.tasks.size() : 0;
  const auto position_of = [&](runtime::TaskId id) {
    return static_cast<Position>(std::min<runtime::TaskId>(replayed + id - 1, graph.size()));
  };
  const auto task_at = [&](runtime::Order order) {
    const bool live = order > runtime::order_of_live(0);
    return live ? position_of(order - runtime::order_of_live(0))
                : static_cast<Position>(order - runtime::order_of_recorded(0));
  };
  for (int seat = 0; seat < std::ssize(log.seats); ++seat) {
    for (const auto& [order, from, to] : log.seats[seat].tasks) {
      tasks.at(task_at(order)) = {seat, from - start, to - start};
    }
  }
  for (const auto& [order, from, to] : log.waits) {
    waits.push_back({task_at(order), from - start, to - start});
  }
  Position published = 0;
  for (const runtime::CallLog::Event& logged : log.events) {
    Event& event = events.emplace_back(Event{logged.stage, logged.begin - start, logged.end - start,
                                             position_of(logged.first), position_of(logged.next)});
    if (event.stage == Stage::Stitch) event.subject = logged.subject;
    if (event.stage == Stage::WaitForValue) event.subject = position_of(logged.subject);
    if (event.stage == Stage::Window || event.stage == Stage::Replay) {
      event.first = std::exchange(published, event.next);
    }
  }
}

std::vector<std::optional<Timeline::Cause>> Timeline::causes() const {
  std::vector<std::optional<Cause>> found(graph.size());
  for (const Position task : graph.order()) {
    for (const TaskGraph::Edge& edge : graph.edges_into(task)) {
      const std::optional<Cause> cause =
          tasks[edge.from].worker ? Cause{edge.from, &edge} : found[edge.from];
      if (cause && (!found[task] || tasks[cause->task].end > tasks[found[task]->task].end)) {
        found[task] = {cause->task, &edge};
      }
    }
  }
  return found;
}

std::vector<std::pair<Time, std::int64_t>> Timeline::memory() const {
  std::map<std::uint32_t, std::pair<Time, Time>> lives;
  for (Position task = 0; task < graph.size(); ++task) {
    const auto& [worker, from, to] = tasks[task];
    if (!worker) continue;
    const runtime::Graph::Grid& grid = graph.grid_of(task);
    for (const std::uint32_t buffer :
         std::span(graph.graph.bindings).subspan(grid.first_binding, grid.kernel->buffer_count)) {
      if (graph.graph.buffers[buffer].origin == nullptr) continue;
      auto& [first, last] = lives.try_emplace(buffer, from, to).first->second;
      first = std::min(first, from);
      last = std::max(last, to);
    }
  }
  std::map<Time, std::int64_t> changes{{begin, 0}};
  for (const auto& [buffer, life] : lives) {
    changes[life.first] += graph.bytes_of(buffer);
    changes[life.second] -= graph.bytes_of(buffer);
  }
  std::vector<std::pair<Time, std::int64_t>> levels;
  levels.reserve(changes.size());
  std::int64_t level = 0;
  for (const auto& [time, change] : changes) levels.emplace_back(time, level += change);
  return levels;
}

}  // namespace tilestitch::trace
