// Calls as items of the Trace Event format, which Perfetto and Chrome show.
#pragma once

#include <cstdint>
#include <map>
#include <string_view>

#include "trace/json.h"
#include "trace/timeline.h"

namespace tilestitch::trace {

/// Each calling thread is a process. Its thread 1 is the control program, and the workers follow.
class EventWriter {
 public:
  explicit EventWriter(Json& json) : json_(json) {}

  /// `caller` numbers the calling thread, from 1.
  void write(const Timeline& call, int caller);

 private:
  template <class Fields>
  void event(const char* phase, std::string_view name, int lane, Time time, Fields fields);
  template <class Arguments>
  void slice(std::string_view name, const char* category, int lane, Time begin, Time end,
             Arguments arguments);
  void arrow(std::string_view name, int from_lane, Time from, int to_lane, Time to);

  void name_lanes(int workers);
  void write_control(const Timeline& call);
  void write_tasks(const Timeline& call);
  void write_waits(const Timeline& call);

  Json& json_;
  int process_ = 0;
  std::map<int, int> named_lanes_;  ///< How many, for each process.
  std::int64_t arrows_ = 0;
};

}  // namespace tilestitch::trace
