#include "builder/assumed_copy.h"

#include <algorithm>
#include <optional>

#include "ir/walk.h"

namespace tilestitch::builder {
namespace {

using ir::Buffer;
using ir::Expr;
using Storage = ir::Buffer::Storage;

/// One of the two memories: the buffers that may name it, and where it may have been written.
struct Memory {
  ir::BufferSet names;
  std::optional<std::string> written_at;

  bool has(Storage storage) const {
    return std::ranges::any_of(names, [&](const Buffer* name) { return name->storage == storage; });
  }
};

/// Follows the statements in order. Both sides of a branch count as taken, and a loop runs twice.
class Observer {
 public:
  Observer(const AssumedCopy& assumed, const ViewNames& views) : assumed_(assumed), views_(views) {}

  std::optional<std::string> found;

  void walk(const ir::Block& block) {
    for (const ir::Stmt& stmt : block) {
      visit(stmt);
      const int passes = stmt.as<ir::For>() != nullptr || stmt.as<ir::Loop>() != nullptr ? 2 : 1;
      for (int pass = 0; pass < passes; ++pass) {
        for (const ir::Block* inner : ir::blocks_of(stmt)) walk(*inner);
      }
    }
  }

 private:
  const Buffer* memory_of(const Buffer* name) const {
    while (name != assumed_.copy && views_.contains(name)) name = views_.at(name);
    return name;
  }

  void visit(const ir::Stmt& stmt) {
    if (const auto* allocate = stmt.as<ir::Allocate>()) {
      renew(allocate->buffer);
      if (allocate->buffer == assumed_.copy && views_.contains(assumed_.copy)) begin();
    }
    if (const auto* rebind = stmt.as<ir::Rebind>()) bind(*rebind);
    const auto* compute = stmt.as<ir::Compute>();
    if (compute != nullptr && memory_of(compute->target->buffer) == assumed_.copy &&
        !copy_.names.contains(assumed_.copy)) {
      begin();
      return;
    }
    if (assumed_.lasts ? source_.names.empty() : copy_.names.empty()) return;
    for (const Expr load : ir::reads_of(stmt)) read(load->buffer);
    if (ir::is_opaque(stmt)) {
      for (const Buffer* buffer : ir::buffers_named_by(stmt)) read(buffer);
    }
    for (const Buffer* buffer : ir::buffers_written_by(stmt)) write(buffer, stmt.place);
    if (const auto* result = stmt.as<ir::Return>()) {
      for (const ir::Output& output : result->outputs) {
        if (output.buffer != nullptr) read(output.buffer);
      }
    }
  }

  void renew(const Buffer* buffer) {
    held_.erase(buffer);
    source_.names.erase(buffer);
    copy_.names.erase(buffer);
  }

  void bind(const ir::Rebind& rebind) {
    const auto before = held_;
    const ir::BufferSet sources = source_.names;
    const ir::BufferSet copies = copy_.names;
    for (std::size_t i = 0; i < rebind.slots.size(); ++i) {
      const Buffer* slot = rebind.slots[i];
      const Buffer* given = memory_of(rebind.sources[i]);
      held_[slot].insert(given);
      if (const auto more = before.find(given); more != before.end()) {
        held_[slot].insert(more->second.begin(), more->second.end());
      }
      if (sources.contains(given)) source_.names.insert(slot);
      if (copies.contains(given)) copy_.names.insert(slot);
    }
  }

  void begin() {
    // Unless a slot still holds the copy of an earlier iteration, that one no longer matters.
    if (copy_.names.empty() && !assumed_.lasts) source_ = copy_ = {};
    copy_.names.insert(assumed_.copy);
    const Buffer* source = memory_of(assumed_.source);
    ir::BufferSet memories = held_[source];
    memories.insert(source);
    source_.names.insert(memories.begin(), memories.end());
    for (const auto& [slot, held] : held_) {
      if (std::ranges::any_of(held, [&](const Buffer* b) { return memories.contains(b); })) {
        source_.names.insert(slot);
      }
    }
  }

  void read(const Buffer* name) {
    const Buffer* buffer = memory_of(name);
    if (copy_.names.contains(buffer) && source_.written_at) note(*source_.written_at);
    if (source_.names.contains(buffer) && copy_.written_at) note(*copy_.written_at);
  }

  void write(const Buffer* name, const std::string& place) {
    const Buffer* buffer = memory_of(name);
    if (source_.names.contains(buffer)) source_.written_at = place;
    if (source_.names.contains(buffer) && assumed_.lasts) note(place);
    if (!copy_.names.contains(buffer)) return;
    copy_.written_at = place;
    if (source_.has(Storage::Argument)) note(place);
  }

  void note(const std::string& place) {
    if (!found) found = place;
  }

  const AssumedCopy& assumed_;
  const ViewNames& views_;
  ir::BufferMap<ir::BufferSet> held_;  ///< What each slot may hold.
  Memory source_, copy_;
};

}  // namespace

std::optional<std::string> telling_write(const AssumedCopy& copy, const ir::Block& body,
                                         const ViewNames& views) {
  Observer observer(copy, views);
  observer.walk(body);
  return observer.found;
}

void check_unobserved(const AssumedCopy& copy, const ir::Block& body, const ViewNames& views) {
  const std::optional<std::string> place = telling_write(copy, body, views);
  if (!place) return;
  if (copy.lasts) {
    throw Error(ErrorKind::Compile,
                copy.what + " is held as a copy, so it may not be changed, as it is at " + *place +
                    ". Use a .copy() of it.");
  }
  throw Error(ErrorKind::Compile,
              copy.what + " is a copy here but may be a view in NumPy, and the write " +
                  (place->empty() ? "after it" : "at " + *place) +
                  " would show the difference. Call .copy() on it, or write before making it.");
}

}  // namespace tilestitch::builder
