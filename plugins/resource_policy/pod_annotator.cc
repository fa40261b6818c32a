#include "plugins/resource_policy/pod_annotator.h"

#include <utility>

#include "plugins/resource_policy/deletion_cost.h"

namespace berth {
namespace {

constexpr std::size_t kMaxPodWrites = 1024;

}  // namespace

bool PodAnnotator::correct_costs(std::span<const PodRank> ranks) {
  bool is_done = true;
  for (const PodRank& rank : ranks) {
    if (rank.member->cost == rank.cost) continue;
    if (being_annotated_.size() >= kMaxPodWrites) return false;
    const Pod& pod = *rank.member->pod;
    if (pod.node_name.empty() || has_foreign_cost(pod) || index_.sole_policy(pod) == nullptr) continue;
    AnnotatePod write{handle_.cluster().find_placed(pod.uid)->pod};
    write_cost(rank.cost, write.set);
    is_done &= annotate(std::move(write));
  }
  return is_done;
}

void PodAnnotator::clean_strays() {
  std::erase_if(strays_, [&](const std::string& uid) {
    const Cluster::Placement* placed = handle_.cluster().find_placed(uid);
    if (placed == nullptr || !placed->pod->annotations.contains(kCostMarkAnnotation) ||
        !index_.governing(*placed->pod).empty())
      return true;
    AnnotatePod write{placed->pod, {}, {std::string(kCostMarkAnnotation)}};
    if (!has_foreign_cost(*placed->pod)) write.remove.emplace_back(kDeletionCostAnnotation);
    return annotate(std::move(write));
  });
}

bool PodAnnotator::annotate(AnnotatePod write) {
  const std::string uid = write.pod->uid;
  if (being_annotated_.size() >= kMaxPodWrites || !being_annotated_.insert(uid).second) return false;
  handle_.outbox().send(std::move(write), [this, uid](const absl::Status& outcome) {
    being_annotated_.erase(uid);
    if (!is_worth_repeating(outcome)) return;
    strays_.insert(uid);
    on_failure_();
  });
  return true;
}

}  // namespace berth
