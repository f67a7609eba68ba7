// Loads attention over a paged cache that was saved from Python, and checks it at two batch sizes.
#include <tilestitch/program.h>

#include <array>
#include <cmath>
#include <cstdint>
#include <exception>
#include <iostream>
#include <random>
#include <vector>

namespace ts = tilestitch;

namespace {

// What the program was compiled for. The numbers of sequences and of pages are dynamic.
constexpr std::int64_t kHeads = 2, kGroup = 4, kDim = 64, kPage = 16, kTableWidth = 128;
constexpr std::int64_t kPages = 50;

struct Batch {
  explicit Batch(std::int64_t size)
      : q(size * kHeads * kGroup * kDim),
        keys(kPages * kHeads * kPage * kDim),
        values(keys.size()),
        table(size * kTableWidth),
        lengths(size) {
    std::mt19937 random(size);
    std::normal_distribution<float> normal;
    for (std::vector<float>* array : {&q, &keys, &values}) {
      for (float& element : *array) element = normal(random);
    }
    for (std::int32_t& page : table) page = static_cast<std::int32_t>(random() % kPages);
    for (std::int32_t& length : lengths) length = static_cast<std::int32_t>(1 + random() % 300);
  }

  std::vector<float> q, keys, values;
  std::vector<std::int32_t> table, lengths;
};

/// One row of the result, the plain way.
std::array<double, kDim> attend(const Batch& batch, std::int64_t row) {
  const std::int64_t sequence = row / (kHeads * kGroup);
  const std::int64_t head = row / kGroup % kHeads;
  std::array<double, kDim> mixed{};
  double total = 0;
  for (std::int64_t token = 0; token < batch.lengths[sequence]; ++token) {
    const std::int64_t page = batch.table[sequence * kTableWidth + token / kPage];
    const std::int64_t first = ((page * kHeads + head) * kPage + token % kPage) * kDim;
    double score = 0;
    for (int i = 0; i < kDim; ++i) score += batch.q[row * kDim + i] * batch.keys[first + i];
    const double weight = std::exp(score / std::sqrt(kDim));
    for (int i = 0; i < kDim; ++i) mixed[i] += weight * batch.values[first + i];
    total += weight;
  }
  for (double& element : mixed) element /= total;
  return mixed;
}

bool run_and_check(const ts::Program& program, std::int64_t size) {
  using ts::ArrayRef, ts::DType;
  Batch batch(size);
  const std::array cache{kPages, kHeads, kPage, kDim};
  const std::array arrays{
      ArrayRef::dense(batch.q.data(), DType::Float32, std::array{size, kHeads, kGroup, kDim}),
      ArrayRef::dense(batch.keys.data(), DType::Float32, cache),
      ArrayRef::dense(batch.values.data(), DType::Float32, cache),
      ArrayRef::dense(batch.table.data(), DType::Int32, std::array{size, kTableWidth}),
      ArrayRef::dense(batch.lengths.data(), DType::Int32, std::array{size})};
  const auto out = std::get<ts::Array>(program.run({.arrays = arrays})[0]);

  bool right = out.shape[0] == size;
  const auto* element = static_cast<const float*>(out.data);
  for (std::int64_t row = 0; right && row < size * kHeads * kGroup; ++row) {
    for (const double expected : attend(batch, row))
      right &= std::abs(*element++ - expected) < 1e-4;
  }
  std::cout << "batch of " << size << ": " << (right ? "right" : "WRONG") << '\n';
  return right;
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 2) {
    std::cerr << "usage: paged_decode FILE.tsp\n";
    return 2;
  }
  try {
    const ts::Program program = ts::Program::load(argv[1]);
    return run_and_check(program, 3) && run_and_check(program, 17) ? 0 : 1;
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
