#include <absl/container/flat_hash_map.h>

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "plugins/entries.h"
#include "plugins/volumes/claims.h"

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

// How many placed pods use each claim.
class ClaimUsers final : public ClusterIndex {
 public:
  explicit ClaimUsers(const Cluster& /*cluster*/) {}

  void pod_added(const Pod& pod, const NodeInfo& /*node*/) override { tally(pod, 1); }
  void pod_removed(const Pod& pod, const NodeInfo& /*node*/) override { tally(pod, -1); }
  [[nodiscard]] int of(const std::string& key) const { return users_.contains(key) ? users_.at(key) : 0; }

 private:
  void tally(const Pod& pod, int users) {
    for (const PodVolume& volume : pod.shape->volumes) {
      if (volume.type != PodVolume::Type::kClaim) continue;
      const std::string key = pod.ns() + '/' + volume.name;
      const int left = users_[key] += users;
      if (left == 0) users_.erase(key);
    }
  }

  absl::flat_hash_map<std::string, int> users_;
};

class VolumeRestrictions final : public VolumeFilter {
 public:
  explicit VolumeRestrictions(const PluginContext& context)
      : VolumeFilter(context), users_(cluster_.index<ClaimUsers>()) {
    context.args.allow_only({});
  }

  [[nodiscard]] EventMask wake_events(const Pod& /*pod*/) const override {
    return kPodRemoved | kNodeAdded | kStorageChanged;
  }
  [[nodiscard]] bool may_help(const Pod& /*pod*/, const ClusterEvent& event) const override {
    return !event.is(kPodRemoved) || !event.old_value<Pod>()->shape->volumes.empty();
  }

  PreFilterResult pre_filter(CycleState& state, const Pod& pod) override {
    Exclusive exclusive;
    bool has_disks = false;
    for (const PodVolume& volume : pod.shape->volumes) {
      has_disks |= disks_clash(volume.disk, writable(volume.disk));
      if (volume.type != PodVolume::Type::kClaim) continue;
      const auto claim = claim_of(pod, volume);
      if (!claim) return not_found("persistentvolumeclaim", volume.name);
      if ((claim->access_modes & kReadWriteOncePod) == 0 || std::ranges::count(exclusive.claims, volume.name) != 0)
        continue;
      exclusive.claims.push_back(volume.name);
      exclusive.users += users_.of(claim->key());
    }
    if (!has_disks && exclusive.users == 0) return Status::skip();
    state.put(std::move(exclusive));
    return Status::success();
  }

  void add_pod(CycleState& state, const Pod& pod, const Pod& other, const NodeInfo& /*node*/) override {
    adjust(state, pod, other, 1);
  }
  void remove_pod(CycleState& state, const Pod& pod, const Pod& other, const NodeInfo& /*node*/) override {
    adjust(state, pod, other, -1);
  }

  Status filter(const CycleState& state, const Pod& pod, const NodeInfo& node) override {
    for (const PodVolume& volume : pod.shape->volumes) {
      if (is_claim(volume)) continue;
      const auto clashes = [&](const PodVolume& used) { return disks_clash(volume.disk, used.disk); };
      for (const Pod* other : node.pods) {
        if (std::ranges::any_of(other->shape->volumes, clashes)) return disk_taken_;
      }
    }
    return state.get<Exclusive>().users > 0 ? claim_taken_ : Status::success();
  }

 private:
  // The pod's ReadWriteOncePod claims.
  struct Exclusive {
    std::vector<std::string> claims;
    int users = 0;
  };

  static DiskSource writable(DiskSource disk) {
    disk.read_only = false;
    return disk;
  }

  static void adjust(CycleState& state, const Pod& pod, const Pod& other, int users) {
    auto& exclusive = state.get<Exclusive>();
    for (const PodVolume& volume : other.shape->volumes) {
      if (volume.type == PodVolume::Type::kClaim && other.ns() == pod.ns() &&
          std::ranges::count(exclusive.claims, volume.name) != 0)
        exclusive.users += users;
    }
  }

  const ClaimUsers& users_;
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
