// Which buffers may be the same memory. Only slots make that happen.
#pragma once

#include <map>

#include "ir/walk.h"

namespace tilestitch::passes {

class Aliases {
 public:
  explicit Aliases(const ir::Function& function);

  /// The other buffers that may hold its memory at a time when both are still used. After
  /// `a, b = b, a` the two are still not partners, and a temporary that is last used by the Rebind
  /// that gives it away has none.
  const ir::BufferSet& partners(const ir::Buffer* buffer) const;
  bool may_alias(const ir::Buffer* a, const ir::Buffer* b) const;
  bool may_alias(const ir::Buffer* buffer, const ir::BufferSet& others) const;

  /// Whether it is an argument that nothing writes.
  bool is_constant(const ir::Buffer* buffer) const;
  /// Whether a store other than a temporary's defining one names it.
  bool is_updated(const ir::Buffer* buffer) const { return updated_.contains(buffer); }
  /// Whether it is returned or given to a slot.
  bool escapes(const ir::Buffer* buffer) const { return escaped_.contains(buffer); }
  /// Whether what it holds on entry to a labelled statement may be used.
  bool is_live_before(const ir::Buffer* buffer, ir::Label label) const;

 private:
  struct Handover {
    const ir::Rebind* rebind;
    ir::BufferSet live_after;
  };

  void find_live(const ir::Block& block, ir::BufferSet& live);
  void find_live_in_region(const ir::Stmt& stmt, ir::Label label, ir::BufferSet& live);
  void find_updated(const ir::Block& block);
  bool connect(const Handover& handover);

  ir::BufferMap<ir::BufferSet> partners_;
  ir::BufferSet updated_;
  ir::BufferSet escaped_;
  std::map<ir::Label, ir::BufferSet> live_before_, live_after_;
  std::vector<Handover> handovers_;
  bool changed_ = true;
};

}  // namespace tilestitch::passes
