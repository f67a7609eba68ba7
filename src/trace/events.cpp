#include "trace/events.h"

#include <algorithm>
#include <string>

namespace tilestitch::trace {
namespace {

constexpr int kControlLane = 1;
constexpr int lane_of(int worker) { return kControlLane + 1 + worker; }

std::string title_of(const Origin& origin) {
  if (origin.place.empty()) {
    return origin.kernel ? "k" + std::to_string(*origin.kernel) : origin.name;
  }
  const std::string place =
      origin.caller.empty() ? origin.place : origin.place + " from " + origin.caller;
  return origin.kernel ? place : place + " " + origin.name;
}

std::string lane_name(int lane) {
  if (lane == kControlLane) return "control program";
  return lane == lane_of(0) ? "worker 0 (the caller)"
                            : "worker " + std::to_string(lane - lane_of(0));
}

bool publishes(Stage stage) { return stage == Stage::Window || stage == Stage::Replay; }

}  // namespace

template <class Fields>
void EventWriter::event(const char* phase, std::string_view name, int lane, Time time,
                        Fields fields) {
  json_.object([&] {
    json_.field("ph", phase);
    json_.field("name", name);
    json_.field("pid", process_);
    json_.field("tid", lane);
    json_.field("ts", Microseconds{time});
    fields();
  });
}

template <class Arguments>
void EventWriter::slice(std::string_view name, const char* category, int lane, Time begin, Time end,
                        Arguments arguments) {
  event("X", name, lane, begin, [&] {
    json_.field("dur", Microseconds{end - begin});
    json_.field("cat", category);
    json_.key("args").object(arguments);
  });
}

/// Each end binds to the slice that encloses it.
void EventWriter::arrow(std::string_view name, int from_lane, Time from, int to_lane, Time to) {
  const auto identify = [&] {
    json_.field("cat", "edge");
    json_.field("id", arrows_);
  };
  ++arrows_;
  event("s", name, from_lane, from, identify);
  event("f", name, to_lane, to, [&] {
    identify();
    json_.field("bp", "e");
  });
}

void EventWriter::write(const Timeline& call, int caller) {
  process_ = caller;
  name_lanes(static_cast<int>(call.log.seats.size()));
  write_control(call);
  write_tasks(call);
  write_waits(call);
  for (const auto& level : call.memory()) {
    event("C", "memory", kControlLane, level.first,
          [&] { json_.key("args").object([&] { json_.field("bytes", level.second); }); });
  }
}

void EventWriter::name_lanes(int workers) {
  const auto name = [&](const char* what, int lane, const std::string& text) {
    event("M", what, lane, 0,
          [&] { json_.key("args").object([&] { json_.field("name", text); }); });
  };
  int& named = named_lanes_[process_];
  if (named == 0) name("process_name", kControlLane, "Tilestitch caller");
  while (named < lane_of(workers - 1)) {
    ++named;
    name("thread_name", named, lane_name(named));
  }
}

void EventWriter::write_control(const Timeline& call) {
  const Executable& executable = call.graph.executable;
  slice(executable.name, "call", kControlLane, call.begin, call.end, [&] {
    json_.field("tasks", call.log.stats.tasks);
    json_.field("replayed_tasks", call.log.stats.replayed_tasks);
    json_.field("peak_bytes", call.log.stats.peak_bytes);
    if (call.log.error) json_.field("error", *call.log.error);
  });
  for (const Timeline::Event& stage : call.events) {
    std::string name(name_of(stage.stage));
    if (stage.stage == Stage::Stitch) name += " " + title_of(executable.origins[*stage.subject]);
    const char* category = name.starts_with("wait") ? "wait" : "control";
    slice(name, category, kControlLane, stage.begin, stage.end, [&] {
      if (stage.next > stage.first) json_.field("tasks", stage.next - stage.first);
      if (stage.stage == Stage::WaitForValue) json_.field("task", stage.subject);
    });
  }
}

void EventWriter::write_tasks(const Timeline& call) {
  const TaskGraph& graph = call.graph;
  const auto causes = call.causes();
  auto window = call.events.begin();
  for (Position position = 0; position < graph.size(); ++position) {
    const Timeline::Task& task = call.tasks[position];
    if (!task.worker) continue;
    window = std::find_if(window, call.events.end(), [&](const Timeline::Event& stage) {
      return publishes(stage.stage) && stage.next > position;
    });
    if (window == call.events.end()) throw InternalError("a task ran, but was never published");

    // A task becomes ready when its last producer ends, unless its window is published later.
    const auto& cause = causes[position];
    const bool by_edge = cause && call.tasks[cause->task].end > window->begin;
    const Origin& origin = graph.executable.origins[graph.grid_of(position).origin];
    const int lane = lane_of(*task.worker);
    slice(title_of(origin), "task", lane, task.begin, task.end, [&] {
      json_.field("task", position);
      json_.field("kernel", origin.kernel);
      json_.field("tile", graph.graph.tasks[position].tile);
      if (by_edge && cause->edge->buffer) {
        json_.field("waited_for", graph.name_of(*cause->edge->buffer) + cause->edge->box);
      }
    });
    const Time inside = std::min(task.begin + 1, task.end);
    if (by_edge) {
      const Timeline::Task& from = call.tasks[cause->task];
      arrow(cause->edge->reason, lane_of(*from.worker), std::max(from.begin, from.end - 1), lane,
            inside);
    } else {
      arrow("published", kControlLane, std::min(window->begin + 1, window->end), lane, inside);
    }
  }
}

/// Waits overlap and belong to no thread, so they are asynchronous events.
void EventWriter::write_waits(const Timeline& call) {
  for (const Timeline::Wait& wait : call.waits) {
    const Origin& origin = call.graph.executable.origins[call.graph.grid_of(wait.task).origin];
    ++arrows_;
    for (const bool ends : {false, true}) {
      event(ends ? "e" : "b", "waiting for other ranks", kControlLane, ends ? wait.end : wait.begin,
            [&] {
              json_.field("cat", "pending");
              json_.field("id", arrows_);
              json_.key("args").object([&] {
                json_.field("task", wait.task);
                json_.field("in", title_of(origin));
              });
            });
    }
  }
}

}  // namespace tilestitch::trace
