// A oneTBB flow graph. It is given its edges, where the other runtimes find theirs.
#include <oneapi/tbb/flow_graph.h>
#include <oneapi/tbb/task_arena.h>

#include <deque>
#include <memory>
#include <set>

#include "workload.h"

namespace bench {
namespace {

namespace flow = oneapi::tbb::flow;

/// For each task, the columns of the step before that wrote its inputs or read its output. They
/// repeat, so only the first steps are listed.
class Edges {
 public:
  explicit Edges(const Workload& workload)
      : width_(workload.width),
        period_(std::countr_zero(static_cast<std::uint64_t>(workload.width))) {
    std::vector<std::set<std::int64_t>> sets(period_ * width_);
    for (std::int64_t step = 0; step < period_; ++step) {
      for (std::int64_t column = 0; column < width_; ++column) {
        workload.for_each_input(step, column, [&](std::int64_t input) {
          sets[position(step, column)].insert(input);
          sets[position(step + 1, input)].insert(column);
        });
      }
    }
    for (const auto& set : sets) producers_.emplace_back(set.begin(), set.end());
  }

  const std::vector<std::int64_t>& producers(std::int64_t step, std::int64_t column) const {
    return producers_[position(step, column)];
  }

 private:
  std::int64_t position(std::int64_t step, std::int64_t column) const {
    return step % period_ * width_ + column;
  }

  std::int64_t width_;
  std::int64_t period_;
  std::vector<std::vector<std::int64_t>> producers_;
};

class FlowGraph {
 public:
  FlowGraph(const Workload& workload, Rows& rows, const Edges& edges) : width_(workload.width) {
    for (std::int64_t step = 0; step < workload.steps; ++step) {
      for (std::int64_t column = 0; column < width_; ++column) {
        Node& node = nodes_.emplace_back(graph_, [&, step, column](flow::continue_msg) noexcept {
          workload.run_task(step, column, rows.at(step), rows.at(step + 1));
          return flow::continue_msg();
        });
        if (step == 0) continue;
        for (const std::int64_t producer : edges.producers(step, column)) {
          flow::make_edge(nodes_[(step - 1) * width_ + producer], node);
        }
      }
    }
  }

  void run() {
    for (std::int64_t column = 0; column < width_; ++column) nodes_[column].try_put({});
    graph_.wait_for_all();
  }

 private:
  using Node = flow::continue_node<flow::continue_msg>;

  std::int64_t width_;
  flow::graph graph_;
  std::deque<Node> nodes_;
};

}  // namespace

Runtime tbb_built(int threads) {
  const auto arena = std::make_shared<oneapi::tbb::task_arena>(threads);
  return {"oneTBB", [arena](const Workload& workload, Rows& rows) {
            // Graphs are kept, so that destroying them is not timed.
            const auto graphs = std::make_shared<std::deque<FlowGraph>>();
            return [&, arena, graphs, edges = Edges(workload)] {
              arena->execute([&] { graphs->emplace_back(workload, rows, edges).run(); });
            };
          }};
}

Runtime tbb_rerun(int threads) {
  const auto arena = std::make_shared<oneapi::tbb::task_arena>(threads);
  return {"oneTBB re-run", [arena](const Workload& workload, Rows& rows) {
            const auto graph = arena->execute(
                [&] { return std::make_shared<FlowGraph>(workload, rows, Edges(workload)); });
            return [arena, graph] { arena->execute([&] { graph->run(); }); };
          }};
}

}  // namespace bench
