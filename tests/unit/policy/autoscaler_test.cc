#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <nlohmann/json.hpp>

#include <chrono>
#include <set>
#include <string>
#include <vector>

#include "plugins/moves/node_marks.h"
#include "tests/support/objects.h"
#include "tests/support/rig.h"

namespace berth {
namespace {

using testing::HasSubstr;

Rig::Options with_capacity_namespace() {
  Rig::Options options;
  options.plugin_flags = {{"--capacity-namespace", "capacity"}};
  return options;
}

// On-demand has much room, and a cap of one.
class BesideAnAutoscaler : public testing::Test {
 protected:
  explicit BesideAnAutoscaler(const Rig::Options& options = with_capacity_namespace()) : rig(options) {
    rig.put(std::make_shared<const Namespace>(Namespace{{.name = "default"}}));
    rig.put(make_node("od", 64'000, {{"pool", "od"}}));
    set_policy({make_unit("od", 5, 1), make_unit("spot", 0)});
    rig.put(make_pod("first", make_shape(), "od"));
  }

  void set_policy(std::vector<PolicyUnit> units) {
    for (PolicyUnit& unit : units) unit.requests_capacity = true;
    rig.put(make_policy(std::move(units)));
  }
  void add_spot(const std::string& name, int pods, std::int64_t cpu = 1000) {
    rig.put(make_node(name, 4000, {{"pool", "spot"}}));
    for (int i = 0; i < pods; ++i) rig.put(make_pod(name + '-' + std::to_string(i), make_shape(cpu), name));
  }
  // Plays the API server for some seconds.
  void serve(int seconds = 4) {
    while (seconds-- > 0) {
      rig.pass(std::chrono::seconds(1));
      rig.settle();
      for (Rig::Sent& each : std::exchange(rig.sent, {})) {
        const absl::Status outcome = std::visit([&](const auto& write) { return land(write); }, each.write);
        if (each.done) each.done(outcome);
      }
    }
  }
  absl::Status land(const auto& /*other*/) { return absl::OkStatus(); }
  absl::Status land(const AnnotatePod& write) {
    rig.put(edited(write.pod, [&](Pod& pod) {
      for (const auto& [key, value] : write.set) pod.annotations.set(key, value);
      for (const std::string& key : write.remove) pod.annotations.erase(key);
    }));
    return absl::OkStatus();
  }
  absl::Status land(const ReportPending& write) {
    if (write.condition && rig.scheduler.find_pending(write.pod->uid)) {
      rig.put(edited(write.pod, [&](Pod& pod) { pod.pending = std::make_shared<PendingCondition>(*write.condition); }));
    }
    return absl::OkStatus();
  }
  absl::Status land(const ApiWrite& write) {
    if (write.verb != ApiWrite::Verb::kCreate) return absl::OkStatus();
    nlohmann::json spec = nlohmann::json::parse(write.body)["spec"]["template"]["spec"];
    affinities.push_back(spec["affinity"].dump());
    tolerations.push_back(spec["tolerations"].dump());
    return job_outcome;
  }
  const PendingCondition& condition_of(const std::string& uid) { return *rig.scheduler.find_pending(uid)->pending; }
  std::set<std::string> guarded() {
    std::set<std::string> nodes;
    for (const auto& [uid, placed] : rig.cluster().placed()) {
      const std::string* safe = placed.pod->annotations.find(kSafeToEvictAnnotation);
      if (safe != nullptr && *safe == "false" && placed.pod->annotations.contains(kDoNotDisruptAnnotation))
        nodes.insert(placed.pod->node_name);
    }
    return nodes;
  }

  Rig rig;
  std::vector<std::string> affinities;  // Of the Jobs that were created.
  std::vector<std::string> tolerations;
  absl::Status job_outcome;
};

TEST_F(BesideAnAutoscaler, APodAsksForItsBestUnitAndThenForAnyThatWouldTakeIt) {
  set_policy({make_unit("od", 5, 1), make_unit("reserved", 3), make_unit("spot", 0)});
  rig.put(make_pod("waiting"));
  serve();
  EXPECT_EQ(condition_of("waiting").reason, "WaitingForCapacity");
  EXPECT_THAT(affinities, testing::ElementsAre(testing::AllOf(HasSubstr("reserved"), testing::Not(HasSubstr("spot")))));
  serve(20);
  EXPECT_THAT(affinities.back(),
              testing::AllOf(HasSubstr("reserved"), HasSubstr("spot"), testing::Not(HasSubstr("\"od\""))));
}

TEST_F(BesideAnAutoscaler, APlaceholderForACatchAllUnitLeavesOutTheUnitsBeforeIt) {
  set_policy({make_unit("od", 5, 1), {"rest"}});
  rig.put(make_pod("waiting"));
  serve();
  EXPECT_THAT(affinities, testing::ElementsAre(HasSubstr(R"({"key":"pool","operator":"NotIn","values":["od"]})")));
}

TEST_F(BesideAnAutoscaler, APlaceholderIsRepelledAsItsPodIs) {
  add_spot("spot", 1);
  PodShape shape = make_shape();
  shape.anti_affinity.required = {term_for("web", kHostnameLabel)};
  rig.put(make_pod("waiting", shape));
  serve();
  EXPECT_THAT(affinities,
              testing::ElementsAre(testing::AllOf(HasSubstr(R"("namespaces":["default"])"), HasSubstr("job-name"),
                                                  testing::Not(HasSubstr("kube-system")))));
}

TEST_F(BesideAnAutoscaler, APlaceholderToleratesByComparisonAsItsPodDoes) {
  PodShape shape = make_shape();
  shape.tolerations = {{.key = "sla", .value = "900", .comparison = Toleration::Comparison::kGreater}};
  rig.put(make_pod("waiting", shape));
  serve();
  EXPECT_THAT(tolerations, testing::ElementsAre(HasSubstr(R"("operator":"Gt","value":"900")")));
}

TEST_F(BesideAnAutoscaler, ACauseThatCannotBeCopiedAsksForAnEmptyNode) {
  add_spot("spot", 0);
  PodShape hermit = make_shape(100, "hermit");
  hermit.anti_affinity.required = {term_for("web", kHostnameLabel)};
  rig.put(make_pod("hermit", hermit, "spot"));
  rig.put(make_pod("waiting"));
  serve();
  EXPECT_THAT(affinities, testing::ElementsAre(HasSubstr("kube-system")));
}

TEST_F(BesideAnAutoscaler, APodThatAnEmptyNodeRefusesIsShownItselfAndBuysNoFurtherNode) {
  const auto in_zone = [](const char* name, const char* pool) {
    return make_node(name, 4000, {{"pool", pool}, {std::string(kZoneLabel), "a"}});
  };
  rig.put(in_zone("other", "other"));
  rig.put(in_zone("spot", "spot"));
  PodShape hermit = make_shape(100, "hermit");
  hermit.anti_affinity.required = {term_for("web", kZoneLabel)};
  rig.put(make_pod("hermit", hermit, "other"));
  rig.put(make_pod("waiting"));
  serve();
  EXPECT_EQ(condition_of("waiting").reason, "Unschedulable");
  rig.erase(in_zone("spot", "spot"));
  serve(40);
  EXPECT_THAT(affinities, testing::IsEmpty());
}

TEST_F(BesideAnAutoscaler, APodWhosePlaceholderIsRefusedIsShownItself) {
  job_outcome = absl::PermissionDeniedError("no");
  rig.put(make_pod("waiting"));
  serve(6);
  EXPECT_EQ(condition_of("waiting").reason, "Unschedulable");
  EXPECT_THAT(condition_of("waiting").message, HasSubstr("until --capacity-namespace admits"));
}

TEST_F(BesideAnAutoscaler, OnlyNodesWhosePodsFitElsewhereTogetherAreLeftUnguarded) {
  add_spot("a", 1);
  serve();
  EXPECT_THAT(guarded(), testing::ElementsAre("a", "od"));
  add_spot("empty", 0);
  serve();
  EXPECT_THAT(guarded(), testing::ElementsAre("a", "od")) << "an empty node is about to go";
  add_spot("b", 2);
  add_spot("c", 2);
  serve();
  EXPECT_THAT(guarded(), testing::ElementsAre("b", "c", "od"));
  rig.put(make_pod("filler", make_shape(1500, "other"), "b"));
  rig.put(make_pod("second-filler", make_shape(1500, "other"), "c"));
  serve();
  EXPECT_THAT(guarded(), testing::ElementsAre("a", "b", "c", "od"));
}

TEST_F(BesideAnAutoscaler, MarksGoWithThePolicyAndLeaveTheOwnersAnnotations) {
  const Labels own = {{std::string(kSafeToEvictAnnotation), "true"}};
  rig.put(edited(make_pod("first", make_shape(), "od"), [&](Pod& pod) { pod.annotations = own; }));
  serve();
  EXPECT_THAT(guarded(), testing::ElementsAre("od"));
  rig.erase(make_policy({}));
  serve();
  EXPECT_EQ(rig.cluster().find_placed("first")->pod->annotations, own);
}

TEST_F(BesideAnAutoscaler, NoMarkIsLeftWhereThePolicyRefusesNoNodeOrTheNodeIsBeingRemoved) {
  serve();
  const NodePtr node = rig.cluster().find_node("od")->node;
  rig.put(edited(node, [](Node& going) { going.taints = {{"karpenter.sh/disrupted"}}; }));
  serve();
  EXPECT_THAT(guarded(), testing::IsEmpty());
  rig.put(node);
  set_policy({make_unit("od", 5), make_unit("spot", 0)});
  serve();
  EXPECT_THAT(guarded(), testing::IsEmpty());
}

class WithoutPlaceholders : public BesideAnAutoscaler {
 protected:
  WithoutPlaceholders() : BesideAnAutoscaler(Rig::Options()) {}
};

TEST_F(WithoutPlaceholders, TheMessageSaysHowToHaveNodesRequested) {
  rig.put(make_pod("waiting"));
  serve();
  EXPECT_EQ(condition_of("waiting").reason, "Unschedulable");
  EXPECT_THAT(condition_of("waiting").message, HasSubstr("unless Berth runs with --capacity-namespace"));
}

}  // namespace
}  // namespace berth
