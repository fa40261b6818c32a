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
#include "tests/support/storage_objects.h"

namespace berth {
namespace {

constexpr std::array kProfiles = {
    "{}",
    "{pluginConfig: [{name: NodeResourcesFit, args: {scoringStrategy: {type: MostAllocated, resources: [{name: cpu, "
    "weight: 3}, {name: example.com/gpu, weight: 7}]}}},"
    " {name: VolumeBinding, args: {shape: [{utilization: 0, score: 1}, {utilization: 100, score: 10}]}},"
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
        node_names_(random_.pick(node_counts)),
        storage_(random_, node_names_) {
    for (int i = 0; i < node_names_; ++i) put(random_.node("n" + std::to_string(i)));
    for (int i = 0; i < 12; ++i) shapes_.push_back(random_.shape());
    put(std::make_shared<const Service>(Service{{"default", "api"}, LabelSelector::equal_to({{"app", "api"}})}));
  }

  // From now on, many pods have volumes.
  void add_storage() {
    has_storage_ = true;
    for (const Object& object : storage_.supply()) put(object);
  }

  void step() {
    if (random_.chance(25)) add_pods();
    if (random_.chance(30)) churn();
    if (random_.chance(5)) churn_rules();
    if (has_storage_ && random_.chance(30)) put(storage_.change(), random_.chance(10));
    if (has_storage_) settle_promises();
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
    for (const Decision& each : fast_.decisions)
      placed_with_volumes += !each.node.empty() && !each.pod->shape->volumes.empty();
    land_writes();
  }

  // Counts that were kept up to date must equal those of a scheduler that has just read everything.
  void compare_with_a_fresh_start() {
    Rig fresh({profile_, 0});
    for (const auto& [key, object] : objects_) fresh.put(object);
    // A pod whose Node has been deleted goes on counting in its policy's unit as it last was.
    for (const auto& [uid, last] : stranded_) {
      const Cluster::Placement* placed = fast_.cluster().find_placed(uid);
      if (placed == nullptr || placed->pod->node_name.empty() || fast_.cluster().node(placed->node).node) continue;
      fresh.put(last.second);
      fresh.put(edited(last.first, [&](Pod& each) { each.node_name = placed->pod->node_name; }));
      fresh.erase(last.second);
    }
    for (const auto& [uid, placed] : fast_.cluster().placed()) {
      if (!placed.pod->node_name.empty()) {
        fresh.put(placed.pod);
      } else if (const NodePtr node = fast_.cluster().node(placed.node).node) {
        fresh.cluster().place(placed.pod, node->name);
      }
      if (const auto* promises = promises_of(*placed.pod))
        fresh.cluster().index<VolumeSupply>().promise(placed.pod->uid, *promises);
    }
    for (const auto& [uid, nominee] : fast_.cluster().nominees()) {
      if (const NodePtr node = fast_.cluster().node(nominee.node).node)
        fresh.cluster().nominate(nominee.pod, node->name);
    }
    std::vector<PodPtr> probes = recent_with_volumes_;
    for (const PodShape& shape : shapes_) probes.push_back(make_pod("probe", shape));
    for (const PodPtr& each : probes) {
      const PodPtr probe = edited(each, [](Pod& pod) { pod.uid = "probe"; });
      ASSERT_EQ(describe(fast_.scheduler.explain(probe, fast_.now)),
                describe(fresh.scheduler.explain(probe, fast_.now)));
    }
    EXPECT_EQ(fast_.shards.refusals, 0);
    EXPECT_GT(fast_.shards.scans, 0);
  }

  std::size_t decided = 0;
  std::size_t placed_with_volumes = 0;

 private:
  void put(const Object& object, bool deleted = false) {
    const auto* node = std::get_if<NodePtr>(&object);
    if (const NodeInfo* info = deleted && node != nullptr ? fast_.cluster().find_node((*node)->name) : nullptr) {
      for (const Pod* pod : info->pods) stranded_[pod->uid] = {fast_.cluster().find_placed(pod->uid)->pod, info->node};
    }
    for (Rig* rig : {&fast_, &plain_}) rig->scheduler.apply({object, deleted}, rig->now);
    if (const auto* pod = std::get_if<PodPtr>(&object)) {
      pods_[(*pod)->uid] = *pod;
      if (deleted) pods_.erase((*pod)->uid);
      return;
    }
    const auto* other = std::get_if<AnyObject>(&object);
    const std::string key =
        other != nullptr ? other->type().name() + other->meta().key() : std::get<NodePtr>(object)->name;
    objects_[key] = object;
    if (deleted) objects_.erase(key);
  }

  void add_pods() {
    const PodShape shape = random_.chance(75) ? shapes_[random_.below(shapes_.size())] : random_.shape();
    const bool with_volumes = has_storage_ && random_.chance(60);
    for (int count = random_.pick({1, 1, 3, 20}); count > 0; --count) {
      const std::string name = "p" + std::to_string(++pods_made_);
      PodShape own = shape;
      if (with_volumes) {
        for (const Object& object : storage_.add_volumes(name, name, own)) put(object);
      }
      const PodPtr pod = edited(make_pod(name, own), [&](Pod& made) { made.created = fast_.now; });
      put(pod);
      if (!with_volumes) continue;
      if (recent_with_volumes_.size() == 12) recent_with_volumes_.erase(recent_with_volumes_.begin());
      recent_with_volumes_.push_back(pod);
    }
  }

  // Budgets, the labels of namespaces, default spreading, and running pods with many affinity terms.
  void churn_rules() {
    const std::string app = random_.pick({"web", "api", "db"});
    const LabelSelector selector = LabelSelector::equal_to({{"app", app}});
    switch (random_.below(5)) {
      case 0:
        return put(std::make_shared<const Service>(Service{{"default", random_.pick({"api", "other"})}, selector}),
                   random_.chance(30));
      case 1:
        return put(std::make_shared<const Namespace>(
            Namespace{{.name = "default", .labels = {{"team", random_.pick({"shop", "lab"})}}}}));
      case 2:
        return put(make_pod("p" + std::to_string(++pods_made_), random_.shape_with_many_terms(),
                            "n" + std::to_string(random_.below(node_names_))));
      default:
        return put(std::make_shared<const DisruptionBudget>(
                       DisruptionBudget{{"default", app}, selector, random_.pick({0, 0, 1, 5})}),
                   random_.chance(15));
    }
  }

  const std::vector<VolumePromise>* promises_of(const Pod& pod) {
    return fast_.cluster().index<VolumeSupply>().promises_of(pod.uid);
  }

  // Plays the volume controller, which is often slow, so that later pods meet open promises.
  void settle_promises() {
    std::vector<VolumePromise> kept;
    for (const auto& [uid, pod] : pods_) {
      const auto* promises = pod->shape->volumes.empty() ? nullptr : promises_of(*pod);
      if (promises != nullptr && random_.chance(30)) kept.insert(kept.end(), promises->begin(), promises->end());
    }
    for (const VolumePromise& promise : kept) {
      for (const Object& object : keep_promise(promise)) put(object);
    }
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
  StorageGenerator storage_;
  bool has_storage_ = false;
  std::vector<PodPtr> recent_with_volumes_;
  int pods_made_ = 0;
  std::vector<PodShape> shapes_;
  std::map<std::string, PodPtr> pods_;
  std::map<std::string, Object> objects_;
  std::map<std::string, std::pair<PodPtr, NodePtr>> stranded_;  // As they were when the Node was deleted, by UID.
};

class FastPath : public testing::TestWithParam<InstructionSet> {};

TEST_P(FastPath, DecidesAsANodeAtATimeEvaluationDoesUnderChurn) {
  if (GetParam() > native_instruction_set()) GTEST_SKIP() << "this processor lacks the instruction set";
  std::size_t decided = 0;
  std::size_t placed_with_volumes = 0;
  for (std::uint64_t seed = 0; seed < seeds_to_run(36) && !HasFailure(); ++seed) {
    SCOPED_TRACE("seed " + std::to_string(seed));
    Twins twins(seed, GetParam());
    if (seed % 2 == 1) twins.add_storage();
    for (int step = 1; step <= 400 && !HasFailure(); ++step) {
      twins.step();
      if (step % 100 == 0) twins.compare_with_a_fresh_start();
    }
    decided += twins.decided;
    placed_with_volumes += twins.placed_with_volumes;
  }
  EXPECT_GT(placed_with_volumes, 500);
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

// A plan that is made while no node has such a taint has no column for them.
TEST(Plans, FollowTheFirstAndTheLastPreferNoScheduleTaint) {
  Rig rig;
  const NodePtr large = make_node("large", 64'000);
  rig.put(large);
  rig.put(make_node("small", 1000));
  const auto node_for = [&](const std::string& pod) {
    rig.put(make_pod(pod));
    rig.settle();
    return rig.node_of(pod);
  };
  EXPECT_EQ(node_for("before"), "large");
  rig.put(edited(large, [](Node& node) { node.taints = {{"aging", "", TaintEffect::kPreferNoSchedule}}; }));
  EXPECT_EQ(node_for("during"), "small");
  rig.put(large);
  EXPECT_EQ(node_for("after"), "large");
}

}  // namespace

}  // namespace berth
