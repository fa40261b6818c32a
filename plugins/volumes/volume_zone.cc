#include <absl/strings/str_split.h>

#include <algorithm>
#include <array>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "framework/model/cache_key.h"
#include "plugins/advice.h"
#include "plugins/entries.h"
#include "plugins/volumes/claims.h"
#include "plugins/volumes/reach.h"

namespace berth {
namespace {

// The beta labels, then their successors in the same order.
constexpr std::array<std::string_view, 4> kTopologyLabels = {kBetaZoneLabel, kBetaRegionLabel, kZoneLabel,
                                                             kRegionLabel};

// For each topology label of the pod's volumes, its place in kTopologyLabels and the values that it allows.
using Places = std::vector<std::pair<std::size_t, std::vector<std::string>>>;

// A node without any topology label is taken to be in every zone.
bool is_in_places(const Places& places, const NodeInfo& node) {
  if (std::ranges::none_of(kTopologyLabels, [&](std::string_view key) { return node.labels().contains(key); }))
    return true;
  return std::ranges::all_of(places, [&](const Places::value_type& place) {
    const std::string* value = node.labels().find(kTopologyLabels[place.first]);
    if (value == nullptr) value = node.labels().find(kTopologyLabels[place.first | 2U]);
    return value != nullptr && std::ranges::count(place.second, *value) != 0;
  });
}

class VolumeZone final : public VolumeFilter, public ExplainPlugin {
 public:
  explicit VolumeZone(const PluginContext& context) : VolumeFilter(context) { context.args.allow_only({}); }

  [[nodiscard]] EventMask wake_events(const Pod& /*pod*/) const override {
    return kNodeAdded | kNodeLabelsChanged | kStorageChanged;
  }
  [[nodiscard]] bool may_help(const Pod& pod, const ClusterEvent& event) const override {
    return !event.is(kStorageChanged) || event.new_value<StorageClass>() != nullptr || is_about_own_volume(pod, event);
  }

  PreFilterResult pre_filter(CycleState& state, const Pod& pod) override {
    Places places;
    if (Status status = find_places(pod, places); !status.ok()) return status;
    if (places.empty()) return Status::skip();
    state.put(std::move(places));
    return Status::success();
  }

  [[nodiscard]] EvictionEffect effect_of_evictions(const CycleState& /*state*/, const Pod& /*pod*/) const override {
    return EvictionEffect::kNone;
  }

  Status filter(const CycleState& state, const Pod& /*pod*/, const NodeInfo& node) override {
    return is_in_places(state.get<Places>(), node) ? Status::success() : elsewhere_;
  }

  std::vector<Obstacle> obstacles(const CycleState& /*state*/, const Pod& pod, const NodeInfo& node) override {
    std::vector<Obstacle> found;
    for (const PodVolume& volume : pod.shape->volumes) {
      const auto claim = volume.type == PodVolume::Type::kClaim ? claim_of(pod, volume) : nullptr;
      Places places;
      if (!claim || !add_places(*claim, places).ok()) continue;
      for (const Places::value_type& place : places) {
        if (is_in_places({place}, node)) continue;
        const Requirement needed{std::string(kTopologyLabels[place.first]), Operator::kIn, place.second};
        found.push_back(
            {mismatch_text(needed, *node.node, "volume " + claim->volume_name + " of claim " + claim->key())});
      }
    }
    return found;
  }

 private:
  void plan_volumes(const Pod& pod, Planner& planner) override {
    Places places;
    if (!find_places(pod, places).ok()) return planner.give_up();
    if (places.empty()) return;
    planner.reject_by(CacheKey::of(places), [&] {
      return Column{[places](const NodeInfo& node) { return is_in_places(places, node) ? 0 : 1; }};
    });
  }

  Status find_places(const Pod& pod, Places& places) const {
    for (const PodVolume& volume : pod.shape->volumes) {
      if (volume.type != PodVolume::Type::kClaim) continue;
      const auto claim = claim_of(pod, volume);
      if (!claim) return not_found("persistentvolumeclaim", volume.name);
      if (Status status = add_places(*claim, places); !status.ok()) return status;
    }
    return Status::success();
  }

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
      if (std::ranges::count(values, "") == 0) places.emplace_back(label, std::move(values));
    }
    return Status::success();
  }

  const Status elsewhere_ = Status::unresolvable("node(s) had no available volume zone");
};

}  // namespace

void add_volume_zone(Registry& registry) { registry.add(default_entry<VolumeZone>("VolumeZone")); }

}  // namespace berth
