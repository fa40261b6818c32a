#include "cli/simulate/outcome.h"

#include <map>
#include <variant>

#include "plugins/resource_policy/policy_status.h"

namespace berth {

void OutcomeRecorder::after_change(const Change& change) {
  const auto* pod = std::get_if<PodPtr>(&change.object);
  if (pod == nullptr || change.deleted || !(*pod)->node_name.empty() || (*pod)->finished || (*pod)->terminating ||
      scheduler_.find_pending((*pod)->uid))
    return;
  outcome_.unschedulable.push_back(
      {*pod, "no profile has the schedulerName \"" + (*pod)->shape->scheduler_name + "\""});
}

void OutcomeRecorder::on_decision(const Decision& decision, Duration /*took*/) {
  if (decision.result != Decision::Result::kScheduled) messages_[decision.pod->uid] = decision.message;
  for (const PodPtr& victim : decision.victims) {
    const Cluster& cluster = scheduler_.handle().cluster();
    if (victims_.insert(victim->uid).second)
      outcome_.preempted.push_back({victim, cluster.node(cluster.find_placed(victim->uid)->node).name(), decision.pod});
  }
}

void OutcomeRecorder::on_bound(const QueuedPod& pod, const std::string& node) {
  outcome_.placements.push_back({pod.pod, node});
  placed_.store(outcome_.placements.size(), std::memory_order_relaxed);
}

Outcome OutcomeRecorder::finish(Time now) {
  Cluster& cluster = scheduler_.handle().cluster();
  const auto& policies = cluster.index<PolicyIndex>();
  for (Outcome::Placed& placed : outcome_.placements) {
    if (const auto books = policies.governing(*placed.pod->shape); books.size() == 1)
      placed.unit = books.front()->name_of(books.front()->unit_of(cluster.find_node(placed.node)->id));
  }
  std::map<const PolicyUsage*, std::vector<PodPtr>> pending;
  for (const PodPtr& pod : scheduler_.pending_pods()) {
    const auto message = messages_.find(pod->uid);
    outcome_.unschedulable.push_back(
        {pod, message != messages_.end() ? std::move(message->second) : scheduler_.explain(pod, now).decision.message});
    for (const PolicyUsage* book : policies.governing(*pod->shape)) pending[book].push_back(pod);
  }
  policies.for_each([&](const PolicyUsage& book) {
    outcome_.policies.emplace_back(book.policy()->key(), status_of(policies, book, {}, pending[&book], now));
  });
  return std::move(outcome_);
}

}  // namespace berth
