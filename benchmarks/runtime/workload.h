// The dependency patterns of Task Bench, and the runtimes that run them.
#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <functional>
#include <string>
#include <vector>

namespace bench {

enum class Pattern { Independent, Stencil, Butterfly, Tree, AllToAll };

struct alignas(64) Cell {
  std::uint64_t value = 0;
};

struct Columns {
  std::int64_t begin = 0;
  std::int64_t end = 0;
};

/// A task for each step and column. It reads some columns of one row of cells, among them its own,
/// and writes its column of the other row. The rows swap at each step.
struct Workload {
  Pattern pattern = Pattern::Stencil;
  std::int64_t width = 8;  ///< A power of two.
  std::int64_t steps = 0;
  std::int64_t iterations = 0;  ///< Of a dependent multiply, in each task.
  bool uneven = false;          ///< One task in eight does most of the work.

  std::int64_t tasks() const { return width * steps; }

  /// Two disjoint ranges; the second may be empty.
  std::array<Columns, 2> inputs(std::int64_t step, std::int64_t column) const {
    const Columns own{column, column + 1};
    switch (pattern) {
      case Pattern::Independent: break;
      case Pattern::Stencil: return {{{column - (column > 0), column + 1 + (column + 1 < width)}}};
      case Pattern::Butterfly: {
        const int stage = static_cast<int>(step) % std::countr_zero(std::uint64_t(width));
        return {own, {column ^ (1 << stage), (column ^ (1 << stage)) + 1}};
      }
      case Pattern::Tree: return {own, {column / 2, column / 2 + (column > 0)}};
      case Pattern::AllToAll: return {{{0, width}}};
    }
    return {own};
  }

  template <class Visit>
  void for_each_input(std::int64_t step, std::int64_t column, Visit visit) const {
    for (const Columns range : inputs(step, column)) {
      for (std::int64_t input = range.begin; input < range.end; ++input) visit(input);
    }
  }

  /// Compiled once, so that every runtime runs the same code.
  void run_task(std::int64_t step, std::int64_t column, const Cell* from, Cell* to) const;
};

struct Rows {
  explicit Rows(std::int64_t width) : cells(2 * width) {}

  /// The row that `step` reads. It writes `at(step + 1)`.
  Cell* at(std::int64_t step) { return cells.data() + step % 2 * std::ssize(cells) / 2; }

  std::vector<Cell> cells;
};

struct Runtime {
  std::string name;
  /// Does what is not timed, and returns what is. That may be called many times.
  std::function<std::function<void()>(const Workload&, Rows&)> prepare;
};

Runtime sequential();
Runtime stitched(int threads);
Runtime replayed(int threads);
/// Stitched, but each step waits for all of the step before.
Runtime with_barriers(int threads);
Runtime openmp(int threads);
Runtime starpu(int threads);
Runtime tbb_built(int threads);
Runtime tbb_rerun(int threads);

}  // namespace bench
