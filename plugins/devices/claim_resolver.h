#pragma once

#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "framework/config/settings.h"
#include "framework/plugin/handle.h"
#include "framework/support/recent_cache.h"
#include "framework/support/weak_table.h"
#include "plugins/devices/claim_users.h"
#include "plugins/devices/claim_writer.h"
#include "plugins/devices/pod_devices.h"

namespace berth::devices {

// The pods that a what-if has taken off nodes and put on them. Nominees are among the latter.
struct PodMoves {
  std::vector<const Pod*> removed;
  std::vector<std::pair<const Pod*, NodeId>> added;

  [[nodiscard]] bool empty() const { return removed.empty() && added.empty(); }
};

// Finds a pod's claims and what they need. Pods that need the same share one Feasibility. There is one for each
// profile.
class ClaimResolver {
 public:
  // `args` are the plugin's.
  ClaimResolver(Handle& handle, const Settings& args);

  [[nodiscard]] Duration binding_timeout() const { return binding_timeout_; }
  [[nodiscard]] bool skips_faulty_pools() const { return options_.skips_faulty_pools; }
  [[nodiscard]] bool wants_devices(const Pod& pod) const {
    return pod.shape->has_resource_claims || classes_.serves(*pod.shape);
  }
  // Whether the pod must leave devices for the nominee.
  [[nodiscard]] bool competes(const Pod& nominee, const Pod& pod) const {
    return nominee.priority() >= pod.priority() && nominee.uid != pod.uid && wants_devices(nominee);
  }
  // Fills in `devices`, or says why the pod cannot be tried.
  Status resolve(const Pod& pod, PodDevices& devices);
  // The core tells a filter only of its own node's nominees. This fills in what the others keep from the pod.
  void add_distant_nominees(const Pod& pod, PodDevices& devices);
  // Whether the subject fits the node after the moves.
  NodeFit fit_on(const NodeInfo& node, const PodMoves& moves, const PodDevices& subject);
  // Frees the devices of the removed pods, and keeps devices for the added ones, as `subject` would find them.
  void suppose(const PodMoves& moves, const PodDevices& subject, Inventory::Supposition& supposition);

 private:
  [[nodiscard]] Status check_claim(const ResourceClaim& claim) const;
  [[nodiscard]] Status check_classes(const ClaimSpec& spec) const;
  Status find_feasibility(PodDevices& devices);
  Uses keep_for(const Pod& pod, NodeId node, std::vector<Ptr<ResourceClaim>>& served);

  const Handle& handle_;
  Cluster& cluster_;
  Inventory& inventory_;
  const ClassIndex& classes_;
  const ClaimUsers& users_;
  const ClaimWriter& writer_;
  Feasibility::Options options_;
  Duration binding_timeout_;
  std::string need_key_;  // Kept for its memory.
  WeakTable<Feasibility> needs_;
  RecentCache<std::string, std::shared_ptr<Feasibility>> recent_needs_{128};
};

}  // namespace berth::devices
