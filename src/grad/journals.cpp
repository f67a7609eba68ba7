#include "grad/journals.h"

#include <algorithm>
#include <utility>

#include "program/limits.h"

namespace tilestitch::autodiff {

using namespace ir;

Journals::Journals(Function& function, Block& region) : pool_(function.pool) {
  const Effects effects = Effects::of(region);
  BufferMap<Block> openings;
  for (const Buffer* buffer : effects.written) {
    Writer writer(function, openings[buffer], region.back().place);
    if (is_reservation(buffer)) open(buffer, writer);
  }
  if (journals_.empty()) return;
  for_each_block(region, [&](Block& block, bool /*in_kernel*/) {
    Block result;
    for (Stmt& stmt : block) {
      Writer writer(function, result, stmt.place);
      const auto* made = stmt.as<Allocate>();
      const Buffer* declared = made ? made->buffer : nullptr;
      const auto* compute = stmt.as<Compute>();
      if (const Journal* journal = compute ? find(compute->target->buffer) : nullptr) {
        note(std::move(stmt), *journal, writer);
        continue;
      }
      writer.append(std::move(stmt));
      if (declared) append(result, std::move(openings[declared]));
    }
    block = std::move(result);
  });
  for (const Buffer* buffer : outer_writes(effects))
    region.insert(region.begin(), openings[buffer].begin(), openings[buffer].end());
}

void Journals::open(const Buffer* subject, Writer& writer) {
  const auto column = [&](DType dtype) {
    const Buffer* buffer = reservation(pool_, "a journal", dtype);
    writer.add(Allocate{buffer});
    return buffer;
  };
  Journal journal{subject, new_cell(writer, "entries", pool_.integer(0)), column(subject->dtype)};
  while (journal.places.size() < subject->shape.size())
    journal.places.push_back(column(DType::Int64));
  journals_.push_back(std::move(journal));
}

void Journals::note(Stmt stmt, const Journal& journal, Writer& writer) const {
  Compute& write = *stmt.as<Compute>();
  if (!write.inner.empty()) {
    const Axes axes = target_axes(write);
    const Expr place =
        std::exchange(write.target, writer.allocate_over(axes, "", write.target->dtype));
    const Expr made = write.target;
    writer.append(stmt);
    write = {.axes = axes, .target = place, .operands = {made}};
  }
  // The reverse of the write itself must need nothing of what it overwrites.
  if (reads(stmt, journal.subject) && write.kind == Compute::Kind::Map)
    write.operands[0] = writer.materialise(write.axes, "", write.operands[0]);
  const Expr first = writer.let("entries", journal.length, pool_.integer(0));
  const Expr end = first + point_count(pool_, write.axes);
  const std::string full = "the writes to a list would pass " + std::to_string(kReservedBytes);
  writer.add(Check{
      {}, at_most(end, journal.places[0]->shape[0]), ErrorKind::Memory, {full + " bytes"}, {}});
  const Expr entry = first + point_number(pool_, write.axes);
  const Expr target = guarded_target(write);
  writer.map(write.axes, pool_.load(journal.values, {entry}), target);
  for (std::size_t dim = 0; dim < journal.places.size(); ++dim)
    writer.map(write.axes, pool_.load(journal.places[dim], {entry}), target->args[dim]);
  writer.append(std::move(stmt));
  writer.map({}, journal.length, end);
}

const Journals::Journal* Journals::find(const Buffer* buffer) const {
  const auto found = std::ranges::find_if(journals_, [&](const Journal& journal) {
    return buffer == journal.subject || buffer == journal.length->buffer ||
           buffer == journal.values || std::ranges::count(journal.places, buffer) > 0;
  });
  return found == journals_.end() ? nullptr : &*found;
}

std::vector<const Buffer*> Journals::group_of(const Buffer* buffer) const {
  const Journal* journal = find(buffer);
  if (!journal) return {};
  std::vector<const Buffer*> group = journal->places;
  group.insert(group.end(), {journal->subject, journal->length->buffer, journal->values});
  return group;
}

bool Journals::can_save(const Buffer* buffer) const { return !find(buffer) || subject_of(buffer); }

const Buffer* Journals::subject_of(const Buffer* length) const {
  const Journal* journal = find(length);
  return journal && journal->length->buffer == length ? journal->subject : nullptr;
}

Expr Journals::place_of(const Journal& journal, const Buffer* buffer, Expr entry) const {
  Exprs index;
  for (const Buffer* column : journal.places) index.push_back(pool_.load(column, {entry}));
  return pool_.load(buffer, std::move(index));
}

void Journals::rewind(const Buffer* buffer, Expr length, Writer& writer) const {
  if (!subject_of(buffer)) return;
  const Journal& journal = *find(buffer);
  const Expr now = writer.let("entries", journal.length);
  const Axis undone = pool_.axis(0, extent(now - writer.let("entries", length)));
  const Expr entry = now - 1 - undone.index();
  writer.add(Compute{.kind = Compute::Kind::Scatter,
                     .axes = {undone},
                     .target = place_of(journal, journal.subject, entry),
                     .operands = {pool_.load(journal.values, {entry}), pool_.boolean(true)}});
}

const Buffer* Journals::new_gradient(const Buffer* subject, Writer& writer) const {
  const Journal& journal = *find(subject);
  const DType dtype = widened(subject->dtype);
  Exprs shape = subject->shape;
  shape[0] = pool_.integer(kReservedBytes / size_of(dtype) / std::ssize(shape));
  const Buffer* gradient = writer.allocate("gradient of a list", dtype, std::move(shape));
  const Axis entries = pool_.axis(0, extent(writer.let("entries", journal.length)));
  writer.add(Compute{.kind = Compute::Kind::Scatter,
                     .axes = {entries},
                     .target = place_of(journal, gradient, entries.index()),
                     .operands = {real(pool_, 0, dtype), pool_.boolean(true)}});
  return gradient;
}

}  // namespace tilestitch::autodiff
