#include <gtest/gtest.h>

#include <cstdint>
#include <memory>
#include <string>

#include "tests/support/objects.h"
#include "tests/support/rig.h"

namespace berth {
namespace {

// Pods of one shape that must spread evenly over racks. One scheduler uses a shard, and the other judges nodes singly.
class SpreadOverRacks : public testing::Test {
 protected:
  SpreadOverRacks() {
    PodShape spreading = make_shape();
    spreading.spread = {
        {.topology_key = "rack", .selector = LabelSelector::equal_to({{"app", "web"}}), .max_skew = 1, .hard = true}};
    shape = std::make_shared<const PodShape>(spreading);
  }

  void add_rack(const std::string& rack, int nodes, std::int64_t cpu_millis = 4000) {
    for (int i = 0; i < nodes; ++i) {
      for (Rig* rig : {&fast, &plain})
        rig->put(make_node(rack + "-" + std::to_string(i), cpu_millis, {{"rack", rack}}));
    }
  }

  void expect_equal_placements(int pods) {
    for (int i = 0; i < pods; ++i) {
      const PodPtr pod = edited(make_pod("p" + std::to_string(++pods_made)), [&](Pod& made) { made.shape = shape; });
      for (Rig* rig : {&fast, &plain}) {
        rig->put(pod);
        rig->settle();
      }
      ASSERT_NE(plain.node_of(pod->uid), "");
      ASSERT_EQ(fast.node_of(pod->uid), plain.node_of(pod->uid));
    }
  }

  Rig fast;
  Rig plain{{.shards = 0}};
  ShapePtr shape;
  int pods_made = 0;
};

TEST_F(SpreadOverRacks, MoreRacksThanAByteCanNumberAreToldApart) {
  // The later racks score better, so one that is mistaken for an earlier rack would hide that.
  for (int rack = 0; rack < 300; ++rack) add_rack("r" + std::to_string(rack), 2, rack < 200 ? 1000 : 64'000);
  expect_equal_placements(300);
}

TEST_F(SpreadOverRacks, RacksOfOneNodeThatAppearLaterAreToldApart) {
  add_rack("a", 2);
  add_rack("b", 2);
  expect_equal_placements(2);
  add_rack("large", 1, 64'000);
  add_rack("small", 1, 1000);
  expect_equal_placements(6);
}

}  // namespace
}  // namespace berth
