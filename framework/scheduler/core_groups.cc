#include <absl/container/flat_hash_map.h>

#include <algorithm>
#include <utility>

#include "framework/scheduler/core.h"
#include "framework/scheduler/view_draft.h"

namespace berth {
namespace {

using DecisionsByUid = absl::flat_hash_map<std::string, Decision>;

// What a group's result means for each pod that it names.
DecisionsByUid decisions_of(const GroupResult& result) {
  DecisionsByUid decisions;
  const auto kind = result.refusal.failed() ? Decision::Result::kError : Decision::Result::kUnschedulable;
  const std::string message = result.refusal.message();
  for (const PodPtr& pod : result.refused) decisions[pod->uid] = {pod, kind, "", message};
  for (const auto& [pod, node, waits_for_room] : result.proposal.nominations) {
    if (const auto found = decisions.find(pod->uid); found != decisions.end() && !waits_for_room)
      found->second.node = node;
  }
  for (const Proposal::Eviction& eviction : result.proposal.evictions) {
    const auto found = decisions.find(eviction.preemptor->uid);
    if (found == decisions.end()) continue;
    found->second.tried_preemption = true;
    found->second.victims.push_back(eviction.victim);
  }
  return decisions;
}

}  // namespace

const Enabled<GroupPlugin>* Scheduler::Core::group_plugin_for(const Profile& profile, const Pod& pod) {
  for (const Enabled<GroupPlugin>& each : profile.points().group) {
    if (each->takes(pod)) return &each;
  }
  return nullptr;
}

// A member that the extenders accepted a moment ago keeps that answer. Other answers belong to the group's attempt.
ExtenderCalls* Scheduler::Core::attach_group_calls(Queue::Entry& subject, Queue::Entry& member,
                                                   const std::string& question, CycleState& state) {
  if (!suspends_for_extenders(*member.pod)) return nullptr;
  if (member.extender_calls && member.extender_calls->still_apply(*member.pod, now_))
    return attach_extender_calls(member.extender_calls, member.pod, state);
  if (!subject.group_calls) subject.group_calls = std::make_unique<Queue::Entry::CallsByQuestion>();
  return attach_extender_calls((*subject.group_calls)[member.pod->uid + ' ' + question], member.pod, state);
}

bool Scheduler::Core::schedule_group(Queue::Entry& entry, const Enabled<GroupPlugin>& plugin) {
  const Duration began = observers_.reading();
  ViewDraft draft(*this, queue_, cycle_,
                  {[this](const Pod& pod) { return may_be_binding(pod); },
                   [&](Queue::Entry& member, const std::string& question, CycleState& state) {
                     return attach_group_calls(entry, member, question, state);
                   }});
  GroupResult result = plugin->schedule_group(entry.pod, draft);
  draft.undo_to(0);
  if (draft.suspended_by() != nullptr) {
    queue_.suspend(entry, extenders_of(*draft.suspended_by()));
    return true;
  }
  entry.group_calls = nullptr;
  Proposal& proposal = result.proposal;
  if (draft.used_outdated_answer() && proposal.placements.empty() && proposal.evictions.empty()) {
    for (const PodPtr& pod : result.refused) queue_.find(pod->uid)->extender_calls = nullptr;
    retry(entry, "the nodes kept changing while extenders were being asked about them");
    return true;
  }

  // Victims are evicted only after their preemptors have been parked, so that each removal wakes those.
  const bool evicts = !proposal.evictions.empty();
  if (const Status status = evicts ? applier_.check(proposal) : applier_.apply(proposal); !status.ok()) {
    for (const Proposal::Placement& placement : proposal.placements) result.refused.push_back(placement.pod);
    result = {{}, std::move(result.refused), Status::error(status.message())};
  }
  for (const auto& [pod, node_name] : proposal.placements) {
    if (!suspends_for_extenders(*pod)) continue;
    CycleState unused;
    attach_extender_calls(queue_.find(pod->uid)->extender_calls, pod, unused)
        ->keep_only(*cluster_.find_node(node_name), now_);
  }
  if (result.follow_up) result.follow_up();
  Queue::Rejection rejection = draft.rejection(plugin.bit);
  rejection.retry_at = std::min(rejection.retry_at, result.refusal.retry_at());
  // The draft's own steps hide whether the cluster changed while extenders were asked, so assume that it did.
  if (draft.was_refused_by_extender())
    rejection.retry_at = std::min(rejection.retry_at, now_ + options_.config.max_backoff);
  refuse_group(entry, result, rejection, observers_.reading() - began);
  if (entry.ticket == 0 && !Queue::is_waiting(entry))
    retry(entry, "plugin " + entry.profile->name_of(plugin.bit) + " neither placed nor refused the pod");
  if (proposal.evictions.empty()) return true;
  (void)applier_.apply(proposal);
  return false;
}

void Scheduler::Core::refuse_group(const Queue::Entry& subject, const GroupResult& result,
                                   const Queue::Rejection& rejection, Duration took) {
  const DecisionsByUid decisions = decisions_of(result);
  for (const PodPtr& pod : result.refused) {
    Queue::Entry* entry = queue_.find(pod->uid);
    if (entry == nullptr || !Queue::may_be_taken(*entry) || entry->on_loan) continue;
    queue_.take(entry)->count_attempt(now_);
    // A large group would otherwise repeat its event for every member at every attempt.
    const bool is_subject = entry == &subject;
    report_failure(decisions.at(pod->uid), std::nullopt, is_subject ? took : Duration(),
                   is_subject || entry->attempts == 1);
    if (result.refusal.failed()) {
      queue_.back_off(*entry, now_);
    } else {
      queue_.park(*entry, entry->profile == subject.profile ? rejection : Queue::Rejection{0, rejection.retry_at},
                  now_);
    }
  }
}

// The rest of the pod's group may be bound by now, so its room is kept while it backs off.
void Scheduler::Core::binding_failed(Queue::Entry& entry, const std::string& node_name) {
  const Enabled<GroupPlugin>* plugin = group_plugin_for(*entry.profile, *entry.pod);
  if (plugin != nullptr && (*plugin)->goes_first(*entry.pod) && cluster_.find_node(node_name) != nullptr)
    applier_.set_nomination(entry.pod, node_name);
}

std::optional<Decision> Scheduler::Core::explain_group(const Profile& profile, const PodPtr& pod) {
  const Enabled<GroupPlugin>* plugin = group_plugin_for(profile, *pod);
  ViewDraft draft(*this, queue_, cycle_, {[this](const Pod& other) { return may_be_binding(other); }});
  if (plugin == nullptr || !draft.can_place(*pod)) return std::nullopt;
  const GroupResult result = (*plugin)->schedule_group(queue_.find(pod->uid)->pod, draft);
  for (const auto& [placed, node_name] : result.proposal.placements) {
    if (placed->uid == pod->uid) return Decision{pod, Decision::Result::kScheduled, node_name};
  }
  DecisionsByUid decisions = decisions_of(result);
  const auto found = decisions.find(pod->uid);
  return found != decisions.end() ? std::optional(std::move(found->second)) : std::nullopt;
}

}  // namespace berth
