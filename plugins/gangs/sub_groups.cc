#include "plugins/gangs/sub_groups.h"

#include <absl/strings/numbers.h>

#include <algorithm>
#include <array>
#include <map>
#include <optional>
#include <tuple>

namespace berth::gangs {
namespace {

constexpr std::array<std::string_view, 3> kRankLabels = {
    "batch.kubernetes.io/job-completion-index", "apps.kubernetes.io/pod-index", "training.kubeflow.org/replica-index"};

// A policy, what its members have in common, and a number among those.
using SubGroupKey = std::tuple<const SubGroupPolicy*, std::string, std::size_t>;

// What the pods that are numbered together have in common, and the pod's number.
std::optional<std::pair<std::string, std::size_t>> rank_of(const Pod& pod) {
  const std::string series = pod.name.substr(0, pod.name.rfind('-'));
  std::size_t rank = 0;
  for (const std::string_view label : kRankLabels) {
    const std::string* value = pod.labels().find(label);
    if (value == nullptr || !absl::SimpleAtoi(*value, &rank)) continue;
    // An indexed Job's pod has a random suffix after its number.
    return std::pair(pod.shape->controller.kind == "Job" ? pod.shape->controller.name : series, rank);
  }
  const bool is_generated = pod.shape->controller.kind == "Job" || pod.shape->controller.kind == "ReplicaSet";
  if (is_generated || series == pod.name || !absl::SimpleAtoi(pod.name.substr(series.size() + 1), &rank))
    return std::nullopt;
  return std::pair(series, rank);
}

class SubGroupKeys {
 public:
  explicit SubGroupKeys(const PodGroup::Spec& spec) : spec_(spec) {}

  // Pods that have no rank are numbered in the order in which they are asked about.
  std::optional<SubGroupKey> of(const Pod& pod) {
    for (const SubGroupPolicy& policy : spec_.sub_groups) {
      if (policy.is_by_rank) {
        const std::string& owner = pod.shape->controller.name;
        const auto rank = rank_of(pod);
        return SubGroupKey{&policy, rank ? rank->first : ' ' + owner,
                           (rank ? rank->second : unranked_[owner]++) / policy.size};
      }
      const auto has = [&](const std::string& key) { return pod.labels().contains(key); };
      if (!policy.selector.matches(pod.labels()) || !std::ranges::all_of(policy.label_keys, has)) continue;
      std::string values;
      for (const std::string& key : policy.label_keys) values.append(*pod.labels().find(key)).push_back(',');
      return SubGroupKey{&policy, std::move(values), 0};
    }
    return std::nullopt;
  }

 private:
  const PodGroup::Spec& spec_;
  std::map<std::string, std::size_t> unranked_;
};

// Unranked mates are numbered domain by domain, the fullest first, so that a replacement joins those that lack one.
std::vector<const Cluster::Placement*> fullest_first(const Cluster& cluster, const SubGroupPolicy& policy,
                                                     std::span<const Cluster::Placement* const> mates) {
  std::map<std::string, std::vector<const Cluster::Placement*>> by_domain;
  for (const Cluster::Placement* mate : mates) {
    const NodeInfo& node = cluster.node(mate->node);
    const std::string* value = node.node && policy.is_by_rank ? node.labels().find(policy.topology.back()) : nullptr;
    by_domain[value != nullptr ? *value : ""].push_back(mate);
  }
  std::vector<const Cluster::Placement*> whole;
  std::vector<const Cluster::Placement*> rest;
  for (const auto& [value, in_domain] : by_domain) {
    const auto end_of_whole = in_domain.end() - std::ptrdiff_t(in_domain.size() % policy.size);
    whole.insert(whole.end(), in_domain.begin(), end_of_whole);
    rest.insert(rest.end(), end_of_whole, in_domain.end());
  }
  whole.insert(whole.end(), rest.begin(), rest.end());
  return whole;
}

}  // namespace

void divide_into_sub_groups(GangDemand& demand, const Cluster& cluster, const Gang& gang,
                            std::span<const Cluster::Placement* const> mates) {
  const PodGroup::Spec& spec = gang.group->spec;
  if (spec.sub_groups.empty()) return void(demand.loose = demand.whole.members);
  SubGroupKeys keys(spec);
  std::map<SubGroupKey, GangDemand::Part> parts;
  for (const Cluster::Placement* mate : fullest_first(cluster, spec.sub_groups.front(), mates)) {
    if (const auto key = keys.of(*mate->pod)) parts[*key].mates_nodes.push_back(mate->node);
  }
  for (const std::size_t member : demand.whole.members) {
    const auto key = keys.of(*demand.members[member]);
    (key ? parts[*key].members : demand.loose).push_back(member);
  }
  std::size_t ready = demand.loose.size();
  for (auto& [key, part] : parts) {
    const SubGroupPolicy& policy = *std::get<0>(key);
    // Ranks need not come out even, and a launcher has a series of its own.
    const bool is_complete = policy.is_by_rank || !part.mates_nodes.empty() || part.members.size() >= policy.size;
    if (part.members.empty() || !is_complete) continue;
    part.locality = &policy;
    ready += part.members.size();
    demand.sub_groups.push_back(std::move(part));
  }
  std::ranges::sort(demand.sub_groups, {}, [](const GangDemand::Part& part) { return part.members.front(); });
  if (ready < demand.needed) demand.obstacle = gang.title + " waits until its sub-groups have all their pods";
}

}  // namespace berth::gangs
