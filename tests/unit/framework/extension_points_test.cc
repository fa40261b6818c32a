#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <chrono>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "framework/plugin/proposal.h"
#include "tests/support/objects.h"
#include "tests/support/rig.h"

namespace berth {
namespace {

using std::chrono::seconds;
using testing::ElementsAre;
using testing::HasSubstr;

struct Script {
  std::vector<std::string> calls;
  std::map<std::string, Status> answers;
  std::optional<std::vector<std::string>> node_names;
  Done pre_bind;  // Set when the answer to "PreBind" is Wait.

  Status note(const std::string& point) {
    if (calls.empty() || calls.back() != point) calls.push_back(point);
    return answers[point];
  }
};

class Scripted final : public PreEnqueuePlugin,
                       public PreFilterPlugin,
                       public FilterPlugin,
                       public PreScorePlugin,
                       public ScorePlugin,
                       public ReservePlugin,
                       public PermitPlugin,
                       public PreBindPlugin,
                       public PostBindPlugin {
 public:
  explicit Scripted(Script& script) : script_(script) {}

  Status pre_enqueue(const Pod& /*pod*/) override { return script_.note("PreEnqueue"); }
  PreFilterResult pre_filter(CycleState& /*state*/, const Pod& /*pod*/) override {
    PreFilterResult result = script_.note("PreFilter");
    result.node_names = script_.node_names;
    return result;
  }
  Status filter(const CycleState& /*state*/, const Pod& /*pod*/, const NodeInfo& node) override {
    return script_.note(script_.node_names ? "Filter " + node.name() : "Filter");
  }
  Status pre_score(CycleState& /*state*/, const Pod& /*pod*/, std::span<const Candidate> /*candidates*/) override {
    return script_.note("PreScore");
  }
  std::int64_t score(const CycleState& /*state*/, const Pod& /*pod*/, const NodeInfo& node) override {
    return script_.note("Score").ok() ? (node.name() == "b" ? 100 : 0) : 101;
  }
  Status reserve(CycleState& /*state*/, const Pod& /*pod*/, const NodeInfo& /*node*/) override {
    return script_.note("Reserve");
  }
  void unreserve(CycleState& /*state*/, const Pod& /*pod*/, const std::string& /*node*/) override {
    (void)script_.note("Unreserve");
  }
  PermitResult permit(CycleState& /*state*/, const Pod& /*pod*/, const NodeInfo& /*node*/) override {
    return {script_.note("Permit"), seconds(5)};
  }
  void pre_bind(CycleState& /*state*/, const PodPtr& /*pod*/, const std::string& /*node*/, Done done) override {
    const Status answer = script_.note("PreBind");
    answer.code() == Status::Code::kWait ? void(script_.pre_bind = std::move(done)) : done(answer);
  }
  void post_bind(CycleState& /*state*/, const Pod& /*pod*/, const std::string& /*node*/) override {
    (void)script_.note("PostBind");
  }

 private:
  Script& script_;
};

class ExtensionPoints : public testing::Test {
 protected:
  ExtensionPoints() {
    for (const char* name : {"a", "b", "c"}) rig.put(make_node(name));
  }

  void schedule(const PodPtr& pod = make_pod("pod")) {
    rig.put(pod);
    rig.settle();
  }

  Script script;
  Rig rig{{.profile = "{plugins: {multiPoint: {enabled: [{name: Scripted}]}}}", .extend = [this](Registry& registry) {
             registry.add({"Scripted", [this](const PluginContext&) { return std::make_unique<Scripted>(script); }});
           }}};
};

TEST_F(ExtensionPoints, RunInOrder) {
  schedule();
  EXPECT_THAT(script.calls, ElementsAre("PreEnqueue", "PreFilter", "Filter", "PreScore", "Score", "Reserve", "Permit",
                                        "PreBind", "PostBind"));
  EXPECT_EQ(rig.node_of("pod"), "b");
}

TEST_F(ExtensionPoints, SkipSwitchesOffTheNextPoint) {
  script.answers = {{"PreFilter", Status::skip()}, {"PreScore", Status::skip()}};
  schedule();
  EXPECT_THAT(script.calls,
              ElementsAre("PreEnqueue", "PreFilter", "PreScore", "Reserve", "Permit", "PreBind", "PostBind"));
}

TEST_F(ExtensionPoints, OnlyNodesThatEveryPreFilterNamesAreEvaluated) {
  script.node_names = {"a", "c"};
  PodShape shape = make_shape();
  shape.node_affinity.required =
      NodeSelector{{{{}, {{"metadata.name", Operator::kIn, {"b"}}}}, {{}, {{"metadata.name", Operator::kIn, {"c"}}}}}};
  schedule(make_pod("pod", shape));
  EXPECT_THAT(script.calls,
              ElementsAre("PreEnqueue", "PreFilter", "Filter c", "Reserve", "Permit", "PreBind", "PostBind"));
  EXPECT_EQ(rig.shards.scans, 0);
}

TEST_F(ExtensionPoints, EveryFailureAfterReserveIsRolledBackAndRetried) {
  for (const std::string point : {"Reserve", "Permit", "PreBind"}) {
    script = {.answers = {{point, Status::error("broken")}}};
    schedule(make_pod(point));
    EXPECT_EQ(script.calls.back(), "Unreserve");
    EXPECT_EQ(rig.node_of(point), "");
    EXPECT_EQ(rig.decisions.back().message, "running " + point + " plugin \"Scripted\": broken");
    script.answers.clear();
    rig.pass(seconds(1));
    EXPECT_NE(rig.node_of(point), "");
    rig.settle();
  }
}

TEST_F(ExtensionPoints, ARefusalInReserveEndsThePodsNomination) {
  script.answers["Reserve"] = Status::unschedulable("no");
  const PodPtr pod = make_pod("pod");
  rig.put(pod);
  ASSERT_TRUE(rig.scheduler.handle().apply({.nominations = {{pod, "a"}}}).ok());
  rig.run();
  EXPECT_EQ(rig.cluster().find_nominee("pod"), nullptr);
}

TEST_F(ExtensionPoints, AScoreOutOfRangeIsAnError) {
  script.answers["Score"] = Status::error("");
  schedule();
  EXPECT_THAT(rig.decisions.back().message, HasSubstr("score 101 is outside 0..100"));
}

TEST_F(ExtensionPoints, PermitHoldsTheRoomUntilItAllows) {
  script.answers["Permit"] = Status::wait();
  schedule();
  EXPECT_EQ(rig.node_of("pod"), "b");
  EXPECT_EQ(script.calls.back(), "Permit");
  EXPECT_TRUE(rig.scheduler.handle().allow("pod", "Scripted"));
  rig.settle();
  EXPECT_EQ(script.calls.back(), "PostBind");
}

TEST_F(ExtensionPoints, PermitRejectsOrTimesOut) {
  script.answers["Permit"] = Status::wait();
  schedule(make_pod("rejected"));
  schedule(make_pod("late"));
  EXPECT_TRUE(rig.scheduler.handle().reject("rejected", "Scripted", "no"));
  rig.run();
  EXPECT_EQ(rig.node_of("rejected") + "," + rig.node_of("late"), ",b");
  rig.erase(make_pod("rejected"));
  rig.pass(seconds(5));
  EXPECT_EQ(rig.node_of("late"), "");
  EXPECT_THAT(rig.decisions.back().message, HasSubstr("waiting too long"));
}

TEST_F(ExtensionPoints, ASlowPreBindHoldsUpNoOtherPodAndIsIgnoredOnceThePodHasGone) {
  script.answers["PreBind"] = Status::wait();
  schedule(make_pod("slow"));
  script.answers.clear();
  schedule(make_pod("quick"));
  EXPECT_EQ(script.calls.back(), "PostBind");
  rig.erase(make_pod("slow"));
  script.pre_bind(Status::success());
  rig.run();
  EXPECT_EQ(script.calls.back(), "Unreserve");
  EXPECT_TRUE(rig.writes<BindPod>().empty());
}

// Holds a pod on node "b" while the cluster changes.
class WhileWaiting : public ExtensionPoints {
 protected:
  WhileWaiting() {
    rig.put(make_node("a", 4000, {{"pool", "spot"}}));
    rig.put(make_node("b", 4000, {{"pool", "od"}}));
    rig.erase(make_node("c"));
  }

  std::string node_after(const Object& change) {
    script.answers["PreBind"] = Status::wait();
    schedule(make_pod("slow", make_shape(1000)));
    EXPECT_EQ(rig.node_of("slow"), "b");
    script.answers.clear();
    rig.put(change);
    rig.run();
    script.pre_bind(Status::success());
    rig.run();
    const std::vector<BindPod> bindings = rig.writes<BindPod>();
    return bindings.size() == 1 ? bindings.front().node : "";
  }

  void cap_at(std::int32_t pods) { rig.put(make_policy({make_unit("od", 5, pods), make_unit("spot", 0)})); }
};

TEST_F(WhileWaiting, AnotherSchedulersPodThatLeavesRoomChangesNothing) {
  EXPECT_EQ(node_after(make_pod("other", make_shape(3000), "b")), "b");
}

TEST_F(WhileWaiting, AnotherSchedulersPodTakesTheRoom) {
  EXPECT_EQ(node_after(make_pod("other", make_shape(3001), "b")), "a");
}

TEST_F(WhileWaiting, TheNodeShrinks) { EXPECT_EQ(node_after(make_node("b", 999, {{"pool", "od"}})), "a"); }

TEST_F(WhileWaiting, AnotherSchedulersPodFillsTheUnit) {
  cap_at(1);
  EXPECT_EQ(node_after(make_pod("other", make_shape(), "b")), "a");
}

TEST_F(WhileWaiting, APolicyClosesTheUnit) {
  EXPECT_EQ(node_after(make_policy({make_unit("od", 5, 0), make_unit("spot", 0)})), "a");
}

TEST_F(WhileWaiting, TheNodeLeavesEveryUnit) {
  cap_at(1);
  EXPECT_EQ(node_after(make_node("b")), "a");
}

TEST_F(WhileWaiting, ANomineeDoesNotTakeItsPlaceUnderTheCap) {
  rig.put(make_policy({make_unit("od", 5, 2)}));
  rig.put(make_pod("victim", make_shape(100, "web", -1), "b"));
  EXPECT_EQ(node_after(make_pod("urgent", make_shape(100, "web", 9))), "b");
  EXPECT_NE(rig.cluster().find_nominee("urgent"), nullptr);
}

TEST_F(ExtensionPoints, PodsThatWaitForAPluginDoNotUseUpTheLimitOnBindings) {
  script.answers["PreBind"] = Status::wait();
  rig.put(edited(make_node("b"), [](Node& node) { node.allocatable.pods = 10'000; }));
  for (std::size_t i = 0; i <= SchedulerOptions().max_binding; ++i) rig.put(make_pod(std::to_string(i), make_shape(0)));
  rig.run();
  script.answers.clear();
  schedule(make_pod("quick"));
  EXPECT_EQ(script.calls.back(), "PostBind");
}

TEST_F(ExtensionPoints, ANodeThatRefusesTheReservationGetsNoBinding) {
  rig.shards.refuses_all = true;
  schedule();
  EXPECT_EQ(script.calls.back(), "Unreserve");
  rig.shards.refuses_all = false;
  rig.pass(seconds(1));
  EXPECT_EQ(rig.writes<BindPod>().size(), 1);
}

class IndexWithPrivateHook : public ClusterIndex {
 public:
  explicit IndexWithPrivateHook(const Cluster& /*cluster*/) {}

  std::vector<std::size_t> pods_before;

 private:
  void before_pods_change(const NodeInfo& node) override { pods_before.push_back(node.pods.size()); }
};

TEST(ClusterIndex, AHookIsCalledEvenIfItIsPrivateAndInherited) {
  struct Heir : IndexWithPrivateHook {
    using IndexWithPrivateHook::IndexWithPrivateHook;
  };
  Cluster cluster(0);
  cluster.set_node(make_node("only"));
  const Heir& index = cluster.index<Heir>();
  const PodPtr pod = make_pod("pod");
  cluster.place(pod, "only");
  cluster.unplace(pod->uid);
  EXPECT_THAT(index.pods_before, ElementsAre(0, 1));
}

}  // namespace

}  // namespace berth
