#pragma once

#include <absl/container/flat_hash_map.h>

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "framework/cluster/cluster.h"
#include "framework/plugin/explain.h"
#include "plugins/topology/domain_counts.h"

// What InterPodAffinity and PodTopologySpread tell `berth explain`.
namespace berth {

// Names the placed pods behind one pod's required affinity and anti-affinity. The plugins keep only counts, so this
// reads every placed pod once. It holds while the cluster does not change.
class AffinityAdvice {
 public:
  AffinityAdvice(const Cluster& cluster, const Pod& pod);

  [[nodiscard]] bool is_about(const Cluster& cluster, const Pod& pod) const {
    return pod.uid == uid_ && cluster.load_version() == load_version_ && cluster.epoch() == epoch_;
  }
  [[nodiscard]] std::vector<Obstacle> obstacles(const Node& node) const;
  void add_remarks(Remarks& remarks) const;

 private:
  // By topology label, the first by name of the pods in that domain.
  using PodByDomain = absl::flat_hash_map<Labels::Entry, std::string>;

  std::string uid_;
  std::uint64_t load_version_;
  std::uint64_t epoch_;
  std::vector<PodAffinityTerm> attractions_;
  bool attracts_itself_ = false;
  PodByDomain attracting_;  // Pods that match all of `attractions_`.
  PodByDomain shunned_;     // Pods that this pod's anti-affinity selects.
  PodByDomain repelling_;   // Pods whose anti-affinity selects this pod.
};

// One DoNotSchedule constraint with the counts that its filter sees.
struct SpreadAdvice {
  const SpreadConstraint& spec;
  const DomainCounts& counts;
  const DomainCounts::Deltas& deltas;
  std::int32_t self = 0;  // 1 if the pod matches the selector.

  [[nodiscard]] std::optional<Obstacle> obstacle(const NodeInfo& node) const;
  // The matching pods by domain, emptiest first.
  [[nodiscard]] std::string summary(const Cluster& cluster) const;
  [[nodiscard]] bool lacks_domains() const {
    return counts.domain_count() < static_cast<std::size_t>(spec.min_domains);
  }
};

}  // namespace berth
