#include "grad/needs.h"

#include <algorithm>

namespace tilestitch::autodiff {

using namespace ir;

void Needs::add(const Needs& other) {
  contents.insert(other.contents.begin(), other.contents.end());
  add_names(other);
}

void Needs::add_names(const Needs& other) {
  names_.insert(other.names_.begin(), other.names_.end());
  vars_.insert(other.vars_.begin(), other.vars_.end());
}

Block Needs::walk(const Block& block, bool whole) {
  Block kept;
  for (auto next = block.rbegin(); next != block.rend(); ++next) {
    Stmt stmt = *next;
    if (!keep(stmt, whole)) continue;
    use(stmt);
    if (!whole) kept.push_back(std::move(stmt));
  }
  std::ranges::reverse(kept);
  return kept;
}

bool Needs::provides(const BufferSet& written) const {
  return std::ranges::any_of(written, [&](const Buffer* buffer) {
    return contents.contains(buffer) && !settled_->contains(buffer);
  });
}

bool Needs::keep(Stmt& stmt, bool whole) {
  if (const auto* let = stmt.as<Let>()) return whole || vars_.contains(let->var);
  if (const auto* made = stmt.as<Allocate>()) {
    contents.erase(made->buffer);
    return whole || names_.contains(made->buffer);
  }
  if (auto* branch = stmt.as<If>()) {
    Needs other = *this;
    branch->yes = walk(branch->yes, whole);
    branch->no = other.walk(branch->no, whole);
    add(other);
    return whole || !branch->yes.empty() || !branch->no.empty();
  }
  if (label_of(stmt)) return keep_loop(stmt, whole);
  if (stmt.as<Exit>()) return true;

  const std::vector<const Buffer*> written = buffers_written_by(stmt);
  if (!whole && !provides({written.begin(), written.end()})) return false;
  if (!whole && (is_call(stmt) || stmt.as<Task>())) {
    refuse(stmt, "a loop or branch whose gradient needs random numbers or a native call again",
           "draw or call before it, and index the result");
  }
  const auto* compute = stmt.as<Compute>();
  if (compute && covers_target(*compute)) contents.erase(compute->target->buffer);
  return true;
}

bool Needs::keep_loop(Stmt& stmt, bool whole) {
  if (!whole && !provides(outer_writes(Effects::of(stmt)))) return false;
  Block& body = *blocks_of(stmt)[0];
  while (true) {
    Needs before = *this;
    Block kept = before.walk(body, whole);
    const std::size_t known = contents.size();
    add(before);
    if (!whole && contents.size() != known) continue;
    body = std::move(kept);
    return true;
  }
}

void Needs::use(const Stmt& stmt) {
  for_each_expr(stmt, [&](Expr e) { use(e); });
  for (Expr load : reads_of(stmt)) read(load->buffer);
  std::ranges::for_each(buffers_written_by(stmt), [&](const Buffer* buffer) { name(buffer); });
  for (const Buffer* buffer : buffers_named_by(stmt)) {
    const auto* exchange = stmt.as<Exchange>();
    if (!exchange || buffer != exchange->buffers[abi::kOrder]) read(buffer);
  }
  if (const auto* made = stmt.as<Allocate>()) name(made->buffer);
  if (const auto* let = stmt.as<Let>()) use(let->var->expr);
  if (const auto* loop = stmt.as<For>()) use(loop->var->expr);
}

void Needs::use(Expr e) {
  for (const Var* var : e->vars) {
    if (!vars_.insert(var).second) continue;
    if (var->low) use(var->low);
    if (var->high) use(var->high);
  }
}

void Needs::name(const Buffer* buffer) {
  if (!names_.insert(buffer).second) return;
  for (Expr length : buffer->shape) use(length);
}

void Needs::read(const Buffer* buffer) {
  contents.insert(buffer);
  name(buffer);
  for (const Buffer* other : journals_->group_of(buffer)) {
    contents.insert(other);
    name(other);
  }
}

}  // namespace tilestitch::autodiff
