#include "framework/plugin/extender_calls.h"

#include <algorithm>
#include <chrono>

namespace berth {
namespace {

constexpr Duration kKeepChosenNodeFor = std::chrono::seconds(30);

absl::Status no_answer_yet() { return absl::UnavailableError("the extender has not answered yet"); }

const Status& not_offered() {
  static const Status kStatus = Status::unresolvable("node(s) had not been offered to the extenders");
  return kStatus;
}

}  // namespace

ExtenderCalls::ExtenderCalls(const Cluster& cluster, PodPtr pod, Post post, std::function<void()> on_answer)
    : cluster_(cluster), pod_(std::move(pod)), post_(std::move(post)), on_answer_(std::move(on_answer)) {}

ExtenderCalls* ExtenderCalls::of(const CycleState& state) {
  const Link* link = state.find<Link>();
  return link != nullptr ? link->calls.get() : nullptr;
}

bool ExtenderCalls::is_suspended(const CycleState& state) { return of(state) != nullptr && of(state)->suspended_; }

bool ExtenderCalls::is_outdated(const CycleState& state) { return of(state) != nullptr && of(state)->outdated_; }

bool ExtenderCalls::has_refused(const CycleState& state) { return of(state) != nullptr && of(state)->refused_; }

void ExtenderCalls::begin_run(CycleState& state, bool may_call) {
  state.put(Link{shared_from_this()});
  may_call_ = may_call;
  suspended_ = outdated_ = refused_ = false;
}

void ExtenderCalls::keep_only(const NodeInfo& node, Time now) {
  if (chosen_node_.empty()) expires_ = now + kKeepChosenNodeFor;
  chosen_node_ = node.name();
  filters_.clear();
  scores_.clear();
  preemptions_.clear();
  offered_victims_.clear();
}

bool ExtenderCalls::still_apply(const Pod& pod, Time now) const {
  return now < expires_ && pod.requests() == pod_->requests();
}

bool ExtenderCalls::may_have_missed_changes(const Pod& pod) const {
  return refused_ && (cluster_when_asked_ != std::pair(cluster_.change_journal().end(), cluster_.epoch()) ||
                      *pod.shape != *pod_->shape);
}

// Starts the call if it has no answer. No attempt runs while its call is under way, so none is started twice.
template <class T, class Nodes, class Start>
bool ExtenderCalls::is_answered(Call<T>& call, const Nodes& nodes, Start&& start) {
  if (call.answer) return true;
  if (std::exchange(suspended_, true) || !may_call_) return false;
  if (!cluster_when_asked_) cluster_when_asked_.emplace(cluster_.change_journal().end(), cluster_.epoch());
  for (std::size_t i = 0; i < nodes.size(); ++i) call.offered[nodes[i].node->name()] = i;
  start([&call, weak = weak_from_this(), post = post_, on_answer = on_answer_](absl::StatusOr<std::vector<T>> answer) {
    post([&call, weak, on_answer, answer = std::move(answer)]() mutable {
      if (!weak.expired()) call.answer = std::move(answer);
      on_answer();
    });
  });
  return false;
}

std::vector<Status> ExtenderCalls::accept_chosen_node(std::span<const Candidate> nodes) {
  std::vector<Status> verdicts;
  verdicts.reserve(nodes.size());
  for (const Candidate& each : nodes)
    verdicts.push_back(each.node->name() == chosen_node_ ? Status::success() : not_offered());
  outdated_ = true;
  return verdicts;
}

absl::StatusOr<std::vector<Status>> ExtenderCalls::filter(const CycleState& state, Extender& extender, const Pod& pod,
                                                          std::span<const Candidate> nodes, bool nomination) {
  ExtenderCalls* self = of(state);
  if (self == nullptr) return extender.filter(pod, nodes);
  if (!self->chosen_node_.empty()) return self->accept_chosen_node(nodes);
  Call<Status>& call = self->filters_[{&extender, nomination}];
  if (!self->is_answered(call, nodes, [&](auto reply) { extender.start_filter(pod, nodes, std::move(reply)); }))
    return no_answer_yet();
  if (!call.answer->ok()) return call.answer->status();
  const std::vector<Status>& answer = **call.answer;
  std::vector<Status> verdicts;
  verdicts.reserve(nodes.size());
  for (const Candidate& each : nodes) {
    const auto place = call.offered.find(each.node->name());
    self->outdated_ |= place == call.offered.end();
    verdicts.push_back(place != call.offered.end() ? answer[place->second] : not_offered());
  }
  const auto accepted = std::ranges::count_if(verdicts, &Status::ok);
  self->outdated_ |= accepted < std::ranges::count_if(answer, &Status::ok);
  self->refused_ |= accepted < std::ssize(verdicts);
  return verdicts;
}

absl::StatusOr<std::vector<std::int64_t>> ExtenderCalls::prioritize(const CycleState& state, Extender& extender,
                                                                    const Pod& pod, std::span<const Candidate> nodes) {
  ExtenderCalls* self = of(state);
  if (self == nullptr) return extender.prioritize(pod, nodes);
  Call<std::int64_t>& call = self->scores_[&extender];
  if (!self->is_answered(call, nodes, [&](auto reply) { extender.start_prioritize(pod, nodes, std::move(reply)); }))
    return no_answer_yet();
  if (!call.answer->ok()) return call.answer->status();
  std::vector<std::int64_t> scores;
  scores.reserve(nodes.size());
  for (const Candidate& each : nodes) {
    const auto place = call.offered.find(each.node->name());
    scores.push_back(place != call.offered.end() ? (**call.answer)[place->second] : 0);
  }
  return scores;
}

absl::StatusOr<std::vector<Victims>> ExtenderCalls::preempt(const CycleState& state, Extender& extender, const Pod& pod,
                                                            const std::vector<Victims>& choices) {
  ExtenderCalls* self = of(state);
  if (self == nullptr) return extender.preempt(pod, choices);
  Call<NamedVictims>& call = self->preemptions_[&extender];
  std::vector<NamedVictims>& offered = self->offered_victims_[&extender];
  const auto start = [&](auto reply) {
    offered = names_of(choices);
    extender.start_preempt(pod, choices, std::move(reply));
  };
  if (!self->is_answered(call, choices, start)) return no_answer_yet();
  if (!call.answer->ok()) return call.answer->status();
  // The answer is valid only for nodes whose victims are still those that were offered.
  std::vector<Victims> unchanged;
  for (const Victims& choice : choices) {
    const auto place = call.offered.find(choice.node->name());
    if (place != call.offered.end() && std::ranges::equal(choice.pods, offered[place->second].pod_uids, {}, &Pod::uid))
      unchanged.push_back(choice);
  }
  self->outdated_ |= unchanged.size() != choices.size() || unchanged.size() != offered.size();
  self->refused_ = true;
  return resolve_victims(extender, **call.answer, unchanged);
}

}  // namespace berth
