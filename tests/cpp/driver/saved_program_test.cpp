#include <gtest/gtest.h>
#include <unistd.h>

#include <array>
#include <fstream>
#include <random>
#include <thread>

#include "../../fuzz/read_program.h"
#include "os/files.h"
#include "tilestitch/tilestitch.h"

namespace tilestitch {
namespace {

namespace fs = std::filesystem;

constexpr std::array<std::int64_t, 1> kFour{4};

class Saved : public testing::Test {
 protected:
  /// Gives `weights * x`, and `x` and `weights` themselves.
  static const Program& program() {
    static const Program compiled = [] {
      Builder b;
      const Value weights = b.array("weights", DType::Float32, {4});
      const Value x = b.array("x", DType::Float32, {kDynamic});
      return compile(b.finish({weights * x, x, weights}), {.name = "scale"});
    }();
    return compiled;
  }

  void TearDown() override { fs::remove(path); }

  void rewrite(const std::function<void(SavedProgram&)>& change) const {
    SavedProgram saved = read_program(path);
    change(saved);
    std::ofstream(path, std::ios::binary) << encode(saved);
  }

  float last_product(const Program& loaded) const {
    const std::array arrays{weights_ref, x_ref};
    return static_cast<const float*>(std::get<Array>(loaded.run({arrays})[0]).data)[3];
  }

  void expect_rebuilt_because(const std::string& reason) const {
    try {
      Program::load(path);
      ADD_FAILURE() << "it was loaded";
    } catch (const Error& error) {
      EXPECT_EQ(error.kind(), ErrorKind::Compile);
      EXPECT_NE(std::string(error.what()).find(reason), std::string::npos) << error.what();
    }
    Program::load(path, {}).save(path);
    EXPECT_EQ(last_product(Program::load(path)), 32);
  }

  const fs::path path = testing::TempDir() + "tilestitch-" + std::to_string(getpid()) + ".tsp";
  std::array<float, 4> weights{1, 2, 3, 4};
  std::array<float, 4> x{5, 6, 7, 8};
  const ArrayRef weights_ref = ArrayRef::dense(weights.data(), DType::Float32, kFour);
  const ArrayRef x_ref = ArrayRef::dense(x.data(), DType::Float32, kFour);
};

TEST_F(Saved, RunsWithoutACompiler) {
  program().save(path, {.metadata = {{"licence", "none"}}});
  const Program loaded = Program::load(path, {.compiler = "no-such-compiler"});
  EXPECT_EQ(last_product(loaded), 32);
  EXPECT_EQ(loaded.metadata(), (Metadata{{"licence", "none"}}));
  EXPECT_EQ(loaded.explain(), program().explain());
}

TEST_F(Saved, ConstantsLeaveTheSignature) {
  program().save(path, {.constants = {{0, weights_ref}}});
  weights.fill(0);
  const std::vector<Result> results = Program::load(path).run({{&x_ref, 1}});
  EXPECT_EQ(static_cast<const float*>(std::get<Array>(results[0]).data)[3], 32);
  EXPECT_EQ(std::get<Array>(results[1]).argument, 0);
  // A view of a constant outlives the program.
  const auto& view = std::get<Array>(results[2]);
  EXPECT_FALSE(view.argument || view.writable);
  EXPECT_EQ(static_cast<const float*>(view.data)[3], 4);

  Program::load(path).save(path, {.constants = {{0, x_ref}}});
  EXPECT_TRUE(Program::load(path).signature().arrays.empty());
  EXPECT_THROW(program().save(path, {.constants = {{2, x_ref}}}), Error);
}

TEST_F(Saved, CodeOfAnotherReleaseIsRebuilt) {
  program().save(path);
  rewrite([](SavedProgram& saved) { saved.code->abi = "0.0.1-0"; });
  expect_rebuilt_because("is for Tilestitch 0.0.1-0");
}

TEST_F(Saved, CodeForAnotherProcessorIsRebuilt) {
  program().save(path);
  rewrite([](SavedProgram& saved) { saved.code->features.emplace_back("avx4096"); });
  expect_rebuilt_because("this processor lacks: avx4096");
  rewrite([](SavedProgram& saved) { saved.code->machine = "riscv64"; });
  expect_rebuilt_because("is for riscv64");
  rewrite([](SavedProgram& saved) { saved.code->library = "not ELF"; });
  expect_rebuilt_because("the system cannot load");
}

TEST_F(Saved, ThreadsShareATrace) {
  Trace trace;
  const std::array arrays{weights_ref, x_ref};
  const auto call = [&] { program().run({arrays}, {.trace = &trace}); };
  std::thread other(call);
  call();
  other.join();
  trace.save(path);
  const std::string text = os::read_bytes(path);
  EXPECT_NE(text.find(R"("name":"scale","pid":1)"), std::string::npos);
  EXPECT_NE(text.find(R"("name":"scale","pid":2)"), std::string::npos);
}

TEST_F(Saved, EveryCutAndEveryChangedByteIsNoticed) {
  program().save(path);
  rewrite([](SavedProgram& saved) { saved.code->library = "short"; });
  const std::string whole = os::read_bytes(path);
  ASSERT_TRUE(fuzz::accepts(whole));
  for (std::size_t i = 0; i < whole.size(); ++i) {
    std::string changed = whole;
    changed[i] ^= 1;
    ASSERT_FALSE(fuzz::accepts(changed) || fuzz::accepts(whole.substr(0, i))) << i;
    ASSERT_NO_THROW(fuzz::accepts(fuzz::resealed(changed))) << i;
  }
}

TEST(Reader, SurvivesDamageBehindARightChecksum) {
  SavedProgram saved = read_program(TILESTITCH_FIXTURES "/version1.tsp");
  saved.code.reset();
  const std::string whole = encode(saved);
  std::mt19937 random(1);
  int accepted = 0;
  constexpr int kTrials = 600;
  for (int trial = 0; trial < kTrials; ++trial) {
    std::string changed = whole;
    changed[random() % changed.size()] ^= static_cast<char>(1 << random() % 8);
    accepted += fuzz::accepts(fuzz::resealed(changed)) ? 1 : 0;
  }
  EXPECT_GT(accepted, 0);
  EXPECT_LT(accepted, kTrials);
}

TEST(Reader, IgnoresNewKeysButNotNewNeeds) {
  const std::string whole = os::read_bytes(TILESTITCH_FIXTURES "/version1.tsp");
  const auto with = [&](const char* key) {
    Tree::Map fields = Tree::decode(std::string_view(whole).substr(
                                        kHeaderBytes, whole.size() - kHeaderBytes - kChecksumBytes))
                           .map();
    fields.insert(fields.begin(), {key, Tree::List{"of_a_later_release"}});
    std::string body;
    Tree(fields).encode(body);
    return frame(body);
  };
  EXPECT_TRUE(fuzz::accepts(with("later")));
  EXPECT_FALSE(fuzz::accepts(with("needs")));
}

}  // namespace
}  // namespace tilestitch
