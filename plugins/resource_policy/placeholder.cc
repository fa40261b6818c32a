#include "plugins/resource_policy/placeholder.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <array>
#include <vector>

#include "framework/json/json_text.h"
#include "framework/model/cache_key.h"
#include "framework/model/matching.h"

namespace berth {
namespace {

using nlohmann::json;

// Terms multiply when selectors are joined. A placeholder with fewer of them still asks for a node that fits.
constexpr std::size_t kMaxTerms = 32;
constexpr const char* kManagerLabel = "app.kubernetes.io/managed-by";
constexpr const char* kRequiredTerms = "requiredDuringSchedulingIgnoredDuringExecution";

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

// Whether the selectors want different values of one label.
bool are_disjoint(const LabelSelector& a, const LabelSelector& b) {
  return std::ranges::any_of(a.requirements, [&](const Requirement& mine) {
    return mine.op == Operator::kIn && std::ranges::any_of(b.requirements, [&](const Requirement& theirs) {
             const auto is_accepted = [&](const std::string& value) { return theirs.accepts(&value); };
             return theirs.key == mine.key && std::ranges::none_of(mine.values, is_accepted);
           });
  });
}

NodeSelector complement_of(const LabelSelector& selector) {
  constexpr std::array kOpposites = {Operator::kNotIn, Operator::kIn, Operator::kDoesNotExist, Operator::kExists};
  NodeSelector others;
  for (const Requirement& each : selector.requirements) {
    if (const auto op = static_cast<std::size_t>(each.op); op < kOpposites.size())
      others.terms.push_back({{{each.key, kOpposites.at(op), each.values}}});
  }
  return others;
}

bool has_invalid(const std::vector<Requirement>& requirements) {
  return std::ranges::count(requirements, Operator::kInvalid, &Requirement::op) != 0;
}

json requirements_as_json(const std::vector<Requirement>& requirements) {
  constexpr std::array kOperators = {"In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"};
  json expressions = json::array();
  for (const Requirement& each : requirements) {
    expressions.push_back({{"key", each.key}, {"operator", kOperators.at(static_cast<std::size_t>(each.op))}});
    if (!each.values.empty()) expressions.back()["values"] = each.values;
  }
  return {{"matchExpressions", expressions}};
}

// A term with no namespace at all stands for the other placeholders of the same Job.
json pod_term_as_json(const PodAffinityTerm& term) {
  json out = {{"labelSelector", requirements_as_json(term.selector.requirements)}, {"topologyKey", term.topology_key}};
  if (!term.namespaces.empty()) out["namespaces"] = term.namespaces;
  if (!term.namespace_selector.absent) {
    out["namespaceSelector"] = requirements_as_json(term.namespace_selector.requirements);
  } else if (term.namespaces.empty()) {
    out["matchLabelKeys"] = json::array({"batch.kubernetes.io/job-name"});
  }
  return out;
}

json tolerations_as_json(const PodShape& shape) {
  constexpr std::array kEffects = {"", "NoSchedule", "PreferNoSchedule", "NoExecute"};
  constexpr std::array kComparisons = {"Equal", "Gt", "Lt"};
  json tolerations = json::array();
  for (const Toleration& each : shape.tolerations) {
    tolerations.push_back(
        {{"key", each.key},
         {"operator", each.any_value ? "Exists" : kComparisons.at(static_cast<std::size_t>(each.comparison))},
         {"value", each.value},
         {"effect", kEffects.at(static_cast<std::size_t>(each.effect))}});
  }
  return tolerations;
}

json placeholder_container(const PodShape& shape) {
  json container = {
      {"name", "placeholder"},
      {"image", "placeholder.invalid/never-pulled"},
      {"securityContext", {{"allowPrivilegeEscalation", false}, {"capabilities", {{"drop", json::array({"ALL"})}}}}}};
  shape.demand.requests.for_each([&](std::string_view name, std::int64_t amount) {
    if (name == kPods || amount == 0) return;
    // Extended resources and huge pages need a limit that equals the request.
    for (const char* side : {"requests", "limits"})
      container["resources"][side][std::string(name)] = std::to_string(amount) + (name == kCpu ? "m" : "");
  });
  for (const HostPort& port : shape.host_ports) {
    container["ports"].push_back(
        {{"containerPort", port.port}, {"hostPort", port.port}, {"hostIP", port.ip}, {"protocol", port.protocol}});
  }
  return container;
}

}  // namespace

void PlaceholderShapes::narrow_to_volumes(const Pod& pod, NodeSelector& nodes) const {
  for (const Ptr<PersistentVolume>& volume : bound_volumes_of(cluster_, pod)) {
    if (volume->node_affinity) intersect(nodes, *volume->node_affinity);
  }
}

void PlaceholderShapes::narrow_to_spread(const Pod& pod, NodeSelector& nodes) {
  const PodShape& shape = *pod.shape;
  for (const SpreadConstraint& constraint : shape.spread) {
    if (!constraint.hard || constraint.topology_key == kHostnameLabel) continue;
    const auto [entry, is_new] =
        spreads_.try_emplace(CacheKey::of(shape.ns, constraint, shape.node_selector, shape.node_affinity.required));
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

// A node that several units select belongs to the first.
NodeSelector PlaceholderShapes::nodes_of(UnitId unit) const {
  const LabelSelector own = unit != usage_.outside() ? usage_.spec().units[unit].node_selector : LabelSelector();
  NodeSelector nodes{{{own.requirements}}};
  for (const UnitId earlier : usage_.order()) {
    if (earlier == unit) break;
    const LabelSelector& other = usage_.spec().units[earlier].node_selector;
    if (!are_disjoint(own, other) && !are_disjoint(other, own)) intersect(nodes, complement_of(other));
  }
  return nodes;
}

void PlaceholderShapes::copy_pod_affinity(const Pod& pod, PodShape& placeholder) const {
  const auto is_usable = [](const PodAffinityTerm& term) {
    return !term.selector.absent && !has_invalid(term.selector.requirements) &&
           !has_invalid(term.namespace_selector.requirements);
  };
  const auto selects_pod = [&](const PodAffinityTerm& term) {
    return term.selector.matches(pod.labels()) &&
           (!term.namespace_selector.absent || std::ranges::count(term.namespaces, pod.ns()) != 0);
  };
  for (const PodAffinityTerm& term : pod.shape->anti_affinity.required) {
    if (!is_usable(term)) continue;
    placeholder.anti_affinity.required.push_back(term);
    if (selects_pod(term)) placeholder.anti_affinity.required.push_back({.topology_key = term.topology_key});
  }
  // The first of some pods that attract each other may go anywhere.
  const std::vector<PodAffinityTerm>& attracting = pod.shape->affinity.required;
  const auto attracts = [&](const PolicyUsage::Member& member) {
    return member.pod->ns() == pod.ns() && attracting.front().selector.matches(member.pod->labels());
  };
  if (attracting.empty() ||
      (std::ranges::all_of(attracting, selects_pod) && std::ranges::none_of(usage_.members(), attracts)))
    return;
  std::ranges::copy_if(attracting, std::back_inserter(placeholder.affinity.required), is_usable);
}

std::optional<PodShape> PlaceholderShapes::shape_for(const Pod& pod, std::span<const UnitId> units) {
  const PodShape& shape = *pod.shape;
  NodeSelector nodes;
  for (const UnitId unit : units) std::ranges::move(nodes_of(unit).terms, std::back_inserter(nodes.terms));
  require_all(nodes, LabelSelector::equal_to(shape.node_selector).requirements);
  if (shape.node_affinity.required) intersect(nodes, *shape.node_affinity.required);
  narrow_to_volumes(pod, nodes);
  narrow_to_spread(pod, nodes);
  std::erase_if(nodes.terms, [](const NodeSelectorTerm& term) { return has_invalid(term.expressions); });
  if (nodes.terms.empty()) return std::nullopt;
  PodShape placeholder;
  placeholder.labels = {{kManagerLabel, "berth"}};
  placeholder.scheduler_name = kPlaceholderScheduler;
  placeholder.demand = shape.demand;
  placeholder.host_ports = shape.host_ports;
  placeholder.tolerations = shape.tolerations;
  // Here a term without requirements stands for every node.
  if (std::ranges::none_of(nodes.terms, [](const NodeSelectorTerm& term) { return term.expressions.empty(); }))
    placeholder.node_affinity.required = std::move(nodes);
  copy_pod_affinity(pod, placeholder);
  return placeholder;
}

// A new node has DaemonSets' pods, which carry the first label, static pods and other placeholders.
void require_empty_node(PodShape& placeholder) {
  placeholder.anti_affinity.required.push_back(
      {.selector = {{{"pod-template-generation", Operator::kDoesNotExist},
                     {kManagerLabel, Operator::kNotIn, {"berth"}}}},
       .namespace_selector = {{{"kubernetes.io/metadata.name", Operator::kNotIn, {"kube-system"}}}},
       .topology_key = std::string(kHostnameLabel)});
}

std::string placeholder_spec(const PodShape& placeholder) {
  json spec = {{"schedulerName", kPlaceholderScheduler},
               {"restartPolicy", "Never"},
               {"automountServiceAccountToken", false},
               {"enableServiceLinks", false},
               {"terminationGracePeriodSeconds", 0},
               {"securityContext", {{"runAsNonRoot", true}, {"seccompProfile", {{"type", "RuntimeDefault"}}}}},
               {"containers", json::array({placeholder_container(placeholder)})},
               {"tolerations", tolerations_as_json(placeholder)}};
  const NodeSelector nodes = placeholder.node_affinity.required.value_or(NodeSelector());
  for (const NodeSelectorTerm& term : nodes.terms)
    spec["affinity"]["nodeAffinity"][kRequiredTerms]["nodeSelectorTerms"].push_back(
        requirements_as_json(term.expressions));
  for (const PodAffinityTerm& term : placeholder.affinity.required)
    spec["affinity"]["podAffinity"][kRequiredTerms].push_back(pod_term_as_json(term));
  for (const PodAffinityTerm& term : placeholder.anti_affinity.required)
    spec["affinity"]["podAntiAffinity"][kRequiredTerms].push_back(pod_term_as_json(term));
  return json_text(spec);
}

std::string placeholder_job_patch(std::int64_t count, std::int64_t seconds) {
  return json_text({{"spec", {{"parallelism", count}, {"activeDeadlineSeconds", seconds}}}});
}

std::string placeholder_job(const std::string& name, const std::string& pod_spec, const std::string& policy,
                            std::int64_t count, std::int64_t seconds) {
  const json labels = {{kManagerLabel, "berth"}};
  const json annotations = {{"berth.scheduling/placeholder-for", policy}};
  const json pod = {{"metadata", {{"labels", labels}, {"annotations", annotations}}}, {"spec", json::parse(pod_spec)}};
  return json_text({{"apiVersion", "batch/v1"},
                    {"kind", "Job"},
                    {"metadata", {{"name", name}, {"labels", labels}, {"annotations", annotations}}},
                    {"spec",
                     {{"parallelism", count},
                      {"activeDeadlineSeconds", seconds},
                      {"ttlSecondsAfterFinished", 0},
                      {"template", pod}}}});
}

}  // namespace berth
