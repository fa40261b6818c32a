#pragma once

#include <algorithm>
#include <string>
#include <string_view>

#include "framework/plugin/planner.h"
#include "framework/plugin/registry.h"
#include "plugins/volumes/storage.h"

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
// Refuses an object that could not be decoded. A null object passes.
inline Status check_readable(std::string_view kind, const Meta* object) {
  if (object == nullptr || object->unreadable.empty()) return Status::success();
  return Status::unresolvable("Berth cannot read " + std::string(kind) + " \"" + object->name +
                              "\": " + object->unreadable);
}

// A filter that concerns only pods with claims or disks. Each such pod is planned by what its volumes need, so pods
// with different claims of one class, size and topology share their columns.
class VolumeFilter : public PreFilterPlugin, public FilterPlugin {
 public:
  explicit VolumeFilter(const PluginContext& context) : cluster_(context.handle.cluster()) {}

  void plan_filter(const Pod& pod, Planner& planner) final {
    if (pod.shape->volumes.empty()) return planner.depends_on({});
    planner.plan_each_pod();
    planner.tells_reasons();
    plan_volumes(pod, planner);
  }

 protected:
  // Also called for pods that PreFilter will refuse.
  virtual void plan_volumes(const Pod& pod, Planner& planner) = 0;

  [[nodiscard]] Ptr<PersistentVolumeClaim> claim_of(const Pod& pod, const PodVolume& volume) const {
    return cluster_.get<PersistentVolumeClaim>(pod.ns(), claim_name(pod, volume));
  }

  // Whether the event is about one of the pod's claims, or about a volume that is tied to one of them.
  [[nodiscard]] bool is_about_own_volume(const Pod& pod, const ClusterEvent& event) const {
    const auto* claim = event.new_value<PersistentVolumeClaim>();
    const auto* volume = event.new_value<PersistentVolume>();
    return std::ranges::any_of(pod.shape->volumes, [&](const PodVolume& each) {
      if (!is_claim(each)) return false;
      if (claim != nullptr) return claim->ns == pod.ns() && claim->name == claim_name(pod, each);
      if (volume == nullptr) return false;
      if (volume->claim) return volume->claim->ns == pod.ns() && volume->claim->name == claim_name(pod, each);
      const Ptr<PersistentVolumeClaim> own = claim_of(pod, each);
      return own && own->volume_name == volume->name;
    });
  }

  Cluster& cluster_;
};

}  // namespace berth
