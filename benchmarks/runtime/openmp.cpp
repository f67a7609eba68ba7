// OpenMP tasks with `depend` clauses.
#include "workload.h"

namespace bench {
namespace {

void spawn(const Workload* workload, std::int64_t step, std::int64_t column, const Cell* from,
           Cell* to) {
  const auto inputs = workload->inputs(step, column);
  // clang-format off
#pragma omp task depend(iterator(std::int64_t i = inputs[0].begin : inputs[0].end), in : from[i]) \
                 depend(iterator(std::int64_t i = inputs[1].begin : inputs[1].end), in : from[i]) \
                 depend(out : to[column])
  // clang-format on
  workload->run_task(step, column, from, to);
}

void run(const Workload& workload, Rows& rows, int threads) {
#pragma omp parallel num_threads(threads)
#pragma omp single
  for (std::int64_t step = 0; step < workload.steps; ++step) {
    for (std::int64_t column = 0; column < workload.width; ++column) {
      spawn(&workload, step, column, rows.at(step), rows.at(step + 1));
    }
  }
}

}  // namespace

Runtime openmp(int threads) {
  return {"OpenMP", [threads](const Workload& workload, Rows& rows) {
            return [&, threads] { run(workload, rows, threads); };
          }};
}

}  // namespace bench
