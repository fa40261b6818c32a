#pragma once

#include <algorithm>
#include <string>
#include <string_view>

#include "framework/plugin/planner.h"
#include "framework/plugin/registry.h"

namespace berth {

// `volume` is a claim or an ephemeral volume.
inline std::string claim_name(const Pod& pod, const PodVolume& volume) {
  return volume.type == PodVolume::Type::kEphemeral ? pod.name + "-" + volume.name : volume.name;
}

inline bool is_claim(const PodVolume& volume) { return volume.type != PodVolume::Type::kInline; }
inline bool has_claims(const Pod& pod) { return std::ranges::any_of(pod.shape->volumes, is_claim); }
inline bool is_bound(const PersistentVolumeClaim& claim) {
  return !claim.volume_name.empty() && claim.annotations.contains(kBindCompletedAnnotation);
}
inline Status not_found(std::string_view kind, const std::string& name) {
  return Status::unresolvable(std::string(kind) + " \"" + name + "\" not found");
}

// A filter that concerns only pods with claims or disks. Their nodes are judged singly.
class VolumeFilter : public PreFilterPlugin, public FilterPlugin {
 public:
  explicit VolumeFilter(const PluginContext& context) : cluster_(context.handle.cluster()) {}

  void plan_filter(const Pod& pod, Planner& planner) override {
    if (!pod.shape->volumes.empty()) planner.give_up();
  }

 protected:
  [[nodiscard]] Ptr<PersistentVolumeClaim> claim_of(const Pod& pod, const PodVolume& volume) const {
    return cluster_.get<PersistentVolumeClaim>(pod.ns(), claim_name(pod, volume));
  }

  Cluster& cluster_;
};

// The CSI driver that has taken over an in-tree kind of disk, or nothing.
inline std::string_view successor_driver(DiskSource::Type type) {
  using enum DiskSource::Type;
  switch (type) {
    case kGcePd:
      return "pd.csi.storage.gke.io";
    case kAwsEbs:
      return "ebs.csi.aws.com";
    case kAzureDisk:
      return "disk.csi.azure.com";
    case kCinder:
      return "cinder.csi.openstack.org";
    case kPortworx:
      return "pxd.portworx.com";
    default:
      return {};
  }
}

}  // namespace berth
