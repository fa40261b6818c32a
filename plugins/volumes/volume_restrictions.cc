#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "framework/model/cache_key.h"
#include "plugins/entries.h"
#include "plugins/volumes/claims.h"
#include "plugins/volumes/node_volumes.h"

namespace berth {
namespace {

bool disks_clash(const DiskSource& a, const DiskSource& b) {
  using enum DiskSource::Type;
  if (a.type != b.type || a.id != b.id) return false;
  if (a.type == kAwsEbs) return true;
  if (a.read_only && b.read_only) return false;
  if (a.type == kRbd) return a.pool == b.pool && std::ranges::find_first_of(a.monitors, b.monitors) != a.monitors.end();
  return a.type == kGcePd || a.type == kIscsi;
}

bool has_clashing_disk(const std::vector<PodVolume>& volumes, const NodeInfo& node) {
  for (const PodVolume& volume : volumes) {
    if (is_claim(volume)) continue;
    const auto clashes = [&](const PodVolume& used) { return disks_clash(volume.disk, used.disk); };
    for (const Pod* other : node.pods) {
      if (std::ranges::any_of(other->shape->volumes, clashes)) return true;
    }
  }
  return false;
}

// Whether some other use of the same disk could clash with this one.
bool may_clash(const PodVolume& volume) {
  if (is_claim(volume)) return false;
  DiskSource writable = volume.disk;
  writable.read_only = false;
  return disks_clash(volume.disk, writable);
}

class VolumeRestrictions final : public VolumeFilter {
 public:
  explicit VolumeRestrictions(const PluginContext& context)
      : VolumeFilter(context), index_(cluster_.index<NodeVolumes>()) {
    context.args.allow_only({});
  }

  [[nodiscard]] EventMask wake_events(const Pod& /*pod*/) const override {
    return kPodRemoved | kNodeAdded | kStorageChanged;
  }
  [[nodiscard]] bool may_help(const Pod& pod, const ClusterEvent& event) const override {
    if (event.is(kPodRemoved)) return !event.old_value<Pod>()->shape->volumes.empty();
    return !event.is(kStorageChanged) || is_about_own_volume(pod, event);
  }

  PreFilterResult pre_filter(CycleState& state, const Pod& pod) override {
    Exclusive exclusive;
    if (Status status = find_exclusive_claims(pod, exclusive); !status.ok()) return status;
    if (exclusive.users == 0 && std::ranges::none_of(pod.shape->volumes, may_clash)) return Status::skip();
    state.put(std::move(exclusive));
    return Status::success();
  }

  void add_pod(CycleState& state, const Pod& pod, const Pod& other, const NodeInfo& /*node*/) override {
    adjust(state, pod, other, 1);
  }
  void remove_pod(CycleState& state, const Pod& pod, const Pod& other, const NodeInfo& /*node*/) override {
    adjust(state, pod, other, -1);
  }

  [[nodiscard]] EvictionEffect effect_of_evictions(const CycleState& /*state*/, const Pod& /*pod*/) const override {
    return EvictionEffect::kMayHelp;
  }

  Status filter(const CycleState& state, const Pod& pod, const NodeInfo& node) override {
    if (has_clashing_disk(pod.shape->volumes, node)) return disk_taken_;
    return state.get<Exclusive>().users > 0 ? claim_taken_ : Status::success();
  }

 private:
  // The pod's ReadWriteOncePod claims.
  struct Exclusive {
    std::vector<std::string> claims;
    int users = 0;
  };

  Status find_exclusive_claims(const Pod& pod, Exclusive& exclusive) const {
    for (const PodVolume& volume : pod.shape->volumes) {
      if (volume.type != PodVolume::Type::kClaim) continue;
      const auto claim = claim_of(pod, volume);
      if (!claim) return not_found("persistentvolumeclaim", volume.name);
      if (!claim->unreadable.empty()) return check_readable("persistentvolumeclaim", claim.get());
      if ((claim->access_modes & kReadWriteOncePod) == 0 || std::ranges::count(exclusive.claims, volume.name) != 0)
        continue;
      exclusive.claims.push_back(volume.name);
      exclusive.users += index_.users_of(*claim);
    }
    return Status::success();
  }

  void plan_volumes(const Pod& pod, Planner& planner) override {
    Exclusive exclusive;
    if (!find_exclusive_claims(pod, exclusive).ok()) return planner.give_up();
    std::vector<PodVolume> disks;
    for (const PodVolume& volume : pod.shape->volumes) {
      if (may_clash(volume)) disks.push_back({volume.type, "", volume.disk});
    }
    const bool claim_is_taken = exclusive.users > 0;
    if (disks.empty() && !claim_is_taken) return;
    planner.reject_by(CacheKey::of(disks, claim_is_taken), [&] {
      const auto value = [disks, claim_is_taken](const NodeInfo& node) {
        return has_clashing_disk(disks, node) ? 1 : claim_is_taken ? 2 : 0;
      };
      return Column{value, &cluster_.change_journal()};
    });
  }

  static void adjust(CycleState& state, const Pod& pod, const Pod& other, int users) {
    auto& exclusive = state.get<Exclusive>();
    for (const PodVolume& volume : other.shape->volumes) {
      if (is_claim(volume) && other.ns() == pod.ns() &&
          std::ranges::count(exclusive.claims, claim_name(other, volume)) != 0)
        exclusive.users += users;
    }
  }

  const NodeVolumes& index_;
  const Status disk_taken_ = Status::unschedulable("node(s) had no available disk");
  const Status claim_taken_ = Status::unschedulable(
      "node(s) unavailable due to PersistentVolumeClaim with ReadWriteOncePod access mode already in-use by another "
      "pod");
};

}  // namespace

void add_volume_restrictions(Registry& registry) {
  registry.add(default_entry<VolumeRestrictions>("VolumeRestrictions"));
}

}  // namespace berth
