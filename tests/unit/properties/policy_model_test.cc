#include <absl/strings/str_split.h>
#include <gtest/gtest.h>

#include <chrono>
#include <cstdint>
#include <map>
#include <string>
#include <utility>

#include "framework/ledger/grantor.h"
#include "plugins/resource_policy/deletion_cost.h"
#include "plugins/resource_policy/policy_index.h"
#include "plugins/resource_policy/scale_down.h"
#include "tests/support/generator.h"
#include "tests/support/objects.h"
#include "tests/support/rig.h"
#include "tests/support/seeds.h"

namespace berth {
namespace {

using Counts = std::map<std::pair<std::string, std::string>, std::pair<std::int64_t, std::int64_t>>;  // Pods and cpu.

struct Model {
  std::map<std::string, NodePtr> nodes;
  std::map<std::string, PodPtr> pods;
  Ptr<ResourcePolicy> policy;

  // In the ledger, a pod on a deleted node counts as it did then, under the policy of that time.
  struct Counted {
    PodPtr pod;
    NodePtr node;
    Ptr<ResourcePolicy> policy;
  };
  std::map<std::string, Counted> stranded;

  [[nodiscard]] Counts recount(bool as_ledger) const {
    std::vector<Counted> all;
    for (const auto& [name, pod] : pods) {
      if (nodes.contains(pod->node_name)) all.push_back({pod, nodes.at(pod->node_name), policy});
    }
    for (const auto& [name, each] : stranded) all.push_back({each.pod, each.node, as_ledger ? each.policy : policy});
    Counts counts;
    for (const auto& [pod, node, rule] : all) {
      const PolicySpec& spec = rule->spec;
      if (*pod->labels().find("app") != "web" || pod->finished) continue;
      if ((pod->terminating && spec.ignore_terminating_pods) ||
          (pod->created < rule->created && spec.ignore_previous_pods))
        continue;
      const PolicyUnit* home = nullptr;
      for (const PolicyUnit& unit : spec.units) {
        if (unit.node_selector.matches(node->labels) && (home == nullptr || unit.priority > home->priority))
          home = &unit;
      }
      auto& [count, cpu] = counts[{spec.match_label_keys.empty() ? "" : "revision=" + *pod->labels().find("revision"),
                                   home != nullptr ? home->name : ""}];
      ++count;
      cpu += pod->requests().cpu_millis;
    }
    return counts;
  }
};

Counts counts_in(const PolicyUsage& usage) {
  Counts counts;
  for (const auto& [name, group] : usage.groups()) {
    for (UnitId unit = 0; unit <= usage.outside(); ++unit) {
      if (const UnitUse& use = group.units[unit]; use.pods != 0)
        counts[{name, std::string(usage.name_of(unit))}] = {use.pods, use.requests.cpu_millis};
    }
  }
  return counts;
}

Counts counts_in(const LedgerState& ledger) {
  Counts counts;
  for (const auto& [key, tally] : ledger.tallies()) {
    const std::vector<std::string> words = absl::StrSplit(key, ' ');  // PLUGIN POLICY GROUP RESOURCE UNIT
    if (words.size() != 5 || tally.bound == 0) continue;
    if (words[3] == kPods) counts[{words[2], words[4]}].first = tally.bound;
    if (words[3] == kCpu) counts[{words[2], words[4]}].second = tally.bound;
  }
  return counts;
}

void change_something(Generator& random, Model& model, Rig& rig) {
  const std::string node = "n" + std::to_string(random.below(8));
  const std::string name = "p" + std::to_string(random.below(40));
  const int choice = random.below(20);
  if (choice == 0) {
    rig.put(model.policy = random.policy());
  } else if (choice < 4) {
    rig.put(model.nodes[node] = random.node(node));
  } else if (choice == 4) {
    rig.erase(make_node(node));
    for (const auto& [key, pod] : model.pods) {
      if (pod->node_name == node && model.nodes.contains(node))
        model.stranded[key] = {pod, model.nodes[node], model.policy};
    }
    model.nodes.erase(node);
  } else if (choice < 8) {
    rig.erase(make_pod(name));
    model.pods.erase(name);
  } else {
    rig.put(model.pods[name] =
                edited(make_pod(name, random.shape(), model.pods.contains(name) ? model.pods[name]->node_name : node),
                       [&](Pod& pod) {
                         pod.terminating = random.chance(20);
                         pod.finished = random.chance(5);
                         pod.created = Time(std::chrono::seconds(random.below(3)));
                       }));
  }
  std::erase_if(model.stranded, [&](const auto& entry) {
    const auto pod = model.pods.find(entry.first);
    return pod == model.pods.end() || pod->second->finished || model.nodes.contains(pod->second->node_name);
  });
}

TEST(PolicyCounts, TheIndexAndTheLedgerEqualAPlainRecount) {
  for (std::uint64_t seed = 0; seed < seeds_to_run(30); ++seed) {
    Generator random(seed);
    Rig rig;
    Model model{.policy = random.policy()};
    LedgerState disk;
    const auto store = [&](const BatchPtr& batch, const auto& done) {
      disk.apply(*batch);
      done(absl::OkStatus());
    };
    Grantor grantor(rig.scheduler, {}, {.store = store, .publish = [](auto&) {}}, {.on_taken_over = [](auto&) {}});
    grantor.take_over(Commitment(), 1, true);
    rig.put(model.policy);
    for (int step = 0; step < 300; ++step) {
      change_something(random, model, rig);
      ASSERT_EQ(counts_in(*rig.cluster().index<PolicyIndex>().find("default", "web")), model.recount(false))
          << "seed " << seed << " step " << step;
      if (random.chance(70)) continue;
      rig.run();
      rig.pass(std::chrono::seconds(1));
      ASSERT_EQ(counts_in(disk), model.recount(true)) << "seed " << seed << " step " << step;
      ASSERT_LE(disk.bound_pods.size(), model.pods.size());
    }
  }
}

TEST(DeletionCosts, ASecondPassChangesNothing) {
  for (std::uint64_t seed = 0; seed < seeds_to_run(30); ++seed) {
    Generator random(seed);
    Rig rig;
    Model model{.policy = random.policy()};
    rig.put(model.policy);
    for (int step = 0; step < 200; ++step) {
      change_something(random, model, rig);
      const PolicyUsage& usage = *rig.cluster().index<PolicyIndex>().find("default", "web");
      for (const auto& [member, cost, is_over_cap] : rank_for_scale_down(rig.cluster().index<PolicyIndex>(), usage)) {
        rig.put(
            edited(model.pods.at(member->pod->name), [cost = cost](Pod& pod) { write_cost(cost, pod.annotations); }));
      }
      for (const auto& [member, cost, is_over_cap] : rank_for_scale_down(rig.cluster().index<PolicyIndex>(), usage))
        ASSERT_EQ(own_cost(*member->pod), cost) << "seed " << seed << " step " << step;
    }
  }
}

}  // namespace

}  // namespace berth
