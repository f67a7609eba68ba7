#include <gtest/gtest.h>

#include "dist/channel.h"

namespace tilestitch::dist {
namespace {

std::uint64_t fingerprint_at(const std::string& place) {
  Site site{};
  site.place = place;
  return Purpose::of("f", {&site, 1}).fingerprint;
}

TEST(Purpose, RanksMustAgreeOnLinesOfPythonAlone) {
  EXPECT_NE(fingerprint_at("ring.py:9"), fingerprint_at("ring.py:10"));
  EXPECT_EQ(fingerprint_at("root.cpp:9"), fingerprint_at("others.h:10"));
  EXPECT_EQ(fingerprint_at("root.cpp:9"), fingerprint_at(""));
}

}  // namespace
}  // namespace tilestitch::dist
