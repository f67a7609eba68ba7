#include "runtime/memory_need.h"

#include "runtime/memory.h"

namespace tilestitch::runtime {
namespace {

class DryRun final : Walk {
 public:
  DryRun(const Executable& executable, const Arguments& arguments, WalkState& state,
         const std::function<bool()>& go_on)
      : Walk(executable, arguments, state), go_on_(go_on) {}

  std::optional<MemoryNeed> measure() { return walk() ? std::optional(need_) : std::nullopt; }

 private:
  bool on_allocate(Buffer& buffer, const Origin& origin) override {
    live_bytes_ += buffer.bytes;
    if (live_bytes_ > need_.bytes) need_ = {live_bytes_, &origin};
    return live_bytes_ <= kMostBytes;
  }
  void on_free(Buffer& buffer) override { live_bytes_ -= buffer.bytes; }
  bool on_grid(const abi::Grid&) override { return true; }
  const std::byte* on_computed_read(Buffer&, const Index*, Index) override { return nullptr; }
  void on_error(const Error&) override {}
  bool on_pause() override { return go_on_(); }

  const std::function<bool()>& go_on_;
  std::int64_t live_bytes_ = 0;
  MemoryNeed need_;
};

}  // namespace

std::optional<MemoryNeed> measure_memory(const Executable& executable, const Arguments& arguments,
                                         WalkState& state, const std::function<bool()>& go_on) {
  return DryRun(executable, arguments, state, go_on).measure();
}

}  // namespace tilestitch::runtime
