#include "framework/scheduler/decider.h"

#include <algorithm>
#include <tuple>
#include <utility>

#include "framework/plugin/group.h"
#include "framework/scheduler/view_draft.h"

namespace berth {
namespace {

Decision refusal_for(bool failed, std::string message) {
  return {.result = failed ? Decision::Result::kError : Decision::Result::kUnschedulable,
          .message = std::move(message)};
}

Outcome outcome_of(const PodPtr& pod, CycleResult result) {
  Outcome outcome;
  Proposal& proposal = outcome.proposal;
  if (result.node != nullptr) {
    proposal.placements.push_back({pod, result.node->name()});
    return outcome;
  }
  outcome.refused = {pod};
  outcome.refusal = refusal_for(result.failed, std::move(result.message));
  outcome.refusal.tried_preemption = result.post_filter.has_value();
  outcome.rejection = result.rejection;
  outcome.backs_off = result.failed;
  const std::optional<std::string> node = result.post_filter ? result.post_filter->nominated_node : "";
  if (node) proposal.nominations.push_back({pod, *node});
  if (!result.post_filter) return outcome;
  outcome.follow_up = std::move(result.post_filter->follow_up);
  if (!result.post_filter->status.ok() || !node || node->empty()) return outcome;
  for (const PodPtr& victim : result.post_filter->victims) {
    proposal.evictions.push_back(
        {victim, pod, *node, result.post_filter->honours_budgets, result.post_filter->eviction_reason});
  }
  return outcome;
}

bool finds_room(const Proposal& proposal) {
  const auto has_node = [](const Proposal::Nomination& each) { return !each.node.empty() && !each.waits_for_room; };
  return !proposal.placements.empty() || !proposal.evictions.empty() ||
         std::ranges::any_of(proposal.nominations, has_node);
}

}  // namespace

const Enabled<GroupPlugin>* group_plugin_for(const Profile& profile, const Pod& pod) {
  for (const Enabled<GroupPlugin>& each : profile.points().group) {
    if (each->takes(pod)) return &each;
  }
  return nullptr;
}

bool Decider::needs_more_than_a_cycle(const Pod& pod) const {
  return extenders_of(pod) != 0 || group_plugin_for(parts_.profile_to_judge(pod), pod) != nullptr;
}

Outcome Decider::decide(Queue::Entry& entry) {
  const Enabled<GroupPlugin>* plugin = group_plugin_for(*entry.profile, *entry.pod);
  return plugin != nullptr ? decide_for_group(entry, *plugin, true) : decide_alone(entry);
}

Outcome Decider::decide_alone(Queue::Entry& entry) {
  CycleState state(parts_.handle.now());
  ExtenderCalls* calls =
      suspends_for_extenders(*entry.pod) ? &attach_calls(entry.extender_calls, entry.pod, state) : nullptr;
  CycleResult result = parts_.cycle.judge(*entry.profile, entry.pod, state, true);
  if (result.suspended) return {.awaited = extenders_of(*entry.pod)};
  if (calls != nullptr && result.node != nullptr) calls->keep_only(*result.node, state.now);
  Outcome outcome = outcome_of(entry.pod, std::move(result));
  if (calls != nullptr && !finds_room(outcome.proposal)) {
    if (ExtenderCalls::is_outdated(state)) {
      entry.extender_calls = nullptr;
      return {.is_outdated = true};
    }
    // An extender may have refused the pod because of something that changed during the call.
    outcome.backs_off |= calls->may_have_missed_changes(*entry.pod);
  }
  outcome.refusal.reason = state.pending_reason;
  outcome.state = std::move(state);
  return outcome;
}

Outcome Decider::decide_for_group(Queue::Entry& entry, const Enabled<GroupPlugin>& plugin, bool may_suspend) {
  const Time now = parts_.handle.now();
  // A member that the extenders accepted a moment ago keeps that answer. Other answers belong to the group's attempt.
  const auto attach = [&](Queue::Entry& member, const std::string& question, CycleState& state) {
    if (!may_suspend || !suspends_for_extenders(*member.pod)) return;
    const bool has_answer = member.extender_calls && member.extender_calls->still_apply(*member.pod, now);
    if (!entry.group_calls) entry.group_calls = std::make_unique<Queue::Entry::CallsByQuestion>();
    attach_calls(has_answer ? member.extender_calls : (*entry.group_calls)[member.pod->uid + ' ' + question],
                 member.pod, state);
  };
  ViewDraft draft(parts_, bindings_, attach);
  GroupResult result = plugin->schedule_group(entry.pod, draft);
  draft.undo_to(0);
  if (draft.suspended_by() != nullptr) return {.awaited = extenders_of(*draft.suspended_by())};
  if (may_suspend) entry.group_calls = nullptr;
  if (draft.used_outdated_answer() && !finds_room(result.proposal)) {
    for (const PodPtr& pod : result.refused) parts_.queue.find(pod->uid)->extender_calls = nullptr;
    return {.is_outdated = true};
  }
  for (const auto& [pod, node_name] : result.proposal.placements) {
    Queue::Entry* member = may_suspend && suspends_for_extenders(*pod) ? parts_.queue.find(pod->uid) : nullptr;
    const NodeInfo* node = member != nullptr ? parts_.handle.cluster().find_node(node_name) : nullptr;
    CycleState unused;
    if (node != nullptr) attach_calls(member->extender_calls, pod, unused).keep_only(*node, now);
  }

  Outcome outcome{.refused = std::move(result.refused),
                  .refusal = refusal_for(result.refusal.failed(), result.refusal.message()),
                  .rejection = draft.rejection(plugin.bit),
                  .backs_off = result.refusal.failed()};
  outcome.follow_up = [own = std::move(result.follow_up), members = draft.follow_ups_beside(result.proposal)] {
    if (own) own();
    for (const auto& follow_up : members) follow_up();
  };
  // PreFilter may have a reason that keeps autoscalers from adding nodes for the group.
  if (CycleState state(now); !outcome.refused.empty()) {
    std::ignore = entry.profile->pre_filter(state, *entry.pod);
    outcome.refusal.reason = state.pending_reason;
  }
  outcome.proposal = std::move(result.proposal);
  Time& retry_at = outcome.rejection.retry_at;
  retry_at = std::min(retry_at, result.refusal.retry_at());
  // The draft's own steps hide whether the cluster changed while extenders were asked, so assume that it did.
  if (draft.was_refused_by_extender()) retry_at = std::min(retry_at, now + max_backoff_);
  return outcome;
}

Explanation Decider::explain(const PodPtr& pod) {
  const Profile& profile = parts_.profile_to_judge(*pod);
  Explanation explanation;
  if (const Verdict gate = profile.pre_enqueue(*pod); !gate.status.ok()) {
    explanation.decision = {pod, Decision::Result::kUnschedulable, "", gate.status.message()};
    return explanation;
  }
  const auto adopt = [&](const Outcome& outcome) {
    for (const auto& [placed, node_name] : outcome.proposal.placements) {
      if (placed->uid == pod->uid) explanation.decision = {pod, Decision::Result::kScheduled, node_name};
    }
    const EvictionPlan evictions = plan_evictions(parts_, outcome.proposal).value_or(EvictionPlan());
    for (Decision& refusal : refusals_of(outcome, evictions)) {
      if (refusal.pod->uid == pod->uid) explanation.decision = std::move(refusal);
    }
  };
  adopt(outcome_of(pod, parts_.cycle.explain(profile, pod, explanation)));
  const Enabled<GroupPlugin>* plugin = group_plugin_for(profile, *pod);
  if (plugin != nullptr && ViewDraft(parts_, bindings_).can_place(*pod))
    adopt(decide_for_group(*parts_.queue.find(pod->uid), *plugin, false));
  return explanation;
}

Queue::WaitKey Decider::extenders_of(const Pod& pod) const {
  Queue::WaitKey key = 0;
  const std::span extenders = parts_.handle.extenders();
  for (std::size_t i = 0; i < extenders.size(); ++i) {
    const ExtenderConfig& config = extenders[i]->config();
    const bool decides = !config.filter_verb.empty() || !config.prioritize_verb.empty() || !config.preempt_verb.empty();
    if (decides && extenders[i]->is_interested(pod)) key |= Queue::WaitKey{1} << (i % 63);
  }
  return key;
}

ExtenderCalls& Decider::attach_calls(std::shared_ptr<ExtenderCalls>& calls, const PodPtr& pod, CycleState& state) {
  const Queue::WaitKey key = extenders_of(*pod);
  if (!calls || !calls->still_apply(*pod, parts_.handle.now())) {
    calls = std::make_shared<ExtenderCalls>(parts_.handle.cluster(), pod, post_,
                                            [&queue = parts_.queue, key] { queue.resume(key); });
  }
  calls->begin_run(state, !parts_.queue.is_waited_for(key));
  return *calls;
}

}  // namespace berth
