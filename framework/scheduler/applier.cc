#include "framework/scheduler/applier.h"

#include <absl/status/status.h>

#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

#include "framework/plugin/records.h"
#include "framework/scheduler/view_draft.h"

namespace berth {
namespace {

Status does_not_fit(const Pod& pod, const std::string& node_name, const Status& cause) {
  return Status::unschedulable("pod " + pod.key() + " does not fit node " + node_name + ": " + cause.message());
}

// Writes records, and takes them back when it is destroyed unless keep() has been called.
class RecordEdits {
 public:
  explicit RecordEdits(Records& records) : records_(records) {}
  RecordEdits(const RecordEdits&) = delete;
  RecordEdits& operator=(const RecordEdits&) = delete;
  ~RecordEdits() {
    for (auto each = replaced_.rbegin(); each != replaced_.rend(); ++each)
      each->second ? void(records_.put(each->first, *each->second)) : records_.erase(each->first);
  }

  bool put(const std::string& key, const std::string& value) {
    const std::string* before = records_.find(key);
    replaced_.emplace_back(key, before != nullptr ? std::optional(*before) : std::nullopt);
    return records_.put(key, value);
  }
  void keep() { replaced_.clear(); }

 private:
  Records& records_;
  std::vector<std::pair<std::string, std::optional<std::string>>> replaced_;
};

}  // namespace

Status Applier::apply(const Proposal& proposal, Tiers tiers) {
  if (Status status = check(proposal); !status.ok()) return status;
  RecordEdits edits(parts_.handle.records());
  for (const auto& [key, value] : proposal.records) {
    if (!edits.put(key, value)) return Status::error("the ledger has no room for record " + key);
  }
  // The placements may need the room that is released.
  for (const Proposal::Nomination& nomination : proposal.nominations) {
    if (nomination.node.empty()) set_nomination(nomination.pod, "");
  }
  if (Status status = place_all(proposal.placements, tiers); !status.ok()) return status;
  edits.keep();
  make_room(proposal);
  return Status::success();
}

Status Applier::check(const Proposal& proposal) {
  if (!parts_.handle.leads()) return Status::error("this replica does not lead");
  if (!proposal.placements.empty() && !proposal.evictions.empty())
    return Status::error("a proposal cannot both place and evict");
  absl::flat_hash_set<const Queue::Entry*> placed;
  for (const auto& [pod, node_name] : proposal.placements) {
    const Queue::Entry* entry = parts_.queue.find(pod->uid);
    if (entry == nullptr || !Queue::may_be_taken(*entry) || !placed.insert(entry).second)
      return Status::unschedulable("pod " + pod->key() + " is not waiting for a node");
    if (cluster_.find_node(node_name) == nullptr) return Status::unschedulable("there is no node " + node_name);
  }
  for (const Proposal::Eviction& eviction : proposal.evictions) {
    if (cluster_.find_placed(eviction.victim->uid) == nullptr)
      return Status::unschedulable("pod " + eviction.victim->key() + " is not on a node");
  }
  return proposal.nominations.empty() ? Status::success() : check_nominations(proposal);
}

Status Applier::check_nominations(const Proposal& proposal) {
  ViewDraft draft(parts_.handle, parts_.queue, parts_.cycle, {});
  for (const Proposal::Eviction& eviction : proposal.evictions) draft.remove(*eviction.victim);
  for (const Proposal::Nomination& nomination : proposal.nominations) draft.drop_nomination(*nomination.pod);
  for (const Proposal::Placement& placement : proposal.placements) draft.drop_nomination(*placement.pod);
  const auto assume = [&](const PodPtr& pod, const std::string& node_name, bool must_fit) {
    const NodeInfo* node = cluster_.find_node(node_name);
    if (node == nullptr) return Status::unschedulable("there is no node " + node_name);
    if (cluster_.find_placed(pod->uid) != nullptr) return Status::unschedulable("pod " + pod->key() + " has a node");
    const Status status = must_fit ? draft.assume_on(parts_.owner.profile_to_judge(*pod), pod, *node) : Status();
    return status.ok() ? status : does_not_fit(*pod, node_name, status);
  };
  for (const auto& [pod, node_name] : proposal.placements) {
    if (Status status = assume(pod, node_name, true); !status.ok()) return status;
  }
  for (const auto& [pod, node_name, waits_for_room] : proposal.nominations) {
    if (Status status = node_name.empty() ? Status() : assume(pod, node_name, !waits_for_room); !status.ok())
      return status;
  }
  return Status::success();
}

Status Applier::place_all(const std::vector<Proposal::Placement>& placements, Tiers tiers) {
  if (placements.size() <= 1) return placements.empty() ? Status::success() : place(placements.front(), tiers, false);
  // The pods may have swapped their nominated nodes, so all of that room is freed before the first is checked.
  std::vector<const Queue::Entry*> entries;
  entries.reserve(placements.size());
  for (const Proposal::Placement& placement : placements) {
    entries.push_back(parts_.queue.find(placement.pod->uid));
    set_nomination(placement.pod, "");
  }
  Status status;
  std::size_t reserved = 0;
  while (reserved < placements.size() && (status = place(placements[reserved], tiers, true)).ok()) ++reserved;
  if (status.ok() && !parts_.bindings.grant_together(entries))
    status = Status::error("a Permit plugin has put one of the pods in another group");
  for (std::size_t i = 0; i < reserved; ++i) {
    if (!status.ok()) parts_.bindings.cancel(*entries[i], status.message());
    if (status.ok() && parts_.scanner == nullptr) parts_.bindings.confirm(entries[i]->ticket, true);
  }
  return status;
}

Status Applier::place(const Proposal::Placement& placement, Tiers tiers, bool in_group) {
  const Duration began = parts_.observers.reading();
  Queue::Entry& entry = *parts_.queue.find(placement.pod->uid);
  const NodeInfo& node = *cluster_.find_node(placement.node);
  parts_.owner.room_freed(cluster_.unplace(entry.pod->uid));  // Its own proposal from when this replica did not lead.
  CycleState state(parts_.handle.now());
  Status status = tiers == Tiers::kIgnored ? judge_node(*entry.profile, *entry.pod, state, node).status : Status();
  if (tiers == Tiers::kMustBeHighest && !parts_.cycle.allows(*entry.profile, entry.pod, state, node))
    status = Status::unschedulable("a filter refuses it, or a higher tier has room");
  if (!status.ok()) return does_not_fit(*entry.pod, placement.node, status);
  parts_.queue.take(&entry);
  entry.on_loan = false;
  entry.count_attempt(parts_.handle.now());
  reserve(entry, std::move(state), node, began, in_group);
  if (entry.ticket != 0) return Status::success();
  return Status::unschedulable("pod " + entry.pod->key() + " was refused by a Reserve or Permit plugin");
}

void Applier::reserve(Queue::Entry& entry, CycleState&& state, const NodeInfo& node, Duration began, bool in_group) {
  parts_.reporter.forget(entry.pod->uid);
  const Cluster::Placement nomination = cluster_.drop_nomination(entry.pod->uid);
  if (parts_.scanner != nullptr) {
    parts_.scanner->mirror().expect_reservation(parts_.bindings.next_ticket(),
                                                parts_.cycle.reservation_checks(*entry.profile, entry.pod));
  }
  const Decision decision = parts_.cycle.decision_for(*entry.profile, entry.pod, state, node);
  cluster_.place(entry.pod, node.id);
  if (nomination.node != node.id) parts_.owner.room_freed(nomination);
  parts_.observers.tell(&SchedulerObserver::on_decision, decision, parts_.observers.reading() - began);
  // A member of a group must not get to its grant before the group has been formed.
  parts_.bindings.begin(entry, std::move(state), node, parts_.scanner != nullptr || in_group);
  if (entry.ticket != 0) parts_.owner.room_taken(entry.pod, node.id);
}

void Applier::make_room(const Proposal& proposal) {
  for (const Proposal::Nomination& nomination : proposal.nominations) {
    if (!nomination.waits_for_room) displace_nominees(*nomination.pod, nomination.node);
  }
  for (const Proposal::Nomination& nomination : proposal.nominations) nominate(nomination);
  for (const Proposal::Eviction& eviction : proposal.evictions) evict(eviction, !proposal.records.empty());
}

void Applier::nominate(const Proposal::Nomination& nomination) {
  const Queue::Entry* entry = parts_.queue.find(nomination.pod->uid);
  const PodPtr& pod = entry != nullptr ? entry->pod : nomination.pod;
  set_nomination(pod, nomination.node);
  parts_.reporter.report(pod, std::nullopt, nomination.waits_for_room ? "" : nomination.node);
}

void Applier::displace_nominees(const Pod& pod, const std::string& node_name) {
  const NodeInfo* node = cluster_.find_node(node_name);
  if (node == nullptr) return;
  for (const Pod* other : std::vector(node->nominees)) {
    if (other->priority() >= pod.priority()) continue;
    const PodPtr displaced = cluster_.find_nominee(other->uid)->pod;
    nominate({displaced, ""});
    parts_.handle.activate(displaced->uid);
  }
}

void Applier::set_nomination(const PodPtr& pod, const std::string& node_name) {
  const Cluster::Placement before =
      node_name.empty() ? cluster_.drop_nomination(pod->uid) : cluster_.nominate(pod, node_name);
  const Cluster::Placement* after = cluster_.find_nominee(pod->uid);
  if (after == nullptr || after->node != before.node) parts_.owner.room_freed(before);
}

bool Applier::is_being_evicted(std::string_view uid) const {
  return evicting_.contains(absl::string_view(uid.data(), uid.size()));
}

void Applier::evict(const Proposal::Eviction& eviction, bool after_commit) {
  const auto& [victim, preemptor, node_name] = eviction;
  const Queue::Entry* reserved = parts_.queue.find(victim->uid);
  if (reserved != nullptr && parts_.bindings.cancel_wait(*reserved, "preempted by " + preemptor->key())) return;
  // An earlier victim may have taken this one's reservation with it, as a member of its group.
  if (cluster_.find_placed(victim->uid) == nullptr) return;
  // A former leader's grant is being fenced. That frees the room or shows the pod bound, and either wakes the
  // preemptor.
  if (reserved == nullptr && victim->node_name.empty()) return;
  const bool is_leaving = victim->terminating && victim->preempted;
  if (is_leaving) return;
  const auto [evicted, is_new] = evicting_.try_emplace(victim->uid);
  if (std::ranges::count(evicted->second, preemptor->uid) == 0) evicted->second.push_back(preemptor->uid);
  if (!is_new) return;
  const auto send = [this, eviction] {
    parts_.handle.outbox().send(EvictPod{eviction.victim, eviction.preemptor, eviction.node},
                                [this, victim = eviction.victim](const absl::Status& outcome) {
                                  if (!outcome.ok() && !absl::IsNotFound(outcome)) eviction_failed(victim->uid);
                                });
  };
  after_commit ? parts_.handle.records().after_commit(send) : send();
}

// No event will wake the pods that counted on the victim's room, so each is tried again.
void Applier::eviction_failed(const std::string& victim_uid) {
  const auto evicted = evicting_.extract(victim_uid);
  if (!evicted) return;
  for (const std::string& preemptor : evicted.mapped()) {
    Queue::Entry* entry = parts_.queue.find(preemptor);
    if (entry != nullptr && Queue::is_waiting(*entry)) parts_.queue.back_off(*entry, parts_.handle.now());
  }
}

}  // namespace berth
