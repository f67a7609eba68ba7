// Communication between ranks, as operations of a program. Building needs no MPI; running needs a
// `Group`, from `group.h`. See `docs/ranks.md`.
#pragma once

#include <optional>
#include <string>

#include "tilestitch/builder.h"
#include "tilestitch/exchange.h"

namespace tilestitch::dist {

/// Declares the next array argument as a group. A call passes `Group::argument()` for it.
Value declare_group(Builder& builder, std::string name);

/// Integer scalars, known at run time.
Value rank(At<Value> group);
Value size(At<Value> group);

// Every rank must reach the same collectives in the same order, with arrays of one shape.

/// Combines the arrays of all ranks, in rank order.
Value all_reduce(At<Value> group, const Value& x, Combine combine = Combine::Sum);
/// Concatenates the arrays of all ranks. Scalars make a vector.
Value all_gather(At<Value> group, const Value& x, int axis = 0);
/// This rank's part of `all_reduce`, which is cut into equal parts along `axis`.
Value reduce_scatter(At<Value> group, const Value& x, Combine combine = Combine::Sum, int axis = 0);
/// A copy of the root's array.
Value broadcast(At<Value> group, const Value& x, const Value& root = 0);

struct Received {
  Value rows;    ///< In the order of the ranks that sent them.
  Value counts;  ///< Int64: how many came from each rank.
};
/// Sends the first `counts[0]` rows of `x` to rank 0, the next `counts[1]` to rank 1, and so on.
/// The ranks may differ in their numbers of rows.
Received all_to_all(At<Value> group, const Value& x, const Value& counts);

/// Copies `source` to `target`, a view of a symmetric array, in the memory of rank `to`.
void put(At<Value> group, const Value& target, const Value& source, const Value& to);
/// A copy of `source`, a view of a symmetric array, as it is in the memory of rank `from`.
Value get(At<Value> group, const Value& source, const Value& from);
/// Adds 1 to the signal `name` of rank `to`. It follows this rank's earlier accesses to the view
/// `box`, and its earlier puts, gets and signals to that rank.
void signal(At<Value> group, const std::string& name, const Value& to, const Value& box);
/// Holds back later accesses to the view `box` until this rank has had `count` signals of that name
/// in this call: from `source`, or else from all ranks together.
void wait_until(At<Value> group, const std::string& name, const Value& count, const Value& box,
                const std::optional<Value>& source = std::nullopt);

}  // namespace tilestitch::dist
