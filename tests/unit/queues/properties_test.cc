#include <fmt/core.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "plugins/queues/queue_index.h"
#include "tests/support/generator.h"
#include "tests/support/seeds.h"
#include "tests/unit/gangs/gang_rig.h"
#include "tests/unit/queues/queue_rig.h"

namespace berth::queues {
namespace {

// Random trees, nodes and pods, which arrive in waves.
class RandomTeams : public QueueRig {
 public:
  RandomTeams(std::uint64_t seed, bool is_plain) : QueueRig({.shards = seed % 2}), random_(seed), is_plain_(is_plain) {
    for (int i = 2 + random_.below(3); i > 0; --i)
      add_node("n" + std::to_string(i), random_.pick({4, 6, 8}), {{"model", random_.pick({"fast", "slow"})}});
    for (int i = 2 + random_.below(4); i > 0; --i) {
      Terms each{.guaranteed = random_.pick({0, 2, 3, 5}),
                 .limit = random_.pick({0, 0, 6, 9}),
                 .weight = 1 + random_.below(3)};
      if (!is_plain) {
        each.never_lent = random_.chance(20) ? 2 : 0;
        each.priority = random_.chance(20) ? 1 : 0;
        if (!terms.empty() && random_.chance(50)) each.parent = team();
        if (random_.chance(20)) each.pool = {{"model", "fast"}};
      }
      add_queue("q" + std::to_string(i), terms["q" + std::to_string(i)] = each);
    }
  }

  void add_wave() {
    PodShape shape = team_shape(!is_plain_ && random_.chance(10) ? "outside" : team(), random_.pick({1, 1, 2, 3, 4}),
                                random_.pick({0, 0, 5, 9}));
    const int count = 1 + random_.below(6);
    if (!is_plain_) {
      shape.demand.requests.memory_bytes = random_.pick<std::int64_t>({1, 8, 24}) << 30U;
      if (random_.chance(20)) shape.node_selector = {{"model", "fast"}};
    }
    if (!is_plain_ && random_.chance(30)) {
      const std::string name = "job" + std::to_string(++gangs_);
      rig.put(edited(gangs::make_group(name, count), [&](auto& group) { group.ns = shape.ns; }));
      shape.labels.set("scheduling.x-k8s.io/pod-group", name);
    }
    add_pods(shape, count);
  }

  // Ends a pod, or changes a node or a queue's weight.
  void disturb() {
    const std::string name = "n" + std::to_string(1 + random_.below(4));
    const NodeInfo* node = rig.cluster().find_node(name);
    const int what = random_.below(8);
    if (node == nullptr) return add_node(name, 4, {{"model", "slow"}});
    if (what < 4 && !node->pods.empty()) end_pod(node->pods[random_.below(node->pods.size())]->uid);
    if (what == 4) rig.put(edited(node->node, [](Node& each) { each.unschedulable = !each.unschedulable; }));
    if (what == 5) rig.put(edited(node->node, [](Node& each) { each.labels.set("model", "slow"); }));
    if (what == 6 && rig.cluster().node_count() > 1) {
      std::vector<std::string> stranded;
      stranded.reserve(node->pods.size());
      for (const Pod* pod : node->pods) stranded.push_back(pod->uid);
      rig.erase(NodePtr(node->node));
      settle();
      for (const std::string& uid : stranded) {
        if (rig.cluster().find_placed(uid) != nullptr) end_pod(uid);
      }
    }
    if (const std::string queue = team(); what == 7) {
      terms[queue].weight = 1 + random_.below(3);
      add_queue(queue, terms[queue]);
    }
  }

  // In cores, of the pods that autoscalers see and that must count against the queue.
  std::int64_t shown_by(const std::string& queue) {
    std::int64_t shown = 0;
    for (const PodPtr& pod : rig.scheduler.handle().pending_pods()) {
      if (reason_of(pod->name) != "Unschedulable" ||
          (!terms.at(queue).pool.empty() && pod->shape->node_selector.empty()))
        continue;
      for (std::string each = pod->ns(); terms.contains(each); each = terms.at(each).parent)
        shown += each == queue ? pod->requests().cpu_millis / 1000 : 0;
    }
    return shown;
  }

  // In cores, with the queue's descendants.
  std::int64_t used_by(const std::string& queue) {
    std::int64_t used = 0;
    rig.cluster().for_each_pod([&](const Pod& pod, const NodeInfo& node) {
      if (!terms.at(queue).pool.empty() && *node.labels().find("model") != "fast") return;
      for (std::string each = pod.ns(); terms.contains(each); each = terms.at(each).parent)
        used += each == queue ? pod.requests().cpu_millis / 1000 : 0;
    });
    return used;
  }

  std::string describe() {
    std::string text;
    const Books& books = QueueIndex::of(rig.scheduler.handle()).books();
    for (QueueId id = 0; id < books.tree().size(); ++id) {
      if (!books.tree()[id].object) continue;
      const Terms& own = terms.at(books.tree()[id].name);
      text += fmt::format("{} in '{}', never lends {}, limit {}{}:", books.tree()[id].name, own.parent, own.never_lent,
                          own.limit, own.pool.empty() ? "" : ", fast");
      for (DimensionId each = 0; each < books.tree().dimensions().size(); ++each) {
        const Share& share = books.shares().at(id, each);
        text += fmt::format(" {} guaranteed {}, share {}, has {};", books.tree().dimensions()[each].title(),
                            share.guaranteed, share.fair, books.usage().at(id, each).staying);
      }
      text += '\n';
    }
    const auto add = [&](const Pod& pod, const std::string& note) {
      const std::string* gang = pod.labels().find("scheduling.x-k8s.io/pod-group");
      text += fmt::format("{} ({}m, {}Gi, priority {}{}{}) {}\n", pod.name, pod.requests().cpu_millis,
                          pod.requests().memory_bytes >> 30U, pod.priority(),
                          pod.shape->node_selector.empty() ? "" : ", fast", gang != nullptr ? ", " + *gang : "", note);
    };
    rig.cluster().for_each_pod([&](const Pod& pod, const NodeInfo& node) {
      add(pod, fmt::format("on {} of {}m, {}", node.name(), node.node->allocatable.cpu_millis,
                           *node.labels().find("model")));
    });
    for (const PodPtr& pod : rig.scheduler.handle().pending_pods())
      add(*pod, reason_of(pod->name) + ' ' + last_decision(pod->name).message.substr(0, 120));
    std::vector<Decision> claims = rig.decisions;
    std::erase_if(claims, [](const Decision& each) { return each.victims.empty(); });
    for (const Decision& each : std::span(claims).last(std::min<std::size_t>(claims.size(), 8))) {
      add(*each.pod, "made room on " + each.node);
      for (const PodPtr& victim : each.victims) add(*victim, "    was its victim");
    }
    return text;
  }

  std::map<std::string, Terms> terms;

 private:
  std::string team() { return std::next(terms.begin(), random_.below(terms.size()))->first; }

  Generator random_;
  bool is_plain_;
  int gangs_ = 0;
};

class RandomQueues : public testing::TestWithParam<std::uint64_t> {};

INSTANTIATE_TEST_SUITE_P(Seed, RandomQueues, testing::Range<std::uint64_t>(0, seeds_to_run(40)));
// In these, pods in no queue once closed a loop, or a pod was not woken.
INSTANTIATE_TEST_SUITE_P(Known, RandomQueues, testing::Values(150, 302, 359, 688, 1415, 1993, 2354));

TEST_P(RandomQueues, LimitsHoldEvictionsEndAndTheBooksAreThoseOfARecount) {
  RandomTeams cluster(GetParam(), false);
  for (int wave = 0; wave < 10; ++wave) {
    const std::size_t before = cluster.evicted.size();
    cluster.disturb();
    cluster.add_wave();
    cluster.settle();
    ASSERT_LT(cluster.evicted.size() - before, 40) << cluster.describe();
    for (const auto& [name, terms] : cluster.terms)
      ASSERT_TRUE(terms.limit == 0 || cluster.used_by(name) + cluster.shown_by(name) <= terms.limit)
          << name << '\n'
          << cluster.describe();
  }

  Handle& handle = cluster.rig.scheduler.handle();
  const Books& kept = QueueIndex::of(handle).books();
  Books fresh(handle, kept.tree(), kept.membership());
  fresh.refresh();
  EXPECT_TRUE(fresh.shares() == kept.shares());
  for (QueueId queue = 0; queue < kept.tree().size(); ++queue) {
    for (DimensionId dimension = 0; dimension < kept.tree().dimensions().size(); ++dimension)
      EXPECT_TRUE(fresh.usage().at(queue, dimension) == kept.usage().at(queue, dimension));
  }

  // Nothing was left undone for want of a wake-up. A ceiling may yet be lifted by time alone.
  for (QueueId queue = 0; queue < kept.tree().size(); ++queue) {
    if (kept.usage().has_ceilings(queue)) return;
  }
  const std::string description = cluster.describe();
  const std::size_t settled = cluster.evicted.size();
  for (const PodPtr& pod : handle.pending_pods()) handle.activate(pod->uid);
  const Counts running = cluster.running();
  cluster.settle();
  EXPECT_EQ(cluster.evicted.size(), settled) << description;
  EXPECT_EQ(cluster.running(), running) << description;
}

// Tries every set of victims on every node.
bool could_take_back(RandomTeams& cluster, const Pod& pod) {
  std::int64_t capacity = 0;
  std::int64_t guaranteed = 0;
  cluster.rig.cluster().for_each_node(
      [&](const NodeInfo& node) { capacity += node.node->allocatable.cpu_millis / 1000; });
  for (const auto& [name, terms] : cluster.terms) guaranteed += terms.guaranteed;
  const std::int64_t need = pod.requests().cpu_millis / 1000;
  if (guaranteed > capacity || cluster.used_by(pod.ns()) + need > cluster.terms.at(pod.ns()).guaranteed) return false;
  for (const NodeInfo& node : cluster.rig.cluster().slots()) {
    std::vector<const Pod*> pods = node.pods;
    std::ranges::sort(pods, {}, [](const Pod* each) { return each->requests().cpu_millis; });
    for (unsigned set = 0; set < 1U << pods.size(); ++set) {
      std::int64_t free = (node.node->allocatable.cpu_millis - node.requested.cpu_millis) / 1000;
      std::map<std::string, std::int64_t> lost;
      bool is_allowed = true;
      for (std::size_t i = 0; i < pods.size() && is_allowed; ++i) {
        if ((set >> i & 1U) == 0) continue;
        const std::string& team = pods[i]->ns();
        is_allowed = cluster.used_by(team) - lost[team] > cluster.terms.at(team).guaranteed;
        lost[team] += pods[i]->requests().cpu_millis / 1000;
        free += pods[i]->requests().cpu_millis / 1000;
      }
      if (is_allowed && free >= need) return true;
    }
  }
  return false;
}

TEST_P(RandomQueues, NoPodWithinItsGuaranteeWaitsWhileSomeVictimsWouldDo) {
  RandomTeams cluster(GetParam(), true);
  for (int wave = 0; wave < 10; ++wave) {
    cluster.add_wave();
    cluster.settle();
    ASSERT_LT(cluster.evicted.size(), 100) << cluster.describe();
    for (const PodPtr& pod : cluster.rig.scheduler.handle().pending_pods())
      ASSERT_FALSE(could_take_back(cluster, *pod)) << pod->name << '\n' << cluster.describe();
  }
}

}  // namespace
}  // namespace berth::queues
