#include "framework/ledger/inheritance.h"

#include <algorithm>
#include <string_view>

#include "framework/scheduler/tallies.h"

namespace berth {
namespace {

// Each such pod is looked at for every grant. More of them mean that something is wrong with all writes.
constexpr std::size_t kMaxPodsWithoutNode = 256;

}  // namespace

void Inheritance::see(const PodPtr& pod, bool deleted) {
  if (!has_taken_on_) {
    // Gates can only be removed, so a pod that has one has never been granted.
    if (deleted || !pod->node_name.empty() || pod->terminating || pod->finished || !pod->scheduling_gates.empty()) {
      pending_.erase(pod->uid);
    } else {
      pending_.insert_or_assign(pod->uid, pod);
    }
  }
  const auto found = set_aside_.find(pod->uid);
  if (found == set_aside_.end() || !settles(*pod, deleted, found->second->resource_version)) return;
  set_aside_.erase(found);
  without_node_.erase(pod->uid);
  Tallies& tallies = scheduler_.tallies();
  Holds holds = tallies.holds_of(pod->uid);
  tallies.disinherit(pod->uid);
  scheduler_.end_set_aside(pod->uid);
  const bool has_landed = !deleted && !pod->finished && !pod->node_name.empty();
  if (has_landed && scheduler_.handle().cluster().find_node(pod->node_name) == nullptr)
    tallies.strand(pod, std::move(holds));
}

bool Inheritance::may_have_grant(const Pod& pod, const LedgerState& ledger) const {
  if (granted_pods_ && !std::ranges::binary_search(*granted_pods_, digest_of(pod.uid))) return false;
  if (scheduler_.find_pending(pod.uid) || ledger.grants.contains(pod.uid)) return true;
  return std::ranges::count(former_names_, pod.shape->scheduler_name) != 0;
}

std::vector<PodPtr> Inheritance::pods_in_doubt(const LedgerState& ledger, bool is_whole) const {
  std::vector<PodPtr> pods;
  for (const auto& [uid, pod] : pending_) {
    if (is_whole ? ledger.grants.contains(uid) : may_have_grant(*pod, ledger)) pods.push_back(pod);
  }
  return pods;
}

void Inheritance::fence_pending_pods(const LedgerState& ledger) {
  for (const PodPtr& pod : pods_in_doubt(ledger, false)) fencer_.fence(pod);
}

bool Inheritance::has_fenced() const {
  return fencer_.unsettled() == fencer_.stuck() && (ignores_unfenceable_ || fencer_.stuck() <= kMaxPodsWithoutNode);
}

std::vector<Grant> Inheritance::take_on(const std::map<std::string, Grant>& recorded) {
  BERTH_CHECK(!has_taken_on_);
  std::vector<Grant> open;
  for (const PodPtr& pod : fencer_.unsettled_pods()) {
    if (ignores_unfenceable_) {
      fencer_.give_up(pod->uid);
    } else {
      set_aside(pod, open.emplace_back(Grant{pod->uid, pod->key(), pod->resource_version, "", pod->requests()}));
    }
  }
  for (const auto& [uid, grant] : recorded) {
    const auto pod = pending_.find(uid);
    if (pod == pending_.end() || pod->second->resource_version != grant.resource_version) continue;
    if (grant.node.empty() && ignores_unfenceable_) continue;
    fencer_.fence(pod->second);
    set_aside(pod->second, open.emplace_back(grant));
  }
  has_taken_on_ = true;
  pending_.clear();
  return open;
}

void Inheritance::set_aside(const PodPtr& pod, const Grant& grant) {
  const bool is_new = set_aside_.emplace(pod->uid, pod).second;
  BERTH_CHECK(is_new);
  if (grant.node.empty()) without_node_.emplace(pod->uid, pod);
  scheduler_names_.insert(pod->shape->scheduler_name);
  scheduler_.set_aside(pod, grant.node);
  scheduler_.tallies().inherit(pod, grant.node, grant.holds);
}

std::string Inheritance::objection_to(const Pod& pod, const Node& node, const Resources& taken) const {
  if (without_node_.empty()) return {};
  Resources needed = taken;
  for (const auto& [uid, other] : without_node_) {
    if (!is_large_enough(node, *other)) continue;
    needed += other->requests();
    bool fits = true;
    pod.requests().for_each([&](std::string_view name, std::int64_t /*amount*/) {
      fits &= other->requests().get(name) == 0 || needed.get(name) <= node.allocatable.get(name);
    });
    if (fits) continue;
    return "a former leader may have given the room on node " + node.name + " to pod " + other->key() +
           ", which cannot be fenced; delete that pod, or see --ignore-unfenceable-pods";
  }
  return {};
}

}  // namespace berth
