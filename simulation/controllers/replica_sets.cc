// Keeps a number of like pods: the controller of ReplicaSets, ReplicationControllers and Jobs.
#include <fmt/core.h>

#include <algorithm>
#include <tuple>
#include <utility>

#include "simulation/controllers/workload_controllers.h"

namespace berth::simulation {
namespace {

// A number for which `is_used` is false. If the numbers in use have no gaps it is the least, found in few steps, and in
// the fewest if it is just above `guess`.
template <class IsUsed>
std::int64_t unused_number(std::int64_t guess, IsUsed&& is_used) {
  std::int64_t used = guess > 0 && is_used(guess - 1) ? guess - 1 : -1;
  std::int64_t unused = used + 1;
  for (std::int64_t step = 1; is_used(unused); unused += std::exchange(step, 2 * step)) used = unused;
  while (unused - used > 1) {
    const std::int64_t middle = used + (unused - used) / 2;
    (is_used(middle) ? used : unused) = middle;
  }
  return unused;
}

}  // namespace

void WorkloadControllers::sync_replicas(ObjectId id) {
  edited_.erase(id);
  const Ptr<Workload> set = workload_at(id);
  PodCreator creator(api_, id, *set->pod_template, may_preempt_);
  std::int64_t lacking = set->replicas - std::ssize(api_.index.owned_by(id).pods);
  if (lacking < 0 && !options_.only_creates) delete_surplus(id, -lacking);
  if (set->replaces_only_ended_pods) lacking -= api_.index.owned_by(id).terminating;
  if (lacking <= 0) return;
  const std::string prefix = workload_at(top_workload(api_.store, id))->name;
  // A StatefulSet of the same name needs the plain names for itself.
  const char* suffix = api_.store.get("StatefulSet", set->ns, prefix).exists() ? "-new" : "";
  const auto name_of = [&](std::int64_t number) { return fmt::format("{}-{}{}", prefix, number, suffix); };
  const auto is_used = [&](const std::string& name) { return api_.store.find("Pod", set->ns, name) != kNoObject; };
  const auto is_number_used = [&](std::int64_t number) { return is_used(name_of(number)); };
  for (std::int64_t number = unused_number(set->replicas - lacking, is_number_used); lacking > 0; ++number) {
    std::string name = name_of(number);
    if (is_used(name)) continue;
    --lacking;
    if (!creator.create(std::move(name))) return creator.refuse(lacking);
  }
}

// First to go are pods without a node, then those that are not ready, cheap ones, those that share their node with the
// most pods of their Deployment, and the youngest.
void WorkloadControllers::delete_surplus(ObjectId id, std::int64_t surplus) {
  const Store& store = api_.store;
  const ObjectId top = top_workload(store, id);
  absl::flat_hash_map<std::string_view, std::int64_t> neighbours;
  for (const ObjectId set : top != id ? api_.index.owned_by(top).replica_sets : ObjectIds{id}) {
    for (const ObjectId pod : api_.index.owned_by(set).pods) ++neighbours[store[pod].pod()->node_name];
  }
  std::vector<std::tuple<bool, bool, std::int64_t, std::int64_t, std::int64_t, std::int64_t>> order;
  for (const ObjectId each : api_.index.owned_by(id).pods) {
    const Pod& pod = *store[each].pod();
    const std::int64_t cost = number_in(pod.annotations, "controller.kubernetes.io/pod-deletion-cost").value_or(0);
    order.emplace_back(!pod.node_name.empty(), pod.ready, cost, -neighbours[pod.node_name],
                       -pod.created.time_since_epoch().count(), -std::int64_t{each});
  }
  std::ranges::partial_sort(order, order.begin() + surplus);
  for (std::int64_t i = 0; i < surplus; ++i)
    api_.remove_pod(static_cast<ObjectId>(-std::get<5>(order[i])), RemovalCause::kController);
}

}  // namespace berth::simulation
