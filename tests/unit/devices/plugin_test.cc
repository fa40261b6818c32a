#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <chrono>
#include <map>
#include <random>

#include "tests/support/seeds.h"
#include "tests/unit/devices/device_rig.h"

namespace berth::devices {
namespace {

using std::chrono::seconds;
using testing::HasSubstr;

TEST(Devices, AWaitingPodGetsTheDevicesThatAnotherClaimGivesUp) {
  DeviceRig cluster;
  cluster.add_node("n", numbered_devices(3));
  cluster.submit("first", {ask_for("r", 2)});
  cluster.submit("second", {ask_for("r", 2)});
  cluster.settle();
  EXPECT_EQ(cluster.devices_of("first"), "n/d0 n/d1");
  EXPECT_THAT(cluster.message_of("second"), HasSubstr("1 cannot allocate all claims. still not schedulable, "));
  cluster.release("first");
  cluster.settle();
  EXPECT_EQ(cluster.devices_of("second"), "n/d0 n/d1");
  EXPECT_EQ(cluster.node_of("second"), "n");
}

TEST(Devices, APodWaitsSilentlyForItsClaim) {
  DeviceRig cluster;
  cluster.add_node("n", numbered_devices(1));
  cluster.rig.put(pod_with_claims("pod", {"late"}));
  cluster.settle();
  EXPECT_EQ(cluster.message_of("pod"), "never tried");
  cluster.store(claim_json("late", {ask_for("r", 1)}));
  cluster.settle();
  EXPECT_EQ(cluster.node_of("pod"), "n");
}

TEST(Devices, PodsThatShareAClaimFollowItsDevices) {
  DeviceRig cluster;
  for (const char* name : {"a", "b", "c"}) cluster.add_node(name, numbered_devices(1));
  cluster.store(claim_json("shared", {ask_for("r", 1)}));
  for (const char* name : {"one", "two"}) cluster.rig.put(pod_with_claims(name, {"shared"}));
  cluster.rig.run();
  cluster.rig.put(pod_with_claims("three", {"shared"}));
  cluster.rig.run();
  EXPECT_THAT(cluster.message_of("three"),
              HasSubstr("resource claim default/shared is in the process of being allocated"));
  cluster.settle();
  for (const char* name : {"one", "two", "three"})
    EXPECT_EQ(cluster.node_of(name) + "/d0", cluster.devices_of("shared"));
  EXPECT_EQ(cluster.claims["shared"]["status"]["reservedFor"].size(), 3U);
}

TEST(Devices, AStatusWriteOfUnknownOutcomeKeepsItsDevicesUntilTheClaimIsFenced) {
  DeviceRig cluster;
  cluster.add_node("n", numbered_devices(1));
  cluster.submit("first", {ask_for("r", 1)});
  std::vector<ApiWrite> lost;
  const auto lose_from_status_on = [&](const ApiWrite& write) -> std::optional<absl::Status> {
    if (write.target.name != "first" || (lost.empty() && write.target.subresource != "status")) return std::nullopt;
    lost.push_back(write);
    return absl::DeadlineExceededError("no answer");
  };
  cluster.settle(lose_from_status_on);
  cluster.rig.erase(pod_with_claims("first", {"first"}));
  cluster.submit("second", {ask_for("r", 1)});
  cluster.rig.pass(seconds(5));
  cluster.settle(lose_from_status_on);
  EXPECT_EQ(cluster.node_of("second"), "");
  cluster.rig.pass(seconds(5));
  cluster.settle();
  EXPECT_EQ(cluster.devices_of("second"), "n/d0");
  EXPECT_TRUE(absl::IsAborted(cluster.land(lost.front())));
}

TEST(Devices, AClaimWhoseWritesAreRefusedHoldsUpNoOtherPod) {
  DeviceRig cluster;
  cluster.add_node("n", numbered_devices(1));
  cluster.submit("refused", {ask_for("r", 1)});
  cluster.submit("other", {ask_for("r", 1)});
  cluster.settle([](const ApiWrite& write) {
    return write.target.name == "refused" ? std::optional(absl::PermissionDeniedError("denied by a webhook"))
                                          : std::nullopt;
  });
  EXPECT_THAT(cluster.message_of("refused"), HasSubstr("writing claim default/refused: denied by a webhook"));
  EXPECT_EQ(cluster.devices_of("other"), "n/d0");
}

// Claim "c" has the device of node "old" and is reserved for nobody. Node "new" has a free device.
void leave_allocation_behind(DeviceRig& cluster) {
  cluster.add_node("old", numbered_devices(1));
  cluster.submit("c", {ask_for("r", 1)});
  cluster.settle();
  json claim = cluster.claims["c"];
  claim["status"].erase("reservedFor");
  cluster.store(claim);
  cluster.add_node("new", numbered_devices(1));
}

TEST(Devices, AnAllocationThatKeepsItsOnlyPodFromEveryNodeIsGivenUp) {
  DeviceRig cluster;
  leave_allocation_behind(cluster);
  PodShape shape = make_shape();
  shape.node_selector = {{"name", "new"}};
  const PodPtr pod = pod_with_claims("mover", {"c"}, shape);
  EXPECT_THAT(cluster.rig.scheduler.explain(pod, cluster.rig.now).decision.message,
              HasSubstr("deallocation of ResourceClaim completed"));
  cluster.settle();
  EXPECT_EQ(cluster.devices_of("c"), "old/d0");  // An explanation changes nothing.
  cluster.rig.put(pod);
  cluster.settle();
  EXPECT_EQ(cluster.devices_of("c"), "new/d0");
}

TEST(Devices, AnAllocationThatIsLeftOverDoesNotConfinePreemptionToItsNode) {
  DeviceRig cluster;
  leave_allocation_behind(cluster);
  const std::int64_t whole_node = cluster.rig.cluster().find_node("new")->node->allocatable.cpu_millis;
  cluster.rig.put(make_pod("high", make_shape(whole_node, "high", 20), "old"));
  cluster.rig.put(make_pod("low", make_shape(whole_node, "low"), "new"));
  cluster.rig.put(pod_with_claims("urgent", {"c"}, make_shape(100, "urgent", 10)));
  for (int i = 0; i < 3; ++i) {
    cluster.settle();
    cluster.rig.now += std::chrono::seconds(3);
  }
  EXPECT_EQ(cluster.devices_of("c"), "new/d0") << cluster.message_of("urgent");
}

// While the node is full, no filter gets as far as the devices. With its affinity, the pod could also be helped by the
// end of some pod of lower priority.
TEST(Devices, APodThatOnlyADeviceKeepsFromPreemptingWakesWhenThatIsReleased) {
  DeviceRig cluster;
  cluster.add_node("n", numbered_devices(1));
  cluster.store(allocated_claim("left", "n", "d0"));
  cluster.rig.put(make_pod("anchor", make_shape(1000, "anchor", 20), "n"));
  cluster.rig.put(make_pod("low", make_shape(63000, "low"), "n"));
  PodShape shape = make_shape(1000, "urgent", 10);
  shape.affinity.required = {term_for("anchor", "name")};
  cluster.store(claim_json("urgent", {ask_for("r", 1)}));
  cluster.rig.put(pod_with_claims("urgent", {"urgent"}, shape));
  cluster.wait(15);
  ASSERT_TRUE(cluster.is_bound("low"));
  cluster.release("left");
  cluster.wait(15);
  EXPECT_EQ(cluster.devices_of("urgent"), "n/d0") << cluster.message_of("urgent");
}

TEST(Devices, MalformedObjectsHoldUpOnlyThePodsThatNeedThem) {
  DeviceRig cluster;
  cluster.add_node("n", numbered_devices(2));
  cluster.rig.put(make_class("nic"));
  cluster.rig.put(
      make_slice("n", json::parse(R"([{"name": "x", "attributes": {"a": {"int": "one"}}}])"), {{"driver", "nic"}}));
  json nic = ask_for("r", 1);
  nic["exactly"]["deviceClassName"] = "nic";
  cluster.submit("nic", {nic});
  cluster.submit("broken", {{{"name", "r"}}});
  cluster.submit("all", {ask_for("r", 0)});
  cluster.settle();
  EXPECT_THAT(cluster.message_of("nic"), HasSubstr("in a ResourceSlice that Berth cannot read"));
  EXPECT_THAT(cluster.message_of("broken"),
              HasSubstr("default/broken cannot be read: spec.devices.requests[0]: must have"));
  EXPECT_EQ(cluster.devices_of("all"), "n/d0 n/d1");
}

TEST(Devices, ADeviceWithAnUnknownFieldIsLeftOutAndCountsAsTaken) {
  DeviceRig cluster;
  json list = numbered_devices(2);
  list[0]["yetToBeInvented"] = 1;
  cluster.add_node("n", list);
  cluster.submit("all", {ask_for("r", 0)});
  cluster.submit("one", {ask_for("r", 1)});
  cluster.settle();
  EXPECT_THAT(cluster.message_of("all"), HasSubstr("Berth does not know"));
  EXPECT_EQ(cluster.devices_of("one"), "n/d1");
}

TEST(Devices, AnUnknownFieldInASliceLeavesItsDevicesOut) {
  for (const char* path : {"/future", "/pool/future", "/devices/0/taints/0/future", "/devices/0/capacity/memory/future",
                           "/devices/0/capacity/memory/requestPolicy/future", "/devices/0/consumesCounters/0/future"}) {
    json patch = json::parse(R"({"devices": [{"name": "d", "taints": [{"key": "k", "effect": "None"}],
                                              "capacity": {"memory": {"value": "1"}}, "consumesCounters": [{"counterSet": "s"}]}],
                                 "sharedCounters": [{"name": "s"}]})");
    patch[json::json_pointer(path)] = true;
    DeviceRig cluster;
    cluster.add_node("n", json::array(), patch);
    cluster.submit("c", {ask_for("r", 1)});
    cluster.settle();
    EXPECT_THAT(cluster.message_of("c"), HasSubstr("have a field that Berth does not know")) << path;
  }
}

TEST(Devices, AnUnknownFieldInAClaimOrClassHoldsThePod) {
  const json config = json::parse(R"([{"opaque": {"driver": "gpu", "parameters": {"any": 1}}}])");
  const std::string request = "/claim/spec/devices/requests/0/exactly";
  for (const std::string& path : std::vector<std::string>{
           "/claim/spec", "/claim/spec/devices/config/0", "/claim/spec/devices/config/0/opaque",
           request + "/tolerations/0", request + "/capacity", request + "/selectors/0", request + "/selectors/0/cel",
           "/class/spec", "/class/spec/config/0", "/class/spec/selectors/0"}) {
    json objects = {
        {"claim", claim_json("c", {ask_for("r", 1, {"true"})})},
        {"class",
         {{"metadata", {{"name", "gpu"}}}, {"spec", {{"config", config}, {"selectors", selectors_json({"true"})}}}}}};
    objects["claim"]["spec"]["devices"]["config"] = config;
    objects[json::json_pointer(path + "/future")] = true;
    DeviceRig cluster;
    cluster.add_node("n", numbered_devices(1));
    cluster.rig.put(decoded(objects["class"], decode_class));
    cluster.store(objects["claim"]);
    cluster.rig.put(pod_with_claims("c", {"c"}));
    cluster.settle();
    EXPECT_THAT(cluster.message_of("c"), HasSubstr(".future, which Berth does not support")) << path;
  }
}

TEST(Devices, ARuleWithAnUnknownFieldKeepsItsDevicesOutOfUse) {
  DeviceRig cluster;
  cluster.add_node("n", numbered_devices(2));
  cluster.rig.put(decoded(json::parse(R"({"metadata": {"name": "rule"}, "spec": {
      "deviceSelector": {"device": "d0"}, "taint": {"key": "k", "effect": "None", "future": 1}}})"),
                          decode_taint_rule));
  cluster.submit("c", {ask_for("r", 1)});
  cluster.settle();
  EXPECT_EQ(cluster.devices_of("c"), "n/d1");
}

TEST(Devices, APodWhoseSelectorsOutlastTheAllowanceIsPlacedLater) {
  DeviceRig cluster({.profile = "{pluginConfig: [{name: DynamicResources, args: {filterTimeout: 200ms}}]}"});
  cluster.add_node("n", numbered_devices(16));
  cluster.submit("c", {ask_for("r", 1, {json(std::vector<int>(1000)).dump() + ".all(a, a >= 0)"})});
  cluster.settle();
  EXPECT_THAT(cluster.message_of("c"), HasSubstr("timed out trying to allocate devices"));
  for (int i = 0; i < 5; ++i) cluster.rig.pass(seconds(10));
  cluster.settle();
  EXPECT_EQ(cluster.devices_of("c"), "n/d0");
}

TEST(Devices, NodesThatDifferOnlyInRejectedDevicesShareOneSearch) {
  DeviceRig cluster({.profile = "{pluginConfig: [{name: DynamicResources, args: {filterTimeout: 200ms}}]}"});
  for (int i = 0; i < 20; ++i) cluster.add_node("n" + std::to_string(i), numbered_devices(1 + i), {{"driver", "nic"}});
  cluster.rig.put(make_slice("fabric", numbered_devices(28, 2), {{"nodeName", nullptr}, {"allNodes", true}}));
  cluster.submit("first", {ask_for("r", 29)});  // It has the class's selector evaluated for every device.
  cluster.submit("hard", {ask_for("r", 15)}, {{{"distinctAttribute", "gpu/numa"}}});
  cluster.settle();
  EXPECT_THAT(cluster.message_of("hard"), HasSubstr("20 cannot allocate all claims"));
}

TEST(Devices, TaintsNeedTolerations) {
  DeviceRig cluster;
  json list = numbered_devices(3);
  list[0]["taints"] = json::parse(R"([{"key": "sick", "effect": "NoExecute"}])");
  cluster.add_node("n", list);
  cluster.rig.put(decoded(json::parse(R"({"metadata": {"name": "rule"}, "spec": {
      "deviceSelector": {"pool": "n", "device": "d1"}, "taint": {"key": "drain", "effect": "NoSchedule"}}})"),
                          decode_taint_rule));
  cluster.submit("plain", {ask_for("r", 1)});
  json tolerant = ask_for("r", 2);
  tolerant["exactly"]["tolerations"] = json::parse(R"([{"operator": "Exists"}])");
  cluster.submit("tolerant", {tolerant});
  cluster.settle();
  EXPECT_EQ(cluster.devices_of("plain"), "n/d2");
  EXPECT_EQ(cluster.devices_of("tolerant"), "n/d0 n/d1");
  EXPECT_EQ(cluster.claims["tolerant"]["status"]["allocation"]["devices"]["results"][0]["tolerations"],
            tolerant["exactly"]["tolerations"]);
}

TEST(Devices, AHardSearchIsSpreadOverTimeAndOtherPodsGoOn) {
  DeviceRig cluster({.profile = "{pluginConfig: [{name: DynamicResources, args: {filterTimeout: 200ms}}]}"});
  for (int i = 0; i < 20; ++i) {
    json list = numbered_devices(28, 2);
    list[0]["attributes"]["numa"]["int"] = list[1]["attributes"]["numa"]["int"] =
        100 + i;  // Nodes that are alike would share one search.
    cluster.add_node("n" + std::to_string(i), list);
  }
  cluster.submit("hard", {ask_for("r", 15)}, {{{"distinctAttribute", "gpu/numa"}}});
  cluster.submit("easy", {ask_for("r", 1)});
  cluster.settle();
  EXPECT_THAT(cluster.message_of("hard"), HasSubstr("timed out trying to allocate devices"));
  EXPECT_NE(cluster.node_of("easy"), "");
  for (int i = 0; i < 20; ++i) cluster.rig.pass(seconds(10));
  EXPECT_THAT(cluster.message_of("hard"), HasSubstr("20 cannot allocate all claims"));
}

// Pools of one node and of all nodes, with claims that come and go and slices that change.
std::map<std::string, std::string> history_with(std::size_t shards, std::uint64_t seed) {
  std::mt19937_64 random(seed);
  const auto below = [&](int limit) { return static_cast<int>(random() % limit); };
  DeviceRig cluster({.shards = shards});
  const int nodes = seed % 2 == 0 ? 6 : 140;  // Past 128, a shared device's change is not told to each node.
  for (int i = 0; i < nodes; ++i)
    cluster.add_node("n" + std::to_string(i), numbered_devices(i < 6 ? 2 + below(5) : 0, 2));
  cluster.rig.put(make_slice("fabric", numbered_devices(3), {{"nodeName", nullptr}, {"allNodes", true}}));
  std::map<std::string, std::string> history;
  for (int turn = 0; turn < 24; ++turn) {
    const std::string name = "c" + std::to_string(turn);
    cluster.submit(name, {ask_for("r", 1 + below(3), {below(2) == 0 ? "true" : "device.attributes['gpu'].index > 0"})});
    if (below(3) == 0) cluster.settle();
    const std::string earlier = "c" + std::to_string(below(turn + 1));
    if (below(2) == 0 && !cluster.devices_of(earlier).empty()) cluster.release(earlier);
    if (below(6) == 0) cluster.rig.put(make_slice("n" + std::to_string(below(6)), numbered_devices(1 + below(6), 2)));
  }
  cluster.settle();
  for (const auto& [name, claim] : cluster.claims)
    history[name] = cluster.node_of(name) + ": " + cluster.devices_of(name) + cluster.message_of(name);
  std::set<DeviceId> given;
  cluster.rig.cluster().for_each<ResourceClaim>([&](const Ptr<ResourceClaim>& claim) {
    for (const Use& use : claim->uses())
      EXPECT_TRUE(given.insert(use.device).second) << use.device << ", seed " << seed;
  });
  EXPECT_GT(given.size(), 5U);
  return history;
}

TEST(Devices, ColumnsAndShortlistsDecideAsJudgingEachNodeDoes) {
  for (std::uint64_t seed = 0; seed < seeds_to_run(6); ++seed)
    EXPECT_EQ(history_with(2, seed), history_with(0, seed)) << "seed " << seed;
}

}  // namespace
}  // namespace berth::devices
