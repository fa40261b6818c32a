// Shares, counters and binding conditions, from a pod's cycle to what is written to its claim.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "tests/unit/devices/device_rig.h"

namespace berth::devices {
namespace {

json one_shared_device(int memory) { return json::array({shared_device(numbered_devices(1)[0], memory)}); }

const json& first_result(const json& claim) { return claim.at("/status/allocation/devices/results/0"_json_pointer); }

TEST(Shares, AShareCountsOnceFromItsReservationToItsStatusAndItsEndWakesAPod) {
  DeviceRig cluster;
  cluster.add_node("n", one_shared_device(10));
  cluster.submit("a", {ask_for_share("r", 4)});
  // The next two come while the first share is reserved and announced.
  cluster.settle([&](const ApiWrite& write) -> std::optional<absl::Status> {
    if (write.target.subresource != "status" || cluster.claims.contains("b")) return std::nullopt;
    for (const char* name : {"b", "c"}) cluster.submit(name, {ask_for_share("r", 6)});
    cluster.rig.run();
    EXPECT_EQ(cluster.node_of("b"), "n");
    return std::nullopt;
  });
  EXPECT_EQ(first_result(cluster.claims["a"])["consumedCapacity"], json({{"memory", "4"}}));
  EXPECT_THAT(first_result(cluster.claims["a"])["shareID"].get<std::string>(),
              testing::MatchesRegex("[0-9a-f]{8}-[0-9a-f]{4}-4[0-9a-f]{3}-[89ab][0-9a-f]{3}-[0-9a-f]{12}"));
  EXPECT_NE(first_result(cluster.claims["a"])["shareID"], first_result(cluster.claims["b"])["shareID"]);
  EXPECT_FALSE(cluster.is_bound("c"));
  cluster.release("b");
  cluster.settle();
  EXPECT_TRUE(cluster.is_bound("c"));
}

TEST(Shares, AnAnnouncedShareKeepsItsAmountAndNotTheWholeDevice) {
  DeviceRig cluster;
  cluster.add_node("n", one_shared_device(10));
  json announced = claim_json("theirs", {ask_for_share("r", 7)});
  announced["metadata"].update(
      {{"finalizers", {kFinalizer}}, {"annotations", {{kIntentAnnotation, "other gpu/n/d0,id,memory=7"}}}});
  cluster.store(announced);
  cluster.submit("large", {ask_for_share("r", 4)});
  cluster.submit("small", {ask_for_share("r", 3)});
  cluster.settle();
  EXPECT_FALSE(cluster.is_bound("large"));
  EXPECT_TRUE(cluster.is_bound("small"));
}

PodPtr rivals_pod() {
  PodShape shape = make_shape();
  shape.scheduler_name = "rival";
  return pod_with_claims("theirs", {"theirs"}, shape);
}

TEST(Rivals, NothingIsStoredWhileAnotherSchedulerIsAtWorkButNoPodWaitsForLong) {
  for (const int busy_seconds : {0, 4, 20}) {
    DeviceRig cluster;
    cluster.add_node("n", numbered_devices(1));
    cluster.rig.put(rivals_pod());
    cluster.submit("ours", {ask_for("r", 1)});
    cluster.settle();
    int waited = 0;
    for (; cluster.devices_of("ours").empty() && waited < 30; ++waited) {
      cluster.rig.now += std::chrono::milliseconds(500);
      if (waited < busy_seconds) cluster.rig.put(rivals_pod());
      cluster.rig.pass(std::chrono::milliseconds(500));
      cluster.settle();
    }
    EXPECT_EQ(waited, std::min(busy_seconds + 1, 10));
  }
}

TEST(Rivals, AnAllocationThatAnotherSchedulerOverlapsBeforeTheBindingGivesWay) {
  json partitions = numbered_devices(2);
  for (json& each : partitions) each["consumesCounters"].push_back(consumption("s", {{"x", 1}}));
  const std::vector<std::tuple<json, json, json>> cases = {
      {numbered_devices(1), ask_for("r", 1), allocated_claim("theirs", "n", "d0")},
      {one_shared_device(10), ask_for_share("r", 6), allocated_claim("theirs", "n", "d0", 5)},
      {partitions, ask_for("r", 1), allocated_claim("theirs", "n", "d1")}};
  for (const auto& [list, request, theirs] : cases) {
    // Their status lands before ours is sent, while it is on its way, or just after it.
    for (const std::string_view when : {"", "status", "later"}) {
      SCOPED_TRACE(testing::Message() << theirs["status"] << " at " << when);
      DeviceRig cluster;
      cluster.add_node("n", list, {{"sharedCounters", json::array({counter_set("s", {{"x", 1}})})}});
      cluster.store(claim_json("theirs", {request}));
      cluster.submit("ours", {request});
      cluster.settle([&, &theirs = theirs](const ApiWrite& write) -> std::optional<absl::Status> {
        if (write.target.subresource == when && cluster.devices_of("theirs").empty()) cluster.store(theirs);
        if (write.target.subresource == "status" && when == "later") cluster.rig.put(rivals_pod());
        return std::nullopt;
      });
      if (when == "later") cluster.store(theirs);
      cluster.wait(15);
      EXPECT_FALSE(cluster.is_bound("ours"));
      EXPECT_EQ(cluster.devices_of("ours"), "");
      cluster.release("theirs");
      cluster.wait(15);
      EXPECT_TRUE(cluster.is_bound("ours"));
    }
  }
}

class BindingConditionsTest : public testing::Test {
 protected:
  BindingConditionsTest() {
    json list = numbered_devices(1);
    list[0].update({{"bindingConditions", {"attached", "powered"}}, {"bindingFailureConditions", {"broken"}}});
    cluster.add_node("n", list);
    cluster.submit("c", {ask_for("r", 1)});
    cluster.settle();
  }

  void report(const std::vector<std::string>& types) {
    json claim = cluster.claims["c"];
    json& status = claim["status"]["devices"][0] = {{"driver", "gpu"}, {"pool", "n"}, {"device", "d0"}};
    for (const std::string& type : types) status["conditions"].push_back({{"type", type}, {"status", "True"}});
    cluster.store(claim);
    cluster.settle();
  }
  std::string timestamp() { return cluster.claims["c"]["status"]["allocation"]["allocationTimestamp"]; }

  DeviceRig cluster{{.profile = "{pluginConfig: [{name: DynamicResources, args: {bindingTimeout: 20s}}]}"}};
};

TEST_F(BindingConditionsTest, ThePodWaitsForAllOfThemWithoutFurtherWrites) {
  EXPECT_EQ(first_result(cluster.claims["c"])["bindingFailureConditions"], json({"broken"}));
  report({"attached"});
  const json version = cluster.claims["c"]["metadata"]["resourceVersion"];
  cluster.wait(15);
  EXPECT_FALSE(cluster.is_bound("c"));
  EXPECT_EQ(cluster.claims["c"]["metadata"]["resourceVersion"], version);
  EXPECT_THAT(cluster.event_reasons, testing::ElementsAre("BindingConditionsPending"));
  report({"attached", "powered"});
  EXPECT_TRUE(cluster.is_bound("c"));
}

TEST_F(BindingConditionsTest, AFailureOrATimeOutLeadsToANewAllocation) {
  const std::string first = timestamp();
  report({"attached", "powered", "broken"});
  cluster.wait(10);
  const std::string second = timestamp();
  EXPECT_GT(second, first);
  EXPECT_FALSE(cluster.claims["c"]["status"].contains("devices"));
  cluster.wait(35);
  EXPECT_GT(timestamp(), second);
  EXPECT_FALSE(cluster.is_bound("c"));
}

TEST_F(BindingConditionsTest, PoolsWithoutThemAreSearchedFirst) {
  cluster.rig.put(make_slice("z", numbered_devices(1), {{"nodeName", "n"}}));
  json list = numbered_devices(1);
  list[0]["bindingConditions"] = {"attached"};
  cluster.rig.put(make_slice("a", list, {{"nodeName", "n"}}));
  cluster.submit("next", {ask_for("r", 1)});
  cluster.settle();
  EXPECT_EQ(cluster.devices_of("next"), "z/d0");
}

TEST(Config, From137EachEntryAppearsOnceAndOneForAllRequestsNamesNone) {
  const auto written = [](int minor) {
    DeviceRig cluster({.release = {minor}});
    cluster.add_node("n", numbered_devices(3));
    json claim = claim_json("c", {ask_for("a", 1), ask_for("b", 1), ask_for("c", 1)});
    for (const json& requests : {json::array({"a", "b"}), json::array({"a", "b", "c"})})
      claim["spec"]["devices"]["config"].push_back({{"requests", requests}, {"opaque", {{"driver", "gpu"}}}});
    cluster.store(claim);
    cluster.rig.put(pod_with_claims("c", {"c"}));
    cluster.settle();
    std::vector<std::size_t> sizes;
    for (const json& each : cluster.claims["c"]["status"]["allocation"]["devices"]["config"])
      sizes.push_back(each["requests"].size());
    return sizes;
  };
  EXPECT_THAT(written(36), testing::ElementsAre(2, 2, 3, 3, 3));
  EXPECT_THAT(written(37), testing::ElementsAre(2, 0));
}

}  // namespace
}  // namespace berth::devices
