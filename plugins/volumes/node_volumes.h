#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/container/inlined_vector.h>
#include <absl/container/node_hash_map.h>

#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "framework/cluster/cluster.h"
#include "framework/plugin/attachments.h"
#include "plugins/volumes/storage.h"

namespace berth {

// A volume as attach limits count it: its CSI driver and its handle. The driver is empty if it does not count.
using CsiVolume = std::pair<std::string, std::string>;

// Adds the pod's volumes that count. A claim without a volume counts as a new one of its class's driver.
void collect_csi_volumes(const Cluster& cluster, const Pod& pod, std::set<CsiVolume>& volumes);

// For each node, its CSINode and the CSI volumes that its pods mount or that are still attached to it. Every change is
// made as a change to the node, so a column over this index must follow the cluster's change journal.
class NodeVolumes final : public ClusterIndex {
 public:
  struct Use {
    std::int32_t pods = 0;
    std::int32_t attachments = 0;
  };
  // A driver that the node's CSINode lists, or that has volumes on the node.
  struct Driver {
    std::string name;
    std::int32_t volumes = 0;
    bool is_installed = false;
    std::optional<std::int32_t> volume_limit;
  };
  struct OnNode {
    // These two repeat parts of csi_node, so that a pass over all nodes reads one block of memory for each.
    absl::InlinedVector<Driver, 1> drivers;
    bool is_unreadable = false;
    Ptr<CsiNode> csi_node;  // May be null.
    absl::flat_hash_map<CsiVolume, Use> volumes;

    [[nodiscard]] const Driver* find_driver(const std::string& name) const;
  };

  explicit NodeVolumes(Cluster& cluster) : cluster_(cluster), attachment_source_(cluster.index<AttachmentSource>()) {}

  void node_changed(const NodeInfo& info, const Node* before) override;
  void pod_added(const Pod& pod, const NodeInfo& node) override { count_pod(pod, node, 1); }
  void pod_removed(const Pod& pod, const NodeInfo& node) override { count_pod(pod, node, -1); }
  void object_changed(const Object* before, const Object* after) override;

  [[nodiscard]] const OnNode& on(NodeId node) const {
    return node < by_id_.size() && by_id_[node] != nullptr ? *by_id_[node] : nothing_;
  }
  [[nodiscard]] bool is_mounted_anywhere(const CsiVolume& volume) const { return mounts_.contains(volume); }
  // How many placed pods mount the claim.
  [[nodiscard]] std::int32_t users_of(const PersistentVolumeClaim& claim) const;

 private:
  using ClaimName = std::pair<std::string, std::string>;  // With its namespace first.
  // A claim that placed pods mount. It need not exist.
  struct UsedClaim {
    CsiVolume counted_as;
    std::string volume_name;
    absl::flat_hash_map<NodeId, std::int32_t> pods;
  };
  struct CountedAttachment {
    Ptr<VolumeAttachment> attachment;
    CsiVolume counted_as;
  };

  void count_pod(const Pod& pod, const NodeInfo& node, std::int32_t pods);
  void count_claim(const ClaimName& name, const NodeInfo& node, std::int32_t pods);
  void count(const std::string& node_name, const CsiVolume& volume, Use change);
  void set_volume_name(const ClaimName& name, UsedClaim& used, const std::string& volume_name);
  void recount_claim(const ClaimName& name);
  void tell_node_actor(const ClaimName& claim, const NodeInfo& node) const;
  void recount_volume(const std::string& name);
  void recount_attachment(CountedAttachment& counted, bool exists);
  void replace_attachment(const VolumeAttachment* before, const Ptr<VolumeAttachment>* after);
  template <class Edit>
  void change_node(const std::string& name, Edit&& edit);
  template <class Edit>
  void edit_entry(const std::string& node_name, Edit&& edit);
  void set_entry(NodeId node, const OnNode* entry);

  Cluster& cluster_;
  const AttachmentSource& attachment_source_;
  const OnNode nothing_{};
  absl::node_hash_map<std::string, OnNode> by_name_;  // Also for nodes that are not known yet.
  std::vector<const OnNode*> by_id_;
  absl::flat_hash_map<CsiVolume, std::int32_t> mounts_;  // By how many placed pods.
  absl::flat_hash_map<ClaimName, UsedClaim> claims_;
  // These two go by the name of the PersistentVolume.
  absl::flat_hash_map<std::string, std::vector<ClaimName>> claims_by_volume_;
  absl::flat_hash_map<std::string, std::vector<CountedAttachment>> attachments_by_volume_;
};

}  // namespace berth
