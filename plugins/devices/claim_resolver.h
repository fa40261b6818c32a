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
  [[nodiscard]] bool wants_devices(const Pod& pod) const {
    return pod.shape->has_resource_claims || classes_.serves(*pod.shape);
  }
  // Fills in `devices`, or says why the pod cannot be tried.
  Status resolve(const Pod& pod, PodDevices& devices);
  // Frees the devices of the removed pods, and keeps devices for the added ones, as `subject` would find them.
  void suppose(const PodMoves& moves, const PodDevices& subject, Inventory::Supposition& supposition);

 private:
  [[nodiscard]] Status check_claim(const ResourceClaim& claim) const;
  [[nodiscard]] Status check_classes(const ClaimSpec& spec) const;
  Status find_feasibility(PodDevices& devices);

  const Handle& handle_;
  Cluster& cluster_;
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
