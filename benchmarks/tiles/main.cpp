// Prints the speed of the tile library on one thread: products against the FMA peak, and sorts.
#include <sys/mman.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <ctime>
#include <memory>
#include <random>
#include <vector>

#include "peak.h"
#include "tileops/library.h"

namespace tilestitch::tile {
namespace {

constexpr Index kStreamBytes = Index{256} << 20;

struct Types {
  const char* name;
  ProductFunction Library::*matmul;
  Index a_bytes, b_bytes;
};
constexpr Types kF32{"f32", &Library::matmul_f32, 4, 4};
constexpr Types kF64{"f64", &Library::matmul_f64, 8, 8};
constexpr Types kF16{"f16", &Library::matmul_f32_f16, 4, 2};
constexpr Types kBF16{"bf16", &Library::matmul_f32_bf16, 4, 2};
constexpr Types kI8{"i8", &Library::matmul_f32_i8, 4, 1};

enum Form { Plain, TransposedB, TransposedA };
constexpr const char* kFormNames[] = {"a @ b", "a @ b.T", "a.T @ b"};

struct Case {
  Types types;
  Form form;
  Index m, n, k;
  bool streamed = false;  ///< Each call reads another `b`, from memory.
  Index stride = 0;       ///< Of both operands, if they are not dense.
};

std::vector<Case> cases() {
  std::vector<Case> all{{kF32, TransposedB, 512, 256, 1024},
                        {kF32, TransposedB, 256, 64, 1024},
                        {kF32, Plain, 512, 256, 1024},
                        {kF32, TransposedA, 256, 256, 1024},
                        {kF32, TransposedB, 64, 64, 64, false, 512},
                        {kF32, Plain, 64, 64, 64, false, 512},
                        {kF32, TransposedB, 4, 16, 64},
                        {kF32, TransposedB, 3, 16, 64},
                        {kF32, Plain, 4, 64, 16},
                        {kF32, Plain, 1, 64, 64},
                        {kF64, TransposedB, 128, 128, 128, false, 2048},
                        {kF64, Plain, 128, 1, 63, false, 2048},
                        {kF64, Plain, 32, 1, 2048},
                        {kF32, Plain, 1, 1024, 512, true},
                        {kF32, Plain, 8, 1024, 512, true},
                        {kF16, TransposedB, 1, 64, 576, true},
                        {kI8, TransposedB, 1, 64, 576, true},
                        {kBF16, TransposedB, 16, 64, 1536, true}};
  for (const Types& types : {kF32, kBF16}) {
    for (const Index m : {1, 4, 8, 16, 32, 48, 64, 128})
      all.push_back({types, TransposedB, m, 128, 576, true});
  }
  return all;
}

/// On huge pages where the system has them, as weights are. Any type reads it as normal numbers.
auto allocate(Index bytes) {
  constexpr Index kHugePage = 2 << 20;
  std::unique_ptr<char, decltype(&std::free)> memory(
      static_cast<char*>(std::aligned_alloc(kHugePage, bytes)), std::free);
  if (!memory) throw std::bad_alloc();
#ifdef MADV_HUGEPAGE
  madvise(memory.get(), bytes, MADV_HUGEPAGE);
#endif
  std::fill_n(memory.get(), bytes, 0x3c);
  return memory;
}

double thread_seconds() {
  timespec now;
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
  return now.tv_sec + now.tv_nsec * 1e-9;
}

/// The time of one call, in the best of several batches.
template <class Body>
double best_seconds(Body body) {
  double best = 1e9;
  Index calls = 1;
  for (int batches = 0; batches < 20;) {
    const double start = thread_seconds();
    for (Index i = 0; i < calls; ++i) body();
    const double elapsed = thread_seconds() - start;
    if (elapsed < 1e-3) {
      calls *= 2;
    } else {
      best = std::min(best, elapsed / calls);
      ++batches;
    }
  }
  return best;
}

void report_products() {
  const double peak = run_fma_chains() / best_seconds(run_fma_chains);
  std::printf("FMA peak: %.1f GFLOP/s in f32\n\n", peak / 2e9);
  const auto a = allocate(4 << 20), b = allocate(kStreamBytes), c = allocate(2 << 20);
  const auto workspace = allocate(2 * kWorkspaceBytes);
  Index offset = 0;
  for (const Case& test : cases()) {
    const auto matrix = [&](const char* data, Index rows, Index columns, bool transposed) {
      const Index stride = test.stride && columns > 1 ? test.stride : transposed ? rows : columns;
      return transposed ? Matrix{data, 1, stride} : Matrix{data, stride, 1};
    };
    Product product{test.m,
                    test.n,
                    test.k,
                    matrix(a.get(), test.m, test.k, test.form == TransposedA),
                    matrix(b.get(), test.k, test.n, test.form == TransposedB),
                    c.get(),
                    test.n,
                    false};
    const ProductFunction matmul = host_library().*test.types.matmul;
    const Index bytes = test.n * test.k * test.types.b_bytes;
    const double seconds = best_seconds([&] {
      if (test.streamed) {
        if (offset + bytes > kStreamBytes) offset = 0;
        product.b.data = b.get() + offset;
        offset += bytes;
      }
      matmul(product, workspace.get());
    });
    const double work = 1.0 * test.m * test.n * test.k * test.types.a_bytes;
    std::printf("%-4s %-7s %4.0f x %4.0f x %4.0f %10.3f us %4.0f%% of peak", test.types.name,
                kFormNames[test.form], 1.0 * test.m, 1.0 * test.n, 1.0 * test.k, seconds * 1e6,
                100 * work / seconds / peak);
    if (test.streamed) std::printf(" %5.1f GB/s from memory", bytes / seconds / 1e9);
    std::puts("");
  }
}

void report_sorts() {
  constexpr int kMost = 1 << 20;
  std::vector<float> keys(kMost);
  std::mt19937 random;
  std::ranges::generate(keys, [&] { return std::normal_distribution<float>()(random); });
  const auto out = allocate(8 * kMost), spare = allocate(24 * kMost);
  std::puts("");
  for (const int count : {16, 256, 1 << 14, kMost}) {
    // Other keys each time, or the branch predictor would learn them.
    auto nanoseconds_a_key = [&, first = 0](SortFunction sort) mutable {
      return 1e9 / count * best_seconds([&] {
               first = (first + count) % kMost;
               sort({&keys[first], Element::Float32, count, out.get(), spare.get(), 0});
             });
    };
    std::printf("%7d f32 keys: sort %4.1f ns a key, argsort %4.1f\n", count,
                nanoseconds_a_key(host_library().sort), nanoseconds_a_key(host_library().argsort));
  }
}

}  // namespace
}  // namespace tilestitch::tile

int main() {
  tilestitch::tile::report_products();
  tilestitch::tile::report_sorts();
}
