#include <gtest/gtest.h>

#include <algorithm>
#include <cstdint>
#include <map>
#include <memory>
#include <ranges>
#include <string>

#include "plugins/topology/topology_index.h"
#include "tests/support/generator.h"
#include "tests/support/objects.h"
#include "tests/support/seeds.h"

namespace berth {
namespace {

// A cluster whose labelled pods and nodes keep changing.
class ChurningLabels {
 public:
  ChurningLabels(std::uint64_t seed, int key_count) : random_(seed), cluster_(seed), key_count_(key_count) {}

  void change() {
    const std::string node = "n" + std::to_string(random_.below(8));
    const std::string name = "p" + std::to_string(random_.below(60));
    const Cluster::Placement* placed = cluster_.find_placed(name);
    if (random_.chance(10)) {
      cluster_.set_node(random_.node(node));
    } else if (random_.chance(2)) {
      cluster_.remove_node(node);
    } else if (placed == nullptr || random_.chance(20)) {
      cluster_.place(labelled_pod(name), node);
    } else if (random_.chance(50)) {
      cluster_.unplace(name);
    } else {
      cluster_.place(edited(placed->pod, [&](Pod& pod) { touch(pod); }), placed->node);
    }
  }

  // Asks for a count that nobody holds, and compares it with a reading of every pod. Returns its total.
  std::int64_t check_new_count() {
    PodAffinityTerm term = term_for("", kZoneLabel);
    term.selector = {{{key(), random_.chance(85) ? Operator::kIn : Operator::kNotIn, {value(), value()}}}};
    const bool skips_terminating = random_.chance(50);
    const auto selected = cluster_.index<TopologyIndex>().count(term.topology_key, {{term}, skips_terminating});
    const DomainCounts& counts = *selected->counts;

    std::map<DomainId, std::int32_t> expected;
    std::int64_t total = 0;
    for (const auto& [uid, placed] : cluster_.placed()) {
      const NodeInfo& node = cluster_.node(placed.node);
      if (!node.node || !node.labels().contains(kZoneLabel) || !term.selector.matches(placed.pod->labels())) continue;
      if (skips_terminating && placed.pod->terminating) continue;
      ++expected[counts.domains().of(node.id)];
      ++total;
    }
    for (const auto& [domain, pods] : expected) EXPECT_EQ(counts.in(domain), pods);
    EXPECT_EQ(counts.total(), total);
    return total;
  }

 private:
  std::string key() { return "k" + std::to_string(random_.below(key_count_)); }
  std::string value() { return random_.pick({"a", "b", "c"}); }

  // Each pod has a shape of its own, which is freed with it.
  PodPtr labelled_pod(const std::string& name) {
    PodShape shape = make_shape();
    for (int i = 0; i < 4; ++i) shape.labels.set(key(), value());
    return edited(make_pod(name), [&](Pod& pod) { pod.shape = std::make_shared<const PodShape>(shape); });
  }

  void touch(Pod& pod) {
    if (random_.chance(30)) pod.terminating = true;
    if (random_.chance(50)) pod.shape = std::make_shared<const PodShape>(*pod.shape);
  }

  Generator random_;
  Cluster cluster_;
  int key_count_;
};

TEST(TopologyCounts, ANewCountIsRightAfterAnyHistory) {
  std::int64_t counted = 0;
  for (std::uint64_t seed = 0; seed < seeds_to_run(40) && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    // Thirty keys are more than the index of labels follows at once.
    ChurningLabels cluster(seed, seed % 2 == 0 ? 3 : 30);
    for (int round = 0; round < 100; ++round) {
      for (int i = 0; i < 10; ++i) cluster.change();
      counted += cluster.check_new_count();
    }
  }
  EXPECT_GT(counted, 0);
}

TEST(TopologyCounts, ADomainKnowsItsOnlyNodeAfterAnyHistory) {
  for (std::uint64_t seed = 0; seed < seeds_to_run(40) && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    Generator random(seed);
    Cluster cluster(seed);
    const auto domains = cluster.index<TopologyIndex>().domains("rack");
    for (int step = 0; step < 200; ++step) {
      const std::string name = "n" + std::to_string(random.below(8));
      if (random.chance(30)) {
        cluster.remove_node(name);
      } else {
        cluster.set_node(make_node(name, 1000, {{"rack", random.pick({"a", "b", "c"})}}));
      }
      std::map<std::string, int> sizes;
      cluster.for_each_node([&](const NodeInfo& node) { ++sizes[*node.labels().find("rack")]; });
      cluster.for_each_node([&](const NodeInfo& node) {
        const bool is_alone = sizes[*node.labels().find("rack")] == 1;
        EXPECT_EQ(domains->sole_node(domains->of(node.id)), is_alone ? node.id : kNoNode);
      });
      EXPECT_EQ(domains->has_sole_nodes(), std::ranges::count(sizes | std::views::values, 1) != 0);
    }
  }
}

// The domains spread out and crowd together in turns, so that the table changes its form both ways.
TEST(TopologyCounts, ATableOfCountsAgreesWithAPlainMap) {
  for (std::uint64_t seed = 0; seed < seeds_to_run(40) && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    Generator random(seed);
    CountTable table;
    if (random.chance(50)) table.expect(random.below(20), random.below(100));
    std::map<DomainId, std::int32_t> expected;
    for (int step = 0, domains = 4; step < 600; ++step) {
      if (step % 150 == 149) domains *= random.pick({2, 60});
      const DomainId domain = random.below(random.chance(50) ? 4 : domains);
      const std::int32_t amount = expected.contains(domain) && random.chance(60) ? -1 : 1;
      EXPECT_EQ(table.add(domain, amount), expected[domain] += amount);
      EXPECT_EQ(table.in(domain), expected[domain]);
      if (expected[domain] == 0) expected.erase(domain);
      EXPECT_EQ(table.size(), expected.size());
    }
    std::map<DomainId, std::int32_t> listed;
    table.for_each([&](DomainId domain, std::int32_t count) { listed[domain] += count; });
    EXPECT_EQ(listed, expected);
    EXPECT_EQ(table.in(kNoDomain), 0);
  }
}

}  // namespace
}  // namespace berth
