#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/container/inlined_vector.h>

#include <map>
#include <set>
#include <string>
#include <vector>

#include "framework/cluster/room.h"
#include "framework/plugin/handle.h"
#include "plugins/devices/claim_users.h"
#include "plugins/devices/inventory.h"
#include "plugins/devices/pod_claims.h"

namespace berth::devices {

// Tells the core how many devices nodes have and pods take. Those of a class count as the resource
// deviceclass.resource.kubernetes.io/CLASS, and as the extended resource that the class serves. A pod's partition or
// share counts as one device. All profiles share it.
class DeviceRoom final : public ClusterIndex, private RoomSource {
 public:
  explicit DeviceRoom(Cluster& cluster);

  void serve_profile(std::string name) { profiles_.insert(std::move(name)); }

  // How many requests for one device like `like` the nodes could meet, if the smallest partitions are taken first.
  [[nodiscard]] std::int64_t usable(const DeviceClass& of_class, const Option& like, std::span<const NodeId> nodes,
                                    bool skips_faulty_pools);

  void object_changed(const Object* before, const Object* after) override;

 private:
  // Which devices are of one class.
  struct Members {
    std::vector<std::shared_ptr<Selector>> selectors;
    absl::flat_hash_map<std::uint64_t, DeviceSet> by_layout;
    bool has_wide_parts = false;
  };

  [[nodiscard]] bool counts(std::string_view resource) const override;
  [[nodiscard]] std::vector<std::string> resources() const override;
  [[nodiscard]] bool serves(std::string_view profile, std::string_view resource) const override;
  Stock stock(std::span<const NodeInfo* const> nodes, std::string_view resource, const IsGone& is_gone) override;
  [[nodiscard]] std::uint64_t stock_revision(std::string_view resource) const override;
  void add_needs(const Pod& pod, const NodeInfo* node, Bound bound, Resources& needs) override;
  void suppose_gone(const Pod& pod, bool is_gone) override { users_.suppose_gone(pod, is_gone); }
  [[nodiscard]] bool is_being_freed(const NodeInfo& node) const override;

  DeviceSet members_in(const DeviceClass& of_class, const Part& part);
  std::map<std::string_view, std::int64_t> most_by_class(const ResourceClaim& claim, const NodeInfo* node);
  void add_devices(std::string_view class_name, std::int64_t count, std::string_view except, Resources& needs) const;

  Cluster& cluster_;
  Room& room_;
  Inventory& inventory_;
  ClassIndex& classes_;
  ClaimUsers& users_;
  std::set<std::string, std::less<>> profiles_;
  absl::flat_hash_map<std::string, Members> members_;  // By the name of the class.
  std::uint64_t revision_base_ = 0;                    // Keeps stock_revision from falling when a class changes.
};

}  // namespace berth::devices
