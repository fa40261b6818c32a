#include "plugins/volumes/node_volumes.h"

#include <algorithm>
#include <array>
#include <span>

#include "plugins/volumes/claims.h"
#include "plugins/volumes/migration.h"

namespace berth {
namespace {

CsiVolume as_csi(const DiskSource& disk) {
  if (disk.type == DiskSource::Type::kCsi) return {disk.driver, disk.id};
  const Migration* migration = migration_of(disk.type);
  return migration != nullptr ? CsiVolume(migration->driver, disk.id) : CsiVolume();
}

CsiVolume volume_behind(const Cluster& cluster, const PersistentVolumeClaim* claim) {
  if (claim == nullptr) return {};
  if (const auto volume = cluster.get<PersistentVolume>("", claim->volume_name)) return as_csi(volume->disk);
  const auto storage_class = cluster.get<StorageClass>("", claim->storage_class);
  return storage_class ? CsiVolume(driver_of(*storage_class), "claim " + claim->key()) : CsiVolume();
}

// The version after a change, or before a deletion. Null for another kind.
template <class T>
const T* changed_object(const Object* before, const Object* after) {
  return object_as<T>(after != nullptr ? after : before);
}

NodeVolumes::Driver& driver_entry(NodeVolumes::OnNode& node, const std::string& name) {
  auto* found = std::ranges::find(node.drivers, name, &NodeVolumes::Driver::name);
  return found != node.drivers.end() ? *found : node.drivers.emplace_back(NodeVolumes::Driver{name});
}

void drop_unused_drivers(NodeVolumes::OnNode& node) {
  const auto unused = std::ranges::remove_if(
      node.drivers, [](const NodeVolumes::Driver& each) { return each.volumes == 0 && !each.is_installed; });
  node.drivers.erase(unused.begin(), unused.end());
}

void set_csi_node(NodeVolumes::OnNode& node, Ptr<CsiNode> csi_node) {
  for (NodeVolumes::Driver& each : node.drivers) each = {std::move(each.name), each.volumes};
  for (const auto& [name, limit] : csi_node ? std::span(csi_node->drivers) : std::span<const CsiNode::Driver>()) {
    NodeVolumes::Driver& driver = driver_entry(node, name);
    if (!std::exchange(driver.is_installed, true)) driver.volume_limit = limit;
  }
  drop_unused_drivers(node);
  node.is_unreadable = csi_node && !csi_node->unreadable.empty();
  node.csi_node = std::move(csi_node);
}

}  // namespace

void collect_csi_volumes(const Cluster& cluster, const Pod& pod, std::set<CsiVolume>& volumes) {
  for (const PodVolume& volume : pod.shape->volumes) {
    CsiVolume csi =
        is_claim(volume)
            ? volume_behind(cluster, cluster.get<PersistentVolumeClaim>(pod.ns(), claim_name(pod, volume)).get())
            : as_csi(volume.disk);
    if (!csi.first.empty()) volumes.insert(std::move(csi));
  }
}

const NodeVolumes::Driver* NodeVolumes::OnNode::find_driver(const std::string& name) const {
  const auto* found = std::ranges::find(drivers, name, &Driver::name);
  return found != drivers.end() ? found : nullptr;
}

std::int32_t NodeVolumes::users_of(const PersistentVolumeClaim& claim) const {
  const auto used = claims_.find(ClaimName(claim.ns, claim.name));
  std::int32_t users = 0;
  if (used == claims_.end()) return users;
  for (const auto& [node, pods] : used->second.pods) users += pods;
  return users;
}

void NodeVolumes::set_entry(NodeId node, const OnNode* entry) {
  if (node >= by_id_.size() && entry != nullptr) by_id_.resize(node + 1);
  if (node < by_id_.size()) by_id_[node] = entry;
}

void NodeVolumes::node_changed(const NodeInfo& info, const Node* /*before*/) {
  const auto entry = info.node ? by_name_.find(info.name()) : by_name_.end();
  set_entry(info.id, entry != by_name_.end() ? &entry->second : nullptr);
}

// An entry exists only while it holds something.
template <class Edit>
void NodeVolumes::edit_entry(const std::string& node_name, Edit&& edit) {
  const auto [entry, is_new] = by_name_.try_emplace(node_name);
  edit(entry->second);
  const bool is_empty = !entry->second.csi_node && entry->second.volumes.empty();
  if (const NodeInfo* node = is_new || is_empty ? cluster_.find_node(node_name) : nullptr)
    set_entry(node->id, is_empty ? nullptr : &entry->second);
  if (is_empty) by_name_.erase(entry);
}

template <class Edit>
void NodeVolumes::change_node(const std::string& name, Edit&& edit) {
  const NodeInfo* node = cluster_.find_node(name);
  if (node == nullptr) return edit();
  cluster_.change_nodes(std::array{node->id}, edit);
}

void NodeVolumes::count(const std::string& node_name, const CsiVolume& volume, Use change) {
  if (volume.first.empty()) return;
  if (change.pods != 0) {
    const std::int32_t mounts = mounts_[volume] += change.pods;
    if (mounts == 0) mounts_.erase(volume);
  }
  edit_entry(node_name, [&](OnNode& node) {
    const auto [entry, is_new] = node.volumes.try_emplace(volume);
    Use& use = entry->second;
    use = {use.pods + change.pods, use.attachments + change.attachments};
    Driver& driver = driver_entry(node, volume.first);
    if (is_new) ++driver.volumes;
    if (use.pods != 0 || use.attachments != 0) return;
    node.volumes.erase(entry);
    if (--driver.volumes == 0) drop_unused_drivers(node);
  });
}

void NodeVolumes::count_pod(const Pod& pod, const NodeInfo& node, std::int32_t pods) {
  for (const PodVolume& volume : pod.shape->volumes) {
    if (is_claim(volume)) {
      count_claim({pod.ns(), claim_name(pod, volume)}, node, pods);
    } else {
      count(node.name(), as_csi(volume.disk), {.pods = pods});
    }
  }
}

void NodeVolumes::count_claim(const ClaimName& name, const NodeInfo& node, std::int32_t pods) {
  const auto [entry, is_new] = claims_.try_emplace(name);
  UsedClaim& used = entry->second;
  if (is_new) {
    const auto claim = cluster_.get<PersistentVolumeClaim>(name.first, name.second);
    used.counted_as = volume_behind(cluster_, claim.get());
    if (claim) set_volume_name(name, used, claim->volume_name);
  }
  count(node.name(), used.counted_as, {.pods = pods});
  const std::int32_t left = used.pods[node.id] += pods;
  if (left == 0) used.pods.erase(node.id);
  if (!used.pods.empty()) return;
  set_volume_name(name, used, "");
  claims_.erase(entry);
}

void NodeVolumes::set_volume_name(const ClaimName& name, UsedClaim& used, const std::string& volume_name) {
  if (used.volume_name == volume_name) return;
  if (const auto claims = claims_by_volume_.find(used.volume_name); claims != claims_by_volume_.end()) {
    std::erase(claims->second, name);
    if (claims->second.empty()) claims_by_volume_.erase(claims);
  }
  used.volume_name = volume_name;
  if (!volume_name.empty()) claims_by_volume_[volume_name].push_back(name);
}

void NodeVolumes::recount_claim(const ClaimName& name) {
  const auto entry = claims_.find(name);
  if (entry == claims_.end()) return;
  UsedClaim& used = entry->second;
  const auto claim = cluster_.get<PersistentVolumeClaim>(name.first, name.second);
  set_volume_name(name, used, claim ? claim->volume_name : "");
  const CsiVolume before = std::exchange(used.counted_as, volume_behind(cluster_, claim.get()));
  if (before == used.counted_as) return;
  for (const auto& users : used.pods) {
    cluster_.change_nodes(std::array{users.first}, [&] {
      count(cluster_.node(users.first).name(), before, {.pods = -users.second});
      count(cluster_.node(users.first).name(), used.counted_as, {.pods = users.second});
    });
    tell_node_actor(name, cluster_.node(users.first));
  }
}

void NodeVolumes::tell_node_actor(const ClaimName& claim, const NodeInfo& node) const {
  if (!attachment_source_.resend) return;
  for (const Pod* pod : node.pods) {
    const auto is_it = [&](const PodVolume& each) { return is_claim(each) && claim_name(*pod, each) == claim.second; };
    if (std::ranges::any_of(pod->shape->volumes, is_it) && pod->ns() == claim.first)
      attachment_source_.resend(*pod, node);
  }
}

// As in kube-scheduler, an attachment counts only if its volume is a CSI volume, and not a migrated one.
void NodeVolumes::recount_attachment(CountedAttachment& counted, bool exists) {
  const VolumeAttachment& attachment = *counted.attachment;
  const auto volume = exists ? cluster_.get<PersistentVolume>("", attachment.volume_name) : nullptr;
  const bool counts = volume && volume->disk.type == DiskSource::Type::kCsi;
  const CsiVolume before =
      std::exchange(counted.counted_as, counts ? CsiVolume(attachment.attacher, volume->disk.id) : CsiVolume());
  if (before == counted.counted_as) return;
  change_node(attachment.node_name, [&] {
    count(attachment.node_name, before, {.attachments = -1});
    count(attachment.node_name, counted.counted_as, {.attachments = 1});
  });
}

void NodeVolumes::recount_volume(const std::string& name) {
  if (const auto claims = claims_by_volume_.find(name); claims != claims_by_volume_.end()) {
    for (const ClaimName& claim : std::vector(claims->second)) recount_claim(claim);
  }
  if (const auto attachments = attachments_by_volume_.find(name); attachments != attachments_by_volume_.end()) {
    for (CountedAttachment& counted : attachments->second) recount_attachment(counted, true);
  }
}

void NodeVolumes::replace_attachment(const VolumeAttachment* before, const Ptr<VolumeAttachment>* after) {
  if (before != nullptr) {
    std::vector<CountedAttachment>& all = attachments_by_volume_[before->volume_name];
    const auto counted =
        std::ranges::find_if(all, [&](const CountedAttachment& each) { return each.attachment->name == before->name; });
    recount_attachment(*counted, false);
    all.erase(counted);
    if (all.empty()) attachments_by_volume_.erase(before->volume_name);
  }
  if (after != nullptr)
    recount_attachment(attachments_by_volume_[(*after)->volume_name].emplace_back(CountedAttachment{*after}), true);
}

void NodeVolumes::object_changed(const Object* before, const Object* after) {
  if (const auto* claim = changed_object<PersistentVolumeClaim>(before, after)) {
    recount_claim({claim->ns, claim->name});
  } else if (const auto* volume = changed_object<PersistentVolume>(before, after)) {
    recount_volume(volume->name);
  } else if (changed_object<VolumeAttachment>(before, after) != nullptr) {
    replace_attachment(object_as<VolumeAttachment>(before), find_ptr<VolumeAttachment>(after));
  } else if (const auto* csi_node = changed_object<CsiNode>(before, after)) {
    const auto replace = [&](OnNode& node) {
      set_csi_node(node, after != nullptr ? object_ptr<CsiNode>(*after) : nullptr);
    };
    change_node(csi_node->name, [&] { edit_entry(csi_node->name, replace); });
  } else if (changed_object<StorageClass>(before, after) != nullptr) {
    for (const auto& [name, used] : claims_) recount_claim(name);
  }
}

}  // namespace berth
