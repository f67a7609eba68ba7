// One traced call: its graph, and when and where each part of it ran.
#pragma once

#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "runtime/call_log.h"
#include "trace/task_graph.h"

namespace tilestitch::trace {

using runtime::Stage;
using runtime::Time;

std::string_view name_of(Stage stage);

/// Times count from `start`, that of the trace.
struct Timeline {
  Timeline(const runtime::CallLog& call, const TaskGraph& task_graph, Time start);

  struct Task {
    std::optional<int> worker;  ///< Absent for a join, and for a task that was cancelled.
    Time begin = 0, end = 0;
  };
  /// A time for which a task was parked, waiting for another rank.
  struct Wait {
    Position task;
    Time begin, end;
  };
  struct Event {
    Stage stage;
    Time begin, end;
    Position first, next;  ///< The tasks that it stitched or published.
    /// For `Stitch`, the origin. For `WaitForValue`, the task.
    std::optional<std::uint32_t> subject;
  };
  /// The task that finished last of those that another waited for, and the edge that leads there.
  struct Cause {
    Position task;
    const TaskGraph::Edge* edge;
  };

  const runtime::CallLog& log;
  const TaskGraph& graph;
  Time begin, end;
  std::vector<Task> tasks;
  std::vector<Wait> waits;
  std::vector<Event> events;

  std::vector<std::optional<Cause>> causes() const;
  /// The bytes of temporaries and results after each change. A buffer counts from the start of the
  /// first task that is bound to it until the end of the last.
  std::vector<std::pair<Time, std::int64_t>> memory() const;
};

}  // namespace tilestitch::trace
