// The live writers and readers of one buffer, and the three hazards between them.
#pragma once

#include <cstdint>
#include <tuple>
#include <vector>

#include "runtime/box.h"
#include "runtime/cells.h"
#include "runtime/producers.h"
#include "tilestitch/array.h"

namespace tilestitch::runtime {

/// A task makes all its reads before any of its writes.
template <int Rank>
class HazardTable {
 public:
  using Box = runtime::Box<Rank>;

  void clear() {
    writers_.clear();
    readers_.clear();
  }

  void read(const Box& box, Producers& producers) {
    const TaskId horizon = producers.horizon();
    Reader& reader = readers_.entry_for(box, horizon);
    if (reader.task >= horizon && !reader.state.overwritten) return read_again(reader, producers);
    // Earlier readers of the box can be forgotten. Either they have finished, or a write has come
    // after them that this task waits for in turn.
    add_writers(box, producers);
    reader.live = box;
    reader.task = producers.consumer();
    reader.state = {};
  }

  void write(const Box& box, Producers& producers) {
    const TaskId horizon = producers.horizon();
    readers_.for_each_overlap(box, horizon,
                              [&](Reader& reader) { overwrite(reader, box, producers); });
    bool listed = false;
    writers_.for_each_overlap(box, horizon, [&](Writer& writer) {
      if (writer.task != producers.consumer()) listed |= overwrite(writer, box, producers);
    });
    add_pieces(readers_, reader_pieces_, horizon);
    add_pieces(writers_, writer_pieces_, horizon);
    if (listed) return;
    Writer& writer = writers_.entry_for(box, horizon);
    writer.live = box;
    writer.task = producers.consumer();
    writer.state = {};
  }

  template <class Visit>
  void for_each_writer_of(const Box& box, TaskId horizon, Visit visit) {
    writers_.for_each_overlap(box, horizon, [&](const Writer& writer) { visit(writer.task); });
  }

  /// Adds tasks that, once finished, leave no access to the buffer unfinished.
  void add_fence(Producers& producers) const {
    const TaskId horizon = producers.horizon();
    readers_.for_each(horizon, [&](const Reader& reader) { add_readers(reader, producers); });
    writers_.for_each(horizon, [&](const Writer& writer) {
      if (!writer.state.read_since) producers.add(writer.task);
    });
  }

  /// Calls `visit(box, is_write)` for each entry, with `producers` holding its tasks.
  template <class Visit>
  void save(Producers& producers, Visit visit) const {
    producers.begin(0);
    readers_.for_each(producers.horizon(), [&](const Reader& reader) {
      producers.begin(0);
      add_readers(reader, producers);
      visit(reader.live, false);
    });
    writers_.for_each(producers.horizon(), [&](const Writer& writer) {
      producers.begin(0);
      producers.add(writer.task);
      visit(writer.live, true);
    });
  }

  void restore(const Box& box, bool is_write, TaskId task, TaskId horizon) {
    if (is_write) {
      writers_.add(Writers::piece_of({.task = task}, box), horizon);
    } else {
      readers_.add(Readers::piece_of({.task = task}, box), horizon);
    }
  }

 private:
  struct WriterState {
    bool read_since = false;  ///< A later reader's entry overlaps the live box.
  };
  struct ReaderState {
    bool overwritten = false;
    bool source_known = false;
    std::uint8_t untrimmed_writes = 0;
    TaskId source = 0;              ///< Finishes after every writer of the box.
    ReaderLists::List earlier = 0;  ///< The other readers.
  };
  using Writers = Cells<Rank, WriterState>;
  using Readers = Cells<Rank, ReaderState>;
  using Writer = typename Writers::Entry;
  using Reader = typename Readers::Entry;
  using Remainder = typename Box::Remainder;

  /// A halo is cut by a few writes and then read again, which is cheaper than splitting it.
  static constexpr int kMostUntrimmedWrites = 8;

  void add_writers(const Box& box, Producers& producers) {
    writers_.for_each_overlap(box, producers.horizon(), [&](Writer& writer) {
      producers.add(writer.task);
      writer.state.read_since = true;
    });
  }

  static void add_readers(const Reader& reader, Producers& producers) {
    producers.add(reader.task);
    producers.reader_lists().for_each(reader.state.earlier, producers.horizon(),
                                      [&](TaskId task) { producers.add(task); });
  }

  /// The second reader of a box joins its writers, and all later ones wait for that join alone.
  void read_again(Reader& reader, Producers& producers) {
    if (reader.task == producers.consumer()) return;
    ReaderState& state = reader.state;
    if (!state.source_known) {
      const std::size_t before = producers.count();
      add_writers(reader.key, producers);
      producers.join_after(before);
      state.source_known = producers.count() <= before + 1;
      if (producers.count() > before) state.source = producers.tasks().back();
    } else if (state.source >= producers.horizon()) {
      producers.add(state.source);
    }
    state.earlier = producers.reader_lists().push(reader.task, state.earlier, producers.horizon());
    reader.task = producers.consumer();
  }

  void overwrite(Reader& reader, const Box& box, Producers& producers) {
    const std::size_t before = producers.count();
    add_readers(reader, producers);
    reader.state.overwritten = true;
    const Remainder remainder = reader.live.trim(box);
    if (remainder == Remainder::Nothing) {
      reader.task = 0;
      return;
    }
    // Writers of the rest need wait for only one task: this one if it read the box, or else a join.
    if (reader.task == producers.consumer()) {
      reader.state.earlier = 0;
    } else if (producers.join_after(before)) {
      reader.task = producers.tasks().back();
      reader.state.earlier = 0;
    }
    if (remainder == Remainder::SeveralBoxes &&
        ++reader.state.untrimmed_writes > kMostUntrimmedWrites) {
      split<Readers>(reader, box, reader_pieces_);
    }
  }

  /// Says whether the entry now stands for the new write.
  bool overwrite(Writer& writer, const Box& box, Producers& producers) {
    const Remainder remainder = writer.live.trim(box);
    // If all of the box is overwritten, so is what its reader read, which orders the two writes.
    if (remainder != Remainder::Nothing || !writer.state.read_since) producers.add(writer.task);
    writer.state.read_since = false;
    if (remainder == Remainder::SeveralBoxes) split<Writers>(writer, box, writer_pieces_);
    if (remainder != Remainder::Nothing) return false;
    const bool same_box = writer.key == box;
    writer.live = writer.key;
    writer.task = same_box ? producers.consumer() : 0;
    return same_box;
  }

  template <class List, class Entry>
  [[gnu::noinline]] static void split(Entry& entry, const Box& cut, std::vector<Entry>& pieces) {
    entry.live.for_each_piece_outside(
        cut, [&](const Box& piece) { pieces.push_back(List::piece_of(entry, piece)); });
    entry.task = 0;
  }

  template <class List, class Entry>
  static void add_pieces(List& list, std::vector<Entry>& pieces, TaskId horizon) {
    for (; !pieces.empty(); pieces.pop_back()) list.add(pieces.back(), horizon);
  }

  Writers writers_;
  Readers readers_;
  std::vector<Writer> writer_pieces_;
  std::vector<Reader> reader_pieces_;
};

/// The hazard table of a buffer of any rank.
class Hazards {
 public:
  /// Calls `visit(table, box)`, with the table for `rank` and an unset box of its type.
  template <class Visit>
  void with_table(int rank, Visit visit) {
    if (rank <= 1) return visit(std::get<0>(tables_), Box<1>());
    if (rank == 2) return visit(std::get<1>(tables_), Box<2>());
    if (rank <= 4) return visit(std::get<2>(tables_), Box<4>());
    return with_largest_table(visit);
  }

 private:
  /// Too rare to repay the time that inlining it takes to compile.
  template <class Visit>
  [[gnu::noinline, gnu::cold]] void with_largest_table(Visit& visit) {
    visit(std::get<3>(tables_), Box<kMaxRank>());
  }

  std::tuple<HazardTable<1>, HazardTable<2>, HazardTable<4>, HazardTable<kMaxRank>> tables_;
};

}  // namespace tilestitch::runtime
