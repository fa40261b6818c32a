#include <absl/strings/str_split.h>

#include <algorithm>
#include <array>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "plugins/entries.h"
#include "plugins/volumes/claims.h"

namespace berth {
namespace {

// The beta labels, then their successors in the same order.
constexpr std::array<std::string_view, 4> kTopologyLabels = {"failure-domain.beta.kubernetes.io/zone",
                                                             "failure-domain.beta.kubernetes.io/region", kZoneLabel,
                                                             "topology.kubernetes.io/region"};

class VolumeZone final : public VolumeFilter {
 public:
  explicit VolumeZone(const PluginContext& context) : VolumeFilter(context) { context.args.allow_only({}); }

  [[nodiscard]] EventMask wake_events(const Pod& /*pod*/) const override {
    return kNodeAdded | kNodeLabelsChanged | kStorageChanged;
  }

  PreFilterResult pre_filter(CycleState& state, const Pod& pod) override {
    Places places;
    for (const PodVolume& volume : pod.shape->volumes) {
      if (volume.type != PodVolume::Type::kClaim) continue;
      const auto claim = claim_of(pod, volume);
      if (!claim) return not_found("persistentvolumeclaim", volume.name);
      if (Status status = add_places(*claim, places); !status.ok()) return status;
    }
    if (places.empty()) return Status::skip();
    state.put(std::move(places));
    return Status::success();
  }

  Status filter(const CycleState& state, const Pod& /*pod*/, const NodeInfo& node) override {
    if (std::ranges::none_of(kTopologyLabels, [&](std::string_view key) { return node.labels().contains(key); }))
      return Status::success();
    for (const Place& place : state.get<Places>()) {
      const std::string* value = node.labels().find(kTopologyLabels[place.label]);
      if (value == nullptr) value = node.labels().find(kTopologyLabels[place.label | 2U]);
      if (value == nullptr || std::ranges::count(place.values, *value) == 0) return elsewhere_;
    }
    return Status::success();
  }

 private:
  struct Place {
    std::size_t label = 0;
    std::vector<std::string> values;
  };
  using Places = std::vector<Place>;

  Status add_places(const PersistentVolumeClaim& claim, Places& places) const {
    if (claim.volume_name.empty()) {
      if (claim.storage_class.empty())
        return Status::unresolvable("PersistentVolumeClaim had no pv name and storageClass name");
      const auto storage_class = cluster_.get<StorageClass>("", claim.storage_class);
      if (!storage_class) return not_found("storageclass.storage.k8s.io", claim.storage_class);
      return storage_class->waits_for_first_consumer ? Status::success()
                                                     : Status::unresolvable("PersistentVolume had no name");
    }
    const auto volume = cluster_.get<PersistentVolume>("", claim.volume_name);
    if (!volume) return not_found("persistentvolume", claim.volume_name);
    for (std::size_t label = 0; label < kTopologyLabels.size(); ++label) {
      const std::string* list = volume->labels.find(kTopologyLabels[label]);
      if (list == nullptr) continue;
      std::vector<std::string> values = absl::StrSplit(*list, "__");
      if (std::ranges::count(values, "") == 0) places.push_back({label, std::move(values)});
    }
    return Status::success();
  }

  const Status elsewhere_ = Status::unresolvable("node(s) had no available volume zone");
};

}  // namespace

void add_volume_zone(Registry& registry) { registry.add(default_entry<VolumeZone>("VolumeZone")); }

}  // namespace berth
