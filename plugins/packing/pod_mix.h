#pragma once

#include <absl/container/flat_hash_map.h>

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "framework/cluster/cluster.h"
#include "plugins/devices/pod_claims.h"

// For short, "GPU" stands here for any device, and for one of any extended resource.
namespace berth::packing {

// A number of like GPUs, shares or partitions that a pod asks for.
struct Want {
  std::string resource;  // An extended resource, or deviceclass.resource.kubernetes.io/CLASS for a claim.
  std::vector<std::string> selectors;
  devices::Amounts capacity;
  std::int64_t count = 1;

  // Equal for wants that differ only in their count.
  [[nodiscard]] std::string key() const;
};

// Of a request with alternatives, the first counts. One for all devices, or for admin access, does not.
std::vector<Want> wants_of(const devices::ClassIndex& classes, const Pod& pod, bool with_allocated);

// Counts the cluster's pods that want GPUs, bound and pending, by what they ask for. Get it with Cluster::index.
class PodMix final : public ClusterIndex {
 public:
  struct Entry {
    Want want;
    ShapePtr shape;     // Of one of the pods. They agree in cpu, memory and the nodes that they may use.
    std::string rules;  // Equal for pods that may use the same nodes.
    std::int64_t pods = 0;
  };
  using Entries = std::map<std::string, Entry>;

  explicit PodMix(Cluster& cluster) : classes_(cluster.index<devices::ClassIndex>()) {}

  void pod_changed(const Pod& pod, bool deleted);

  [[nodiscard]] const Entries& entries() const { return entries_; }
  [[nodiscard]] std::size_t pods() const { return by_pod_.size(); }
  // How many pods have come or gone.
  [[nodiscard]] std::size_t changes() const { return changes_; }
  // The most that any pod has wanted of something.
  [[nodiscard]] std::int64_t largest_count() const { return largest_count_; }

 private:
  const devices::ClassIndex& classes_;
  Entries entries_;
  absl::flat_hash_map<std::string, std::vector<Entries::iterator>> by_pod_;  // By UID.
  std::size_t changes_ = 0;
  std::int64_t largest_count_ = 0;
};

}  // namespace berth::packing
