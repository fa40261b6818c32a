#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "plugins/resource_policy/policy_usage.h"

// A placeholder is a pod that asks an autoscaler for the node that a waiting pod needs, and is itself never bound.
namespace berth {

// The reason of a pending pod that autoscalers are to ignore, since a placeholder speaks for it.
inline constexpr const char* kWaitingForCapacity = "WaitingForCapacity";
inline constexpr std::string_view kCapacityNamespaceFlag = "--capacity-namespace";
// No scheduler has this name.
inline constexpr std::string_view kPlaceholderScheduler = "berth-placeholder";

// Describes the placeholders of one policy's waiting pods. It is good until the cluster changes.
class PlaceholderSpecs {
 public:
  PlaceholderSpecs(const Cluster& cluster, const PolicyUsage& usage) : cluster_(cluster), usage_(usage) {}

  // The pod spec, as JSON text, of the placeholder for a pod that waits for `unit`. Nothing if no new node could help.
  //
  // Only what chooses a node is taken from the pod: requests, host ports, tolerations and node affinity, narrowed to
  // the unit and to the domains that its volumes and its spread call for. Each call counts towards the spread of the
  // next.
  std::optional<std::string> spec_for(const Pod& pod, UnitId unit);

 private:
  void narrow_to_volumes(const Pod& pod, NodeSelector& nodes) const;
  void narrow_to_spread(const Pod& pod, NodeSelector& nodes);

  const Cluster& cluster_;
  const PolicyUsage& usage_;
  std::map<std::string, std::map<std::string, std::int64_t>> spreads_;  // Pods, by constraint and domain.
};

// The Job, as JSON text, that keeps `count` placeholders for at most `seconds`.
std::string placeholder_job(const std::string& name, const std::string& pod_spec, const std::string& policy,
                            std::int64_t count, std::int64_t seconds);

}  // namespace berth
