#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cstdint>
#include <map>
#include <memory>
#include <string>

#include "tests/support/objects.h"
#include "tests/support/rig.h"

namespace berth {
namespace {

// Pods of one shape that must spread evenly over racks.
class SpreadOverRacks : public testing::Test {
 protected:
  SpreadOverRacks() {
    PodShape spreading = make_shape();
    spreading.spread = {
        {.topology_key = "rack", .selector = LabelSelector::equal_to({{"app", "web"}}), .max_skew = 1, .hard = true}};
    shape = std::make_shared<const PodShape>(spreading);
  }

  void add_rack(const std::string& rack, int nodes, std::int64_t cpu_millis = 4000) {
    for (int i = 0; i < nodes; ++i) rig.put(make_node(rack + "-" + std::to_string(i), cpu_millis, {{"rack", rack}}));
  }

  void schedule(int pods) {
    for (int i = 0; i < pods; ++i)
      rig.put(edited(make_pod("p" + std::to_string(++pods_made)), [&](Pod& pod) { pod.shape = shape; }));
    rig.settle();
  }

  std::map<std::string, int> pods_by_rack() {
    std::map<std::string, int> pods;
    for (const auto& [uid, placed] : rig.cluster().placed())
      ++pods[*rig.cluster().node(placed.node).labels().find("rack")];
    return pods;
  }

  Rig rig;
  ShapePtr shape;
  int pods_made = 0;
};

TEST_F(SpreadOverRacks, MoreRacksThanAByteCanNumberAreToldApart) {
  // The larger nodes score better, so a rack that is mistaken for an earlier one would hide it.
  for (int rack = 0; rack < 300; ++rack) add_rack("r" + std::to_string(rack), 2, rack < 200 ? 1000 : 64'000);
  schedule(300);
  EXPECT_THAT(pods_by_rack(), testing::AllOf(testing::SizeIs(300), testing::Each(testing::Pair(testing::_, 1))));
}

TEST_F(SpreadOverRacks, RacksOfOneNodeThatAppearLaterAreToldApart) {
  add_rack("a", 2);
  add_rack("b", 2);
  schedule(2);
  add_rack("large", 1, 64'000);
  add_rack("small", 1, 1000);
  schedule(6);
  EXPECT_THAT(pods_by_rack(), testing::AllOf(testing::SizeIs(4), testing::Each(testing::Pair(testing::_, 2))));
}

}  // namespace
}  // namespace berth
