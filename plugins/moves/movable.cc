#include "plugins/moves/movable.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>

#include <algorithm>
#include <utility>
#include <vector>

#include "framework/plugin/group.h"
#include "framework/profile/victims.h"
#include "plugins/devices/pod_claims.h"
#include "plugins/moves/node_marks.h"
#include "plugins/moves/workloads.h"

namespace berth {
namespace {

struct Rollouts final : ClusterIndex {
  explicit Rollouts(const Cluster& /*cluster*/) {}

  void object_changed(const Object* before, const Object* after) override {
    if (object_as<ReplicaSet>(after != nullptr ? after : before) != nullptr)
      revisions.set_changed(object_as<ReplicaSet>(before), object_as<ReplicaSet>(after));
  }

  Revisions revisions;
};

// Karpenter also takes a duration in its annotation. Any value but "false" is taken to forbid the move.
std::string_view annotation_against_moves(const Labels& own) {
  constexpr std::string_view kDoNotEvict = "karpenter.sh/do-not-evict";
  if (carries(own, kSafeToEvictAnnotation, "false")) return kSafeToEvictAnnotation;
  if (carries(own, kDoNotEvict, "true")) return kDoNotEvict;
  return own.contains(kDoNotDisruptAnnotation) && !carries(own, kDoNotDisruptAnnotation, "false")
             ? kDoNotDisruptAnnotation
             : "";
}

// Empty if it has none.
std::string volume_on_its_node(const Cluster& cluster, const Pod& pod) {
  const std::string* listed = pod.annotations.find("cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes");
  for (const std::string& name : pod.shape->local_volumes) {
    if (listed == nullptr || std::ranges::count(std::vector<std::string>(absl::StrSplit(*listed, ',')), name) == 0)
      return name;
  }
  for (const Ptr<PersistentVolume>& volume : bound_volumes_of(cluster, pod)) {
    if (volume->is_local) return volume->name;
  }
  return "";
}

std::vector<const DisruptionBudget*> budgets_of(const Cluster& cluster, const Pod& pod) {
  std::vector<const DisruptionBudget*> budgets;
  cluster.for_each_in<DisruptionBudget>(pod.ns(), [&](const Ptr<DisruptionBudget>& budget) {
    if (budget->selector.matches(pod.labels())) budgets.push_back(budget.get());
  });
  return budgets;
}

// Whether the pod's replacement would be placed with others, or its eviction would make others useless.
bool is_tied_to_others(Cluster& cluster, const Profile& profile, const Pod& pod) {
  if (std::ranges::any_of(profile.points().group, [&](const auto& each) { return each->takes(pod); })) return true;
  const auto nothing_else = [](const Pod& /*dependant*/) { return false; };
  return !VictimPricer(cluster, profile, nullptr, nothing_else).price({cluster.find_placed(pod.uid)->pod.get()});
}

}  // namespace

bool is_marked_safe_to_evict(const Pod& pod) {
  return carries(without_guard_marks(pod), kSafeToEvictAnnotation, "true");
}

std::string what_pins(const Cluster& cluster, const Pod& pod) {
  const Labels own = without_guard_marks(pod);
  if (const std::string_view mark = annotation_against_moves(own); !mark.empty())
    return "has the annotation " + std::string(mark);
  const std::string volume = carries(own, kSafeToEvictAnnotation, "true") ? "" : volume_on_its_node(cluster, pod);
  return volume.empty() ? "" : "keeps data on its node, in volume " + volume;
}

std::string reason_to_stay(Handle& handle, const Pod& pod) {
  Cluster& cluster = handle.cluster();
  const Profile* profile = handle.profile_for(pod);
  if (profile == nullptr) return "belongs to another scheduler";
  if (std::string pin = what_pins(cluster, pod); !pin.empty()) return pin;
  if (pod.shape->controller.kind.empty() || belongs_to_its_node(pod))
    return "has no controller to replace it elsewhere";
  if (!desired_replicas(cluster, *pod.shape) && !is_marked_safe_to_evict(pod))
    return "belongs to " + workload_of(*pod.shape) + ", which may not replace it";
  if (is_replaced_on_its_node(cluster, *pod.shape)) return "has a template that names its node";
  if (cluster.index<Rollouts>().revisions.is_rolling_out(*pod.shape) ||
      is_outdated_in_stateful_set(cluster, *pod.shape))
    return "is part of a rollout";
  for (const devices::ClaimEntry& each : devices::claim_entries(pod)) {
    if (!each.template_name.empty() && !cluster.get<devices::ResourceClaimTemplate>(pod.ns(), each.template_name))
      return "has lost its ResourceClaimTemplate " + each.template_name;
  }
  return is_tied_to_others(cluster, *profile, pod) ? "is needed by its gang" : "";
}

std::string budget_of(const Cluster& cluster, const Pod& pod) {
  const std::vector budgets = budgets_of(cluster, pod);
  return budgets.empty() ? "" : budgets.front()->name;
}

std::string budget_objection(const Cluster& cluster, const Pod& pod) {
  const std::vector budgets = budgets_of(cluster, pod);
  if (budgets.size() > 1) return "has several budgets, which the Eviction API refuses";
  return budgets.empty() || budgets.front()->disruptions_allowed > 0 ? ""
                                                                     : "is kept by budget " + budgets.front()->key();
}

ReadyPods::Counts ReadyPods::counts_of(const std::string& ns, const std::string& workload) const {
  const auto found = counts_.find(absl::StrCat(ns, "/", workload));
  return found != counts_.end() ? found->second : Counts();
}

Move ReadyPods::move_of(const Pod& pod, const std::string& to_node) const {
  const std::string workload = workload_of(*pod.shape);
  return {pod.ns(),
          pod.name,
          pod.uid,
          workload,
          pod.node_name,
          to_node,
          of(pod.ns(), workload),
          desired_replicas(cluster_, *pod.shape).value_or(-1),
          budget_of(cluster_, pod)};
}

bool ReadyPods::is_whole(const Move& move) const {
  const std::int64_t ready = of(move.ns, move.workload);
  if (move.size_before < 0) return ready >= move.ready_before;
  const std::pair<std::string, std::string> owner = absl::StrSplit(move.workload, '/');
  const std::int64_t size =
      desired_replicas(cluster_, {.ns = move.ns, .controller = {"apps/v1", owner.first, owner.second}}).value_or(0);
  // A pod that the workload has gained meanwhile does not stand in for a replacement.
  return ready >= std::min(size, move.ready_before + std::max<std::int64_t>(0, size - move.size_before));
}

bool ReadyPods::has_surplus(const Pod& pod, const Handle& handle) const {
  const std::optional<std::int64_t> size = desired_replicas(cluster_, *pod.shape);
  const auto is_waiting_peer = [&](const PodPtr& other) {
    return other->shape->controller == pod.shape->controller && other->ns() == pod.ns() &&
           cluster_.find_placed(other->uid) == nullptr;
  };
  const std::int64_t placed = counts_of(pod.ns(), workload_of(*pod.shape)).placed;
  return size && placed + std::ranges::count_if(handle.pending_pods(), is_waiting_peer) > *size;
}

void ReadyPods::pod_replaced(const Pod& before, const Pod& after, const NodeInfo& /*node*/) {
  if (before.ready == after.ready) return;
  count(before, -1);
  count(after, 1);
}

void ReadyPods::count(const Pod& pod, int change) {
  const ControllerRef& owner = pod.shape->controller;
  if (pod.terminating || owner.kind.empty()) return;
  const auto entry = counts_.try_emplace(absl::StrCat(pod.ns(), "/", owner.kind, "/", owner.name)).first;
  entry->second.placed += change;
  entry->second.ready += pod.ready ? change : 0;
  if (entry->second.placed == 0) counts_.erase(entry);
}

}  // namespace berth
