// Devices as room: what the core counts, what nominees keep and what evictions free.
#include "framework/cluster/room.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "framework/profile/trial.h"
#include "plugins/gangs/gang_index.h"
#include "tests/unit/devices/device_rig.h"
#include "tests/unit/gangs/gang_rig.h"

namespace berth::devices {
namespace {

constexpr std::string_view kByClass = "deviceclass.resource.kubernetes.io/gpu";
constexpr std::string_view kByResource = "example.com/gpu";
constexpr const char* kLonePodsPreempt = "{pluginConfig: [{name: DynamicResources, args: {preemptForDevices: true}}]}";

PodShape with_priority(std::int32_t priority, std::int64_t cpu_millis = 100) {
  PodShape shape = make_shape(cpu_millis);
  shape.priority = priority;
  return shape;
}

std::vector<std::int64_t> numbers_of(const Stock& stock) { return {stock.capacity, stock.used, stock.free}; }

std::vector<std::string> victims_of(const DeviceRig& cluster) {
  std::vector<std::string> names;
  for (const Decision& decision : cluster.rig.decisions) {
    for (const PodPtr& victim : decision.victims) names.push_back(victim->name);
  }
  return names;
}

TEST(DeviceRoom, StocksCountDevicesOnceAndBesideADevicePlugins) {
  DeviceRig cluster;
  cluster.rig.put(make_class("gpu", {{"extendedResourceName", kByResource}}));
  for (const char* name : {"a", "b"}) cluster.add_node(name, numbered_devices(2));
  const auto legacy = std::make_shared<Node>(*make_node("legacy", 1000));
  legacy->allocatable.set(kByResource, 8);
  cluster.rig.put(NodePtr(legacy));
  cluster.rig.put(make_slice("fabric", numbered_devices(3), {{"nodeName", nullptr}, {"allNodes", true}}));
  cluster.run_pod("user", "a", "d0");
  const Room& room = cluster.rig.cluster().index<Room>();
  const NodeInfo& node = *cluster.rig.cluster().find_node("a");
  EXPECT_THAT(numbers_of(room.stock(node, kByResource)), testing::ElementsAre(5, 1, 4));
  EXPECT_THAT(numbers_of(room.stock(node, kByClass, [](const Pod&) { return true; })), testing::ElementsAre(5, 0, 5));
  const std::vector<NodeId> all = {0, 1, 2};
  EXPECT_THAT(numbers_of(room.stock(all, kByResource)), testing::ElementsAre(15, 1, 14));
  EXPECT_THAT(numbers_of(room.stock(all, kByClass)), testing::ElementsAre(7, 1, 6));
  EXPECT_THAT(room.resources(), testing::ElementsAre(kByResource));
}

// Adds up what the placed pods take, as a limit would.
struct TakenSum final : ClusterIndex {
  explicit TakenSum(Cluster& cluster) : room(cluster.index<Room>()) {
    room.on_recount([this](const Pod& pod, const NodeInfo& node, const Resources& before) {
      (sum -= before) += room.taken_by(pod, &node);
    });
  }
  void pod_added(const Pod& pod, const NodeInfo& node) override { sum += room.taken_by(pod, &node); }
  void pod_removed(const Pod& pod, const NodeInfo& node) override { sum -= room.taken_by(pod, &node); }

  Room& room;
  Resources sum;
};

TEST(DeviceRoom, ASumOverPodsStaysTrueInWhateverOrderClaimsAndClassesComeAndGo) {
  DeviceRig cluster;
  const Resources& sum = cluster.rig.cluster().index<TakenSum>().sum;
  cluster.add_node("n", numbered_devices(4));
  const auto early = std::make_shared<Pod>(*pod_with_claims("early", {"early"}));
  early->node_name = "n";
  cluster.rig.put(PodPtr(early));
  cluster.store(allocated_claim("early", "n", "d0"));
  EXPECT_EQ(sum.get(kByClass), 1);
  json choice = {{"name", "r"}, {"firstAvailable", {ask_for("", 5)["exactly"], ask_for("", 2)["exactly"]}}};
  choice["firstAvailable"][0]["name"] = "many";
  choice["firstAvailable"][1]["name"] = "few";
  cluster.submit("choosy", {choice});
  cluster.rig.run();
  EXPECT_EQ(sum.get(kByClass), 6);
  cluster.settle();
  cluster.rig.put(make_class("gpu", {{"extendedResourceName", kByResource}}));
  EXPECT_EQ(sum.get(kByClass), 3);
  EXPECT_EQ(sum.get(kByResource), 3);
  cluster.rig.erase(decoded(cluster.claims["early"], decode_claim));
  cluster.rig.erase(PodPtr(early));
  cluster.rig.erase(make_pod("choosy"));
  EXPECT_EQ(sum, Resources());
}

TEST(DeviceRoom, ALonePodDoesNotPreemptForDevicesEvenFromTheVictimsThatItNeedsAnyway) {
  DeviceRig cluster;
  cluster.add_node("n", numbered_devices(1));
  cluster.run_pod("low", "n", "d0", with_priority(0, 64000));
  cluster.store(claim_json("high", {ask_for("r", 1)}));
  cluster.rig.put(pod_with_claims("high", {"high"}, with_priority(10)));
  cluster.settle();
  EXPECT_THAT(victims_of(cluster), testing::IsEmpty());
}

TEST(DeviceRoom, APreemptorTakesTheFewestVictimsWaitsForTheirClaimsAndKeepsTheDevices) {
  for (const std::size_t shards : {0, 2}) {
    DeviceRig cluster({.profile = kLonePodsPreempt, .shards = shards});
    cluster.add_node("n", numbered_devices(4));
    for (int i = 0; i < 3; ++i)
      cluster.run_pod("low" + std::to_string(i), "n", "d" + std::to_string(i), with_priority(i));
    // Another pod keeps the claim of the cheapest victim.
    const auto mate = std::make_shared<Pod>(*pod_with_claims("mate", {"low0"}, with_priority(20)));
    mate->node_name = "n";
    cluster.rig.put(PodPtr(mate));
    cluster.store(claim_json("high", {ask_for("r", 2)}));
    cluster.rig.put(pod_with_claims("high", {"high"}, with_priority(10)));
    cluster.settle();
    cluster.submit("small", {ask_for("r", 1)});
    cluster.rig.put(make_node("another", 1000));  // Both are tried again while the victim's claim is still allocated.
    cluster.wait(12);
    EXPECT_THAT(victims_of(cluster), testing::ElementsAre("low1"));
    EXPECT_THAT(cluster.message_of("high"), testing::HasSubstr("about to be released"));
    EXPECT_TRUE(cluster.rig.cluster().index<Room>().is_being_freed(*cluster.rig.cluster().find_node("n")));
    cluster.release("low1");
    cluster.wait(12);
    EXPECT_EQ(cluster.devices_of("high"), "n/d1 n/d3");
    EXPECT_FALSE(cluster.is_bound("small"));
  }
}

void add_gang_of_two(DeviceRig& cluster, int devices, std::int32_t priority) {
  cluster.rig.put(gangs::make_group("train", 2));
  for (const char* name : {"train-0", "train-1"}) {
    cluster.store(claim_json(name, {ask_for("r", devices)}));
    cluster.rig.put(pod_with_claims(name, {name}, gangs::member_shape("train", 100, priority)));
  }
}

TEST(DeviceRoom, AGangEvictsNoMoreWhileItsVictimsClaimsAreBeingReleased) {
  DeviceRig cluster;
  cluster.add_node("n", numbered_devices(4));
  for (int i = 0; i < 4; ++i)
    cluster.run_pod("low" + std::to_string(i), "n", "d" + std::to_string(i), with_priority(i));
  add_gang_of_two(cluster, 1, 10);
  cluster.settle();
  cluster.rig.put(make_node("another", 1000));
  cluster.wait(12);
  EXPECT_THAT(cluster.message_of("train-0"), testing::HasSubstr("Its victims are leaving"));
  for (const char* name : {"low0", "low1"}) cluster.release(name);
  cluster.wait(12);
  EXPECT_TRUE(cluster.is_bound("train-0") && cluster.is_bound("train-1"));
  EXPECT_TRUE(cluster.is_bound("low2") && cluster.is_bound("low3"));
}

TEST(DeviceRoom, DevicesAreHeldForAGangUnderEitherNameAlsoWhileTheyAreBeingReleased) {
  DeviceRig cluster({.profile = "{pluginConfig: [{name: Gangs, args: {holdRoomAfter: 1s}}]}"});
  cluster.rig.put(make_class("gpu", {{"extendedResourceName", kByResource}}));
  cluster.add_node("n", numbered_devices(2));
  const PodPtr first = cluster.run_pod("first", "n", "d0", gangs::ending(make_shape()));
  const PodPtr second = cluster.run_pod("second", "n", "d1", gangs::ending(make_shape()));
  add_gang_of_two(cluster, 1, 0);
  cluster.wait(12);
  cluster.submit("by-claim", {ask_for("r", 1)});
  PodShape by_resource = make_shape();
  by_resource.demand.requests.set(kByResource, 1);
  by_resource.extended_requests = {{"main", std::string(kByResource), 1}};
  cluster.rig.put(make_pod("by-resource", by_resource));
  cluster.rig.erase(first);
  cluster.wait(12);
  cluster.release("first");
  cluster.wait(12);
  for (const char* name : {"by-claim", "by-resource"})
    EXPECT_THAT(cluster.message_of(name), testing::HasSubstr("held for PodGroup default/train"));
  cluster.rig.erase(second);
  cluster.release("second");
  cluster.wait(12);
  EXPECT_TRUE(cluster.is_bound("train-0") && cluster.is_bound("train-1"));
}

// GPU n has the devices n-full and, as its halves, n-0 and n-1. Their attribute `index` is 2 for the whole and else 1.
void add_partitioned_node(DeviceRig& cluster, int gpus) {
  json sets = json::array();
  json list = json::array();
  for (int gpu = 0; gpu < gpus; ++gpu) {
    const std::string set = std::to_string(gpu);
    sets.push_back(counter_set(set, {{"memory", 2}}));
    for (const auto& [suffix, memory] : {std::pair("-full", 2), std::pair("-0", 1), std::pair("-1", 1)}) {
      list.push_back({{"name", set + suffix},
                      {"attributes", {{"index", {{"int", memory}}}}},
                      {"consumesCounters", {consumption(set, {{"memory", memory}})}}});
    }
  }
  cluster.add_node("n", list, {{"sharedCounters", sets}});
}

json ask_for_size(int size) { return ask_for("r", 1, {"device.attributes['gpu'].index == " + std::to_string(size)}); }

void add_member(DeviceRig& cluster, const std::string& name, const json& request) {
  cluster.store(claim_json(name, {request}));
  cluster.rig.put(pod_with_claims(name, {name}, gangs::member_shape("train", 100)));
}

constexpr const char* kHoldsAtOnce = "{pluginConfig: [{name: Gangs, args: {holdRoomAfter: 1s}}]}";

TEST(DeviceRoom, AHoldOutlastsTheStepsInWhichTheLastClaimIsReleased) {
  for (const bool claim_is_seen_first : {false, true}) {
    DeviceRig cluster({.profile = kHoldsAtOnce});
    cluster.add_node("n", numbered_devices(2));
    cluster.store(claim_json("first", {ask_for("r", 1)}));
    const PodPtr first = pod_with_claims("first", {"first"}, gangs::ending(make_shape()));
    cluster.rig.put(first);
    cluster.settle();
    add_gang_of_two(cluster, 1, 0);
    cluster.wait(12);
    cluster.submit("late", {ask_for("r", 1)});
    cluster.wait(12);
    const PodPtr bound = cluster.rig.cluster().find_placed(first->uid)->pod;
    if (!claim_is_seen_first) cluster.rig.erase(bound);
    json cleared = cluster.claims["first"];
    cleared.erase("status");
    cluster.store(cleared);
    cluster.rig.run();
    if (claim_is_seen_first) cluster.rig.erase(bound);
    cluster.rig.run();
    cluster.release("first");
    cluster.wait(12);
    EXPECT_TRUE(cluster.is_bound("train-0") && cluster.is_bound("train-1"));
  }
}

TEST(DeviceRoom, AHeldGpuGivesOutNoPartitions) {
  for (const std::size_t shards : {0, 2}) {
    DeviceRig cluster({.profile = kHoldsAtOnce, .shards = shards});
    add_partitioned_node(cluster, 1);
    const PodPtr first = cluster.run_pod("first", "n", "0-0", gangs::ending(make_shape()));
    cluster.rig.put(gangs::make_group("train", 2));
    add_member(cluster, "train-0", ask_for_size(2));
    cluster.rig.put(make_pod("train-1", gangs::member_shape("train", 100)));
    cluster.wait(12);
    cluster.submit("late", {ask_for_size(1)});
    cluster.settle();
    EXPECT_THAT(cluster.message_of("late"), testing::HasSubstr("held for PodGroup default/train"));
    cluster.rig.erase(first);
    cluster.release("first");
    cluster.wait(12);
    EXPECT_EQ(cluster.devices_of("train-0"), "n/0-full");
  }
}

TEST(DeviceRoom, HeldSharesAreLeftAloneAndOtherDevicesAreGivenOut) {
  for (const std::size_t shards : {0, 2}) {
    DeviceRig cluster({.profile = kHoldsAtOnce, .shards = shards});
    const json plain = numbered_devices(2);
    cluster.add_node("n", {shared_device(plain[0], 8), shared_device(plain[1], 1)});
    cluster.run_pod("first", "n", "d0", gangs::ending(make_shape()));
    json claim = cluster.claims["first"];
    claim["status"]["allocation"] = allocated_claim("first", "n", "d0", 1)["status"]["allocation"];
    cluster.store(claim);
    cluster.rig.put(gangs::make_group("train", 2));
    for (const char* name : {"train-0", "train-1"}) add_member(cluster, name, ask_for_share("r", 4));
    cluster.wait(12);
    for (const char* name : {"late", "later"}) {
      cluster.submit(name, {ask_for_share("r", 1)});
      cluster.settle();
    }
    EXPECT_EQ(cluster.devices_of("late"), "n/d1");
    EXPECT_THAT(cluster.message_of("later"), testing::HasSubstr("held for PodGroup default/train"));
    const gangs::KeptRoom& room = *cluster.rig.cluster().index<gangs::GangIndex>().keepers().at(0)->keeping->room;
    EXPECT_EQ(room.devices.at("n").size(), 2U);
    EXPECT_EQ(gangs::KeptRoom::decode(room.encode())->devices, room.devices);
  }
}

TEST(DeviceRoom, AGangTakesSmallerPartitionsOnlyIfItMust) {
  for (const int gpus : {1, 2}) {
    DeviceRig cluster;
    add_partitioned_node(cluster, gpus);
    add_gang_of_two(cluster, 1, 0);
    cluster.settle();
    EXPECT_EQ(cluster.devices_of("train-0") + ' ' + cluster.devices_of("train-1"),
              gpus == 1 ? "n/0-0 n/0-1" : "n/0-full n/1-full");
  }
}

TEST(DeviceRoom, MinResourcesCountsOnlyDevicesThatTheMembersCouldGet) {
  // The largest minResources with which a gang of one starts.
  const auto most = [](const std::function<void(DeviceRig&)>& add_devices, const json& request = ask_for("r", 1)) {
    for (int wanted = 1;; ++wanted) {
      DeviceRig cluster;
      add_devices(cluster);
      cluster.rig.put(gangs::make_group("train", 1, [&](auto& spec) { spec.min_resources.set(kByClass, wanted); }));
      add_member(cluster, "train-0", request);
      cluster.settle();
      if (wanted == 10 || !cluster.is_bound("train-0")) return wanted - 1;
    }
  };
  const auto one_is_tainted = [](DeviceRig& cluster) {
    json list = numbered_devices(3);
    list[2]["taints"].push_back({{"key", "broken"}, {"effect", "NoSchedule"}});
    cluster.add_node("n", list);
  };
  json tolerant = ask_for("r", 1);
  tolerant["exactly"]["tolerations"].push_back({{"key", "broken"}, {"operator", "Exists"}});
  EXPECT_EQ(most(one_is_tainted), 2);
  EXPECT_EQ(most(one_is_tainted, tolerant), 3);
  EXPECT_EQ(most([](DeviceRig& cluster) {
              cluster.add_node("n", numbered_devices(1), {{"pool", {{"generation", 2}}}});
              cluster.rig.put(make_slice("old", numbered_devices(4), {{"nodeName", "n"}, {"pool", {{"name", "n"}}}}));
            }),
            1);
  const auto shared = [](DeviceRig& cluster) {
    cluster.add_node("n", json::array({shared_device(numbered_devices(1)[0], 7)}));
  };
  EXPECT_EQ(most(shared, ask_for_share("r", 2)), 3);
  EXPECT_EQ(most([](DeviceRig& cluster) { add_partitioned_node(cluster, 2); }), 4);
}

TEST(DeviceRoom, ARackGangGivesUpAnAllocationInItsWayWhetherOrNotItMayPreempt) {
  for (const bool never_preempts : {false, true}) {
    DeviceRig cluster;
    cluster.add_node("small", numbered_devices(1));
    cluster.add_node("large", numbered_devices(2));
    json stale = allocated_claim("train-0", "small", "d0");
    stale["status"]["allocation"]["nodeSelector"] = json::parse(
        R"({"nodeSelectorTerms": [{"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["small"]}]}]})");
    cluster.store(stale);
    cluster.store(claim_json("train-1", {ask_for("r", 1)}));
    cluster.rig.put(gangs::make_group("train", 2, [](auto& spec) { spec.topology = {"name"}; }));
    PodShape shape = gangs::member_shape("train", 100);
    shape.never_preempts = never_preempts;
    for (const char* name : {"train-0", "train-1"}) cluster.rig.put(pod_with_claims(name, {name}, shape));
    cluster.wait(12);
    EXPECT_EQ(cluster.node_of("train-0") + ' ' + cluster.node_of("train-1"), "large large");
  }
}

TEST(DeviceRoom, AMemberNeedsNoFreeDeviceForAnExtendedResourceThatItHasBeenGiven) {
  DeviceRig cluster;
  cluster.rig.put(make_class("gpu", {{"extendedResourceName", kByResource}}));
  PodShape shape = make_shape();
  shape.demand.requests.set(kByResource, 1);
  shape.extended_requests = {{"main", std::string(kByResource), 1}};
  const PodPtr pod = make_pod("member", shape);
  const Room& room = cluster.rig.cluster().index<Room>();
  EXPECT_EQ(room.needed_by(*pod).get(kByResource), 1);
  cluster.rig.put(edited(decoded(allocated_claim("made", "n", "d0"), decode_claim), [&](ResourceClaim& claim) {
    claim.annotations.set(kExtendedClaimAnnotation, "true");
    claim.owner_uid = pod->uid;
  }));
  EXPECT_EQ(room.needed_by(*pod), make_shape().demand.requests);
}

TEST(DeviceRoom, APodWhoseClaimsCannotBeReadHoldsUpOnlyItself) {
  DeviceRig cluster;
  cluster.add_node("n", numbered_devices(1));
  cluster.rig.put(edited(pod_with_claims("bad", {"bad"}),
                         [](Pod& pod) { pod.fields.set(kClaimsField, R"([{"name":5,"resourceClaimName":["a"]}])"); }));
  cluster.submit("good", {ask_for("r", 1)});
  cluster.settle();
  EXPECT_TRUE(cluster.is_bound("good"));
  const PodPtr bad = cluster.rig.scheduler.handle().find_pending("bad");
  EXPECT_THAT(cluster.rig.scheduler.explain(bad, cluster.rig.now).decision.message,
              testing::HasSubstr("cannot read the pod's resourceClaims"));
}

TEST(DeviceRoom, APodGetsOnlyDevicesThatTheNodesNomineeCanSpare) {
  DeviceRig cluster;
  cluster.add_node("n", numbered_devices(2));
  PodShape filler = with_priority(0, 60000);
  cluster.run_pod("low", "n", "none", filler);
  cluster.store(claim_json("high", {ask_for("r", 1, {"device.attributes['gpu'].index == 0"})}));
  cluster.rig.put(pod_with_claims("high", {"high"}, with_priority(10, 10000)));
  cluster.rig.run();
  for (const char* name : {"first", "second"}) {
    cluster.store(claim_json(name, {ask_for("r", 1)}));
    cluster.rig.put(pod_with_claims(name, {name}, with_priority(0, 0)));
  }
  cluster.rig.run();
  EXPECT_EQ(cluster.node_of("second"), "");
  cluster.settle();
  cluster.wait(12);
  EXPECT_EQ(cluster.devices_of("first"), "n/d1");
  EXPECT_EQ(cluster.devices_of("high"), "n/d0");
}

TEST(DeviceRoom, ANomineeKeepsANetworkAttachedDeviceFromPodsOnOtherNodes) {
  DeviceRig cluster;
  for (const char* name : {"a", "b", "c"}) cluster.add_node(name, json::array());
  cluster.rig.put(make_slice("fabric", numbered_devices(2), {{"nodeName", nullptr}, {"allNodes", true}}));
  cluster.run_pod("low", "a", "none", with_priority(0, 60000));
  PodShape pinned = with_priority(10, 10000);
  pinned.node_selector = {{"name", "a"}};
  cluster.store(claim_json("high", {ask_for("r", 1)}));
  cluster.rig.put(pod_with_claims("high", {"high"}, pinned));
  cluster.rig.run();
  for (const char* name : {"first", "second"}) cluster.submit(name, {ask_for("r", 1)});
  cluster.rig.run();
  EXPECT_NE(cluster.node_of("first"), "");
  EXPECT_EQ(cluster.node_of("second"), "");
  cluster.wait(12);
  EXPECT_EQ(cluster.devices_of("high"), "fabric/d0");
}

TEST(DeviceRoom, ATrialFreesTheDevicesOfThePodsThatItHasRemovedAndLeavesNoTrace) {
  DeviceRig cluster;
  cluster.add_node("n", numbered_devices(1));
  const PodPtr user = cluster.run_pod("user", "n", "d0");
  cluster.store(claim_json("next", {ask_for("r", 1)}));
  const PodPtr next = pod_with_claims("next", {"next"});
  const auto fits = [&](bool without_user) {
    Trial trial(cluster.rig.cluster());
    if (without_user) trial.remove(*user);
    trial.ask_about(*cluster.rig.scheduler.handle().profile_for(*next), *next, cluster.rig.now);
    return trial.fits(0).status.ok();
  };
  EXPECT_TRUE(fits(true));
  EXPECT_FALSE(fits(false));
}

}  // namespace
}  // namespace berth::devices
