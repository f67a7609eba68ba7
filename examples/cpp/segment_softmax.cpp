// A softmax over each of several ragged segments: compiled once, and run at several sizes.
#include <tilestitch/tilestitch.h>

#include <array>
#include <cmath>
#include <cstdint>
#include <exception>
#include <iostream>
#include <vector>

namespace ts = tilestitch;

namespace {

constexpr std::int64_t kWidth = 64;

/// Returns the softmax down the rows of each segment, and the length of the longest segment.
ts::Function segment_softmax() {
  ts::Builder b;
  const ts::Value x = b.array("x", ts::DType::Float32, {ts::kDynamic, kWidth});
  const ts::Value starts = b.array("starts", ts::DType::Int64, {ts::kDynamic});
  const ts::Value out = ts::empty(b, x.shape(), x.dtype());
  ts::Value longest = 0;
  b.for_range({0, starts.shape(0) - 1}, {longest}, [&](const ts::Value& s) {
    const ts::Slice segment{starts(s), starts(s + 1)};
    const ts::Value rows = x(segment);
    b.continue_if(rows.shape(0) == 0);
    const ts::Value e = ts::exp(rows - ts::max(rows, 0));
    ts::assign(out(segment), e / ts::sum(e, 0));
    longest = ts::greater_of(longest, rows.shape(0));
  });
  return b.finish({out, longest});
}

bool is_softmax(const float* x, const float* out, std::int64_t rows) {
  for (std::int64_t column = 0; column < kWidth; ++column) {
    double total = 0;
    for (std::int64_t i = column; i < rows * kWidth; i += kWidth) total += std::exp(x[i]);
    for (std::int64_t i = column; i < rows * kWidth; i += kWidth) {
      const bool close = std::abs(out[i] - std::exp(x[i]) / total) < 1e-5;
      if (!close) return false;
    }
  }
  return true;
}

bool run_and_check(const ts::Program& program, std::vector<std::int64_t> starts,
                   std::int64_t expected_longest) {
  std::vector<float> x(starts.back() * kWidth);
  for (std::size_t i = 0; i < x.size(); ++i) x[i] = std::sin(static_cast<float>(i));

  const std::array arrays{
      ts::ArrayRef::dense(x.data(), ts::DType::Float32, std::array{starts.back(), kWidth}),
      ts::ArrayRef::dense(starts.data(), ts::DType::Int64, std::array{std::ssize(starts)})};
  const std::vector<ts::Result> results = program.run({.arrays = arrays});
  const auto* out = static_cast<const float*>(std::get<ts::Array>(results[0]).data);

  bool right = std::get<ts::Scalar>(results[1]).integer == expected_longest;
  for (std::size_t s = 0; s + 1 < starts.size(); ++s) {
    const std::int64_t first = starts[s] * kWidth;
    right = right && is_softmax(x.data() + first, out + first, starts[s + 1] - starts[s]);
  }
  std::cout << starts.back() << " rows: " << (right ? "right" : "WRONG") << '\n';
  return right;
}

}  // namespace

int main() {
  try {
    const ts::Program program = ts::compile(segment_softmax());
    const bool right = run_and_check(program, {0, 3, 3, 10}, 7) &&
                       run_and_check(program, {0, 1, 2500, 2600, 4000}, 2499);
    return right ? 0 : 1;
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
