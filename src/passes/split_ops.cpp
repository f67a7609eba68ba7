// Task formation for array operations. Each group of them becomes a kernel with a grid of tiles,
// and a temporary that the group keeps to itself shrinks to scratch for one tile, or one row of it.
#include <algorithm>

#include "ir/lanes.h"
#include "passes/build.h"
#include "passes/footprint.h"
#include "passes/group.h"
#include "passes/passes.h"
#include "passes/tile_shape.h"

namespace tilestitch::passes {
namespace {

using namespace ir;

/// A row of this many elements is worth running through all members before the next row.
constexpr i64 kLongRow = 128;

/// The part of a shared axis that the members run over at once.
struct Span {
  Expr begin, length;
};

/// For each shared axis, the axis of the buffer that every access indexes with just that.
std::optional<std::vector<std::size_t>> shared_dims(const Buffer* buffer, const Group& group) {
  std::optional<std::vector<std::size_t>> result;
  for (const Stmt& member : group.members()) {
    const std::vector<Axis> axes = parallel_axes(member);
    std::vector<Expr> elements = reads_of(member);
    if (const auto* compute = member.as<Compute>()) elements.push_back(compute->target);
    for (Expr element : elements) {
      if (element->buffer != buffer) continue;
      std::vector<std::size_t> dims;
      for (std::size_t i = 0; i < group.depth(); ++i) {
        const auto dim = std::ranges::find(element->args, axes[i].var->expr);
        if (dim == element->args.end()) return std::nullopt;
        dims.push_back(dim - element->args.begin());
      }
      if (result && *result != dims) return std::nullopt;
      result = std::move(dims);
    }
  }
  return result;
}

/// How many of the shared axes become loops around all members.
std::size_t looped_depth(const Group& group) {
  const Block& members = group.members();
  if (members.size() == 1 || std::ranges::any_of(members, is_matmul) ||
      std::ranges::any_of(members, is_fourier))
    return 0;
  for (std::size_t depth = group.depth(); depth > 0; --depth) {
    const bool long_rows = std::ranges::any_of(members, [&](const Stmt& member) {
      const std::vector<Axis> shared = parallel_axes(member);
      Expr row = shared[0].extent->pool->integer(1);
      for (const Axis& axis : all_axes(member)) {
        if (std::ranges::find(shared, axis) - shared.begin() >=
            static_cast<std::ptrdiff_t>(depth)) {
          row = row * axis.extent;
        }
      }
      return row->range.high >= kLongRow;
    });
    const bool across = std::ranges::any_of(members, [&](const Stmt& member) {
      const Compute& compute = *member.as<Compute>();
      return !compute.inner.empty() && parallel_axes(member).size() == depth &&
             runs_across_inner(compute);
    });
    if (long_rows && !across) return depth;
  }
  return 0;
}

class BlockSplitter {
 public:
  BlockSplitter(Function& function, const Block& block, const Aliases& aliases,
                const Target& target)
      : function_(function),
        aliases_(aliases),
        target_(target),
        group_(aliases, target),
        locals_(block) {}

  Block run(Block block) {
    for (Stmt& stmt : block) {
      if (auto* exchange = stmt.as<Exchange>()) exchange->grain = target_.grain;
    }
    group_.gather(std::move(block), out_, [&](std::string_view why) { flush(why); });
    erase_allocations(out_, in_scratch_);
    return std::move(out_);
  }

 private:
  void flush(std::string_view why) {
    Writer writer(function_, out_, group_.members().back().place);
    std::vector<Span> spans;
    Launch launch = make_grid(writer, spans);
    launch.why = why;
    Block* body = &launch.body;
    // Threads that share a task need all of a tile's rows to keep busy.
    const std::size_t looped = target_.machine.threads_per_task > 1 ? 0 : looped_depth(group_);
    for (std::size_t i = 0; i < looped; ++i) {
      if (spans[i].length.is(1)) continue;
      For& loop = writer.in(*body).loop(spans[i].begin, spans[i].length);
      spans[i] = {loop.var->expr, function_.pool.integer(1)};
      body = &loop.body;
    }
    write_members(spans, writer.in(*body));
    launch.accesses = accesses_of(launch.body, aliases_);
    writer.add(std::move(launch));
  }

  /// Tiles are numbered in row-major order.
  Launch make_grid(Writer& writer, std::vector<Span>& spans) {
    Pool& pool = function_.pool;
    const std::vector<Axis> axes = parallel_axes(group_.members()[0]);
    std::vector<Expr> sizes = tile_shape(group_, target_);
    std::vector<Expr> counts;
    std::vector<Expr> lengths;
    for (std::size_t i = 0; i < sizes.size(); ++i) {
      const Expr length = axes[i].extent;
      if (sizes[i]) sizes[i] = writer.let("size", sizes[i], pool.integer(1));
      counts.push_back(sizes[i]
                           ? writer.let("count", ceil_quotient(length, sizes[i]), pool.integer(0))
                           : pool.integer(1));
      lengths.push_back(sizes[i] ? least(sizes[i], length) : length);
    }
    const Expr tiles = product(pool, counts);
    const Var* tile = pool.local("tile", DType::Int64, pool.integer(0), tiles - 1);
    spans.resize(sizes.size());
    Expr rest = tile->expr;
    for (std::size_t i = sizes.size(); i-- > 0;) {
      spans[i] = {pool.integer(0), axes[i].extent};
      if (!sizes[i]) continue;
      const Expr begin = modulo(rest, counts[i]) * sizes[i];
      spans[i] = {begin,
                  sizes[i].is(1) ? sizes[i] : extent(least(sizes[i], axes[i].extent - begin))};
      rest = quotient(rest, counts[i]);
    }
    return {tile, tiles, group_.work(lengths), {}, {}};
  }

  void write_members(const std::vector<Span>& spans, Writer writer) {
    BufferMap<std::pair<const Buffer*, std::vector<std::size_t>>> scratch;
    for (const Buffer* buffer : locals_.private_to(group_.members())) {
      const auto dims = shared_dims(buffer, group_);
      if (!dims) continue;
      std::vector<Expr> shape = buffer->shape;
      for (std::size_t i = 0; i < spans.size(); ++i) shape[(*dims)[i]] = spans[i].length;
      scratch[buffer] = {writer.allocate(buffer->name, buffer->dtype, std::move(shape)), *dims};
      in_scratch_.insert(buffer);
    }
    const auto to_scratch = [&](Expr e) {
      const auto found = e->op == Op::Load ? scratch.find(e->buffer) : scratch.end();
      if (found == scratch.end()) return e;
      const auto& [buffer, dims] = found->second;
      std::vector<Expr> index = e->args;
      for (std::size_t i = 0; i < dims.size(); ++i)
        index[dims[i]] = index[dims[i]] - spans[i].begin;
      return function_.pool.load(buffer, std::move(index));
    };
    for (Stmt member : group_.members()) {
      const std::vector<Axis> axes = parallel_axes(member);
      for (std::size_t i = 0; i < spans.size(); ++i) {
        narrow_axis(member, axes[i], spans[i].begin, spans[i].length);
      }
      for_each_expr(member, [&](Expr& e) { e = transform(e, to_scratch); });
      writer.append(std::move(member));
    }
  }

  Function& function_;
  const Aliases& aliases_;
  const Target& target_;
  Group group_;
  const Locals locals_;
  Block out_;
  BufferSet in_scratch_;
};

}  // namespace

void split_ops(Function& function, const Target& target) {
  const Aliases aliases(function);
  for_each_block(function.body, [&](Block& block, bool in_kernel) {
    if (in_kernel) return;
    BlockSplitter splitter(function, block, aliases, target);
    block = splitter.run(std::move(block));
  });
}

}  // namespace tilestitch::passes
