#include "cuda/window_writer.h"

#include <algorithm>
#include <cstring>
#include <span>

#include "cuda/parts.h"

namespace tilestitch::cuda {

void WindowWriter::open(std::uint64_t number, char* address) {
  number_ = number;
  address_ = address;
  tasks_.clear();
  arguments_.clear();
  words_.clear();
  edges_.clear();
  copied_.reset();
}

void WindowWriter::set_grid(const runtime::BoundGrid& grid, const abi::Kernel& kernel) {
  grid_ = &grid;
  kernel_ = &kernel;
  copied_.reset();
}

WindowWriter::Place WindowWriter::add(const gpu::Task& task) {
  const auto copy = [&](const void* words, int count) {
    const std::size_t first = words_.size();
    words_.resize(first + count);
    std::memcpy(words_.data() + first, words, count * sizeof(words_[0]));
    return first;
  };
  if (task.kernel >= 0 && !copied_) {
    copied_ = {copy(grid_->parameters, kernel_->parameter_count),
               copy(grid_->buffers, kernel_->buffer_count)};
  }
  arguments_.push_back(copied_.value_or(Arguments{}));
  tasks_.push_back(task);
  return {number_, tasks_of(address_) + (tasks_.size() - 1)};
}

void WindowWriter::add_edge(Place producer) {
  edges_.push_back({producer, static_cast<std::uint32_t>(tasks_.size() - 1)});
}

std::uint64_t WindowWriter::most_bytes() const {
  constexpr std::size_t kPointer = sizeof(gpu::Task*);
  return sizeof(gpu::Window) + tasks_.size() * (sizeof(gpu::Task) + kPointer) +
         std::span(words_).size_bytes() +
         edges_.size() * (kPointer + sizeof(gpu::Bundle) + sizeof(gpu::u32)) +
         gpu::kWindowAlignment;
}

std::uint64_t WindowWriter::write(char* out, std::uint64_t oldest) {
  std::erase_if(edges_, [&](const Edge& edge) { return edge.producer.window < oldest; });
  // The edges from earlier windows come first, and those of each producer together.
  std::sort(edges_.begin(), edges_.end(),
            [](const Edge& a, const Edge& b) { return a.producer < b.producer; });

  Parts parts(out, address_);
  const auto head = parts.add<gpu::Window>(1);
  const auto tasks = parts.add<gpu::Task>(tasks_.size());
  const auto words = parts.add<std::uint64_t>(words_.size());
  const auto successors = parts.add<gpu::Task*>(edges_.size());
  gpu::Window window{.unfinished = tasks_.size(), .links = successors.on_device};
  std::copy(words_.begin(), words_.end(), words.on_host);

  std::vector<gpu::Bundle> bundles;
  std::vector<gpu::u32> link_bundle;
  for (std::size_t i = 0; i < edges_.size(); ++i) {
    const auto [producer, consumer] = edges_[i];
    const bool first = i == 0 || producer != edges_[i - 1].producer;
    successors.on_host[i] = tasks.on_device + consumer;
    ++tasks_[consumer].producers;
    if (producer.window == number_) {
      gpu::Task& task = tasks_[producer.address - tasks.on_device];
      if (first) task.successors = successors.on_device + i;
      ++task.successor_count;
    } else {
      if (first)
        bundles.push_back({.producer = producer.address, .successors = successors.on_device + i});
      ++bundles.back().count;
      link_bundle.push_back(static_cast<gpu::u32>(bundles.size() - 1));
    }
  }

  window.roots = parts.add<gpu::Task*>(0).on_device;
  for (std::size_t i = 0; i < tasks_.size(); ++i) {
    gpu::Task& task = tasks.on_host[i] = tasks_[i];
    task.window = head.on_device;
    task.pending = task.producers;
    if (task.kernel >= 0) {
      task.parameters = reinterpret_cast<gpu::Word*>(words.on_device + arguments_[i].parameters);
      task.buffers = reinterpret_cast<void**>(words.on_device + arguments_[i].buffers);
    }
    if (task.producers > 0) continue;
    *parts.add<gpu::Task*>(1).on_host = tasks.on_device + i;
    ++window.root_count;
  }

  const auto append = [&]<class T>(const std::vector<T>& items, gpu::u32& count) {
    const auto part = parts.add<T>(items.size());
    std::copy(items.begin(), items.end(), part.on_host);
    count = static_cast<gpu::u32>(items.size());
    return part.on_device;
  };
  window.bundles = append(bundles, window.bundle_count);
  window.link_bundle = append(link_bundle, window.link_count);
  window.bytes = (parts.bytes() + gpu::kWindowAlignment - 1) & ~(gpu::kWindowAlignment - 1);
  *head.on_host = window;
  return window.bytes;
}

}  // namespace tilestitch::cuda
