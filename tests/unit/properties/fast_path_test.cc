#include <absl/strings/str_join.h>
#include <gtest/gtest.h>

#include <array>
#include <chrono>
#include <cstdint>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <variant>
#include <vector>

#include "tests/support/generator.h"
#include "tests/support/objects.h"
#include "tests/support/rig.h"
#include "tests/support/seeds.h"

namespace berth {
namespace {

constexpr std::array kProfiles = {
    "{}",
    "{pluginConfig: [{name: NodeResourcesFit, args: {scoringStrategy: {type: MostAllocated, resources: [{name: cpu, "
    "weight: 3}, {name: example.com/gpu, weight: 7}]}}},"
    " {name: ResourcePolicy, args: {order: Weighted}}]}",
    "{pluginConfig: [{name: NodeResourcesFit, args: {scoringStrategy: {type: RequestedToCapacityRatio, "
    "requestedToCapacityRatio: {shape: [{utilization: 10, score: 0}, {utilization: 60, score: 9}, {utilization: 100, "
    "score: 2}]}}}},"
    " {name: NodeResourcesBalancedAllocation, args: {resources: [{name: cpu}, {name: memory}, {name: "
    "example.com/gpu}]}}]}"};

std::string describe(const Decision& decision) {
  std::string text = decision.pod->name + " " + decision.node + " " + decision.message;
  for (const PodPtr& victim : decision.victims) text += " " + victim->name;
  return text;
}

std::string describe(const Explanation& explanation) {
  std::set<std::string> lines = {describe(explanation.decision)};
  for (const Explanation::Feasible& each : explanation.feasible)
    lines.insert(each.node + " " + std::to_string(each.total));
  for (const Explanation::Rejected& each : explanation.rejected) lines.insert(each.node + " " + each.plugin);
  return absl::StrJoin(lines, "\n");
}

// Gives one scheduler that uses shards and caches, and one that judges every node singly, the same history.
class Twins {
 public:
  Twins(std::uint64_t seed, InstructionSet instruction_set, std::initializer_list<int> node_counts = {12, 40, 300})
      : random_(seed),
        profile_(kProfiles[seed % kProfiles.size()]),
        fast_({profile_, 1 + seed % 4, instruction_set}),
        plain_({profile_, 0}),
        node_names_(random_.pick(node_counts)) {
    for (int i = 0; i < node_names_; ++i) put(random_.node("n" + std::to_string(i)));
    for (int i = 0; i < 12; ++i) shapes_.push_back(random_.shape());
    put(std::make_shared<const Service>(Service{{"default", "api"}, LabelSelector::equal_to({{"app", "api"}})}));
  }

  void step() {
    if (random_.chance(25)) add_pods();
    if (random_.chance(30)) churn();
    decide(1 + random_.below(4));
  }

  // Small pods of one shape, which have a node already or are to get one.
  void add_like_pods(int count, bool bound) {
    for (int i = 0; i < count; ++i) {
      const std::string node = bound ? "n" + std::to_string(random_.below(node_names_)) : "";
      put(make_pod("p" + std::to_string(++pods_made_),
                   {.ns = "default", .demand = {{100, 1 << 26, 0, 1}, {100, 1 << 26}, {100, 1 << 26}}}, node));
    }
  }

  void decide(std::size_t cycles) {
    for (Rig* rig : {&fast_, &plain_}) rig->scheduler.run(rig->now += std::chrono::milliseconds(100), cycles);
    ASSERT_EQ(fast_.decisions.size(), plain_.decisions.size());
    for (std::size_t i = 0; i < fast_.decisions.size(); ++i)
      ASSERT_EQ(describe(fast_.decisions[i]), describe(plain_.decisions[i]));
    decided += fast_.decisions.size();
    land_writes();
  }

  // Counts that were kept up to date must equal those of a scheduler that has just read everything.
  void compare_with_a_fresh_start() {
    Rig fresh({profile_, 0});
    for (const auto& [key, object] : objects_) fresh.put(object);
    for (const auto& [uid, placed] : fast_.cluster().placed()) fresh.put(placed.pod);
    for (const auto& [uid, nominee] : fast_.cluster().nominees()) {
      if (const NodePtr node = fast_.cluster().node(nominee.node).node)
        fresh.cluster().nominate(nominee.pod, node->name);
    }
    for (const PodShape& shape : shapes_) {
      const PodPtr probe = make_pod("probe", shape);
      ASSERT_EQ(describe(fast_.scheduler.explain(probe, fast_.now)),
                describe(fresh.scheduler.explain(probe, fast_.now)));
    }
    EXPECT_EQ(fast_.shards.refusals, 0);
    EXPECT_GT(fast_.shards.scans, 0);
  }

  std::size_t decided = 0;

 private:
  void put(const Object& object, bool deleted = false) {
    for (Rig* rig : {&fast_, &plain_}) rig->scheduler.apply({object, deleted}, rig->now);
    if (const auto* pod = std::get_if<PodPtr>(&object)) {
      pods_[(*pod)->uid] = *pod;
      if (deleted) pods_.erase((*pod)->uid);
      return;
    }
    const std::string key =
        std::holds_alternative<NodePtr>(object) ? std::get<NodePtr>(object)->name : type_of(object).name();
    objects_[key] = object;
    if (deleted) objects_.erase(key);
  }

  void add_pods() {
    const PodShape shape = random_.chance(75) ? shapes_[random_.below(shapes_.size())] : random_.shape();
    for (int count = random_.pick({1, 1, 3, 20}); count > 0; --count)
      put(make_pod("p" + std::to_string(++pods_made_), shape));
  }

  void churn() {
    const NodePtr node = random_.node("n" + std::to_string(random_.below(node_names_)));
    const PodPtr pod = pods_.empty() ? make_pod("none") : random_.pick_value(pods_);
    switch (random_.below(12)) {
      case 0:
        return put(node);
      case 1:
        return put(node, true);
      case 2:
        return put(random_.policy(), random_.chance(20));
      case 3:
        return fast_.shards.replace(1 + random_.below(4));
      case 4:
        return put(make_pod("p" + std::to_string(++pods_made_), random_.shape(), node->name));
      case 5:
        return put(edited(pod, [](Pod& each) { each.terminating = !each.node_name.empty(); }));
      case 6:
        return put(make_pod(pod->name, random_.shape(), pod->node_name));
      default:
        return put(pod, true);
    }
  }

  void land_writes() {
    for (const BindPod& binding : fast_.writes<BindPod>()) put(bound_by(binding));
    for (const EvictPod& eviction : fast_.writes<EvictPod>()) put(eviction.victim, true);
    for (Rig* rig : {&fast_, &plain_}) {
      rig->sent.clear();
      rig->decisions.clear();
    }
  }

  Generator random_;
  std::string profile_;
  Rig fast_;
  Rig plain_;
  int node_names_;
  int pods_made_ = 0;
  std::vector<PodShape> shapes_;
  std::map<std::string, PodPtr> pods_;
  std::map<std::string, Object> objects_;
};

class FastPath : public testing::TestWithParam<InstructionSet> {};

TEST_P(FastPath, DecidesAsANodeAtATimeEvaluationDoesUnderChurn) {
  if (GetParam() > native_instruction_set()) GTEST_SKIP() << "this processor lacks the instruction set";
  std::size_t decided = 0;
  for (std::uint64_t seed = 0; seed < seeds_to_run(36) && !HasFailure(); ++seed) {
    SCOPED_TRACE("seed " + std::to_string(seed));
    Twins twins(seed, GetParam());
    for (int step = 1; step <= 400 && !HasFailure(); ++step) {
      twins.step();
      if (step % 100 == 0) twins.compare_with_a_fresh_start();
    }
    decided += twins.decided;
  }
  EXPECT_GT(decided, 10'000);
}

TEST_P(FastPath, HoldsForRunsOfLikePodsThatOutgrowShortLists) {
  if (GetParam() > native_instruction_set()) GTEST_SKIP() << "this processor lacks the instruction set";
  Twins twins(0, GetParam(), {1500});
  twins.add_like_pods(500, false);
  twins.decide(500);
  EXPECT_EQ(twins.decided, 500);
}

// Only in a cluster this large is a list kept through more changes than a kernel scores at once.
TEST_P(FastPath, HoldsWhenManyNodesChangeBetweenLikePods) {
  if (GetParam() > native_instruction_set()) GTEST_SKIP() << "this processor lacks the instruction set";
  Twins twins(1, GetParam(), {30'000});
  for (int round = 0; round < 4; ++round) {
    twins.add_like_pods(1, false);
    twins.decide(1);
    twins.add_like_pods(450, true);
  }
  EXPECT_EQ(twins.decided, 4);
}

INSTANTIATE_TEST_SUITE_P(EachInstructionSet, FastPath,
                         testing::Values(InstructionSet::kBaseline, InstructionSet::kAvx2));

}  // namespace

}  // namespace berth
