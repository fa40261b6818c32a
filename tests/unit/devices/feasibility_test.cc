#include "plugins/devices/feasibility.h"

#include <gtest/gtest.h>

#include <random>

#include "tests/support/seeds.h"
#include "tests/unit/devices/builders.h"

namespace berth::devices {
namespace {

// Nodes n0, n1 and so on, whose answers for one claim are kept while the cluster changes.
struct KeptAnswers {
  KeptAnswers(int nodes, const json& request, bool is_from_1_35)
      : feasibility(Need(
                        {decoded(claim_json("c", {request}), decode_claim)->spec},
                        [](const std::string&) { return make_class(); }, inventory.catalog()),
                    inventory, {1'000'000, is_from_1_35}) {
    for (int i = 0; i < nodes; ++i) cluster.set_node(make_node("n" + std::to_string(i), 1000));
  }

  NodeFit::Kind on(const std::string& node) { return feasibility.on(*cluster.find_node(node)).kind; }

  Cluster cluster{1};
  Inventory& inventory = cluster.index<Inventory>();
  Feasibility feasibility;
};

Ptr<ResourceSlice> part_of_pool(const std::string& node, int generation, int slices) {
  return make_slice(node, json::array({{{"name", node}}}),
                    {{"pool", {{"name", "p"}, {"generation", generation}, {"resourceSliceCount", slices}}}});
}

TEST(Feasibility, FromKubernetes135APoolsSlicesOnOtherNodesCount) {
  using enum NodeFit::Kind;
  for (const bool is_later : {false, true}) {
    KeptAnswers answers(2, ask_for("r", 0), is_later);
    answers.cluster.set_object(part_of_pool("n0", 1, 2));
    EXPECT_EQ(answers.on("n0"), kError);
    answers.cluster.set_object(part_of_pool("n1", 1, 2));
    EXPECT_EQ(answers.on("n0"), is_later ? kFits : kError);
    answers.cluster.set_object(part_of_pool("n1", 2, 1));
    EXPECT_EQ(answers.on("n0"), is_later ? kDoesNotFit : kError);
    answers.cluster.remove_object(part_of_pool("n1", 2, 1));
    EXPECT_EQ(answers.on("n0"), kError);
  }
}

TEST(Feasibility, KeptAndSharedAnswersEqualAFreshSearch) {
  for (std::uint64_t seed = 0; seed < seeds_to_run(60); ++seed) {
    std::mt19937_64 random(seed);
    const auto below = [&](int limit) { return static_cast<int>(random() % limit); };
    const auto named = [&](const char* prefix, int limit) { return prefix + std::to_string(below(limit)); };
    KeptAnswers answers(6, ask_for("r", below(3), {below(2) == 0 ? "true" : "device.attributes['gpu'].index > 0"}),
                        seed % 2 == 0);
    for (int turn = 0; turn < 60; ++turn) {
      json list = numbered_devices(3);
      json patch = {{"pool", {{"generation", below(2)}}}};
      const int change = below(12);
      if (change == 0) list[1]["taints"] = json::parse(R"([{"key": "k", "effect": "NoSchedule"}])");
      if (change == 1) list[1]["future"] = true;
      if (change == 2) list[1]["name"] = "d0";
      if (change == 3) list[1]["attributes"].erase("index");
      if (change == 4 || change == 5) patch["pool"].update({{"name", "p"}, {"resourceSliceCount", 2}});
      if (change == 6) {
        patch.update({{"nodeName", nullptr}, {"perDeviceNodeSelection", true}});
        for (json& device : list) device["nodeName"] = named("n", 6);
      }
      answers.cluster.set_object(make_slice(named("n", 6), list, patch));
      json claim = claim_json(named("c", 4), {ask_for("r", 1)});
      claim["status"]["allocation"]["devices"]["results"][0] = {
          {"driver", "gpu"}, {"pool", named("n", 6)}, {"device", named("d", 3)}};
      answers.cluster.set_object(decoded(claim, decode_claim));
      if (change == 7) {
        const json spec = {{"deviceSelector", {{"pool", named("n", 6)}}},
                           {"taint", {{"key", "k"}, {"effect", "NoSchedule"}}}};
        answers.cluster.set_object(decoded({{"metadata", {{"name", "rule"}}}, {"spec", spec}}, decode_taint_rule));
      }
      answers.cluster.for_each_node([&](const NodeInfo& node) {
        Feasibility fresh(answers.feasibility.need(), answers.inventory, {1'000'000, seed % 2 == 0});
        EXPECT_EQ(answers.feasibility.on(node).code(), fresh.on(node).code()) << "seed " << seed << ", turn " << turn;
      });
    }
  }
}

}  // namespace
}  // namespace berth::devices
