#include "measure.h"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <stdexcept>

namespace bench {
namespace {

constexpr std::uint64_t kMultiplier = 0x9E3779B97F4A7C15;

void reset(Rows& rows) {
  for (std::size_t i = 0; i < rows.cells.size(); ++i) rows.cells[i].value = i;
}

}  // namespace

[[gnu::noinline]] void Workload::run_task(std::int64_t step, std::int64_t column, const Cell* from,
                                          Cell* to) const {
  std::uint64_t value = step * width + column;
  const bool is_long = value * kMultiplier >> 61 == 0;
  std::int64_t count = !uneven ? iterations : is_long ? 9 * iterations / 2 : iterations / 2;
  for_each_input(step, column, [&](std::int64_t input) { value += from[input].value; });
  for (; count >= 0; --count) value = (value ^ value >> 31) * kMultiplier;
  to[column].value = value;
}

double median(std::vector<double> values) {
  std::ranges::sort(values);
  return values[values.size() / 2];
}

Runtime sequential() {
  return {"sequential", [](const Workload& workload, Rows& rows) {
            return [&] {
              for (std::int64_t step = 0; step < workload.steps; ++step) {
                for (std::int64_t column = 0; column < workload.width; ++column) {
                  workload.run_task(step, column, rows.at(step), rows.at(step + 1));
                }
              }
            };
          }};
}

double nanoseconds_a_task(const Runtime& runtime, const Workload& workload, int runs) {
  Rows expected(workload.width);
  reset(expected);
  sequential().prepare(workload, expected)();

  Rows rows(workload.width);
  const std::function<void()> run = runtime.prepare(workload, rows);
  std::vector<double> times;
  for (int i = 0; i < runs; ++i) {
    reset(rows);
    const auto start = std::chrono::steady_clock::now();
    run();
    const std::chrono::duration<double, std::nano> time = std::chrono::steady_clock::now() - start;
    times.push_back(time.count() / static_cast<double>(workload.tasks()));
    if (!std::ranges::equal(rows.cells, expected.cells, {}, &Cell::value, &Cell::value)) {
      throw std::runtime_error(runtime.name + " computed a wrong result");
    }
  }
  return median(times);
}

Workload sized_for(const Runtime& runtime, Workload workload, double milliseconds) {
  workload.steps = 512 / workload.width;
  const double tasks = milliseconds * 1e6 / nanoseconds_a_task(runtime, workload, 3);
  workload.steps = std::max(workload.steps, std::lround(std::min(tasks, 1e5)) / workload.width);
  return workload;
}

double metg(const Runtime& runtime, Workload workload, int threads) {
  double last_duration = 0;
  double last_efficiency = 0;
  for (workload.iterations = 4; workload.iterations <= 1 << 15; workload.iterations *= 2) {
    workload = sized_for(runtime, workload, 6);
    const double duration = nanoseconds_a_task(sequential(), workload, 1);
    const double efficiency = duration / (threads * nanoseconds_a_task(runtime, workload, 3));
    if (efficiency >= 0.5) {
      const double between = (0.5 - last_efficiency) / (efficiency - last_efficiency);
      return std::lerp(last_duration, duration, between);
    }
    last_duration = duration;
    last_efficiency = efficiency;
  }
  return INFINITY;
}

}  // namespace bench
