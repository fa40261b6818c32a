#pragma once

#include <absl/container/flat_hash_map.h>

#include <cstdint>
#include <set>
#include <vector>

#include "framework/profile/diagnosis.h"
#include "framework/support/recent_cache.h"

namespace berth {

// Judges the nodes that scans leave out. In a burst of preemptions thousands have nominees, and nearly all refuse the
// next pod as they refused the last. So a refusal that rests on the node alone is kept until the node changes.
class SingleVerdicts {
 public:
  explicit SingleVerdicts(const Cluster& cluster) : cluster_(cluster) {}

  // In the order of `nodes`.
  std::vector<Diagnosis::Entry> judge(const Profile& profile, const CycleState& state, const Pod& pod,
                                      const std::set<NodeId>& nodes);

 private:
  struct Refusal {
    std::uint64_t version = 0;
    std::uint64_t load_version = 0;
    Verdict verdict;
  };
  struct OfShape {
    ShapePtr shape;  // Keeps the key's address from being reused.
    const Profile* profile = nullptr;
    PluginMask skipped_filters = 0;
    std::uint64_t epoch = 0;  // Only where a plugin's objects decide which nominees count.
    absl::flat_hash_map<NodeId, Refusal> refusals;
  };

  const Cluster& cluster_;
  RecentCache<const PodShape*, OfShape> by_shape_{32};
};

}  // namespace berth
