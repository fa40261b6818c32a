#include <absl/container/flat_hash_map.h>

#include <algorithm>
#include <array>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "plugins/entries.h"
#include "plugins/volumes/claims.h"

namespace berth {
namespace {

// Driver and handle.
using CsiVolume = std::pair<std::string, std::string>;

class Attachments final : public ClusterIndex {
 public:
  explicit Attachments(const Cluster& /*cluster*/) {}

  void object_changed(const Object* before, const Object* after) override {
    if (const auto* old = find_ptr<VolumeAttachment>(before)) {
      auto& attached = by_node_[(*old)->node_name];
      std::erase(attached, *old);
      if (attached.empty()) by_node_.erase((*old)->node_name);
    }
    if (const auto* added = find_ptr<VolumeAttachment>(after)) by_node_[(*added)->node_name].push_back(*added);
  }

  [[nodiscard]] std::span<const Ptr<VolumeAttachment>> on(const std::string& node) const {
    const auto found = by_node_.find(node);
    return found != by_node_.end() ? std::span(found->second) : std::span<const Ptr<VolumeAttachment>>();
  }

 private:
  absl::flat_hash_map<std::string, std::vector<Ptr<VolumeAttachment>>> by_node_;
};

std::string driver_for(const std::string& provisioner) {
  using enum DiskSource::Type;
  constexpr std::array<std::pair<std::string_view, DiskSource::Type>, 5> kInTree = {
      {{"kubernetes.io/gce-pd", kGcePd},
       {"kubernetes.io/aws-ebs", kAwsEbs},
       {"kubernetes.io/azure-disk", kAzureDisk},
       {"kubernetes.io/cinder", kCinder},
       {"kubernetes.io/portworx-volume", kPortworx}}};
  for (const auto& [name, type] : kInTree) {
    if (name == provisioner) return std::string(successor_driver(type));
  }
  return provisioner;
}

CsiVolume as_csi(const DiskSource& disk) {
  return {disk.type == DiskSource::Type::kCsi ? disk.driver : std::string(successor_driver(disk.type)), disk.id};
}

class NodeVolumeLimits final : public VolumeFilter {
 public:
  explicit NodeVolumeLimits(const PluginContext& context)
      : VolumeFilter(context), attachments_(cluster_.index<Attachments>()) {
    context.args.allow_only({});
  }

  [[nodiscard]] EventMask wake_events(const Pod& /*pod*/) const override {
    return kPodRemoved | kNodeAdded | kStorageChanged;
  }
  [[nodiscard]] bool may_help(const Pod& /*pod*/, const ClusterEvent& event) const override {
    return !event.is(kPodRemoved) || !event.old_value<Pod>()->shape->volumes.empty();
  }

  PreFilterResult pre_filter(CycleState& state, const Pod& pod) override {
    if (pod.shape->volumes.empty()) return Status::skip();
    collect(pod, state.put(Wanted{}).volumes);
    return Status::success();
  }

  Status filter(const CycleState& state, const Pod& /*pod*/, const NodeInfo& node) override {
    const std::set<CsiVolume>& wanted = state.get<Wanted>().volumes;
    const Ptr<CsiNode> limits = wanted.empty() ? nullptr : cluster_.get<CsiNode>("", node.name());
    if (!limits) return Status::success();
    std::set<CsiVolume> used;
    for (const Pod* other : node.pods) collect(*other, used);
    std::vector<CsiVolume> added;
    std::ranges::set_difference(wanted, used, std::back_inserter(added));
    for (const Ptr<VolumeAttachment>& attachment : attachments_.on(node.name())) {
      const auto volume = cluster_.get<PersistentVolume>("", attachment->volume_name);
      if (volume && volume->disk.type == DiskSource::Type::kCsi) used.emplace(attachment->attacher, volume->disk.id);
    }
    for (const auto& [driver, limit] : limits->drivers) {
      const auto more = std::ranges::count(added, driver, &CsiVolume::first);
      if (limit && more > 0 && std::ranges::count(used, driver, &CsiVolume::first) + more > *limit) return full_;
    }
    return Status::success();
  }

 private:
  struct Wanted {
    std::set<CsiVolume> volumes;
  };

  void collect(const Pod& pod, std::set<CsiVolume>& volumes) const {
    for (const PodVolume& volume : pod.shape->volumes) {
      CsiVolume csi = is_claim(volume) ? behind(claim_of(pod, volume)) : as_csi(volume.disk);
      if (!csi.first.empty()) volumes.insert(std::move(csi));
    }
  }

  // A claim without a volume counts as one of its class's driver.
  [[nodiscard]] CsiVolume behind(const Ptr<PersistentVolumeClaim>& claim) const {
    if (!claim) return {};
    if (const auto volume = cluster_.get<PersistentVolume>("", claim->volume_name)) return as_csi(volume->disk);
    const auto storage_class = cluster_.get<StorageClass>("", claim->storage_class);
    return storage_class ? CsiVolume(driver_for(storage_class->provisioner), "claim " + claim->key()) : CsiVolume();
  }

  const Attachments& attachments_;
  const Status full_ = Status::unschedulable("node(s) exceed max volume count");
};

}  // namespace

void add_node_volume_limits(Registry& registry) { registry.add(default_entry<NodeVolumeLimits>("NodeVolumeLimits")); }

}  // namespace berth
