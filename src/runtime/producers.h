// Gathers what the task being stitched must wait for.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "runtime/live_graph.h"
#include "runtime/task.h"

namespace tilestitch::runtime {

/// Immutable lists of the readers of one box, newest first. They share one ring, which overwrites a
/// reader once it is below the horizon and grows otherwise.
class ReaderLists {
 public:
  /// Positions only grow, and 0 is the empty list.
  using List = std::uint64_t;

  void clear() {
    oldest_ = next_ = 1;
    if (nodes_.size() > kRingSize) nodes_ = std::vector<Node>(kRingSize);
  }

  List push(TaskId task, List rest, TaskId horizon) {
    if (next_ - oldest_ == nodes_.size()) {
      if (at(nodes_, oldest_).task < horizon) {
        ++oldest_;
      } else {
        grow();
      }
    }
    at(nodes_, next_) = {task, rest};
    return next_++;
  }

  template <class Visit>
  void for_each(List list, TaskId horizon, Visit visit) {
    for (; list >= oldest_ && at(nodes_, list).task >= horizon; list = at(nodes_, list).rest) {
      visit(at(nodes_, list).task);
    }
  }

 private:
  struct Node {
    TaskId task;
    List rest;
  };

  static Node& at(std::vector<Node>& nodes, List list) { return nodes[list & (nodes.size() - 1)]; }

  [[gnu::noinline]] void grow() {
    std::vector<Node> larger(2 * nodes_.size());
    for (List list = oldest_; list < next_; ++list) at(larger, list) = at(nodes_, list);
    nodes_ = std::move(larger);
  }

  std::vector<Node> nodes_ = std::vector<Node>(256);
  List oldest_ = 1;
  List next_ = 1;
};

class Producers {
 public:
  explicit Producers(LiveGraph& graph) : graph_(graph) {}

  void begin(TaskId consumer) {
    consumer_ = consumer;
    horizon_ = graph_.horizon();
    count_ = 0;
  }

  TaskId consumer() const { return consumer_; }
  TaskId horizon() const { return horizon_; }
  ReaderLists& reader_lists() { return reader_lists_; }
  std::span<const TaskId> tasks() const { return {tasks_.data(), count_}; }
  std::size_t count() const { return count_; }

  void add(TaskId task) {
    if (count_ == tasks_.size()) grow();
    tasks_[count_++] = task;
  }

  /// Replaces the producers after the first `kept` by one join, if they are enough to repay it.
  bool join_after(std::size_t kept) {
    if (count() - kept < kFewestJoined || !graph_.has_room()) return false;
    tasks_[kept] = graph_.add_join(tasks().subspan(kept));
    count_ = kept + 1;
    return true;
  }

 private:
  static constexpr std::size_t kFewestJoined = 4;

  /// Out of line, so that `add` is small enough to be inlined where `push_back` is not.
  [[gnu::noinline]] void grow() { tasks_.resize(2 * count_ + 64); }

  LiveGraph& graph_;
  TaskId consumer_ = 0;
  TaskId horizon_ = 0;
  std::size_t count_ = 0;
  std::vector<TaskId> tasks_;
  ReaderLists reader_lists_;
};

}  // namespace tilestitch::runtime
