#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <memory>
#include <set>
#include <string>

#include "plugins/volumes/migration.h"
#include "tests/support/objects.h"
#include "tests/support/rig.h"
#include "tests/support/storage_objects.h"

namespace berth {
namespace {

using testing::HasSubstr;

std::string numbered(const std::string& stem, int number) { return stem + std::to_string(number); }

void add_zonal_nodes(Rig& rig, int count) {
  for (int i = 0; i < count; ++i)
    rig.put(make_node(numbered("n", i), 64'000, {{std::string(kZoneLabel), numbered("z", i % 3)}}));
}

// Each has a claim and a label of its own, and so a shape of its own.
void add_stateful_pod(Rig& rig, int index, const std::string& volume = "") {
  PodShape shape = with_claims(make_shape(), {numbered("data-", index)});
  shape.labels.set("statefulset.kubernetes.io/pod-name", numbered("db-", index));
  rig.put(make_claim(numbered("data-", index), "disk", 10, volume));
  rig.put(make_pod(numbered("db-", index), shape));
}

// Counts how often the scheduler makes a plan.
class PlanCounter final : public FilterPlugin {
 public:
  explicit PlanCounter(int& plans) : plans_(plans) {}
  [[nodiscard]] Reads reads() const override { return Reads::kNode; }
  Status filter(const CycleState& /*state*/, const Pod& /*pod*/, const NodeInfo& /*node*/) override { return {}; }
  void plan_filter(const Pod& /*pod*/, Planner& /*planner*/) override { ++plans_; }

 private:
  int& plans_;
};

TEST(Volumes, StatefulSetPodsWithBoundVolumesShareTheirScans) {
  Rig rig;
  add_zonal_nodes(rig, 300);
  for (int i = 0; i < 300; ++i) rig.put(make_csi_node(numbered("n", i), 1));
  for (int i = 0; i < 300; ++i) {
    rig.put(make_volume(numbered("pv-", i), "disk", 10, kZoneLabel, numbered("z", i % 3)));
    add_stateful_pod(rig, i, numbered("pv-", i));
  }
  rig.settle();
  std::set<std::string> nodes;
  for (int i = 0; i < 300; ++i) {
    const std::string node = rig.node_of(numbered("db-", i));
    ASSERT_NE(node, "");
    EXPECT_EQ(std::stoi(node.substr(1)) % 3, i % 3);
    nodes.insert(node);
  }
  EXPECT_EQ(nodes.size(), 300);
  EXPECT_THAT(rig.shards.scans, testing::AllOf(testing::Gt(0), testing::Lt(20)));
}

TEST(Volumes, EachLocalVolumeIsPromisedOnceAndItsPodsShareTheirScans) {
  Rig rig;
  add_zonal_nodes(rig, 300);
  rig.put(make_class("disk", kNoProvisioner));
  for (int i = 0; i < 200; ++i) rig.put(make_volume(numbered("pv-", i), "disk", 10, kHostnameLabel, numbered("n", i)));
  for (int i = 0; i <= 200; ++i) add_stateful_pod(rig, i);
  rig.run();
  std::set<std::string> nodes;
  for (int i = 0; i < 200; ++i) nodes.insert(rig.node_of(numbered("db-", i)));
  EXPECT_EQ(nodes.size(), 200);
  EXPECT_FALSE(nodes.contains(""));
  EXPECT_THAT(rig.decisions.back().message, HasSubstr("300 node(s) didn't find available persistent volumes to bind"));
  EXPECT_THAT(rig.shards.scans, testing::AllOf(testing::Gt(0), testing::Lt(20)));

  const std::string freed = rig.node_of("db-7");
  rig.erase(make_pod("db-7"));
  rig.pass(std::chrono::seconds(20));
  EXPECT_EQ(rig.node_of("db-200"), freed);
}

TEST(Volumes, IndexedJobPodsShareTheirScans) {
  Rig rig;
  add_zonal_nodes(rig, 300);
  for (int i = 0; i < 300; ++i) {
    PodShape shape = make_shape();
    shape.spread.push_back({std::string(kZoneLabel), LabelSelector::equal_to(shape.labels)});
    shape.labels.set("batch.kubernetes.io/job-completion-index", std::to_string(i));
    rig.put(make_pod(numbered("job-", i), shape));
  }
  rig.settle();
  EXPECT_EQ(rig.cluster().placed().size(), 300);
  EXPECT_LT(rig.shards.scans, 10);
}

TEST(Volumes, StorageAndBudgetEventsLeaveOtherPlansAlone) {
  int plans = 0;
  Rig rig({.profile = "{plugins: {filter: {enabled: [{name: PlanCounter}]}}}", .extend = [&](Registry& registry) {
             registry.add({"PlanCounter", [&](const PluginContext&) { return std::make_unique<PlanCounter>(plans); }});
           }});
  add_zonal_nodes(rig, 3);
  for (int i = 0; i < 10; ++i) {
    rig.put(make_claim(numbered("data-", i), "disk", 10));
    rig.put(std::make_shared<const DisruptionBudget>(DisruptionBudget{{"default", "budget"}, {}, i}));
    rig.put(make_pod(numbered("web-", i)));
    rig.settle();
  }
  EXPECT_EQ(plans, 1);
  rig.put(std::make_shared<const Service>(Service{{"default", "web"}, LabelSelector::equal_to({{"app", "web"}})}));
  rig.put(make_pod("spread"));
  rig.settle();
  EXPECT_EQ(plans, 2);
}

TEST(Volumes, ANodeActorKnowsThatAClaimAndTheVolumeItGotAreOneAttachment) {
  Rig rig;
  rig.put(make_node("n0"));
  rig.put(make_csi_node("n0", 1));
  rig.put(make_class("disk"));
  add_stateful_pod(rig, 0);
  rig.run();
  for (const Object& each : keep_promise(rig.cluster().index<VolumeSupply>().promises_of("db-0")->front()))
    rig.put(each);
  rig.put(make_pod("backup", with_claims(make_shape(), {"data-0"})));
  rig.settle();
  EXPECT_EQ(rig.node_of("backup"), "n0");
  EXPECT_EQ(rig.shards.refusals, 0);
}

TEST(Volumes, AttachedVolumesStayCountedWhileTheirNodesLimitComesAndGoes) {
  Rig rig;
  rig.put(make_node("n0"));
  const auto lands = [&](int index) {
    rig.put(make_volume(numbered("pv", index), "disk", 10, kHostnameLabel, "n0"));
    add_stateful_pod(rig, index, numbered("pv", index));
    rig.settle();
    return rig.node_of(numbered("db-", index)) == "n0";
  };
  EXPECT_TRUE(lands(0));
  rig.put(make_csi_node("n0", 1));
  EXPECT_FALSE(lands(1));
  rig.erase(make_csi_node("n0", 1));
  rig.pass(std::chrono::seconds(20));
  EXPECT_EQ(rig.node_of("db-1"), "n0");
  rig.put(make_csi_node("n0", 3));
  EXPECT_TRUE(lands(2));
  EXPECT_FALSE(lands(3));
  EXPECT_THAT(rig.decisions.back().message, HasSubstr("exceed max volume count"));
  EXPECT_EQ(rig.shards.refusals, 0);
}

TEST(Volumes, ADriverCanKeepPodsOffNodesThatLackIt) {
  Rig rig;
  rig.put(make_node("n0"));
  rig.put(std::make_shared<const CsiDriver>(CsiDriver{{.name = kTestDriver}, false, true}));
  rig.put(make_volume("pv", "disk", 10, kHostnameLabel, "n0"));
  add_stateful_pod(rig, 0, "pv");
  rig.settle();
  EXPECT_THAT(rig.decisions.back().message, HasSubstr("1 disk.example.com CSI driver is not installed on the node"));
  rig.put(make_csi_node("n0", std::nullopt));
  rig.pass(std::chrono::seconds(20));
  EXPECT_EQ(rig.node_of("db-0"), "n0");
}

TEST(Volumes, APodWaitsWhileItsStorageCannotBeRead) {
  Rig rig;
  rig.put(make_node("n0"));
  const auto volume = make_volume("pv", "disk", 10, kHostnameLabel, "n0");
  rig.put(edited(volume, [](PersistentVolume& each) { each.unreadable = "spec.volumeMode is odd"; }));
  rig.put(edited(make_csi_node("n0", 5), [](CsiNode& each) { each.unreadable = "spec.drivers is odd"; }));
  add_stateful_pod(rig, 0, "pv");
  rig.settle();
  EXPECT_THAT(rig.decisions.back().message, HasSubstr("cannot read persistentvolume \"pv\": spec.volumeMode is odd"));
  rig.put(volume);
  rig.pass(std::chrono::seconds(20));
  EXPECT_THAT(rig.decisions.back().message, HasSubstr("1 node(s) had a CSINode that Berth cannot read"));
  rig.put(make_csi_node("n0", 5));
  rig.pass(std::chrono::seconds(20));
  EXPECT_EQ(rig.node_of("db-0"), "n0");
}

TEST(Volumes, AMigratedVolumeFollowsTheDriversZoneOnceTheNodeHasMigrated) {
  Rig rig;
  rig.put(make_node("n0", 4000, {{"topology.ebs.csi.aws.com/zone", "a"}}));
  rig.put(edited(make_volume("pv", "disk", 10, kBetaZoneLabel, "a"), [](PersistentVolume& volume) {
    volume.disk = {DiskSource::Type::kAwsEbs, "vol-1"};
  }));
  add_stateful_pod(rig, 0, "pv");
  rig.settle();
  EXPECT_THAT(rig.decisions.back().message, HasSubstr("didn't match PersistentVolume's node affinity"));
  rig.put(edited(make_csi_node("n0", 5), [](CsiNode& node) {
    node.annotations.set(kMigratedPluginsAnnotation, "kubernetes.io/gce-pd,kubernetes.io/aws-ebs");
  }));
  rig.pass(std::chrono::seconds(20));
  EXPECT_EQ(rig.node_of("db-0"), "n0");
}

TEST(Volumes, APodIsBoundOnlyWhenItsClaimIsEvenIfTheVolumeIsSeenLast) {
  Rig rig;
  rig.put(make_node("n0"));
  rig.put(make_class("disk"));
  add_stateful_pod(rig, 0);
  rig.run();
  const std::vector<Object> kept = keep_promise(rig.cluster().index<VolumeSupply>().promises_of("db-0")->front());
  rig.put(kept.back());
  rig.run();
  EXPECT_THAT(rig.writes<BindPod>(), testing::IsEmpty());
  rig.put(kept.front());
  rig.run();
  EXPECT_THAT(rig.writes<BindPod>(), testing::SizeIs(1));
}

}  // namespace
}  // namespace berth
