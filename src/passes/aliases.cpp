#include "passes/aliases.h"

#include <algorithm>
#include <utility>

namespace tilestitch::passes {

using namespace ir;

Aliases::Aliases(const Function& function) {
  find_updated(function.body);
  while (std::exchange(changed_, false)) {
    handovers_.clear();
    BufferSet live;
    find_live(function.body, live);
  }
  std::ranges::reverse(handovers_);
  for (bool grew = true; grew;) {
    grew = false;
    for (const Handover& handover : handovers_) grew |= connect(handover);
  }
  handovers_.clear();
}

const BufferSet& Aliases::partners(const Buffer* buffer) const {
  static const BufferSet kNone;
  const auto found = partners_.find(buffer);
  return found == partners_.end() ? kNone : found->second;
}

bool Aliases::may_alias(const Buffer* a, const Buffer* b) const {
  return a == b || partners(a).contains(b);
}

bool Aliases::may_alias(const Buffer* buffer, const BufferSet& others) const {
  return others.contains(buffer) ||
         std::ranges::any_of(partners(buffer), [&](const Buffer* b) { return others.contains(b); });
}

bool Aliases::is_constant(const Buffer* buffer) const {
  return buffer->storage == Buffer::Storage::Argument && !may_alias(buffer, updated_);
}

bool Aliases::is_live_before(const Buffer* buffer, Label label) const {
  return live_before_.at(label).contains(buffer);
}

void Aliases::find_updated(const Block& block) {
  BufferSet undefined;
  const auto note_store = [&](const Buffer* target) {
    if (undefined.erase(target) == 0 || escapes(target)) updated_.insert(target);
  };
  for (const Stmt& stmt : block) {
    if (const auto* allocate = stmt.as<Allocate>()) {
      if (allocate->buffer->storage != Buffer::Storage::Slot) undefined.insert(allocate->buffer);
    } else if (stmt.as<Rebind>() || stmt.as<Return>()) {
      escaped_.merge(Effects::of(stmt).escaped);
    }
    std::ranges::for_each(buffers_written_by(stmt), note_store);
    for (const Block* inner : blocks_of(stmt)) find_updated(*inner);
  }
}

// Walks backwards, turning what is live after the block into what is live before it. Arguments are
// left out, for they are always live.
void Aliases::find_live(const Block& block, BufferSet& live) {
  for (auto stmt = block.rbegin(); stmt != block.rend(); ++stmt) {
    if (const auto label = label_of(*stmt)) {
      find_live_in_region(*stmt, *label, live);
    } else if (const auto* branch = stmt->as<If>()) {
      BufferSet other = live;
      find_live(branch->yes, live);
      find_live(branch->no, other);
      live.merge(other);
    } else if (const auto* exit = stmt->as<Exit>()) {
      live = live_after_[exit->label];
    } else if (const auto* allocate = stmt->as<Allocate>()) {
      live.erase(allocate->buffer);
    } else if (const auto* rebind = stmt->as<Rebind>()) {
      handovers_.push_back({rebind, live});
      for (const Buffer* slot : rebind->slots) live.erase(slot);
      live.insert(rebind->sources.begin(), rebind->sources.end());
    } else {
      if (stmt->as<Return>()) live.clear();
      const Effects effects = Effects::of(*stmt);
      for (const Buffer* buffer : effects.touched()) {
        if (buffer->storage != Buffer::Storage::Argument && !effects.declared.contains(buffer)) {
          live.insert(buffer);
        }
      }
    }
  }
}

void Aliases::find_live_in_region(const Stmt& stmt, Label label, BufferSet& live) {
  live_after_[label] = live;
  BufferSet& head = live_before_[label];
  const std::size_t known = head.size();
  if (stmt.as<For>()) head.insert(live.begin(), live.end());
  if (!stmt.as<Scope>()) live = head;
  find_live(*blocks_of(stmt)[0], live);
  head.merge(live);
  live = head;
  changed_ |= head.size() != known;
}

bool Aliases::connect(const Handover& handover) {
  const auto& [slots, sources] = *handover.rebind;
  std::vector<std::pair<const Buffer*, const Buffer*>> pairs;
  for (std::size_t i = 0; i < slots.size(); ++i) {
    BufferSet holders = partners(sources[i]);
    holders.insert(sources[i]);
    for (const Buffer* holder : holders) {
      const bool live =
          holder->storage == Buffer::Storage::Argument || handover.live_after.contains(holder);
      if (live && std::ranges::find(slots, holder) == slots.end()) {
        pairs.emplace_back(slots[i], holder);
      }
    }
    for (std::size_t j = 0; j < i; ++j) {
      if (holders.contains(sources[j])) pairs.emplace_back(slots[i], slots[j]);
    }
  }
  bool grew = false;
  for (const auto& [a, b] : pairs) {
    grew |= partners_[a].insert(b).second;
    partners_[b].insert(a);
  }
  return grew;
}

}  // namespace tilestitch::passes
