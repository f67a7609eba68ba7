// A trace file holds the calls twice: as `traceEvents` for viewers, and under `tilestitch` as
// tables for `tilestitch report`. `python/tilestitch/_profile/run.py` reads those.
#include "tilestitch/trace.h"

#include <map>
#include <numeric>
#include <set>

#include "trace/events.h"

namespace tilestitch {
namespace trace {
namespace {

using runtime::CallLog;

constexpr int kTraceVersion = 1;

/// Numbers things in the order in which they are first seen.
template <class Key>
class Numbering {
 public:
  int operator[](const Key& key) {
    const auto [entry, added] = numbers_.emplace(key, static_cast<int>(keys_.size()));
    if (added) keys_.push_back(key);
    return entry->second;
  }
  const std::vector<Key>& keys() const { return keys_; }

 private:
  std::map<Key, int> numbers_;
  std::vector<Key> keys_;
};

class Writer {
 public:
  Writer(Json& json, Trace::State& state) : json_(json) {
    for (const auto& log : state.calls) calls_.emplace_back(*log, graph_of(*log), state.start);
  }

  void write_events() {
    EventWriter events(json_);
    for (const Timeline& call : calls_) events.write(call, callers_[call.log.thread] + 1);
  }

  void write_tables(const Trace::SourceText& source_text) {
    json_.objects("calls", calls_, [&](const Timeline& call) { write(call); });
    json_.objects("graphs", graph_numbers_.keys(), [&](const TaskGraph* graph) { write(*graph); });
    json_.objects("programs", programs_.keys(),
                  [&](const Executable* program) { write(*program); });
    json_.key("source").object([&] {
      for (const std::string& place : places_) {
        if (source_text) json_.field(place, source_text(place));
      }
    });
  }

 private:
  /// The calls that replayed one whole recording share a graph.
  const TaskGraph& graph_of(CallLog& log) {
    const void* key = log.recorder ? static_cast<const void*>(&log) : log.replayed.get();
    if (const auto found = graphs_.find(key); found != graphs_.end()) return found->second;
    runtime::Graph graph;
    if (log.recorder || log.replayed) {
      graph = log.recorder ? log.recorder->finish() : log.replayed->graph;
    } else {
      key = &log;
    }
    return graphs_.try_emplace(key, std::move(graph), *log.executable).first->second;
  }

  void write(const Timeline& call) {
    const CallLog& log = call.log;
    json_.field("graph", graph_numbers_[&call.graph]);
    json_.field("caller", callers_[log.thread]);
    json_.field("begin", call.begin);
    json_.field("end", call.end);
    json_.field("threads", log.seats.size());
    json_.field("window", log.window);
    json_.field("replayed_tasks", log.stats.replayed_tasks);
    json_.field("peak_bytes", log.stats.peak_bytes);
    json_.field("error", log.error);
    json_.key("tasks").object([&] {
      json_.column("worker", call.tasks, [](const auto& task) { return task.worker; });
      json_.column("begin", call.tasks, [](const auto& task) { return task.begin; });
      json_.column("end", call.tasks, [](const auto& task) { return task.end; });
    });
    json_.key("waits").object([&] {
      json_.column("task", call.waits, [](const auto& wait) { return wait.task; });
      json_.column("begin", call.waits, [](const auto& wait) { return wait.begin; });
      json_.column("end", call.waits, [](const auto& wait) { return wait.end; });
    });
    json_.key("stages").object([&] {
      json_.column("name", call.events, [](const auto& event) { return name_of(event.stage); });
      json_.column("begin", call.events, [](const auto& event) { return event.begin; });
      json_.column("end", call.events, [](const auto& event) { return event.end; });
      json_.column("first", call.events, [](const auto& event) { return event.first; });
      json_.column("next", call.events, [](const auto& event) { return event.next; });
      json_.column("subject", call.events, [](const auto& event) { return event.subject; });
    });
    const auto levels = call.memory();
    json_.key("memory").object([&] {
      json_.column("time", levels, [](const auto& level) { return level.first; });
      json_.column("bytes", levels, [](const auto& level) { return level.second; });
    });
  }

  void write(const TaskGraph& tasks) {
    const runtime::Graph& graph = tasks.graph;
    json_.field("program", programs_[&tasks.executable]);
    json_.column("grid_origins", graph.grids, [](const auto& grid) {
      return grid.kernel != nullptr ? std::optional(grid.origin) : std::nullopt;
    });
    json_.column("grid_bytes", graph.grids, [](const auto& grid) { return grid.bytes; });
    json_.key("tasks").object([&] {
      json_.column("grid", graph.tasks, [](const auto& task) { return task.grid; });
      json_.column("tile", graph.tasks, [](const auto& task) { return task.tile; });
      json_.column("priority", graph.tasks, [](const auto& task) { return task.priority; });
    });
    json_.key("edges").object([&] {
      json_.column("producer", tasks.edges(), [](const auto& edge) { return edge.from; });
      json_.column("consumer", tasks.edges(), [](const auto& edge) { return edge.to; });
      json_.column("reason", tasks.edges(), [](const auto& edge) { return edge.reason; });
      json_.column("buffer", tasks.edges(), [](const auto& edge) { return edge.buffer; });
      json_.column("box", tasks.edges(), [](const auto& edge) { return edge.box; });
    });
    std::vector<std::uint32_t> buffers(graph.buffers.size());
    std::iota(buffers.begin(), buffers.end(), 0);
    json_.objects("buffers", buffers, [&](std::uint32_t buffer) {
      const Origin* origin = graph.buffers[buffer].origin;
      json_.field("name", tasks.name_of(buffer));
      json_.field("place", origin != nullptr ? origin->place : "");
      json_.field("slot", tasks.slot_of(buffer));
      json_.column("shape", tasks.shape_of(buffer), [](auto length) { return length; });
      json_.field("bytes", tasks.bytes_of(buffer));
      json_.field("block", graph.buffers[buffer].memory);
    });
  }

  void write(const Executable& program) {
    json_.field("name", program.name);
    json_.objects("origins", program.origins, [&](const Origin& origin) {
      json_.field("place", origin.place);
      json_.field("caller", origin.caller);
      json_.field("kernel", origin.kernel);
      if (!origin.kernel && !origin.slot) json_.field("communication", origin.name);
      if (!origin.caller.empty()) places_.insert(origin.caller);
      json_.column("lines", origin.lines, [](const std::string& line) { return line; });
      places_.insert(origin.lines.begin(), origin.lines.end());
    });
    json_.objects("slots", program.slots, [&](const SlotInfo& slot) {
      json_.field("name", slot.name);
      json_.field("kind", SlotInfo::kKindNames[static_cast<int>(slot.kind)]);
      json_.field("dtype", tilestitch::name_of(slot.dtype));
    });
  }

  Json& json_;
  std::map<const void*, TaskGraph> graphs_;
  std::vector<Timeline> calls_;
  Numbering<std::thread::id> callers_;
  Numbering<const TaskGraph*> graph_numbers_;
  Numbering<const Executable*> programs_;
  std::set<std::string> places_;
};

}  // namespace
}  // namespace trace

Trace::Trace() : state_(std::make_unique<State>()) {}
Trace::~Trace() = default;

void Trace::save(const std::filesystem::path& path, const SourceText& source_text) const {
  os::AtomicFile file(path);
  trace::Json json(file);
  const std::scoped_lock lock(state_->mutex);
  trace::Writer writer(json, *state_);
  json.object([&] {
    json.field("displayTimeUnit", "ns");
    json.key("traceEvents").list([&] { writer.write_events(); });
    json.key("tilestitch").object([&] {
      json.field("version", trace::kTraceVersion);
      json.field("dropped_calls", state_->dropped_calls);
      writer.write_tables(source_text);
    });
  });
  json.flush();
  file.commit();
}

}  // namespace tilestitch
