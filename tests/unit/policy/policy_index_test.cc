#include "plugins/resource_policy/policy_index.h"

#include <gtest/gtest.h>

#include <map>
#include <set>
#include <string>
#include <tuple>

#include "tests/support/generator.h"
#include "tests/support/objects.h"
#include "tests/support/rig.h"
#include "tests/support/seeds.h"

namespace berth {
namespace {

TEST(GoverningPolicies, AnAnswerOutlastsNeitherItsShapeNorAChangeOfPolicy) {
  Rig rig;
  const PolicyIndex& index = rig.cluster().index<PolicyIndex>();
  const auto for_db = [](PolicySpec& spec) { spec.pod_selector = LabelSelector::equal_to({{"app", "db"}}); };
  const PodPtr web = make_pod("web");
  const PodPtr db = make_pod("db", make_shape(100, "db"));

  rig.put(make_policy({make_unit("od", 5)}));
  EXPECT_EQ(index.sole_policy(*db), nullptr);
  EXPECT_NE(index.sole_policy(*web), nullptr);

  rig.put(make_policy({make_unit("od", 5)}, for_db));
  EXPECT_EQ(index.sole_policy(*web), nullptr);
  EXPECT_EQ(index.sole_policy(*db), index.find("default", "web"));

  const auto second = edited(make_policy({make_unit("od", 5)}, for_db),
                             [](ResourcePolicy& policy) { policy.name = policy.uid = "second"; });
  rig.put(second);
  EXPECT_EQ(index.governing(*db).size(), 2);
  rig.erase(second);
  EXPECT_EQ(index.governing(*db).size(), 1);
}

// Policies of both kinds, namespaces and pods, all of which come, change and go.
struct Fleet {
  std::map<std::string, Labels> namespaces;
  std::map<std::string, Ptr<ResourcePolicy>> policies;
  std::map<std::string, PodPtr> pods;

  void change_something(Generator& random, Rig& rig) {
    const auto word = [&](const char* stem, int count) { return stem + std::to_string(random.below(count)); };
    const auto selector = [&](const char* key) {
      const Requirement one{key, random.pick({Operator::kIn, Operator::kNotIn}), {word("v", 3), word("v", 3)}};
      return random.chance(30) ? LabelSelector() : LabelSelector{{one}};
    };
    const std::string ns = word("ns", 3);
    const bool erases = random.chance(25);
    const auto apply = [&](auto& objects, const std::string& key, const auto& object) {
      erases ? rig.erase(object) : rig.put(object);
      erases ? void(objects.erase(key)) : void(objects[key] = object);
    };
    ResourcePolicy policy = *make_policy({make_unit("od", 1, 5)});
    policy.name = word("policy", 3);
    policy.spec.pod_selector = selector("app");
    policy.spec.precedence = random.below(2);
    if (const int choice = random.below(6); choice == 0) {
      rig.put(std::make_shared<const Namespace>(
          Namespace{{.name = ns, .labels = namespaces[ns] = {{"team", word("v", 3)}}}}));
    } else if (choice == 1) {
      policy.ns = ns;
      apply(policies, policy.key(), std::make_shared<const ResourcePolicy>(policy));
    } else if (choice == 2) {
      policy.ns = "";
      policy.spec.namespace_selector = selector("team");
      apply(policies, policy.key(), std::make_shared<const ClusterResourcePolicy>(ClusterResourcePolicy{policy}));
    } else {
      PodShape shape = make_shape(100, word("v", 3));
      shape.ns = ns;
      const std::string name = ns + word("-pod", 5);
      apply(pods, name, make_pod(name, shape, "od"));
    }
  }

  // The pods of each policy.
  [[nodiscard]] std::set<std::pair<std::string, std::string>> members() {
    std::set<std::pair<std::string, std::string>> members;
    for (const auto& [name, pod] : pods) {
      std::multimap<std::tuple<bool, int, bool, bool>, std::string, std::greater<>> selecting;
      for (const auto& [key, policy] : policies) {
        const PolicySpec& spec = policy->spec;
        if (spec.pod_selector.matches(pod->labels()) &&
            (policy->ns.empty() ? spec.namespace_selector.matches(namespaces[pod->ns()]) : policy->ns == pod->ns())) {
          selecting.emplace(std::tuple(!policy->ns.empty(), spec.precedence, !spec.pod_selector.requirements.empty(),
                                       !spec.namespace_selector.requirements.empty()),
                            key);
        }
      }
      for (const auto& [rank, key] : selecting) {
        if (rank == selecting.begin()->first) members.emplace(key, name);
      }
    }
    return members;
  }
};

TEST(GoverningPolicies, MembersAreThoseThatAPlainSearchFinds) {
  for (std::uint64_t seed = 0; seed < seeds_to_run(20); ++seed) {
    Generator random(seed);
    Rig rig;
    rig.put(make_node("od", 100'000, {{"pool", "od"}}));
    Fleet fleet;
    for (int step = 0; step < 200; ++step) {
      fleet.change_something(random, rig);
      std::set<std::pair<std::string, std::string>> members;
      rig.cluster().index<PolicyIndex>().for_each([&](const PolicyUsage& usage) {
        for (const PolicyUsage::Member& member : usage.members())
          members.emplace(usage.policy()->key(), member.pod->name);
      });
      ASSERT_EQ(members, fleet.members()) << "seed " << seed << " step " << step;
    }
  }
}

}  // namespace
}  // namespace berth
