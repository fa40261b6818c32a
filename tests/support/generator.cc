#include "tests/support/generator.h"

#include <chrono>
#include <utility>
#include <vector>

#include "tests/support/objects.h"

namespace berth {
namespace {

constexpr const char* kGpu = "example.com/gpu";

}  // namespace

NodePtr Generator::node(const std::string& name) {
  return edited(
      make_node(name, pick({2000, 4000, 4000, 7910}), {{"pool", pick({"od", "spot", "spot", "other"})}}),
      [&](Node& node) {
        if (chance(90)) node.labels.set(kZoneLabel, pick({"a", "b", "c"}));
        if (chance(70)) node.labels.set("rack", std::to_string(below(25)));
        if (chance(3)) node.labels.erase(kHostnameLabel);
        if (chance(30)) node.allocatable.set(kGpu, 1 + below(4));
        if (chance(3)) node.allocatable.memory_bytes = std::int64_t{1} << 50U;
        if (chance(3)) node.allocatable.memory_bytes = 0;
        if (chance(10)) node.allocatable.pods = 2;
        if (chance(20))
          node.taints.push_back({"spot", "", pick({TaintEffect::kNoSchedule, TaintEffect::kPreferNoSchedule})});
        if (chance(30)) node.images.push_back({"big:1", std::int64_t{900} << 20U});
        node.unschedulable = chance(4);
      });
}

PodAffinityTerm Generator::term(std::int32_t weight) {
  PodAffinityTerm made = term_for(app(), topology_key());
  made.weight = weight;
  if (chance(15)) made.selector.requirements.front().op = Operator::kNotIn;
  return made;
}

void Generator::add_node_rules(PodShape& shape) {
  const auto in_zone = [&] { return NodeSelectorTerm{{{std::string(kZoneLabel), Operator::kIn, {pick({"a", "b"})}}}}; };
  if (chance(15)) shape.node_selector.set("pool", pick({"od", "spot"}));
  if (chance(10)) shape.node_affinity.required = NodeSelector{{in_zone()}};
  if (chance(3))
    shape.node_affinity.required =
        NodeSelector{{{{}, {{"metadata.name", Operator::kIn, {"n" + std::to_string(below(10))}}}}}};
  if (chance(20)) shape.node_affinity.preferred.push_back({1 + below(100), in_zone()});
  if (chance(30)) shape.tolerations.push_back({"spot", "", true});
  if (chance(10)) shape.host_ports.push_back({.port = 80});
  if (chance(30)) shape.images.emplace_back("big:1");
}

void Generator::add_pod_rules(PodShape& shape) {
  for (int i = 0; i < 2; ++i) {
    if (chance(20))
      shape.spread.push_back({std::string(topology_key()), term(0).selector, 1 + below(2), pick({1, 1, 4}), chance(50),
                              chance(70), chance(30)});
    if (chance(10)) (chance(50) ? shape.affinity : shape.anti_affinity).preferred.push_back(term(1 + below(100)));
  }
  if (chance(8)) shape.affinity.required.push_back(term(0));
  if (chance(12)) shape.anti_affinity.required.push_back(chance(80) ? term_for(app(), kHostnameLabel) : term(0));
}

PodShape Generator::shape() {
  PodShape made = make_shape(pick({0, 100, 250, 700, 1500}), app(), pick({0, 0, 0, 10, 100}));
  made.labels.set("revision", pick({"1", "2"}));
  made.demand.requests.memory_bytes = made.demand.padded_when_placed.memory_bytes =
      made.demand.padded_when_incoming.memory_bytes = std::int64_t{below(5000)} << 20U;
  if (chance(10)) made.demand.requests.set(kGpu, 1);
  add_node_rules(made);
  add_pod_rules(made);
  return made;
}

PodShape Generator::shape_with_many_terms() {
  PodShape made = make_shape(100, app());
  for (int count = pick({6, 20}); count > 0; --count) {
    PodAffinityTerm added = term(1 + below(100));
    if (chance(30)) {
      added.namespaces.clear();
      added.namespace_selector = LabelSelector::equal_to({{"team", "shop"}});
    }
    PodAffinity& side = chance(50) ? made.affinity : made.anti_affinity;
    (chance(10) && added.topology_key != kZoneLabel ? side.required : side.preferred).push_back(std::move(added));
  }
  return made;
}

Ptr<ResourcePolicy> Generator::policy() {
  std::vector<PolicyUnit> units = {make_unit("od", below(3), below(12)), make_unit("spot", below(3))};
  if (chance(30)) units[below(2)].fallback_after = std::chrono::milliseconds(pick({300, 2000, 10'000}));
  if (chance(40)) units.back().max_resources = {{"cpu", below(9000)}};
  if (chance(30))
    units.push_back({"zone-a", LabelSelector::equal_to({{std::string(kZoneLabel), "a"}}), below(3), below(20)});
  const auto made = make_policy(std::move(units), [&](PolicySpec& spec) {
    spec.required = chance(50);
    spec.ignore_terminating_pods = chance(50);
    spec.ignore_previous_pods = chance(30);
    spec.force_max_num = chance(15);
    if (chance(50)) spec.match_label_keys = {"revision"};
  });
  return edited(made, [](ResourcePolicy& policy) { policy.created = Time(std::chrono::seconds(1)); });
}

}  // namespace berth
