#include "cpu/lanes_printer.h"

#include <algorithm>
#include <span>

#include "codegen/nest.h"
#include "ir/divergence.h"

namespace tilestitch::cpu {
namespace {

using namespace codegen;
using namespace ir;

/// One name for each of the vectors that run side by side.
using Names = std::vector<std::string>;
/// The masks of the lanes that are on, or none if all are.
using Masks = Names;

constexpr i64 kWidestVectorBytes = 64;
/// How many steps of an inner loop ahead the rows that it walks down are fetched.
constexpr i64 kRowsAhead = 8;
/// A lane may be in a loop that never ends only because an earlier lane has yet to fail or leave.
/// After so many steps the lanes give up, and scalars take over.
constexpr i64 kLongestWait = i64{1} << 24;

class LanesPrinter {
 public:
  LanesPrinter(const Stmt& stmt, const For* around, KernelPrinter& out, const Reserve& reserve)
      : stmt_(stmt),
        loop_(*stmt.as<For>()),
        lanes_(*loop_.lanes),
        divergence_(loop_, lanes_.partials),
        out_(out),
        reserve_(reserve),
        vectors_(lanes_.vectors),
        walking_(lanes_.fetches_rows ? around : nullptr) {}

  bool print() {
    const std::string count = out_.define(out_.scalar(loop_.count));
    open("");
    out_.line("constexpr int N = lanes_for(", lanes_.element_bytes, ");");
    for (const Buffer* partial : lanes_.partials) {
      cells_[partial] = declare(partial->dtype, [&](int v) {
        const std::string first = cat(out_.pointer(partial), " + ", v, " * N");
        return as_held(partial->dtype, cat("load<N>(", first, ", Full{})"));
      });
    }
    done_ = out_.new_name("n");
    leave_ = out_.new_name("leave");
    out_.line("i64 ", done_, " = 0;");
    print_strips(count);
    if (lanes_.resume) {
      out_.line(leave_, ":");
      out_.line("store(", out_.pointer(lanes_.resume), ", minimum(", done_, ", ", count, "));");
    }
    for (const Buffer* partial : lanes_.partials) {
      for (int v = 0; v < lanes_.vectors; ++v) {
        out_.line("store<N>(", out_.pointer(partial), " + ", v, " * N, ", cells_[partial][v],
                  ", Full{});");
      }
    }
    close();
    return streams_;
  }

 private:
  void open(const std::string& head) {
    out_.open(head);
    known_.emplace_back();
  }

  void close() {
    out_.close();
    known_.pop_back();
  }

  template <class Make>
  Names each(const Make& make) {
    Names names;
    for (int v = 0; v < vectors_; ++v) names.push_back(make(v));
    return names;
  }

  template <class Make>
  Names declare(DType dtype, const Make& initial) {
    const std::string type =
        dtype == DType::Bool ? "Active<N>" : cat("Vec<", register_type(dtype), ", N>");
    return each([&](int v) {
      const std::string value = initial(v);
      std::string name = out_.new_name("v");
      out_.line(type, " ", name, " = ", value, ";");
      return name;
    });
  }

  static std::string as_held(DType dtype, const std::string& value) {
    return dtype == DType::Bool ? cat("as_active<N>(", value, ")") : value;
  }

  static std::string any_of(const Masks& masks) {
    std::string all = masks[0];
    for (std::size_t v = 1; v < masks.size(); ++v)
      all = cat("bitwise_or(", all, ", ", masks[v], ")");
    return cat("any(", all, ")");
  }

  static std::string mask_or_full(const Masks& on, int v) { return on.empty() ? "Full{}" : on[v]; }

  /// New masks, of the lanes that are on and where `condition` holds.
  Masks narrowed(const Masks& on, Expr condition) {
    return declare(DType::Bool, [&](int v) {
      const std::string holds = as_held(DType::Bool, vector(condition, v, on));
      return on.empty() ? holds : cat("bitwise_and(", on[v], ", ", holds, ")");
    });
  }

  void print_strips(const std::string& count) {
    const bool is_innermost = !has_loop(loop_.body);
    open(cat("while (", done_, " < ", count, ")"));
    std::string end = count;
    if (is_innermost && !is_brief(stmt_)) end = out_.start_strip(done_, count);
    const auto print_steps = [&](const std::string& least_left, bool is_full) {
      open(cat("for (; ", end, " - ", done_, " >= ", least_left, "; ", advance(), ")"));
      if (!is_innermost) out_.print_poll(loop_.body);
      const auto first_lanes = [&](int v) {
        return cat("first_active<N>(", end, " - ", done_, " - ", v, " * N)");
      };
      print_step(is_full ? Masks() : declare(DType::Bool, first_lanes));
      close();
    };
    if (lanes_.peels_tail) {
      print_steps(cat(vectors_, " * N"), true);
    } else if (vectors_ > 1) {
      print_steps(cat(vectors_ / 2, " * N + 1"), false);
    }
    // What is left would leave most of several vectors empty.
    vectors_ = 1;
    print_steps("1", false);
    close();
  }

  std::string advance() const { return cat(done_, " += ", vectors_, " * N"); }

  void print_step(const Masks& on) {
    const std::string first =
        cat(out_.scalar(loop_.start), " + ", done_, " * ", out_.scalar(loop_.step));
    out_.bind(loop_.var->expr, out_.define(first));
    print(loop_.body, on);
  }

  /// If some lanes may leave an inner statement in it, `on` is changed to those that reach its end.
  /// `when_none` leaves the loop whose body this is.
  void print(const Block& block, const Masks& on, const std::string& when_none = "") {
    if (divergence_.leaves(block)) return out_.line("goto ", leave_, ";");
    int guards = 0;
    for (auto stmt = block.begin(); stmt != block.end(); ++stmt) {
      print(*stmt, on);
      out_.forget_loads();
      for (auto& scope : known_) {
        std::erase_if(scope, [](const auto& entry) { return entry.first.first->has_load; });
      }
      if (!turns_lanes_off(*stmt)) continue;
      if (!when_none.empty()) {
        out_.line("if (!", any_of(on), ") ", when_none);
      } else if (wants_a_lane({stmt + 1, block.end()})) {
        open(cat("if (", any_of(on), ")"));
        ++guards;
      }
    }
    for (; guards > 0; --guards) close();
  }

  bool turns_lanes_off(const Stmt& stmt) const {
    return std::ranges::any_of(Effects::of(stmt).exits,
                               [&](Label label) { return divergence_.diverges(label); });
  }

  /// Whether statements are wrong, or a waste, when no lane is on. What all lanes share, such as a
  /// load or a loop, is safe only because some lane would run it.
  bool wants_a_lane(std::span<const Stmt> block) const {
    constexpr int kWorthSkipping = 32;
    int cost = 0;
    bool wants = false;
    const auto look = [&](const Stmt& stmt) {
      const auto* exit = stmt.as<Exit>();
      wants |= stmt.as<For>() || stmt.as<Loop>() || (exit && !divergence_.diverges(exit->label));
      for_each_expr(stmt, [&](Expr e) {
        for_each_node(e, [&](Expr node) {
          if (!is_known(node)) cost += info(node->op).cost * info(node->op).cost;
          if (node->op != Op::Load || node->args.empty()) return;
          const auto stride = divergence_.stride(offset_of(node));
          wants |= divergence_.is_private(node->buffer) || !stride || !stride->is(1);
        });
      });
    };
    for (const Stmt& stmt : block) for_each_stmt(stmt, look);
    return wants || cost > kWorthSkipping;
  }

  bool is_known(Expr e) const {
    return std::ranges::any_of(known_, [&](const auto& scope) { return scope.contains({e, 0}); });
  }

  void print(const Stmt& stmt, const Masks& on) {
    const auto* let = stmt.as<Let>();
    const auto* allocate = stmt.as<Allocate>();
    const auto* store = stmt.as<Compute>();
    if (let && divergence_.varies(let->value)) {
      for (int v = 0; v < vectors_; ++v) {
        const std::string value = out_.define(vector(let->value, v, on));
        known_.back()[{let->var->expr, v}] = value;
      }
    } else if (allocate && divergence_.is_private(allocate->buffer)) {
      print_private(allocate->buffer);
    } else if (store && store->kind == Compute::Kind::Scatter) {
      print_scatter(*store, on);
    } else if (store && divergence_.varies(store->target)) {
      print_store(stmt, on);
    } else if (store && divergence_.varies(store->operands[0])) {
      throw InternalError("lanes store different values to one element");
    } else if (const auto* branch = stmt.as<If>()) {
      print_branch(stmt, *branch, on);
    } else if (const auto* exit = stmt.as<Exit>()) {
      print_exit(exit->label, on);
    } else if (const auto label = label_of(stmt)) {
      print_labelled(stmt, *label, on);
    } else {
      out_.print(Block{stmt});
    }
  }

  /// An array of the body holds each element of all the lanes side by side.
  void print_private(const Buffer* buffer) {
    if (buffer->shape.empty()) {
      cells_[buffer] = declare(buffer->dtype, [](int /*v*/) { return "{}"; });
      return;
    }
    std::vector<Expr> shape = buffer->shape;
    shape.push_back(
        loop_.count->pool->integer(vectors_ * kWidestVectorBytes / lanes_.element_bytes));
    arrays_[buffer] = reserve_(buffer->dtype, shape);
  }

  void print_store(const Stmt& stmt, const Masks& on) {
    const Compute& store = *stmt.as<Compute>();
    const Buffer* buffer = store.target->buffer;
    const Names values = each([&](int v) { return vector(store.operands[0], v, on); });
    const bool is_partial = std::ranges::count(lanes_.partials, buffer) > 0;
    const bool masked = !on.empty() && (is_partial || divergence_.needs_mask(stmt));
    for (int v = 0; v < vectors_; ++v) {
      if (cells_.contains(buffer)) {
        const std::string& cell = cells_[buffer][v];
        const std::string value = as_held(buffer->dtype, values[v]);
        out_.line(cell, " = ", masked ? cat("where(", on[v], ", ", value, ", ", cell, ")") : value,
                  ";");
        continue;
      }
      const Expr streams = on.empty() ? streams_if(store) : Expr();
      const Place place = place_of(store.target, v, on, !streams);
      if (streams && place.is_adjacent) {
        const std::string large = out_.scalar(streams);
        out_.line("stream_lanes<N>(", place.text, ", ", values[v], ", ", large, ");");
        streams_ = true;
        continue;
      }
      const bool to_all = place.is_own_row && !masked;
      out_.line(place.is_spaced ? "store_lanes<N>(" : "scatter_lanes<N>(", place.text, ", ",
                values[v], ", ", to_all ? "Full{}" : mask_or_full(on, v), ");");
    }
  }

  void print_scatter(const Compute& add, const Masks& on) {
    for (int v = 0; v < vectors_; ++v) {
      const std::string offsets = vector(offset_of(add.target), v, on);
      const std::string terms = vector(add.operands[0]->args[1], v, on);
      out_.line("add_lanes<N>(",
                join({out_.pointer(add.target->buffer), offsets, terms, mask_or_full(on, v)}),
                ");");
    }
  }

  void print_branch(const Stmt& stmt, const If& branch, const Masks& on) {
    if (!divergence_.varies(branch.condition)) {
      open(cat("if (", out_.scalar(branch.condition), ")"));
      print(branch.yes, on);
      close();
      if (branch.no.empty()) return;
      open("else");
      print(branch.no, on);
      return close();
    }
    const bool rejoins = turns_lanes_off(stmt);
    const Masks yes = narrowed(on, branch.condition);
    Masks no;
    if (rejoins || !branch.no.empty()) {
      no = declare(DType::Bool, [&](int v) {
        return on.empty() ? cat("invert(", yes[v], ")")
                          : cat("bitwise_xor(", on[v], ", ", yes[v], ")");
      });
    }
    print_side(branch.yes, yes);
    print_side(branch.no, no);
    for (int v = 0; rejoins && v < vectors_; ++v) {
      out_.line(on[v], " = bitwise_or(", yes[v], ", ", no[v], ");");
    }
  }

  void print_side(const Block& block, const Masks& on) {
    if (block.empty()) return;
    const auto only_tests = [&](const Stmt& stmt) {
      return stmt.as<If>() && stmt.as<If>()->no.empty() && divergence_.leaves(stmt.as<If>()->yes);
    };
    if (divergence_.leaves(block) || std::ranges::all_of(block, only_tests)) {
      open(cat("if (TILESTITCH_RARELY(", any_of(on), "))"));
    } else {
      open(wants_a_lane(block) ? cat("if (", any_of(on), ")") : "");
    }
    print(block, on);
    close();
  }

  void print_exit(Label label, const Masks& on) {
    const Ending& ending = endings_.at(label);
    if (!divergence_.diverges(label)) return out_.line("goto ", ending.name, ";");
    for (int v = 0; v < vectors_; ++v) {
      out_.line(ending.waiting[v], " = bitwise_or(", ending.waiting[v], ", ", on[v], ");");
      out_.line(on[v], " = Active<N>{};");
    }
  }

  void print_labelled(const Stmt& stmt, Label label, const Masks& outer) {
    Ending& ending = endings_[label] = {out_.new_name("after"), {}};
    Masks on = outer;
    if (divergence_.diverges(label)) {
      on = narrowed(outer, loop_.count->pool->boolean(true));
      ending.waiting = declare(DType::Bool, [](int /*v*/) { return "{}"; });
    }
    open("");
    if (const auto* scope = stmt.as<Scope>()) {
      print(scope->body, on);
    } else {
      print_inner_loop(stmt, ending, on);
    }
    close();
    out_.line(ending.name, ":;");
    for (int v = 0; v < vectors_ && turns_lanes_off(stmt); ++v) {
      out_.line(outer[v], " = bitwise_or(", on[v], ", ", ending.waiting[v], ");");
    }
  }

  struct Ending {
    std::string name;
    Masks waiting;  ///< The lanes that have left for it.
  };

  void print_inner_loop(const Stmt& stmt, const Ending& ending, const Masks& on) {
    const For* inner = stmt.as<For>();
    for (const Expr e : costly_invariants(stmt)) {
      if (!divergence_.varies(e)) out_.scalar(e);
      for (int v = 0; v < vectors_ && divergence_.varies(e); ++v) vector(e, v, on);
    }
    const bool diverges = !ending.waiting.empty();
    const bool counts_differ = inner && divergence_.varies(inner->count);
    const Names counts =
        counts_differ ? each([&](int v) { return vector(inner->count, v, on); }) : Names();
    const std::string count = inner && !counts_differ ? out_.define(out_.scalar(inner->count)) : "";
    const auto give_up = [&](const std::string& n) {
      if (diverges && lanes_.resume)
        out_.line("if (", n, " > ", kLongestWait, ") goto ", leave_, ";");
    };
    const auto [n, depth] = out_.open_loop(stmt, count, give_up);
    known_.emplace_back();
    const std::string when_none = cat("goto ", ending.name, ";");
    for (int v = 0; v < std::ssize(counts); ++v) {
      const std::string stays =
          out_.define(cat("bitwise_and(", on[v], ", less(splat<N>(", n, "), ", counts[v], "))"));
      out_.line(ending.waiting[v], " = bitwise_or(", ending.waiting[v], ", bitwise_xor(", on[v],
                ", ", stays, "));");
      out_.line(on[v], " = ", stays, ";");
    }
    if (counts_differ) out_.line("if (!", any_of(on), ") ", when_none);
    if (inner) bind_counter(*inner, n, on);
    const For* outer_walk = std::exchange(walking_, inner);
    print(*blocks_of(stmt)[0], on, diverges ? when_none : "");
    walking_ = outer_walk;
    known_.pop_back();
    for (int i = 0; i < depth; ++i) out_.close();
  }

  /// As a scalar, a value that is evenly spaced across the lanes is that of the first.
  void bind_counter(const For& inner, const std::string& n, const Masks& on) {
    if (divergence_.stride(inner.var->expr)) {
      const std::string value =
          cat(out_.scalar(inner.start), " + ", n, " * ", out_.scalar(inner.step));
      return out_.bind(inner.var->expr, out_.define(value));
    }
    for (int v = 0; v < vectors_; ++v) {
      const std::string start = vector(inner.start, v, on);
      const std::string value = cat(start, " + ", n, " * ", vector(inner.step, v, on));
      known_.back()[{inner.var->expr, v}] = out_.define(value);
    }
  }

  struct Place {
    std::string text;  ///< An address, and then a stride if it `is_spaced`, or else offsets.
    bool is_spaced;
    bool is_adjacent = false;
    bool is_own_row = false;  ///< It is in range for every lane, even those that are off.
  };

  Place place_of(Expr element, int v, const Masks& on, bool prefetches = true) {
    const Expr offset = offset_of(element);
    if (const auto own = arrays_.find(element->buffer); own != arrays_.end()) {
      const std::string first = cat(own->second, " + ", v, " * N");
      const std::string row = cat(" * (", vectors_, " * N)");
      if (divergence_.varies(offset)) {
        return {cat(first, ", ", vector(offset, v, on), row, " + iota<N>()"), false};
      }
      return {cat(first, " + ", out_.scalar(offset), row, ", 1"), true, false, true};
    }
    const std::string base = out_.pointer(element->buffer);
    const auto stride = divergence_.stride(offset);
    if (!stride) return {cat(base, ", ", vector(offset, v, on)), false};
    const std::string apart = out_.scalar(*stride);
    const std::string first = cat(out_.scalar(offset), " + ", v, " * N * ", apart);
    if (prefetches && stride->is(1)) print_prefetch(base, first, offset);
    return {cat(base, " + (", first, "), ", apart), true, stride->is(1)};
  }

  /// The processor does not follow a walk down the rows of a matrix by itself.
  void print_prefetch(const std::string& base, const std::string& first, Expr offset) {
    const auto down = walking_ ? slope(offset, walking_->var) : std::nullopt;
    if (!down || divergence_.varies(*down * walking_->step)) return;
    const Range range = (*down)->range;
    if (range.low >= -kWidestVectorBytes && range.high <= kWidestVectorBytes) return;
    const std::string ahead = out_.scalar(*down * walking_->step * kRowsAhead);
    out_.line("__builtin_prefetch(address_or(1, ", base, ", ", first, " + ", ahead, ", nullptr));");
  }

  std::string vector_load(Expr element, int v, const Masks& on) {
    if (cells_.contains(element->buffer)) return cells_[element->buffer][v];
    const Place place = place_of(element, v, on);
    return cat(place.is_spaced ? "load_lanes<N>(" : "gather_lanes<N>(", place.text, ", ",
               place.is_own_row ? "Full{}" : mask_or_full(on, v), ")");
  }

  std::string vector(Expr e, int v, const Masks& on) {
    for (auto scope = known_.rbegin(); scope != known_.rend(); ++scope) {
      if (const auto found = scope->find({e, v}); found != scope->end()) return found->second;
    }
    if (!divergence_.varies(e)) return cat("splat<N>(", out_.scalar(e), ")");
    std::string text;
    if (e->op == Op::Var) {
      const std::string apart = out_.scalar(*divergence_.stride(e));
      text = cat("(iota<N>() + ", v, " * N) * ", apart, " + ", out_.scalar(e));
    } else if (e->op == Op::Load) {
      text = vector_load(e, v, on);
    } else {
      text = out_.operation(e, [&](Expr operand) { return vector(operand, v, on); });
    }
    return known_.back()[{e, v}] = out_.define(text);
  }

  const Stmt& stmt_;
  const For& loop_;
  const Lanes& lanes_;
  const Divergence divergence_;
  KernelPrinter& out_;
  const Reserve& reserve_;
  int vectors_;
  const For* walking_;  ///< The loop that may be walking down rows.
  bool streams_ = false;
  std::string done_, leave_;
  std::vector<std::map<std::pair<Expr, int>, std::string>> known_;
  BufferMap<Names> cells_;
  BufferMap<std::string> arrays_;
  std::map<Label, Ending> endings_;
};

}  // namespace

bool print_lanes(const Stmt& loop, const For* around, KernelPrinter& out, const Reserve& reserve) {
  return LanesPrinter(loop, around, out, reserve).print();
}

}  // namespace tilestitch::cpu
