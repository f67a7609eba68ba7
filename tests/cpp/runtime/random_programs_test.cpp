// Random programs must compute what they compute sequentially, under every option. Their kernels
// use plain loads and stores, so ThreadSanitizer sees a missing edge even when the result is right.
#include <deque>
#include <random>

#include "harness.h"

namespace tilestitch::runtime::test {
namespace {

using Shape = std::vector<Index>;

const std::vector<Shape> kShapes{{}, {150}, {14, 12}, {5, 4, 6}, {2, 3, 2, 2, 3}};
constexpr int kArguments = 3;
constexpr int kUsedSlots = 7;

/// A box that moves by `step` with each tile, wraps around, and may stick out of its buffer.
struct Pattern {
  Shape shape;
  Ranges first;
  std::vector<Index> step;
  bool write;

  Ranges box(Index tile) const {
    Ranges box;
    for (std::size_t a = 0; a < shape.size(); ++a) {
      const Index shift = tile * step[a] % shape[a];
      box.push_back({first[a].begin + shift, first[a].end + shift});
    }
    return box;
  }

  template <class Visit>
  void for_each(const Ranges& box, Visit visit, std::size_t axis = 0, Index at = 0) const {
    if (axis == shape.size()) return visit(at);
    for (Index i = std::max<Index>(box[axis].begin, 0); i < std::min(box[axis].end, shape[axis]);
         ++i) {
      for_each(box, visit, axis + 1, at * shape[axis] + i);
    }
  }
};

class RandomProgram {
 public:
  explicit RandomProgram(unsigned seed) : random_(seed) {
    for (Shape& shape : shapes_) shape = kShapes[below(std::ssize(kShapes))];
    if (seed % 2 == 0) shapes_.fill(kShapes[1 + seed / 2 % 2]);
    for (int slot = kArguments; slot < kUsedSlots; ++slot) add_allocation(slot);
    for (int i = 0; i < 12; ++i) add_step(seed % 3 == 0);
  }

  std::vector<Vector> arguments() const {
    std::vector<Vector> arrays;
    for (int i = 0; i < kArguments; ++i) arrays.emplace_back(shapes_[i], i + 1);
    return arrays;
  }

  /// The steps repeat, because boxes that come again take their own paths through the stitcher.
  void operator()(const Script& script) const {
    for (int round = 0; round < 4; ++round) {
      for (const ControlBody& step :
           std::span(steps_).subspan(round > 0 ? kUsedSlots - kArguments : 0)) {
        step(script);
      }
    }
  }

 private:
  Index below(Index bound) { return static_cast<Index>(random_() % bound); }
  int any_slot() { return static_cast<int>(below(kUsedSlots)); }

  Pattern random_pattern(int slot, bool write) {
    Pattern pattern{shapes_[slot], {}, {}, write};
    for (const Index length : pattern.shape) {
      const Index extent = below(4) == 0 ? length : 1 + below(below(2) == 0 ? 3 : length);
      const Index begin = extent == length ? 0 : below(length) / (1 + below(8)) - 1;
      pattern.first.push_back({begin, begin + extent});
      pattern.step.push_back(below(3) == 0 ? 0 : below(2) == 0 ? extent : below(length));
    }
    return pattern;
  }

  const Kernel& add_kernel(const std::vector<Pattern>& patterns, bool overwrites) {
    std::vector<Use> uses;
    for (const Pattern& p : patterns) uses.push_back({static_cast<int>(p.shape.size()), p.write});
    const auto footprint = [patterns](const Tile& tile) {
      Ranges all;
      for (const Pattern& p : patterns) std::ranges::copy(p.box(tile.number), back_inserter(all));
      return all;
    };
    const auto body = [patterns, overwrites](const Tile& tile) {
      std::uint64_t hash = tile.number + tile.parameter(0);
      for (int i = 0; i < std::ssize(patterns); ++i) {
        patterns[i].for_each(patterns[i].box(tile.number), [&](Index at) {
          hash = (hash ^ hash >> 29) * 0x9E3779B97F4A7C15 + (overwrites ? 1 : tile.buffer(i)[at]);
          if (patterns[i].write) tile.buffer(i)[at] = static_cast<Element>(hash);
        });
      }
    };
    return kernels_.emplace_back(uses, footprint, body);
  }

  void add_allocation(int slot) {
    Pattern rows{shapes_[slot], {}, Shape(shapes_[slot].size()), true};
    for (const Index length : rows.shape) rows.first.push_back({0, length});
    Index tiles = 1;
    if (!rows.shape.empty()) {
      rows.first[0].end = rows.step[0] = 1 + below(rows.shape[0]) / 2;
      tiles = (rows.shape[0] + rows.step[0] - 1) / rows.step[0];
    }
    steps_.emplace_back([=, &fill = add_kernel({rows}, true)](const Script& script) {
      script.allocate(slot, rows.shape);
      script.emit(fill, tiles, {slot});
    });
  }

  void add_grid(bool steered) {
    std::vector<int> slots;
    std::vector<Pattern> patterns;
    for (Index uses = 1 + below(4); uses > 0; --uses) {
      slots.push_back(any_slot());
      patterns.push_back(random_pattern(slots.back(), uses == 1 || below(5) == 0));
    }
    const Index tiles = below(3) == 0 ? 1 : below(30);
    const Index cost = Index{1} << below(20);
    const int source = any_slot();
    const Shape origin(shapes_[source].size());
    steps_.emplace_back([=, &kernel = add_kernel(patterns, false)](const Script& script) {
      const Element value = steered ? script.read(source, origin) & 3 : 0;
      script.emit(kernel, tiles + value, slots, {value}, cost);
    });
  }

  void add_step(bool may_steer) {
    const int a = any_slot();
    const int b = any_slot();
    const Index kind = below(8);
    if (kind == 0 && a >= kArguments) {
      add_allocation(a);
    } else if (kind == 1 && shapes_[a] == shapes_[b]) {
      steps_.emplace_back([=](const Script& script) { script.rebind({a, b}, {b, a}); });
    } else {
      add_grid(may_steer && kind == 2);
    }
  }

  std::mt19937 random_;
  std::array<Shape, kUsedSlots> shapes_;
  std::deque<Kernel> kernels_;
  std::vector<ControlBody> steps_;
};

std::vector<ArrayRef> views_of(std::vector<Vector>& arrays) {
  return {arrays.begin(), arrays.end()};
}

class RandomPrograms : public testing::TestWithParam<int> {};

TEST_P(RandomPrograms, MatchTheSequentialProgram) {
  const int threads = GetParam();
  for (unsigned seed = 100 * threads; seed < 100U * threads + 30; ++seed) {
    SCOPED_TRACE(seed);
    const RandomProgram source(seed);
    const TestProgram program({kArguments}, std::cref(source));
    std::vector<Vector> expected = source.arguments();
    program.run_sequentially(views_of(expected));
    const std::int64_t tight = program.memory_needed(views_of(expected)).value_or(7 * 1344);

    // Each is stitched, recorded, replayed, and replayed under verification.
    for (RunOptions options :
         {RunOptions{.threads = threads, .window = seed % 5 == 0 ? 7 : 256},
          RunOptions{.threads = threads, .window = 1, .memory_limit = tight}}) {
      for (int call = 0; call < 4; ++call) {
        options.verify = call == 3;
        std::vector<Vector> arrays = source.arguments();
        program.run(views_of(arrays), options);
        for (int i = 0; i < kArguments; ++i) ASSERT_EQ(arrays[i].values, expected[i].values);
      }
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Threads, RandomPrograms, testing::Values(1, 2, 8));

}  // namespace
}  // namespace tilestitch::runtime::test
