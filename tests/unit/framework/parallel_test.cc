#include <gtest/gtest.h>

#include <chrono>
#include <string>
#include <utility>

#include "framework/parallel/picker.h"
#include "tests/support/objects.h"
#include "tests/support/rig.h"

namespace berth {
namespace {

class Parallel : public testing::Test {
 protected:
  void put(const Object& object) {
    leader.put(object);
    standby.put(object);
  }

  // Sends the standby's answer to the last deal, and lets the leader take a turn without deciding anything itself.
  void exchange() {
    dealer.receive(picker.answer(std::exchange(deal, {})), [this](Deal next) { deal = std::move(next); });
    leader.scheduler.run(leader.now, 0);
  }

  Rig leader;
  Rig standby;
  Dealer dealer{leader.scheduler};
  Picker picker{standby.scheduler, "standby"};
  Deal deal;
};

TEST_F(Parallel, TheLeaderBindsPicksThatStillFitAndDecidesTheRestItself) {
  put(make_node("only", 2000));
  for (int i = 0; i < 32; ++i) put(make_pod("p" + std::to_string(i)));
  exchange();
  ASSERT_EQ(deal.pods.size(), 16);
  leader.run();
  exchange();
  leader.settle();
  EXPECT_EQ(dealer.figures().accepted, 4);
  EXPECT_EQ(dealer.figures().conflicts, 12);
  EXPECT_EQ(leader.cluster().placed().size(), 20);
  EXPECT_EQ(leader.scheduler.queue_sizes().unschedulable, 12);
}

TEST_F(Parallel, APickInALowerTierIsDeclined) {
  put(make_node("spot", 2000, {{"pool", "spot"}}));
  put(make_policy({make_unit("od", 5), make_unit("spot", 0)}));
  leader.put(make_node("od", 2000, {{"pool", "od"}}));
  put(make_pod("pod"));
  exchange();
  exchange();
  leader.run();
  EXPECT_EQ(dealer.figures().conflicts, 1);
  EXPECT_EQ(leader.node_of("pod"), "od");
}

TEST_F(Parallel, ASilentReplicasShareIsTakenBack) {
  put(make_node("only"));
  for (int i = 0; i < 32; ++i) put(make_pod("p" + std::to_string(i)));
  exchange();
  leader.settle();
  EXPECT_EQ(leader.cluster().placed().size(), 16);
  leader.pass(std::chrono::seconds(2));
  EXPECT_EQ(leader.cluster().placed().size(), 32);
}

}  // namespace

}  // namespace berth
