#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "plugins/resource_policy/policy_usage.h"

// A placeholder is a pod that asks an autoscaler for the node that a waiting pod needs, and is itself never bound.
namespace berth {

// The reason of a pending pod that autoscalers are to ignore, since it needs no node or a placeholder speaks for it.
inline constexpr const char* kWaitingForCapacity = "WaitingForCapacity";
inline constexpr std::string_view kCapacityNamespaceFlag = "--capacity-namespace";

// Cluster Autoscaler adds no node for such a pod, unless it is told otherwise. A placeholder would override that.
inline bool is_expendable(const Pod& pod) { return pod.priority() < -10; }

// Describes the placeholders of one policy's waiting pods. It is good until the cluster changes.
class PlaceholderShapes {
 public:
  PlaceholderShapes(const Cluster& cluster, const PolicyUsage& usage) : cluster_(cluster), usage_(usage) {}

  // The placeholder for a pod that wants a node in one of `units`. Nothing if no new node could help.
  //
  // Only what chooses a node is taken from the pod: requests, host ports, tolerations, required pod affinity, and node
  // affinity, narrowed to the units and to the domains that its volumes and its spread call for. Each call counts
  // towards the spread of the next.
  std::optional<PodShape> shape_for(const Pod& pod, std::span<const UnitId> units);

 private:
  [[nodiscard]] NodeSelector nodes_of(UnitId unit) const;
  void narrow_to_volumes(const Pod& pod, NodeSelector& nodes) const;
  void narrow_to_spread(const Pod& pod, NodeSelector& nodes);
  void copy_pod_affinity(const Pod& pod, PodShape& placeholder) const;

  const Cluster& cluster_;
  const PolicyUsage& usage_;
  std::map<std::string, std::map<std::string, std::int64_t>> spreads_;  // Pods, by constraint and domain.
};

// Keeps a placeholder off every node that runs a workload. It then stands for any lack that an empty node would cure.
void require_empty_node(PodShape& placeholder);

// The placeholder's pod spec, as JSON text.
std::string placeholder_spec(const PodShape& placeholder);
// The Job, as JSON text, that keeps `count` placeholders for at most `seconds`.
std::string placeholder_job(const std::string& name, const std::string& pod_spec, const std::string& policy,
                            std::int64_t count, std::int64_t seconds);
// The patch that gives such a Job another count and deadline.
std::string placeholder_job_patch(std::int64_t count, std::int64_t seconds);

}  // namespace berth
