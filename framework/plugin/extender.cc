#include "framework/plugin/extender.h"

#include <absl/container/flat_hash_map.h>
#include <fmt/core.h>

#include <algorithm>

namespace berth {

std::vector<NamedVictims> names_of(const std::vector<Victims>& choices) {
  std::vector<NamedVictims> named;
  named.reserve(choices.size());
  for (const Victims& choice : choices) {
    named.push_back({choice.node->name(), {}, choice.budget_violations});
    for (const Pod* pod : choice.pods) named.back().pod_uids.push_back(pod->uid);
  }
  return named;
}

absl::StatusOr<std::vector<Victims>> resolve_victims(const Extender& extender, const std::vector<NamedVictims>& answer,
                                                     const std::vector<Victims>& offered) {
  absl::flat_hash_map<std::string, const NodeInfo*> nodes;
  for (const Victims& choice : offered) nodes[choice.node->name()] = choice.node;
  std::vector<Victims> choices;
  for (const NamedVictims& named : answer) {
    const auto node = nodes.find(named.node);
    if (node == nodes.end()) continue;
    choices.push_back({node->second, {}, named.budget_violations});
    for (const std::string& uid : named.pod_uids) {
      const auto pod = std::ranges::find(node->second->pods, uid, &Pod::uid);
      if (pod == node->second->pods.end()) {
        return absl::NotFoundError(fmt::format(
            "extender: {} claims to preempt pod (UID: {:.128}) on node: {}, but the pod is not found on that node",
            extender.config().url_prefix, uid, named.node));
      }
      choices.back().pods.push_back(*pod);
    }
  }
  return choices;
}

// NOLINTBEGIN(performance-unnecessary-value-param): implementations that do not wait keep the reply.
void Extender::start_filter(const Pod& pod, std::span<const Candidate> nodes, Reply<Status> reply) {
  reply(filter(pod, nodes));
}

void Extender::start_prioritize(const Pod& pod, std::span<const Candidate> nodes, Reply<std::int64_t> reply) {
  reply(prioritize(pod, nodes));
}

void Extender::start_preempt(const Pod& pod, const std::vector<Victims>& choices, Reply<NamedVictims> reply) {
  const absl::StatusOr<std::vector<Victims>> accepted = preempt(pod, choices);
  if (!accepted.ok()) return reply(accepted.status());
  reply(names_of(*accepted));
}
// NOLINTEND(performance-unnecessary-value-param)

bool Extender::is_interested(const Pod& pod) const {
  const auto& managed = config().managed_resources;
  return managed.empty() || std::ranges::any_of(managed, [&](const ExtenderConfig::ManagedResource& resource) {
           return std::ranges::count(pod.shape->extended_resources, resource.name) > 0;
         });
}

}  // namespace berth
