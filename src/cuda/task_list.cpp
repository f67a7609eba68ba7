#include "cuda/task_list.h"

#include <algorithm>
#include <optional>

namespace tilestitch::cuda {

void TaskList::open(gpu::u64 first) {
  first_ = first;
  tasks_.clear();
  words_.clear();
  ranks_.clear();
}

gpu::Slice TaskList::add_words(const void* words, std::size_t count) {
  const gpu::Slice slice{static_cast<gpu::u32>(words_.size()), static_cast<gpu::u32>(count)};
  words_.resize(words_.size() + count);
  std::copy_n(static_cast<const char*>(words), count * sizeof(gpu::Word),
              reinterpret_cast<char*>(words_.data() + slice.first));
  return slice;
}

gpu::u64 TaskList::add(gpu::Task task, runtime::Priority priority,
                       std::span<const gpu::u64> producers) {
  // A join takes no time and has the highest priority, so its consumers may share its depth. A task
  // awaits the producers of its deepest join itself, if it has a thread for each: that saves a
  // step.
  std::uint32_t depth = 0;
  std::optional<gpu::u64> skipped;
  for (const gpu::u64 producer : producers) {
    if (producer < first_) continue;
    const gpu::Task& other = tasks_[producer - first_];
    const bool is_join = other.kernel == gpu::kJoin;
    const std::uint32_t its_depth = ranks_[producer - first_].depth;
    depth = std::max(depth, its_depth + (is_join ? 0 : 1));
    if (!is_join || task.kernel == gpu::kJoin || other.producers.count > gpu::kThreads) continue;
    if (skipped && ranks_[*skipped - first_].depth > its_depth) continue;
    skipped = producer;
    task.borrowed = other.producers;
  }

  task.producers.first = static_cast<gpu::u32>(words_.size());
  for (const gpu::u64 producer : producers) {
    if (producer != skipped) words_.push_back({static_cast<gpu::i64>(producer)});
  }
  task.producers.count = static_cast<gpu::u32>(words_.size()) - task.producers.first;
  const auto shortness = static_cast<runtime::Priority>(runtime::kJoinPriority - priority);
  ranks_.push_back({depth, shortness, static_cast<std::uint32_t>(tasks_.size())});
  tasks_.push_back(task);
  return first_ + tasks_.size() - 1;
}

void TaskList::sort() {
  if (!std::is_sorted(ranks_.begin(), ranks_.end())) std::sort(ranks_.begin(), ranks_.end());
  places_.resize(ranks_.size());
  for (std::uint32_t place = 0; place < ranks_.size(); ++place) places_[ranks_[place].task] = place;
  for (const gpu::Task& task : tasks_) {
    for (gpu::Word& word : std::span(words_).subspan(task.producers.first, task.producers.count)) {
      word.integer = static_cast<gpu::i64>(final_number(word.integer));
    }
  }
}

gpu::Task TaskList::at(std::size_t place, std::uint32_t first_word) const {
  gpu::Task task = tasks_[ranks_[place].task];
  for (gpu::Slice* slice : {&task.parameters, &task.buffers, &task.producers, &task.borrowed}) {
    slice->first += first_word;
  }
  return task;
}

}  // namespace tilestitch::cuda
