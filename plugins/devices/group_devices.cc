#include "plugins/devices/group_devices.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "framework/model/cache_key.h"
#include "plugins/devices/claim_resolver.h"
#include "plugins/devices/device_room.h"

namespace berth::devices {

bool GroupDevices::wants_devices(const Pod& pod) const { return resolver_ != nullptr && resolver_->wants_devices(pod); }

bool GroupDevices::has_partitions() const {
  return resolver_ != nullptr && cluster_.index<Inventory>().has_seen_counters();
}

std::string GroupDevices::key_of_claims(const Pod& pod) const {
  std::string key;
  if (!wants_devices(pod)) return key;
  for (const Ptr<ResourceClaim>& claim : cluster_.index<ClassIndex>().stored_claims_of(pod)) {
    const bool is_like_others = claim->spec && !claim->allocation && cluster_.index<ClaimUsers>().is_own(*claim, pod);
    key += CacheKey::of(is_like_others, is_like_others ? claim->spec->key : claim->name);
  }
  return key;
}

std::int64_t GroupDevices::free_for(std::span<const Pod* const> pods, std::span<const NodeId> nodes,
                                    std::string_view resource) const {
  const Room& room = cluster_.index<Room>();
  const DeviceClass* of_class = resolver_ != nullptr ? cluster_.index<ClassIndex>().counted_as(resource) : nullptr;
  if (of_class == nullptr) return room.stock(nodes, resource).free;
  Option like;
  for (const Pod* pod : pods) {
    for (const Ptr<ResourceClaim>& claim : cluster_.index<ClassIndex>().stored_claims_of(*pod)) {
      for (const Request& request : claim->spec ? std::span(claim->spec->requests) : std::span<const Request>()) {
        for (const Option& each : request.options) {
          if (each.class_name != of_class->name) continue;
          std::ranges::copy(each.tolerations, std::back_inserter(like.tolerations));
          if (like.capacity.empty()) like.capacity = each.capacity;
        }
      }
    }
  }
  std::vector<NodeId> listed;
  std::vector<NodeId> unlisted;
  for (const NodeId id : nodes)
    (cluster_.node(id).node->allocatable.get(resource) > 0 ? listed : unlisted).push_back(id);
  const __int128 sum = __int128{room.stock(listed, resource).free} +
                       cluster_.index<DeviceRoom>().usable(*of_class, like, unlisted, resolver_->skips_faulty_pools());
  return static_cast<std::int64_t>(std::min<__int128>(sum, std::numeric_limits<std::int64_t>::max()));
}

Uses GroupDevices::reserved_for(const Pod& pod, std::set<std::string>& seen) const {
  Uses uses;
  PodDevices devices;
  if (!wants_devices(pod) || !resolver_->resolve(pod, devices).ok()) return uses;
  for (const PodDevices::Claim& claim : devices.claims) {
    if (claim.object->allocation || !claim.allocation || !seen.insert(claim.object->key()).second) continue;
    for (Use& use : claim.allocation->uses()) {
      // Equal plans must compare equal, and each draft makes up other IDs.
      if (use.share) use.share->id = claim.object->key() + '#' + std::to_string(uses.size());
      uses.push_back(std::move(use));
    }
  }
  return uses;
}

std::shared_ptr<Feasibility> GroupDevices::need_of(const Pod& pod) const {
  PodDevices devices;
  return wants_devices(pod) && resolver_->resolve(pod, devices).ok() ? devices.feasibility : nullptr;
}

bool GroupDevices::is_crowded_out(Feasibility& need, const NodeInfo& node, Uses kept) const {
  if (kept.empty()) return false;
  Inventory::Supposition supposition(cluster_.index<Inventory>());
  supposition.count(std::move(kept), 1);
  return need.search_on(node).kind == NodeFit::Kind::kTooFewLeft;
}

}  // namespace berth::devices
