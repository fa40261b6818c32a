#include "plugins/devices/claim_users.h"

#include <algorithm>
#include <array>
#include <chrono>

namespace berth::devices {
namespace {

// After this, the claim controller is taken to be down, and nothing waits for it.
constexpr Duration kLongestRelease = std::chrono::seconds(30);

// Whether the claim controller looks at the claim when the pod ends. It clears the allocation first and the finalizer
// next, and in between the intent that once announced the allocation keeps the devices.
bool is_released_with(const ResourceClaim& claim, const Pod& pod) {
  if (pod.node_name.empty()) return false;
  return claim.intent || (claim.allocation && (claim.is_reserved_for(pod.uid) || claim.owner_uid == pod.uid));
}

}  // namespace

std::span<const std::string> ClaimUsers::of(const ResourceClaim& claim) const {
  const auto found = users_.find(claim.key());
  return found != users_.end() ? std::span(found->second) : std::span<const std::string>();
}

bool ClaimUsers::is_own(const ResourceClaim& claim, const Pod& unbound) const {
  const auto found = unbound_.find(claim.key());
  return found == unbound_.end() || (found->second.size() == 1 && found->second.contains(unbound.uid));
}

void ClaimUsers::pod_changed(const Pod& pod, bool is_unbound) {
  if (!pod.shape->has_resource_claims) return;
  for (const ClaimEntry& entry : claim_entries(pod)) {
    if (!entry.template_name.empty()) continue;
    const auto pods = unbound_.try_emplace(pod.ns() + '/' + entry.claim_name).first;
    is_unbound ? void(pods->second.insert(pod.uid)) : void(pods->second.erase(pod.uid));
    if (pods->second.empty()) unbound_.erase(pods);
  }
}

bool ClaimUsers::is_unused_without(const ResourceClaim& claim, std::span<const Pod* const> pods) const {
  const auto stays = [&](const std::string& uid) {
    if (handle_->find_pending(uid)) return true;
    return cluster_.find_placed(uid) != nullptr && std::ranges::count(pods, uid, &Pod::uid) == 0;
  };
  const auto keeps_it = [&](const Consumer& each) { return each.resource != "pods" || stays(each.uid); };
  return !released_.contains(claim.key()) && std::ranges::none_of(claim.reserved_for, keeps_it) &&
         std::ranges::none_of(of(claim), stays);
}

std::vector<Ptr<ResourceClaim>> ClaimUsers::freed_by(std::span<const Pod* const> pods) const {
  std::vector<Ptr<ResourceClaim>> freed;
  for (const Pod* pod : pods) {
    for (Ptr<ResourceClaim>& claim : classes_.stored_claims_of(*pod)) {
      if (is_released_with(*claim, *pod) && std::ranges::count(freed, claim) == 0 && is_unused_without(*claim, pods))
        freed.push_back(std::move(claim));
    }
  }
  return freed;
}

void ClaimUsers::suppose_gone(const Pod& pod, bool is_gone) {
  if (is_gone) {
    for (const Ptr<ResourceClaim>& claim : freed_by(std::array{&pod}))
      inventory_.count(released_[claim->key()] = claim->uses(), -1);
  } else if (!released_.empty()) {
    for (const Ptr<ResourceClaim>& claim : classes_.stored_claims_of(pod)) {
      if (const auto entry = released_.extract(claim->key())) inventory_.count(entry.mapped(), 1);
    }
  }
}

bool ClaimUsers::is_recent(const Departure& departure) const { return handle_->now() - departure.at < kLongestRelease; }

std::vector<Ptr<ResourceClaim>> ClaimUsers::being_released_on(NodeId node) const {
  std::vector<Ptr<ResourceClaim>> claims;
  for (const auto& [key, departure] : departures_) {
    if (departure.node != node || !is_recent(departure)) continue;
    Ptr<ResourceClaim> claim = cluster_.get<ResourceClaim>(departure.claim->ns, departure.claim->name);
    if (is_unused_without(*claim, {})) claims.push_back(std::move(claim));
  }
  return claims;
}

std::vector<NodeId> ClaimUsers::nodes_just_left() const {
  std::vector<NodeId> nodes;
  for (const auto& [key, departure] : departures_) {
    if (is_recent(departure) && cluster_.node(departure.node).node) nodes.push_back(departure.node);
  }
  std::ranges::sort(nodes);
  nodes.erase(std::unique(nodes.begin(), nodes.end()), nodes.end());
  return nodes;
}

void ClaimUsers::pod_added(const Pod& pod, const NodeInfo& /*node*/) {
  if (pod.shape->has_resource_claims) {
    for (const std::string& name : claim_names(pod)) users_[pod.ns() + '/' + name].push_back(pod.uid);
  }
  if (departures_.empty()) return;
  for (const Ptr<ResourceClaim>& claim : classes_.stored_claims_of(pod)) departures_.erase(claim->key());
}

void ClaimUsers::pod_removed(const Pod& pod, const NodeInfo& node) {
  if (pod.shape->has_resource_claims) {
    for (const std::string& name : claim_names(pod)) {
      const auto entry = users_.find(pod.ns() + '/' + name);
      std::erase(entry->second, pod.uid);
      if (entry->second.empty()) users_.erase(entry);
    }
  }
  for (const Ptr<ResourceClaim>& claim : classes_.stored_claims_of(pod)) {
    if (is_released_with(*claim, pod)) departures_[claim->key()] = {claim, node.id, handle_->now()};
  }
}

void ClaimUsers::pod_replaced(const Pod& before, const Pod& after, const NodeInfo& node) {
  if (!after.shape->has_resource_claims || before.fields == after.fields) return;
  pod_removed(before, node);
  pod_added(after, node);
}

void ClaimUsers::object_changed(const Object* before, const Object* after) {
  const auto* old = departures_.empty() ? nullptr : object_as<ResourceClaim>(before);
  if (old == nullptr) return;
  const auto* claim = object_as<ResourceClaim>(after);
  if (claim == nullptr || (!claim->allocation && !claim->intent)) departures_.erase(old->key());
}

}  // namespace berth::devices
