#include "framework/scheduler/queue.h"

#include <absl/status/status.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <chrono>
#include <string>
#include <utility>
#include <vector>

#include "tests/support/objects.h"
#include "tests/support/rig.h"

namespace berth {
namespace {

using std::chrono::seconds;

TEST(Queue, GoesByPriorityThenArrival) {
  Rig rig;
  rig.put(make_node("only"));
  for (const auto& [name, priority] : {std::pair("b", 0), {"a", 0}, {"c", 5}})
    rig.put(make_pod(name, make_shape(100, "web", priority)));
  rig.run();
  std::string order;
  for (const Decision& decision : rig.decisions) order += decision.pod->name;
  EXPECT_EQ(order, "cba");
}

TEST(Queue, AParkedPodWakesOnlyForEventsThatMayHelp) {
  Rig rig;
  rig.put(make_node("small", 1000));
  rig.put(make_pod("big", make_shape(2000)));
  rig.run();
  rig.put(make_node("small-too", 1000));
  rig.put(make_node("small", 1000, {{"colour", "red"}}));
  rig.pass(std::chrono::hours(1));
  EXPECT_EQ(rig.decisions.size(), 1);
  rig.put(make_node("small", 2000));
  rig.run();
  EXPECT_EQ(rig.node_of("big"), "small");
}

// Keeps a pod waiting until one with app=leader is placed.
class FollowsLeader final : public PreFilterPlugin {
 public:
  static inline int questions = 0;

  explicit FollowsLeader(const PluginContext& context) : cluster_(context.handle.cluster()) {}
  PreFilterResult pre_filter(CycleState& /*state*/, const Pod& pod) override {
    return pod.name != "follower" || cluster_.find_placed("leader") != nullptr ? Status::success()
                                                                               : Status::unresolvable("no leader");
  }
  [[nodiscard]] bool may_help(const Pod& /*pod*/, const ClusterEvent& /*event*/) const override {
    return ++questions > 0;
  }
  [[nodiscard]] AwaitedPods awaited_pods(const Pod& pod) const override {
    return {kAnyPodEvent, {{{pod.ns()}, LabelSelector::equal_to({{"app", "leader"}})}}};
  }

 private:
  const Cluster& cluster_;
};

TEST(Queue, APlacementAsksOnlyAboutThePodsThatAwaitIt) {
  Rig rig({.profile = "{plugins: {multiPoint: {enabled: [{name: FollowsLeader}]}}}",
           .extend = [](Registry& registry) { registry.add<FollowsLeader>("FollowsLeader"); }});
  rig.put(make_node("only"));
  rig.put(make_pod("follower"));
  rig.put(make_pod("stranger"));
  rig.settle();
  EXPECT_EQ(FollowsLeader::questions, 0);
  rig.put(make_pod("leader", make_shape(100, "leader")));
  rig.settle();
  EXPECT_EQ(rig.node_of("follower"), "only");
}

TEST(Queue, FailuresBackOffLongerEachTime) {
  Rig rig;
  rig.put(make_node("only"));
  rig.put(make_pod("pod"));
  std::vector<Duration> waits;
  for (int attempt = 0; attempt < 6; ++attempt) {
    rig.run();
    for (const Rig::Sent& each : std::exchange(rig.sent, {})) {
      if (std::holds_alternative<BindPod>(each.write)) each.done(absl::UnavailableError("down"));
    }
    rig.scheduler.run(rig.now, 0);
    const Time due = rig.scheduler.run(rig.now, 0);
    waits.push_back(due - std::exchange(rig.now, due));
  }
  EXPECT_THAT(waits, testing::ElementsAre(seconds(0), seconds(2), seconds(4), seconds(8), seconds(10), seconds(10)));
}

TEST(Queue, RoomThatIsFreedDuringAFailingBindingIsNotMissed) {
  Rig rig;
  rig.put(make_node("only", 1000));
  rig.put(make_pod("first", make_shape(1000)));
  rig.put(make_pod("second", make_shape(1000)));
  rig.run();
  rig.erase(make_pod("first"));
  rig.run();
  EXPECT_EQ(rig.node_of("second"), "only");
}

TEST(Waking, APodThatNoEvictionHelpsSleepsThroughTheRemovalOfLowerPods) {
  Rig rig;
  const PodPtr low = make_pod("low", make_shape(500, "batch", 0), "only");
  const PodPtr equal = make_pod("equal", make_shape(1000, "db", 10), "only");
  rig.put(make_node("only", 2000));
  for (const PodPtr& pod : {low, equal, make_pod("large", make_shape(2000, "web", 10))}) rig.put(pod);
  rig.run();
  rig.erase(low);
  rig.pass(seconds(20));
  EXPECT_EQ(rig.decisions.size(), 1);
  rig.erase(equal);
  rig.run();
  EXPECT_EQ(rig.node_of("large"), "only");
}

TEST(Waking, APodThatNeedsOneLowerPodWakesWhenAnotherGoes) {
  Rig rig;
  const PodPtr batch = make_pod("batch", make_shape(1500, "batch", 0), "only");
  PodShape web = make_shape(1000, "web", 10);
  web.affinity.required.push_back(term_for("cache", kHostnameLabel));
  rig.put(make_node("only", 2000));
  for (const PodPtr& pod : {batch, make_pod("cache", make_shape(500, "cache", 0), "only"), make_pod("web", web)})
    rig.put(pod);
  rig.run();
  EXPECT_EQ(rig.node_of("web"), "");
  rig.erase(batch);
  rig.pass(seconds(20));
  EXPECT_EQ(rig.node_of("web"), "only");
}

TEST(Waking, APodThatSleptThroughARemovalWakesForTheFilterThatRefusesItNow) {
  Rig rig;
  const auto with_port = [](PodShape shape) {
    shape.host_ports.push_back({.port = 80});
    return shape;
  };
  const PodPtr low = make_pod("low", with_port(make_shape(100, "batch", 0)), "only");
  rig.put(make_node("only", 2000));
  rig.put(low);
  rig.put(make_pod("equal", make_shape(1500, "db", 10), "only"));
  rig.put(make_pod("web", with_port(make_shape(1000, "web", 10))));
  rig.run();
  rig.erase(low);
  rig.pass(seconds(20));
  EXPECT_EQ(rig.node_of("web"), "");
  rig.put(make_node("only", 4000));
  rig.pass(seconds(20));
  EXPECT_EQ(rig.node_of("web"), "only");
}

class Preemptor : public testing::Test {
 protected:
  Preemptor() {
    rig.put(make_node("only", 2000));
    rig.put(first);
    rig.put(second);
    rig.put(urgent);
    rig.run();
  }

  Rig rig;
  PodPtr first = make_pod("first", make_shape(1000), "only");
  PodPtr second = make_pod("second", make_shape(1000), "only");
  PodPtr urgent = make_pod("urgent", make_shape(2000, "web", 10));
};

// A cycle is never interrupted, so a deletion that arrives during one is applied just before or just after it.
TEST_F(Preemptor, IsNotStuckWhenTheLastVictimGoesJustAfterItsSecondAttempt) {
  rig.erase(first);
  rig.scheduler.run(rig.now, 1);
  EXPECT_THAT(rig.decisions.back().message, testing::HasSubstr("terminating pod on the nominated node"));
  rig.erase(second);
  rig.run();
  EXPECT_EQ(rig.node_of("urgent"), "only");
  EXPECT_EQ(rig.writes<EvictPod>().size(), 2);
}

TEST_F(Preemptor, IsNotStuckWhenTheLastVictimGoesJustBeforeItsSecondAttempt) {
  rig.erase(first);
  rig.erase(second);
  rig.run();
  EXPECT_EQ(rig.node_of("urgent"), "only");
}

TEST_F(Preemptor, TriesAgainWhenAnEvictionFails) {
  for (const Rig::Sent& each : std::exchange(rig.sent, {})) {
    if (std::holds_alternative<EvictPod>(each.write)) each.done(absl::UnavailableError("down"));
  }
  rig.pass(seconds(10));
  EXPECT_EQ(rig.writes<EvictPod>().size(), 2);
}

TEST_F(Preemptor, TriesAgainWhenOnlyOneEvictionFails) {
  bool fails = true;
  for (const Rig::Sent& each : std::exchange(rig.sent, {})) {
    if (std::holds_alternative<EvictPod>(each.write))
      each.done(std::exchange(fails, false) ? absl::UnavailableError("down") : absl::OkStatus());
  }
  rig.pass(seconds(10));
  rig.erase(second);
  rig.settle();
  EXPECT_EQ(rig.node_of("urgent"), "only");
}

TEST(PreemptorsOfOneVictim, AreAllTriedAgainWhenItsEvictionIsRefused) {
  Rig rig;
  rig.put(make_node("only", 2000));
  rig.put(make_pod("victim", make_shape(2000), "only"));
  for (const char* name : {"first", "second"}) rig.put(make_pod(name, make_shape(1000, "web", 10)));
  rig.run();
  ASSERT_EQ(rig.writes<EvictPod>().size(), 1);
  rig.decisions.clear();
  for (const Rig::Sent& each : std::exchange(rig.sent, {})) {
    if (std::holds_alternative<EvictPod>(each.write)) each.done(absl::PermissionDeniedError("no"));
  }
  rig.pass(seconds(10));
  std::vector<std::string> tried;
  tried.reserve(rig.decisions.size());
  for (const Decision& each : rig.decisions) tried.push_back(each.pod->name);
  EXPECT_THAT(tried, testing::UnorderedElementsAre("first", "second"));
}

TEST(AMessageThatWasRefused, IsWrittenAgainAtTheNextAttempt) {
  Rig rig;
  rig.put(make_node("only", 1000));
  rig.put(make_pod("large", make_shape(2000)));
  rig.run();
  for (const Rig::Sent& each : std::exchange(rig.sent, {})) {
    if (each.done) each.done(absl::PermissionDeniedError("no"));
  }
  rig.scheduler.handle().activate("large");
  rig.run();
  EXPECT_EQ(rig.writes<ReportPending>().size(), 1);
}

TEST_F(Preemptor, ReleasesItsNominationWhenBoundElsewhere) {
  rig.erase(first);
  rig.put(make_pod("small", make_shape(1000)));
  rig.run();
  EXPECT_EQ(rig.node_of("small"), "");
  rig.put(edited(urgent, [](Pod& pod) { pod.node_name = "elsewhere"; }));
  rig.run();
  EXPECT_EQ(rig.node_of("small"), "only");
}

TEST_F(Preemptor, LosesItsNominationWithTheNode) {
  rig.erase(make_node("only"));
  rig.run();
  EXPECT_TRUE(rig.cluster().nominees().empty());
  EXPECT_EQ(rig.writes<ReportPending>().back().nominated_node, "");
}

}  // namespace

}  // namespace berth
