#include "plugins/resource_policy/placeholder.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <array>
#include <vector>

#include "framework/model/cache_key.h"
#include "framework/model/matching.h"
#include "plugins/volumes/storage.h"

namespace berth {
namespace {

using nlohmann::json;

// Terms multiply when selectors are joined. A placeholder with fewer of them still asks for a node that fits.
constexpr std::size_t kMaxTerms = 32;

// Leaves the nodes that also match `other`.
void intersect(NodeSelector& nodes, const NodeSelector& other) {
  std::vector<NodeSelectorTerm> terms;
  for (const NodeSelectorTerm& mine : nodes.terms) {
    for (const NodeSelectorTerm& theirs : other.terms) {
      // A term that names nodes is of no use, since a new node has a new name. An empty one matches nothing.
      if (!theirs.fields.empty() || theirs.expressions.empty() || terms.size() == kMaxTerms) continue;
      std::vector<Requirement>& joined = terms.emplace_back(mine).expressions;
      joined.insert(joined.end(), theirs.expressions.begin(), theirs.expressions.end());
    }
  }
  nodes.terms = std::move(terms);
}

void require_all(NodeSelector& nodes, const std::vector<Requirement>& requirements) {
  if (!requirements.empty()) intersect(nodes, {{{requirements}}});
}

json node_terms_as_json(const NodeSelector& nodes) {
  constexpr std::array kOperators = {"In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"};
  json terms = json::array();
  for (const NodeSelectorTerm& term : nodes.terms) {
    if (std::ranges::count(term.expressions, Operator::kInvalid, &Requirement::op) != 0) continue;
    json expressions = json::array();
    for (const Requirement& each : term.expressions) {
      expressions.push_back({{"key", each.key}, {"operator", kOperators.at(static_cast<std::size_t>(each.op))}});
      if (!each.values.empty()) expressions.back()["values"] = each.values;
    }
    terms.push_back({{"matchExpressions", expressions}});
  }
  return terms;
}

json tolerations_as_json(const PodShape& shape) {
  constexpr std::array kEffects = {"", "NoSchedule", "PreferNoSchedule", "NoExecute"};
  json tolerations = json::array();
  for (const Toleration& each : shape.tolerations) {
    tolerations.push_back({{"key", each.key},
                           {"operator", each.any_value ? "Exists" : "Equal"},
                           {"value", each.value},
                           {"effect", kEffects.at(static_cast<std::size_t>(each.effect))}});
  }
  return tolerations;
}

json placeholder_container(const Pod& pod) {
  json container = {
      {"name", "placeholder"},
      {"image", "placeholder.invalid/never-pulled"},
      {"securityContext", {{"allowPrivilegeEscalation", false}, {"capabilities", {{"drop", json::array({"ALL"})}}}}}};
  pod.requests().for_each([&](std::string_view name, std::int64_t amount) {
    if (name == kPods || amount == 0) return;
    // Extended resources and huge pages need a limit that equals the request.
    for (const char* side : {"requests", "limits"})
      container["resources"][side][std::string(name)] = std::to_string(amount) + (name == kCpu ? "m" : "");
  });
  for (const HostPort& port : pod.shape->host_ports) {
    container["ports"].push_back(
        {{"containerPort", port.port}, {"hostPort", port.port}, {"hostIP", port.ip}, {"protocol", port.protocol}});
  }
  return container;
}

bool needs_a_node_of_its_own(const Pod& pod) {
  return std::ranges::any_of(pod.shape->anti_affinity.required, [&](const PodAffinityTerm& term) {
    return term.topology_key == kHostnameLabel && term.selector.matches(pod.labels());
  });
}

std::string json_text_of(const json& value) { return value.dump(-1, ' ', false, json::error_handler_t::replace); }

}  // namespace

void PlaceholderSpecs::narrow_to_volumes(const Pod& pod, NodeSelector& nodes) const {
  for (const PodVolume& mounted : pod.shape->volumes) {
    if (mounted.type == PodVolume::Type::kInline) continue;
    const std::string name = mounted.type == PodVolume::Type::kClaim ? mounted.name : pod.name + '-' + mounted.name;
    const auto claim = cluster_.get<PersistentVolumeClaim>(pod.ns(), name);
    const auto volume = claim ? cluster_.get<PersistentVolume>("", claim->volume_name) : nullptr;
    if (volume && volume->node_affinity) intersect(nodes, *volume->node_affinity);
  }
}

void PlaceholderSpecs::narrow_to_spread(const Pod& pod, NodeSelector& nodes) {
  const PodShape& shape = *pod.shape;
  for (const SpreadConstraint& constraint : shape.spread) {
    if (!constraint.hard || constraint.topology_key == kHostnameLabel) continue;
    const auto [entry, is_new] =
        spreads_.try_emplace(CacheKey::of(constraint, shape.node_selector, shape.node_affinity.required));
    std::map<std::string, std::int64_t>& pods = entry->second;
    if (is_new) {
      cluster_.for_each_node([&](const NodeInfo& node) {
        const std::string* domain = node.labels().find(constraint.topology_key);
        if (domain == nullptr || (constraint.honor_node_affinity &&
                                  !selects_node(shape.node_selector, shape.node_affinity.required, *node.node)))
          return;
        pods[*domain] += std::ranges::count_if(node.pods, [&](const Pod* other) {
          return !other->terminating && other->ns() == shape.ns && constraint.selector.matches(other->labels());
        });
      });
    }
    if (pods.empty()) continue;
    auto& [emptiest, count] = *std::ranges::min_element(pods, {}, [](const auto& each) { return each.second; });
    ++count;
    require_all(nodes, {{constraint.topology_key, Operator::kIn, {emptiest}}});
  }
}

std::optional<std::string> PlaceholderSpecs::spec_for(const Pod& pod, UnitId unit) {
  const PodShape& shape = *pod.shape;
  NodeSelector nodes{{{usage_.spec().units[unit].node_selector.requirements}}};
  require_all(nodes, LabelSelector::equal_to(shape.node_selector).requirements);
  if (shape.node_affinity.required) intersect(nodes, *shape.node_affinity.required);
  narrow_to_volumes(pod, nodes);
  narrow_to_spread(pod, nodes);
  const json terms = node_terms_as_json(nodes);
  if (terms.empty()) return std::nullopt;
  json spec = {{"schedulerName", kPlaceholderScheduler},
               {"restartPolicy", "Never"},
               {"automountServiceAccountToken", false},
               {"enableServiceLinks", false},
               {"terminationGracePeriodSeconds", 0},
               {"securityContext", {{"runAsNonRoot", true}, {"seccompProfile", {{"type", "RuntimeDefault"}}}}},
               {"containers", json::array({placeholder_container(pod)})},
               {"tolerations", tolerations_as_json(shape)}};
  constexpr const char* kRequiredTerms = "requiredDuringSchedulingIgnoredDuringExecution";
  if (!nodes.terms.front().expressions.empty())
    spec["affinity"]["nodeAffinity"][kRequiredTerms]["nodeSelectorTerms"] = terms;
  if (needs_a_node_of_its_own(pod)) {
    spec["affinity"]["podAntiAffinity"][kRequiredTerms].push_back(
        {{"labelSelector", json::object()},
         {"matchLabelKeys", json::array({"batch.kubernetes.io/job-name"})},
         {"topologyKey", kHostnameLabel}});
  }
  return json_text_of(spec);
}

std::string placeholder_job(const std::string& name, const std::string& pod_spec, const std::string& policy,
                            std::int64_t count, std::int64_t seconds) {
  const json labels = {{"app.kubernetes.io/managed-by", "berth"}};
  const json annotations = {{"berth.scheduling/placeholder-for", policy}};
  const json pod = {{"metadata", {{"labels", labels}, {"annotations", annotations}}}, {"spec", json::parse(pod_spec)}};
  return json_text_of({{"apiVersion", "batch/v1"},
                       {"kind", "Job"},
                       {"metadata", {{"name", name}, {"labels", labels}, {"annotations", annotations}}},
                       {"spec",
                        {{"parallelism", count},
                         {"activeDeadlineSeconds", seconds},
                         {"ttlSecondsAfterFinished", 0},
                         {"template", pod}}}});
}

}  // namespace berth
