// Makes the control program hold each buffer no longer than it must: from just before its first use
// until just after its last.
#include <algorithm>

#include "ir/walk.h"
#include "passes/passes.h"

namespace tilestitch::passes {
namespace {

using namespace ir;

/// `held` lists, for each enclosing label, the buffers that an Exit to it leaves behind.
void release_in(Block& block, std::map<Label, BufferSet> held) {
  BufferMap<Stmt> allocations;
  BufferMap<std::size_t> last_use;
  std::vector<BufferSet> touched;
  for (Stmt& stmt : block) {
    touched.push_back(Effects::of(stmt).touched());
    for (const Buffer* buffer : touched.back()) last_use[buffer] = touched.size() - 1;
  }

  Block result;
  BufferSet live;
  for (std::size_t i = 0; i < block.size(); ++i) {
    Stmt& stmt = block[i];
    if (const auto* node = stmt.as<Allocate>();
        node && node->buffer->storage != Buffer::Storage::Control) {
      allocations.emplace(node->buffer, stmt);
      continue;
    }
    for (const Buffer* buffer : touched[i]) {
      if (const auto allocation = allocations.extract(buffer)) {
        result.push_back(allocation.mapped());
        live.insert(buffer);
      }
    }
    const std::string place = stmt.place;
    if (const auto* exit = stmt.as<Exit>()) {
      held[exit->label].insert(live.begin(), live.end());
      for (const Buffer* buffer : held[exit->label]) result.push_back({Release{buffer}, place});
    } else if (!stmt.as<Launch>() && !blocks_of(stmt).empty()) {
      std::map<Label, BufferSet> inner = held;
      for (auto& [label, buffers] : inner) buffers.insert(live.begin(), live.end());
      if (const auto label = label_of(stmt)) inner[*label] = {};
      for (Block* body : blocks_of(stmt)) release_in(*body, inner);
    }
    const bool ends = stmt.as<Return>() != nullptr;
    result.push_back(std::move(stmt));
    for (const Buffer* buffer : touched[i]) {
      if (!ends && last_use[buffer] == i && live.erase(buffer) > 0) {
        result.push_back({Release{buffer}, place});
      }
    }
  }
  block = std::move(result);
}

}  // namespace

void release_buffers(Function& function, const Target& /*target*/) {
  release_in(function.body, {});
}

}  // namespace tilestitch::passes
