#include "cuda/tile_times.h"

#include <algorithm>
#include <span>
#include <vector>

namespace tilestitch::cuda {

TileTimes::TileTimes(runtime::CallLog& log, int blocks, gpu::Resources& resources, Stream& stream)
    : log_(log),
      resources_(resources),
      stream_(stream),
      memory_(stream.allocate(Trace::State::kMostTasks * sizeof(gpu::TileTime), "a trace")) {
  log.seats.resize(blocks);
  resources.times = reinterpret_cast<gpu::TileTime*>(memory_.get());
  resources.most_times = log.room;
  stream.fill(&resources.counters->timed, 0, sizeof(gpu::u64));
  log.begin = runtime::now();
}

void TileTimes::compare_clocks(gpu::u64 shown) {
  if (shown != 0) lead_ = std::min(lead_, runtime::now() - static_cast<runtime::Time>(shown));
}

void TileTimes::collect(gpu::u64 shown) {
  compare_clocks(shown);
  log_.end = runtime::now();
  gpu::u64 count = 0;
  stream_.download(&count, &resources_.counters->timed, sizeof count);
  stream_.synchronize();
  std::vector<gpu::TileTime> tiles(std::min(count, resources_.most_times));
  stream_.download(tiles.data(), memory_.get(), std::span(tiles).size_bytes());
  stream_.synchronize();
  for (const gpu::TileTime& tile : tiles) {
    lead_ = std::min(lead_, log_.end - static_cast<runtime::Time>(tile.end));
  }
  const auto on_host = [&](gpu::u64 time) { return static_cast<runtime::Time>(time) + lead_; };
  for (const gpu::TileTime& tile : tiles) {
    log_.seats[tile.block].tasks.push_back({tile.order, on_host(tile.begin), on_host(tile.end)});
  }
}

}  // namespace tilestitch::cuda
