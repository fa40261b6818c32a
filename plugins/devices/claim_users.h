#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include <span>
#include <string>
#include <vector>

#include "framework/plugin/handle.h"
#include "plugins/devices/inventory.h"
#include "plugins/devices/pod_claims.h"

namespace berth::devices {

// Knows which placed pods use each claim, and so which devices the loss of some pods would free. All profiles share it.
//
// A claim keeps its devices until the claim controller has seen its last pod go. Only a draft may use them earlier.
class ClaimUsers final : public ClusterIndex {
 public:
  explicit ClaimUsers(Cluster& cluster)
      : cluster_(cluster), inventory_(cluster.index<Inventory>()), classes_(cluster.index<ClassIndex>()) {}

  // Before any other call.
  void connect(const Handle& handle) { handle_ = &handle; }

  // The UIDs of the placed pods that name the claim.
  [[nodiscard]] std::span<const std::string> of(const ResourceClaim& claim) const;
  // Whether no other unbound pod names the claim, so that this one alone would get its devices.
  [[nodiscard]] bool is_own(const ResourceClaim& claim, const Pod& unbound) const;
  // Tells is_own of a pod's new version.
  void pod_changed(const Pod& pod, bool is_unbound);
  // The allocated claims that only these pods, and pods that have gone, use. Each is listed once.
  [[nodiscard]] std::vector<Ptr<ResourceClaim>> freed_by(std::span<const Pod* const> pods) const;
  // For a draft: see Room::suppose_gone.
  void suppose_gone(const Pod& pod, bool is_gone);

  // The claims whose last pod has just left the node, and which the claim controller is about to release.
  [[nodiscard]] std::vector<Ptr<ResourceClaim>> being_released_on(NodeId node) const;
  // The nodes that may have such claims, in order.
  [[nodiscard]] std::vector<NodeId> nodes_just_left() const;

  void pod_added(const Pod& pod, const NodeInfo& node) override;
  void pod_removed(const Pod& pod, const NodeInfo& node) override;
  void pod_replaced(const Pod& before, const Pod& after, const NodeInfo& node) override;
  void object_changed(const Object* before, const Object* after) override;

 private:
  struct Departure {
    Ptr<ResourceClaim> claim;  // Names it.
    NodeId node = kNoNode;
    Time at{};
  };

  [[nodiscard]] bool is_unused_without(const ResourceClaim& claim, std::span<const Pod* const> pods) const;
  [[nodiscard]] bool is_recent(const Departure& departure) const;

  Cluster& cluster_;
  Inventory& inventory_;
  const ClassIndex& classes_;
  const Handle* handle_ = nullptr;
  // All four are by the claim's key.
  absl::flat_hash_map<std::string, absl::flat_hash_set<std::string>> unbound_;  // Not for claims from templates.
  absl::flat_hash_map<std::string, std::vector<std::string>> users_;
  absl::flat_hash_map<std::string, Uses> released_;  // By a draft.
  absl::flat_hash_map<std::string, Departure> departures_;
};

}  // namespace berth::devices
