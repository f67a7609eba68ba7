// Measures the runtime against its peers. Name sections to run only those.
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <ctime>
#include <fstream>
#include <string_view>
#include <thread>

#include "measure.h"
#include "tilestitch/options.h"

namespace bench {
namespace {

constexpr std::array kPatterns{Pattern::Independent, Pattern::Stencil, Pattern::Butterfly,
                               Pattern::Tree, Pattern::AllToAll};
constexpr std::array kPatternNames{"independent", "stencil", "butterfly", "tree", "all-to-all"};

/// About 10 microseconds, the size of a compiled tile.
constexpr std::int64_t kTileIterations = 6000;

/// The runtimes take so many turns at each figure.
constexpr int kRounds = 3;

std::vector<Runtime> all_runtimes(int threads) {
  std::vector<Runtime> runtimes{stitched(threads), replayed(threads)};
#ifdef TILESTITCH_WITH_OPENMP
  runtimes.push_back(openmp(threads));
#endif
#ifdef TILESTITCH_WITH_TBB
  runtimes.push_back(tbb_built(threads));
  runtimes.push_back(tbb_rerun(threads));
#endif
#ifdef TILESTITCH_WITH_STARPU
  runtimes.push_back(starpu(threads));
#endif
  return runtimes;
}

/// Lets the workers of the last runtime stop spinning.
void settle() { std::this_thread::sleep_for(std::chrono::milliseconds(30)); }

template <class Measure>
void print_table(const char* title, const std::vector<Runtime>& runtimes, Measure measure) {
  std::printf("\n%s\n%-12s %5s", title, "pattern", "width");
  for (const Runtime& runtime : runtimes) std::printf(" %13s", runtime.name.c_str());
  for (const Pattern pattern : kPatterns) {
    for (const int width : {8, 64}) {
      std::printf("\n%-12s %5d", kPatternNames[static_cast<int>(pattern)], width);
      std::vector<std::vector<double>> figures(runtimes.size());
      for (int round = 0; round < kRounds; ++round) {
        for (std::size_t i = 0; i < runtimes.size(); ++i) {
          settle();
          figures[i].push_back(measure(runtimes[i], Workload{pattern, width}));
        }
      }
      for (const std::vector<double>& each : figures) std::printf(" %13.0f", median(each));
      std::fflush(stdout);
    }
  }
  std::printf("\n");
}

void task_cost(int threads) {
  print_table("Nanoseconds for each empty task", all_runtimes(threads),
              [](const Runtime& runtime, const Workload& workload) {
                return nanoseconds_a_task(runtime, sized_for(runtime, workload, 40));
              });
}

void smallest_task(int threads) {
  print_table("METG: nanoseconds of the smallest task that gives 50% parallel efficiency",
              all_runtimes(threads), [&](const Runtime& runtime, const Workload& workload) {
                return metg(runtime, workload, threads);
              });
}

double time_tiles(const Runtime& runtime, Workload workload) {
  workload.iterations = kTileIterations;
  workload.steps = 2048 / workload.width;
  workload.uneven = true;
  return nanoseconds_a_task(runtime, workload);
}

void barriers(int threads) {
  print_table("Nanoseconds for each uneven task, without and with a barrier after each kernel",
              {sequential(), stitched(threads), with_barriers(threads)}, time_tiles);
}

void oversubscription(int threads) {
  std::vector<Runtime> teams;
  for (const int team : {threads, 4 * threads}) {
    teams.push_back({std::to_string(team) + " threads", stitched(team).prepare});
  }
  print_table("Nanoseconds for each uneven task, with more threads than processors", teams,
              time_tiles);
  settle();
  const std::clock_t before = std::clock();
  std::this_thread::sleep_for(std::chrono::seconds(1));
  std::printf("\nProcessor time in an idle second: %.2f ms\n",
              1e3 * static_cast<double>(std::clock() - before) / CLOCKS_PER_SEC);
}

double resident_megabytes() {
  double size = 0;
  double resident = 0;
  std::ifstream("/proc/self/statm") >> size >> resident;
  return resident * static_cast<double>(sysconf(_SC_PAGESIZE)) / (1 << 20);
}

void scale(int threads) {
  std::printf("\nEmpty stencil tasks, stitched: 100,000 and 10 million, in turns\n");
  std::printf("%5s %10s %10s %6s %10s %10s\n", "width", "ns, few", "ns, many", "ratio", "MB, few",
              "MB, many");
  for (const int width : {8, 64}) {
    const auto cost = [&](int tasks, int runs) {
      return nanoseconds_a_task(stitched(threads), {Pattern::Stencil, width, tasks / width}, runs);
    };
    cost(100'000, 1);
    const double megabytes = resident_megabytes();
    std::vector<double> few, many, ratios;
    for (int round = 0; round < 5; ++round) {
      few.push_back(cost(100'000, 51));
      many.push_back(cost(10'000'000, 1));
      ratios.push_back(many.back() / few.back());
    }
    std::printf("%5d %10.0f %10.0f %6.2f %10.1f %10.1f\n", width, median(few), median(many),
                median(ratios), megabytes, resident_megabytes());
  }
}

void launch(int threads) {
  std::printf("\nNanoseconds for a warm launch of one empty task\n");
  for (const Runtime& runtime : {stitched(threads), replayed(threads)}) {
    std::printf("%-12s %5.0f\n", runtime.name.c_str(),
                nanoseconds_a_task(runtime, {Pattern::Independent, 1, 1}, 10001));
  }
}

struct Section {
  std::string_view name;
  void (*run)(int threads);
};

/// Memory is measured first, before any peer has used some.
constexpr std::array<Section, 6> kSections{{{"scale", scale},
                                            {"launch", launch},
                                            {"barriers", barriers},
                                            {"threads", oversubscription},
                                            {"cost", task_cost},
                                            {"metg", smallest_task}}};

void run(const std::vector<std::string_view>& names) {
  for (const std::string_view name : names) {
    if (std::ranges::count(kSections, name, &Section::name) > 0) continue;
    throw std::invalid_argument(
        "usage: bench_runtime [scale|launch|barriers|threads|cost|metg]...");
  }
  const int threads = tilestitch::default_threads();
  std::printf("%d threads; medians; every result is checked\n", threads);
  for (const Section& section : kSections) {
    if (names.empty() || std::ranges::count(names, section.name) > 0) section.run(threads);
  }
}

}  // namespace
}  // namespace bench

int main(int count, char** arguments) {
  try {
    bench::run({arguments + 1, arguments + count});
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
