// Arguments and results as vectors, spans and numbers.
#include "tilestitch/typed.h"

#include "../builder/running.h"
#include "tilestitch/composite.h"

namespace tilestitch {
namespace {

using Complex = std::complex<double>;

Program scaling() {
  Builder b;
  const Value x = b.array("x", DType::Float32, {kDynamic});
  const Value by = b.scalar("by", DType::UInt8);
  x *= by;
  return compile(b.finish({x + 1, sum(x), x(Slice{{}, {}, 2})}), {.interpret = true});
}

TEST(Typed, TakesAVectorOrASpanAndANumber) {
  std::vector<float> x{1, 2, 3};
  run_with(scaling(), {}, std::span(x).first(1), 5.0);
  const std::vector<Result> results = run_with(scaling(), {.threads = 1}, x, 2);
  EXPECT_EQ(x, (std::vector<float>{10, 4, 6}));
  EXPECT_EQ(span_of<const float>(results[0]).back(), 7);
  EXPECT_EQ(number_of<int>(results[1]), 20);
  EXPECT_ERROR("holds float32, not float64", span_of<double>(results[0]));
  EXPECT_ERROR("is a scalar", span_of<float>(results[1]));
  EXPECT_ERROR("is an array", number_of<float>(results[0]));
  EXPECT_ERROR("not contiguous", span_of<float>(results[2]));
}

TEST(Typed, RefusesWhatDoesNotFit) {
  std::vector<float> x{1, 2, 3};
  const std::vector<float> constant = x;
  EXPECT_ERROR("read-only", run_with(scaling(), {}, constant, 2));
  EXPECT_ERROR("read-only", span_of<float>(array_ref(constant, {3})));
  EXPECT_ERROR("cannot hold 256", run_with(scaling(), {}, x, 256));
  EXPECT_ERROR("cannot hold 0.5", run_with(scaling(), {}, x, 0.5));
  EXPECT_ERROR("cannot hold -1", scalar_for(-1, DType::UInt64));
  EXPECT_ERROR("float64", run_with(scaling(), {}, std::vector{1.0}, 2));
  EXPECT_ERROR("scalar", run_with(scaling(), {}, x, 2, 3));
  EXPECT_ERROR("not that of 3 elements", array_ref(x, {2, 2}));
  EXPECT_ERROR("not that of 3 elements", array_ref(x, {-1, -3}));
  EXPECT_EQ(x, constant);
}

TEST(Typed, ComplexNumbersGoThroughATransform) {
  Builder b;
  const Value x = b.array("x", DType::Complex128, {kDynamic});
  const Value spectrum =
      call_named(b, "np.fft.fft", {x * b.scalar("by", DType::Complex128)}).value();
  const Program program = compile(b.finish({spectrum, spectrum(0) + Complex(0, 1)}));
  const std::array<Complex, 4> wave{Complex(1, 0), {0, 1}, {-1, 0}, {0, -1}};
  const std::vector<Result> results = run_with(program, {}, wave, Complex(0, 2));
  const auto found = span_of<Complex>(results[0]);
  EXPECT_EQ(std::vector(found.begin(), found.end()), (std::vector<Complex>{0, {0, 8}, 0, 0}));
  EXPECT_EQ(number_of<Complex>(results[1]), Complex(0, 1));
  EXPECT_ERROR("cannot hold", number_of<double>(results[1]));
}

}  // namespace
}  // namespace tilestitch
