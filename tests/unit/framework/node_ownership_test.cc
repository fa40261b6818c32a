#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <chrono>
#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "framework/scan/node_account.h"
#include "framework/scan/node_homes.h"
#include "tests/support/objects.h"
#include "tests/support/rig.h"

namespace berth {
namespace {

class NodeActorState : public testing::Test {
 protected:
  NodeActorState() { EXPECT_TRUE(account.apply({.node = make_node("n", 1000)})); }

  bool reserve(PodId id, std::int64_t cpu_millis, PodClaims claims = {}, ReservationChecks checks = {0, true, true}) {
    const PodRecord pod{.id = id,
                        .demand = std::make_shared<const Demand>(make_shape(cpu_millis).demand),
                        .claims = std::make_shared<const PodClaims>(std::move(claims))};
    return account.apply({.type = NodeEdit::Type::kReserve, .pod = pod, .checks = checks});
  }
  void remove(PodId id) { EXPECT_TRUE(account.apply({.type = NodeEdit::Type::kRemovePod, .pod = {id}})); }
  Resources requested() { return account.report(std::nullopt).requested; }

  NodeAccount account;
};

TEST_F(NodeActorState, ARefusalChangesNothingAndNeitherDoesItsRollback) {
  EXPECT_TRUE(reserve(1, 600));
  const Resources before = requested();
  EXPECT_FALSE(reserve(2, 600));
  EXPECT_EQ(requested(), before);
  remove(2);
  EXPECT_EQ(requested(), before);
  EXPECT_TRUE(reserve(3, 400));
}

TEST_F(NodeActorState, TheLowestPriorityFollowsThePods) {
  const auto apply = [&](NodeEdit::Type type, PodId id, std::int32_t priority) {
    const PodRecord pod{.id = id, .priority = priority, .demand = std::make_shared<const Demand>()};
    EXPECT_TRUE(account.apply({.type = type, .pod = pod}));
    return account.report(std::nullopt).lowest_priority;
  };
  EXPECT_EQ(apply(NodeEdit::Type::kAddPod, 1, 5), 5);
  EXPECT_EQ(apply(NodeEdit::Type::kReserve, 2, -3), -3);
  EXPECT_EQ(apply(NodeEdit::Type::kUpdatePod, 2, 9), 5);
  EXPECT_EQ(apply(NodeEdit::Type::kRemovePod, 1, 0), 9);
  EXPECT_EQ(apply(NodeEdit::Type::kRemovePod, 2, 0), NodeReport().lowest_priority);
}

TEST_F(NodeActorState, AHostPortHasOneHolder) {
  const PodClaims web{.ports = {{.port = 80}}};
  EXPECT_TRUE(reserve(1, 0, web));
  EXPECT_FALSE(reserve(2, 0, {.ports = {{.ip = "10.0.0.1", .port = 80}}}));
  EXPECT_TRUE(reserve(3, 0, {.ports = {{.protocol = "UDP", .port = 80}}}));
  remove(1);
  EXPECT_TRUE(reserve(4, 0, web));
  EXPECT_TRUE(reserve(5, 0, web, {})) << "its profile does not check ports";
}

TEST_F(NodeActorState, PodsThatShareAVolumeShareItsAttachment) {
  const auto mounting = [](const std::string& driver, const std::string& volume) {
    return PodClaims{.attachments = {{driver, volume}}, .attach_limits = {{driver, 1}}};
  };
  EXPECT_TRUE(reserve(1, 0, mounting("disk", "a")));
  EXPECT_FALSE(reserve(2, 0, mounting("disk", "b")));
  EXPECT_TRUE(reserve(3, 0, mounting("disk", "a")));
  EXPECT_TRUE(reserve(4, 0, mounting("file", "b")));
}

TEST(NodeHomes, AShardThatComesOrGoesMovesOnlyItsOwnShare) {
  Cluster cluster(0);
  for (int i = 0; i < 1200; ++i) cluster.set_node(make_node("n" + std::to_string(i)));
  const auto owners = [&](const std::vector<ShardId>& shards) {
    NodeHomes homes;
    homes.set_shards(shards);
    std::vector<std::uint64_t> names;
    cluster.for_each_node([&](const NodeInfo& node) { names.push_back(shards[homes.rightful_shard(node)].name); });
    return names;
  };
  const std::vector<std::uint64_t> four = owners({{1}, {2}, {3}, {4}});
  const std::vector<std::uint64_t> three = owners({{4}, {1}, {3}});
  std::map<std::uint64_t, int> shares;
  for (std::size_t i = 0; i < four.size(); ++i) {
    EXPECT_EQ(four[i] != three[i], four[i] == 2);
    ++shares[four[i]];
  }
  for (const auto& [name, share] : shares) EXPECT_NEAR(share, 300, 60);
}

// Two shards, and as many pods as nodes, which each have room for one.
class LateShard : public testing::Test {
 protected:
  static constexpr std::size_t kNodes = 40;

  LateShard() {
    for (std::size_t i = 0; i < kNodes; ++i) rig.put(make_node("n" + std::to_string(i), 1000));
    rig.shards.late = 1;
    for (std::size_t i = 0; i < kNodes; ++i) rig.put(make_pod("p" + std::to_string(i), make_shape(1000)));
    rig.run();
  }

  Rig rig{{.shards = 2}};
};

TEST_F(LateShard, HoldsUpOnlyThePodsOnItsOwnNodes) {
  EXPECT_EQ(rig.cluster().placed().size(), kNodes);
  EXPECT_THAT(rig.writes<BindPod>().size(), testing::AllOf(testing::Gt(0), testing::Lt(kNodes)));
  rig.shards.late.reset();
  rig.run();
  EXPECT_EQ(rig.writes<BindPod>().size(), kNodes);
  EXPECT_EQ(rig.shards.moved, 0);
}

TEST_F(LateShard, WhenItIsLostItsNodesMoveAndTheirNewActorsAcceptThePods) {
  const std::size_t held_up = kNodes - rig.writes<BindPod>().size();
  rig.shards.replace(1, 1);
  rig.run();
  EXPECT_EQ(rig.shards.moved, held_up);
  EXPECT_EQ(rig.writes<BindPod>().size(), kNodes);
  EXPECT_EQ(rig.decisions.size(), kNodes);
}

TEST(RefusedPod, ThatIsBoundThereAllTheSameIsKnownToItsNodeActor) {
  Rig rig;
  rig.put(make_node("n", 1000));
  rig.shards.late = 0;
  rig.put(make_pod("first", make_shape(1000)));
  rig.run();
  rig.put(make_pod("first", make_shape(1000), "n"));
  rig.shards.refuses_all = true;
  rig.shards.late.reset();
  rig.run();
  ASSERT_EQ(rig.shards.refusals, 1);
  rig.shards.refuses_all = false;
  rig.put(make_pod("second", make_shape(900)));
  rig.run();
  EXPECT_THAT(rig.decisions.back().message, testing::HasSubstr("Insufficient cpu"));
}

}  // namespace
}  // namespace berth
