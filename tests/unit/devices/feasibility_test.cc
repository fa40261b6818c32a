#include "plugins/devices/feasibility.h"

#include <absl/strings/str_replace.h>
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
                    cluster, {1'000'000, is_from_1_35}) {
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
    EXPECT_EQ(answers.on("n0"), is_later ? kTooFewMatch : kError);
    answers.cluster.remove_object(part_of_pool("n1", 2, 1));
    EXPECT_EQ(answers.on("n0"), kError);
  }
}

// The kind of answer that a search of all the node's devices gives.
NodeFit::Kind plain_answer(Feasibility& feasibility, const NodeInfo& node) {
  const Supply supply = feasibility.whole_supply_on(node);
  const SearchResult::Outcome outcome = Allocator().search(feasibility.need(), supply, {}).outcome;
  if (outcome == SearchResult::Outcome::kNotFound) return NodeFit::Kind::kTooFewLeft;
  return outcome == SearchResult::Outcome::kFound ? NodeFit::Kind::kFits : NodeFit::Kind::kError;
}

void expect_fresh_answers(Feasibility& feasibility, const Cluster& cluster, std::span<const std::string> nodes) {
  for (const std::string& name : nodes) {
    const NodeInfo& node = *cluster.find_node(name);
    const NodeFit kept = feasibility.on(node);
    EXPECT_EQ(kept.code(), feasibility.search_on(node).code()) << name;
    EXPECT_EQ(kept.is_refusal() ? NodeFit::Kind::kTooFewLeft : kept.kind, plain_answer(feasibility, node)) << name;
  }
}

TEST(Feasibility, KeptAndSharedAnswersEqualAFreshSearch) {
  const std::vector<std::string> watched = {"n0", "n1", "n2", "n3", "n4", "n5"};
  for (std::uint64_t seed = 0; seed < seeds_to_run(60); ++seed) {
    std::mt19937_64 random(seed);
    const auto below = [&](int limit) { return static_cast<int>(random() % limit); };
    const auto named = [&](const char* prefix, int limit) { return prefix + std::to_string(below(limit)); };
    json request = ask_for("r", below(4), {below(2) == 0 ? "true" : "device.attributes['gpu'].index > 0"});
    if (below(3) == 0) request = ask_for_share("r", 2, 1 + below(2));
    // With so many nodes, the changes to a pool that reaches all are wide.
    KeptAnswers answers(seed % 3 == 0 ? 130 : 6, request, seed % 2 == 0);
    for (int turn = 0; turn < 60; ++turn) {
      SCOPED_TRACE(testing::Message() << "seed " << seed << ", turn " << turn);
      json list = numbered_devices(3);
      json patch = {{"pool", {{"generation", below(2)}}}};
      std::string place = named("n", 6);
      const int change = below(14);
      if (below(3) == 0) list[0] = shared_device(list[0], 3);
      if (below(3) == 0) {
        patch["sharedCounters"].push_back(counter_set(named("s", 2), {{"x", 2}}));
        for (json& device : list) device["consumesCounters"].push_back(consumption("s0", {{"x", 1 + below(2)}}));
      }
      if (change == 0) list[1]["taints"] = json::parse(R"([{"key": "k", "effect": "NoSchedule"}])");
      if (change == 1) list[1]["future"] = true;
      if (change == 2) list[1]["name"] = "d0";
      if (change == 3) list[1]["attributes"].erase("index");
      if (change == 4 || change == 5) patch["pool"].update({{"name", "p"}, {"resourceSliceCount", 2}});
      if (change == 6) {
        patch.update({{"nodeName", nullptr}, {"perDeviceNodeSelection", true}});
        for (json& device : list) device["nodeName"] = named("n", 6);
      }
      if (change == 8) {
        patch.update({{"nodeName", nullptr}, {"allNodes", true}});
        place = "fabric";
      }
      if (below(2) == 0) answers.cluster.set_object(make_slice(place, list, patch));
      const std::string pool = below(2) == 0 ? named("n", 6) : below(4) == 0 ? "p" : "fabric";
      const json claim =
          allocated_claim(named("c", 5), pool, named("d", 3), below(3) == 0 ? std::optional(below(3)) : std::nullopt);
      answers.cluster.set_object(decoded(claim, decode_claim));
      if (change == 7) {
        const json spec = {{"deviceSelector", {{"pool", named("n", 6)}}},
                           {"taint", {{"key", "k"}, {"effect", "NoSchedule"}}}};
        answers.cluster.set_object(decoded({{"metadata", {{"name", "rule"}}}, {"spec", spec}}, decode_taint_rule));
      }
      expect_fresh_answers(answers.feasibility, answers.cluster, std::span(watched).subspan(below(3)));
      if (HasFailure()) return;
    }
  }
}

TEST(Feasibility, CountersJoinTheNodesOfAPoolAndALostDeviceClosesThem) {
  using enum NodeFit::Kind;
  KeptAnswers answers(2, ask_for("r", 1), true);
  const json pool = {{"name", "p"}, {"resourceSliceCount", 3}};
  const auto publish = [&](const std::string& node, const char* device) {
    const json one = {{"name", device}, {"consumesCounters", json::array({consumption("s", {{"x", 1}})})}};
    answers.cluster.set_object(make_slice(node, json::array({one}), {{"pool", pool}}));
  };
  const auto set_counter = [&](const char* name, int value) {
    answers.cluster.set_object(
        make_slice("elsewhere", json::array(),
                   {{"pool", pool}, {"sharedCounters", json::array({counter_set("s", {{name, value}})})}}));
  };
  publish("n0", "a");
  publish("n1", "b");
  set_counter("x", 1);
  EXPECT_EQ(answers.on("n1"), kFits);
  answers.cluster.set_object(decoded(allocated_claim("first", "p", "a"), decode_claim));
  EXPECT_EQ(answers.on("n1"), kTooFewLeft);
  set_counter("x", 2);
  EXPECT_EQ(answers.on("n1"), kFits);
  publish("n0", "renamed");
  EXPECT_EQ(answers.on("n1"), kTooFewLeft);
  set_counter("y", 2);
  EXPECT_EQ(answers.on("n1"), kInvalidPool);
}

TEST(Feasibility, TakingFromAPoolThatReachesEveryNodeKeepsTheAnswersUntilItRunsOut) {
  KeptAnswers answers(200, ask_for("r", 2), true);
  answers.cluster.set_object(make_slice("fabric", numbered_devices(10), {{"nodeName", nullptr}, {"allNodes", true}}));
  std::vector<std::uint64_t> revisions;
  for (int i = 0; i < 9; ++i) {
    const std::string name = "d" + std::to_string(i);
    EXPECT_EQ(answers.on("n" + std::to_string(i)), NodeFit::Kind::kFits);
    answers.cluster.set_object(decoded(allocated_claim(name, "fabric", name), decode_claim));
    revisions.push_back(answers.feasibility.revision());
  }
  EXPECT_EQ(revisions[7], revisions[0]);
  EXPECT_GT(revisions[8], revisions[7]);
  EXPECT_EQ(answers.on("n3"), NodeFit::Kind::kTooFewLeft);
}

TEST(Feasibility, AClaimForOneUuidAsksAboutFewNodesAndAnswersAsASearchDoes) {
  Cluster cluster{1};
  Inventory& inventory = cluster.index<Inventory>();
  std::vector<std::string> nodes;
  const auto publish = [&](int node, int first_uuid) {
    json list = numbered_devices(2);
    for (int i = 0; i < 2 && node != 7; ++i)
      list[i]["attributes"]["uuid"]["string"] = "u" + std::to_string(first_uuid + i);
    if (node == 8) list[1]["name"] = "d0";
    cluster.set_object(make_slice(nodes.at(node), list));
  };
  for (int i = 0; i < 30; ++i) {
    cluster.set_node(make_node(nodes.emplace_back("n" + std::to_string(i)), 1000));
    cluster.set_object(make_slice(nodes.back(), numbered_devices(1), {{"driver", "nic"}}));
    publish(i, 2 * i);
  }
  const std::vector<std::string> forms = {"U == 'A'", "'A' == U && device.attributes.gpu.index >= 0",
                                          "U in ['A', 'u3']", "U == 'A' || U == 'u50'"};
  for (int i = 0; i < 24; ++i) {
    const std::string selector = absl::StrReplaceAll(
        forms[i % 4], {{"U", "device.attributes['gpu'].uuid"}, {"A", "u" + std::to_string(20 + i)}});
    Feasibility feasibility(Need(
                                {decoded(claim_json("c", {ask_for("r", 1, {selector})}), decode_claim)->spec},
                                [](const std::string&) { return make_class(); }, inventory.catalog()),
                            cluster, {1'000'000, true});
    // The nodes with the UUIDs, the one whose devices have none, and the one with an invalid pool.
    if (i >= 8) {
      EXPECT_LE(feasibility.nodes_to_ask().size(), 5U) << selector;
    }
    expect_fresh_answers(feasibility, cluster, nodes);
    publish(0, 20 + i);
    expect_fresh_answers(feasibility, cluster, nodes);
  }
}

}  // namespace
}  // namespace berth::devices
