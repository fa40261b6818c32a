#include <algorithm>
#include <cstdint>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "framework/model/cache_key.h"
#include "framework/plugin/attachments.h"
#include "plugins/entries.h"
#include "plugins/volumes/claims.h"
#include "plugins/volumes/node_volumes.h"

namespace berth {
namespace {

// A pod's volumes of one CSI driver.
struct DriverNeed {
  std::string driver;
  std::vector<CsiVolume> volumes;
  std::vector<CsiVolume> mounted;  // Those of them that a placed pod mounts already.
  Status if_missing;               // Success, unless the driver wants no pods on nodes that lack it.
};

using DriverNeeds = std::vector<DriverNeed>;

// Why a node cannot take the volumes. kDriverMissing + i stands for the driver of the i-th need.
enum LimitProblem : std::int32_t { kWithinLimits, kOverLimit, kLimitsUnreadable, kDriverMissing };

// `exceeds(need, driver)` says whether the need would take the driver past its limit on the node.
template <class Exceeds>
std::int32_t limit_problem(const DriverNeeds& needs, const NodeVolumes::OnNode& node, Exceeds&& exceeds) {
  if (node.is_unreadable) return kLimitsUnreadable;
  std::int32_t problem = kWithinLimits;
  for (std::size_t i = 0; i < needs.size(); ++i) {
    const NodeVolumes::Driver* driver = node.find_driver(needs[i].driver);
    const bool is_installed = driver != nullptr && driver->is_installed;
    if (!is_installed && !needs[i].if_missing.ok()) return kDriverMissing + static_cast<std::int32_t>(i);
    if (is_installed && driver->volume_limit && exceeds(needs[i], *driver)) problem = kOverLimit;
  }
  return problem;
}

// For a node as it is in the cluster.
std::int32_t limit_problem(const DriverNeeds& needs, const NodeVolumes::OnNode& node) {
  return limit_problem(needs, node, [&](const DriverNeed& need, const NodeVolumes::Driver& driver) {
    const auto is_mounted_here = [&](const CsiVolume& volume) {
      const auto use = node.volumes.find(volume);
      return use != node.volumes.end() && use->second.pods > 0;
    };
    const std::int64_t more = std::ssize(need.volumes) - std::ranges::count_if(need.mounted, is_mounted_here);
    return more > 0 && driver.volumes + more > driver.volume_limit;
  });
}

void tell_node_actors_of_attachments(Cluster& cluster) {
  AttachmentSource& source = cluster.index<AttachmentSource>();
  source.attachments_of = [&cluster](const Pod& pod) {
    std::set<CsiVolume> volumes;
    collect_csi_volumes(cluster, pod, volumes);
    std::vector<Attachment> attachments;
    attachments.reserve(volumes.size());
    for (const auto& [driver, handle] : volumes) attachments.push_back({driver, handle});
    return attachments;
  };
  source.limit_of = [&index = cluster.index<NodeVolumes>()](const NodeInfo& node, const std::string& name) {
    const NodeVolumes::Driver* driver = index.on(node.id).find_driver(name);
    return driver != nullptr ? std::optional<std::int64_t>(driver->volume_limit) : std::nullopt;
  };
}

class NodeVolumeLimits final : public VolumeFilter {
 public:
  explicit NodeVolumeLimits(const PluginContext& context)
      : VolumeFilter(context),
        index_(cluster_.index<NodeVolumes>()),
        // An API server drops the field unless it has the feature, so the field alone is reason enough to honour it.
        heeds_missing_drivers_(context.handle.release().has_feature("VolumeLimitScaling", 0)) {
    context.args.allow_only({});
    tell_node_actors_of_attachments(cluster_);
  }

  [[nodiscard]] EventMask wake_events(const Pod& /*pod*/) const override {
    return kPodRemoved | kNodeAdded | kStorageChanged;
  }
  [[nodiscard]] bool may_help(const Pod& pod, const ClusterEvent& event) const override {
    if (event.is(kPodRemoved)) return !event.old_value<Pod>()->shape->volumes.empty();
    if (event.new_value<PersistentVolumeClaim>() != nullptr || event.new_value<PersistentVolume>() != nullptr)
      return is_about_own_volume(pod, event);
    return event.new_value<VolumeAttachment>() == nullptr && event.new_value<CsiStorageCapacity>() == nullptr;
  }

  PreFilterResult pre_filter(CycleState& state, const Pod& pod) override {
    if (pod.shape->volumes.empty()) return Status::skip();
    DriverNeeds needs = needs_of(pod);
    if (needs.empty()) return Status::skip();
    state.put(std::make_shared<const DriverNeeds>(std::move(needs)));
    return Status::success();
  }

  [[nodiscard]] EvictionEffect effect_of_evictions(const CycleState& /*state*/, const Pod& /*pod*/) const override {
    return EvictionEffect::kMayHelp;
  }

  Status filter(const CycleState& state, const Pod& /*pod*/, const NodeInfo& node) override {
    const DriverNeeds& needs = *state.get<std::shared_ptr<const DriverNeeds>>();
    const std::int32_t problem = limit_problem(
        needs, index_.on(node.id),
        [&](const DriverNeed& need, const NodeVolumes::Driver& driver) { return exceeds(need, driver, node); });
    if (problem >= kDriverMissing) return needs[problem - kDriverMissing].if_missing;
    return problem == kOverLimit ? full_ : problem == kLimitsUnreadable ? unreadable_ : Status::success();
  }

 private:
  // Volumes that no pod mounts yet are new to every node, so the key has only their number.
  void plan_volumes(const Pod& pod, Planner& planner) override {
    DriverNeeds needs = needs_of(pod);
    if (needs.empty()) return;
    planner.check_on_node(NodeCheck::kAttachLimits);
    std::string key;
    for (const DriverNeed& need : needs)
      key += CacheKey::of(need.driver, need.volumes.size(), need.mounted, need.if_missing.ok());
    planner.reject_by(std::move(key), [&] {
      const auto value = [this, needs = std::move(needs)](const NodeInfo& node) {
        return limit_problem(needs, index_.on(node.id));
      };
      return Column{value, &cluster_.change_journal()};
    });
  }

  [[nodiscard]] DriverNeeds needs_of(const Pod& pod) const {
    std::set<CsiVolume> volumes;
    collect_csi_volumes(cluster_, pod, volumes);
    DriverNeeds needs;
    for (const CsiVolume& volume : volumes) {
      if (needs.empty() || needs.back().driver != volume.first)
        needs.push_back({.driver = volume.first, .if_missing = verdict_without(volume.first)});
      needs.back().volumes.push_back(volume);
      if (index_.is_mounted_anywhere(volume)) needs.back().mounted.push_back(volume);
    }
    return needs;
  }

  [[nodiscard]] Status verdict_without(const std::string& driver_name) const {
    const auto driver = heeds_missing_drivers_ ? cluster_.get<CsiDriver>("", driver_name) : nullptr;
    if (!driver || !driver->must_be_installed) return Status::success();
    return Status::unschedulable(driver_name + " CSI driver is not installed on the node");
  }

  // `node` may be a copy with other pods than the index knows of, so this counts from the pods.
  [[nodiscard]] bool exceeds(const DriverNeed& need, const NodeVolumes::Driver& driver, const NodeInfo& node) const {
    std::int64_t at_most = driver.volumes + std::ssize(need.volumes);
    if (&node != &cluster_.node(node.id)) {
      for (const Pod* other : node.pods) at_most += std::ssize(other->shape->volumes);
    }
    if (at_most <= driver.volume_limit) return false;
    std::set<CsiVolume> used;
    for (const Pod* other : node.pods) collect_csi_volumes(cluster_, *other, used);
    const auto more = std::ranges::count_if(need.volumes, [&](const CsiVolume& each) { return !used.contains(each); });
    for (const auto& [volume, use] : index_.on(node.id).volumes) {
      if (use.attachments > 0) used.insert(volume);
    }
    return more > 0 && std::ranges::count(used, need.driver, &CsiVolume::first) + more > driver.volume_limit;
  }

  const NodeVolumes& index_;
  bool heeds_missing_drivers_;
  const Status full_ = Status::unschedulable("node(s) exceed max volume count");
  const Status unreadable_ = Status::unresolvable("node(s) had a CSINode that Berth cannot read");
};

}  // namespace

void add_node_volume_limits(Registry& registry) { registry.add(default_entry<NodeVolumeLimits>("NodeVolumeLimits")); }

}  // namespace berth
