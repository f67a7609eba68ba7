// The lines of a C++ program reach its explanation, its trace and the errors of its native code.
#include <gtest/gtest.h>
#include <unistd.h>

#include <array>
#include <filesystem>
#include <fstream>
#include <sstream>
#include <string>

#include "tilestitch/tilestitch.h"

namespace tilestitch {
namespace {

TEST(SourceLines, ReachExplanationsTracesAndErrors) {
  Builder b;
  const Value x = b.array("x", DType::Float32, {kDynamic});
  const Value scale = b.scalar("scale", DType::Float64);
  const std::string place = "source_lines_test.cpp:" + std::to_string(__LINE__ + 1);
  const Value y = x * x(1) * scale;
  const Program program = compile(b.finish({y, scale / 4}));
  EXPECT_NE(program.explain().find(place), std::string::npos) << program.explain();

  std::array<float, 2> data{1, 3};
  std::array arrays{ArrayRef::dense(data.data(), DType::Float32, std::array<std::int64_t, 1>{2})};
  const std::array scalars{Scalar::of_integer(2, DType::Float64)};
  Trace trace;
  const std::vector<Result> results = program.run({arrays, scalars}, {.trace = &trace});
  EXPECT_EQ(static_cast<const double*>(std::get<Array>(results[0]).data)[1], 18);
  EXPECT_EQ(std::get<Scalar>(results[1]).real, 0.5);

  const std::string path = testing::TempDir() + "lines" + std::to_string(getpid()) + ".json";
  trace.save(path);
  std::ostringstream text;
  text << std::ifstream(path).rdbuf();
  std::filesystem::remove(path);
  EXPECT_NE(text.str().find(place), std::string::npos);

  arrays[0].shape[0] = 1;
  try {
    program.run({arrays, scalars});
    ADD_FAILURE() << "x(1) is out of bounds";
  } catch (const Error& error) {
    EXPECT_TRUE(std::string(error.what()).starts_with(place + ": index 1")) << error.what();
  }
}

TEST(Compile, RefusesAnEmptyFunction) { EXPECT_THROW(compile(Function()), Error); }

}  // namespace
}  // namespace tilestitch
