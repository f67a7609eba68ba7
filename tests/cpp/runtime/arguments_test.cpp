#include "program/arguments.h"

#include <gtest/gtest.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <random>
#include <set>

#include "os/processors.h"
#include "program/overlap.h"
#include "tilestitch/errors.h"
#include "tilestitch/options.h"

namespace tilestitch {
namespace {

alignas(8) std::array<char, 4096> memory;

ArrayRef view(int first, const std::vector<std::int64_t>& shape,
              const std::vector<std::int64_t>& strides, DType dtype = DType::Float32) {
  ArrayRef array = ArrayRef::dense(&memory[2048 + first * size_of(dtype)], dtype, shape);
  std::ranges::copy(strides, array.strides.begin());
  return array;
}

std::string refusal(const Signature& signature, const std::vector<ArrayRef>& arrays,
                    const std::vector<Scalar>& scalars = {}) {
  try {
    check_arguments(signature, {arrays, scalars});
  } catch (const Error& error) {
    return (error.kind() == ErrorKind::Type ? "type: " : "value: ") + std::string(error.what());
  }
  return "";
}

TEST(Arguments, MustMatchTheSignature) {
  const Signature one{.arrays = {{"x", DType::Float32, {kDynamic, 4}, {}, true}}};
  const auto says = [&](const ArrayRef& array, const std::string& start) {
    const std::string message = refusal(one, {array});
    EXPECT_TRUE(message.starts_with(start)) << message;
  };
  const ArrayRef good = view(0, {3, 4}, {4, 1});
  EXPECT_EQ(refusal(one, {good}), "");
  EXPECT_EQ(refusal(one, {view(0, {1, 4}, {99, 1})}), "");
  EXPECT_EQ(refusal(one, {view(0, {0, 4}, {0, 0})}), "");
  EXPECT_EQ(refusal(one, {}), "type: the program takes 1 array arguments, but was given 0");
  EXPECT_NE(refusal({.scalars = {{"n"}}}, {}, {Scalar::of_real(1)}), "");
  says(view(0, {3, 4}, {4, 1}, DType::Int32), "type: argument x is int32, but");
  says(view(0, {4}, {1}), "value: argument x has 1 axes");
  says(view(0, {3, 5}, {5, 1}), "value: argument x has length 5 on axis 1");
  says(view(0, {3, 4}, {8, 1}), "value: argument x is not C-contiguous");
  ArrayRef bad = good;
  bad.writable = false;
  says(bad, "value: argument x is read-only");
  bad = good;
  bad.data = &memory[1];
  says(bad, "value: argument x is not aligned");
}

TEST(Arguments, ThatAreWrittenShareNoElement) {
  const Layout strided{.dense = false};
  Signature two{.arrays = {{"a", DType::Float32, {kDynamic, kDynamic}, strided},
                           {"b", DType::Float32, {kDynamic, kDynamic}, strided, true}}};
  const ArrayRef left = view(0, {8, 4}, {8, 1});
  EXPECT_EQ(refusal(two, {left, view(4, {8, 4}, {8, 1})}), "");
  EXPECT_EQ(refusal(two, {view(0, {1, 1 << 30}, {0, 2}), view(1, {1, 1 << 30}, {0, 2})}), "");
  EXPECT_EQ(refusal(two, {left, view(3, {8, 4}, {8, 1})}),
            "value: argument b is written, but overlaps argument a in memory; pass a copy");
  EXPECT_NE(refusal(two, {left, view(100, {2, 4}, {0, 1})}), "");
  two.arrays[1].written = false;
  EXPECT_EQ(refusal(two, {left, left}), "");
}

TEST(Overlap, AgreesWithListingEveryByte) {
  std::mt19937 random(1);
  const auto between = [&](int low, int high) {
    return std::uniform_int_distribution(low, high)(random);
  };
  const auto random_view = [&] {
    return view(between(-9, 9), {between(1, 3), between(1, 4), between(1, 3)},
                {between(-20, 20), between(-9, 9), between(-9, 9)},
                between(0, 1) == 0 ? DType::Int16 : DType::Int32);
  };
  const auto bytes_of = [](const ArrayRef& a) {
    std::multiset<const char*> bytes;
    for (int i = 0; i < a.shape[0] * a.shape[1] * a.shape[2]; ++i) {
      const auto at = i % a.shape[0] * a.strides[0] + i / a.shape[0] % a.shape[1] * a.strides[1] +
                      i / a.shape[0] / a.shape[1] * a.strides[2];
      for (int byte = 0; byte < size_of(a.dtype); ++byte) {
        bytes.insert(static_cast<char*>(a.data) + at * size_of(a.dtype) + byte);
      }
    }
    return bytes;
  };
  for (int trial = 0; trial < 2000; ++trial) {
    const ArrayRef a = random_view();
    const ArrayRef b = random_view();
    const auto bytes = bytes_of(a);
    ASSERT_EQ(overlaps_itself(a), std::ranges::adjacent_find(bytes) != bytes.end());
    ASSERT_EQ(share_memory(a, b),
              std::ranges::any_of(bytes_of(b), [&](auto byte) { return bytes.contains(byte); }));
  }
}

TEST(DefaultThreads, FollowTheEnvironment) {
  const auto threads = [](const char* own, const char* openmp) {
    setenv("TILESTITCH_NUM_THREADS", own, 1);
    setenv("OMP_NUM_THREADS", openmp, 1);
    return default_threads();
  };
  EXPECT_THROW(threads("many", ""), Error);
  EXPECT_EQ(threads("7", "5"), 7);
  EXPECT_EQ(threads("", "5,2"), 5);
  EXPECT_EQ(threads("", ""), os::usable_processors());
}

TEST(DefaultThreads, FollowTheTightestQuotaOfEitherVersion) {
  const std::filesystem::path root = testing::TempDir() + "cgroup" + std::to_string(getpid());
  const auto write = [&](const char* file, const char* text) {
    std::filesystem::create_directories((root / file).parent_path());
    std::ofstream(root / file) << text;
  };
  write("self", "0::/a/b\n");
  write("a/b/cpu.max", "max 100000\n");
  EXPECT_EQ(os::processor_quota(root / "self", root), std::nullopt);
  write("a/cpu.max", "250000 100000\n");
  EXPECT_EQ(os::processor_quota(root / "self", root), 3);
  write("self", "4:memory:/x\n3:cpu,cpuacct:/hidden/x\n");
  write("cpu,cpuacct/cpu.cfs_quota_us", "50000\n");
  write("cpu,cpuacct/cpu.cfs_period_us", "100000\n");
  EXPECT_EQ(os::processor_quota(root / "self", root), 1);
  std::filesystem::remove_all(root);
}

}  // namespace
}  // namespace tilestitch
