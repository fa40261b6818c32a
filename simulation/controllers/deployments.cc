// The Deployment controller: divides the replicas between the ReplicaSet of the present template and older ones.
#include <algorithm>
#include <cmath>
#include <memory>
#include <tuple>

#include "simulation/controllers/workload_controllers.h"

namespace berth::simulation {

ObjectId WorkloadControllers::add_replica_set(ObjectId deployment, const std::string& name,
                                              const PodTemplate& pod_template, const std::string* hash,
                                              std::int64_t replicas) {
  Workload set = *workload_at(deployment);
  set.controller = set.shape().controller;
  set.type = Workload::Type::kReplicaSet;
  set.kind = "ReplicaSet";
  set.name = name;
  set.created = api_.now;
  set.desired_replicas = std::exchange(set.replicas, replicas);
  set.former_template = nullptr;
  for (const ObjectId other : api_.index.owned_by(deployment).replica_sets)
    set.revision = std::max(set.revision, workload_at(other)->revision + 1);
  const std::string uid = made_up_uid("ReplicaSet", set.ns + '/' + name);
  PodShape shape = *pod_template.pod.shape;
  shape.controller = {"apps/v1", "ReplicaSet", name, uid};
  if (hash != nullptr) {
    replace_label(shape, kTemplateHashLabel, *hash);
    set.selector.requirements.push_back({std::string(kTemplateHashLabel), Operator::kIn, {*hash}});
  }
  auto own_template = std::make_shared<PodTemplate>(pod_template);
  own_template->pod.shape = api_.decoder->shapes().intern(std::move(shape));
  set.pod_template = std::move(own_template);

  auto object =
      std::make_shared<ReplicaSet>(ReplicaSet{{set.ns, name, uid}, set.selector, static_cast<std::int32_t>(replicas)});
  object->annotations.set(kDesiredReplicasAnnotation, std::to_string(*set.desired_replicas));
  object->annotations.set(kRevisionAnnotation, std::to_string(set.revision));
  const ObjectId id = api_.store.id_for(set.kind, set.ns, name);
  api_.store.set(id, {std::move(object), std::make_shared<const Workload>(std::move(set)), deployment});
  return id;
}

// The set acts at once. True if its size has changed.
bool WorkloadControllers::scale_replica_set(ObjectId id, std::int64_t replicas, const Workload& deployment) {
  const Ptr<Workload> before = workload_at(id);
  if (before->replicas != replicas || (replicas != 0 && before->desired_replicas != deployment.replicas)) {
    Workload set = *before;
    set.replicas = replicas;
    set.desired_replicas = deployment.replicas;
    update(id, std::move(set));
  }
  sync_replicas(id);
  return before->replicas != replicas;
}

// A change of `replicas` is shared between the sets that have pods, in proportion, before any rollout goes on.
void WorkloadControllers::share_out_replicas(const Workload& deployment, const std::vector<ObjectId>& sets,
                                             ObjectId newest) {
  std::vector<ObjectId> active;
  std::int64_t total = 0;
  for (const ObjectId set : sets) {
    if (workload_at(set)->replicas != 0) active.push_back(set);
    total += workload_at(set)->replicas;
  }
  if (active.size() <= 1) {
    scale_replica_set(active.empty() ? newest : active.front(), deployment.replicas, deployment);
    return;
  }
  if (deployment.strategy.type != RolloutStrategy::Type::kRollingUpdate) return;
  const std::int64_t allowed = deployment.replicas != 0
                                   ? deployment.replicas + deployment.strategy.max_surge.rounded_up(deployment.replicas)
                                   : 0;
  std::ranges::stable_sort(active, {}, [&](ObjectId set) { return workload_at(set)->replicas; });
  // The largest takes what rounding leaves.
  std::int64_t left = allowed;
  for (const ObjectId set : active) {
    const double share = static_cast<double>(workload_at(set)->replicas) / static_cast<double>(total);
    const std::int64_t replicas =
        set == active.back() ? left : std::min<std::int64_t>(left, std::llround(share * static_cast<double>(allowed)));
    left -= replicas;
    scale_replica_set(set, replicas, deployment);
  }
}

// One step of a rollout. True if a set's size has changed.
bool WorkloadControllers::roll_deployment(const Workload& deployment, ObjectId current,
                                          const std::vector<ObjectId>& old) {
  const auto size_of = [&](ObjectId set) { return workload_at(set)->replicas; };
  const auto ready_in = [&](ObjectId set) { return api_.index.owned_by(set).ready; };
  if (deployment.strategy.type == RolloutStrategy::Type::kRecreate) {
    for (const ObjectId set : old) {
      if (!options_.only_creates) scale_replica_set(set, 0, deployment);
    }
    return scale_replica_set(current, deployment.replicas, deployment);
  }
  std::int64_t total = size_of(current);
  std::int64_t ready = ready_in(current);
  for (const ObjectId set : old) {
    total += size_of(set);
    ready += ready_in(set);
  }
  const std::int64_t surge = deployment.strategy.max_surge.rounded_up(deployment.replicas);
  const std::int64_t room = std::max<std::int64_t>(deployment.replicas + surge - total, 0);
  if (scale_replica_set(current, std::min(size_of(current) + room, deployment.replicas), deployment)) return true;
  if (options_.only_creates) return false;

  std::int64_t unavailable = deployment.strategy.max_unavailable.rounded_down(deployment.replicas);
  if (unavailable == 0 && surge == 0) unavailable = 1;
  const std::int64_t least_ready = std::max<std::int64_t>(deployment.replicas - unavailable, 0);
  std::int64_t spare_pods = total - least_ready - (size_of(current) - ready_in(current));
  if (spare_pods <= 0) return false;
  bool has_shrunk = false;
  const auto shrink = [&](ObjectId set, std::int64_t most, std::int64_t& spare) {
    const std::int64_t pods = std::min(most, spare);
    if (pods <= 0) return;
    spare -= pods;
    has_shrunk |= scale_replica_set(set, size_of(set) - pods, deployment);
  };
  // Pods that are not ready go first, since that costs no availability.
  for (const ObjectId set : old) shrink(set, size_of(set) - ready_in(set), spare_pods);
  std::int64_t spare_ready = ready - least_ready;
  for (const ObjectId set : old) shrink(set, size_of(set), spare_ready);
  return has_shrunk;
}

void WorkloadControllers::sync_deployment(ObjectId id) {
  edited_.erase(id);
  const Ptr<Workload> deployment = workload_at(id);
  const ObjectIds& owned = api_.index.owned_by(id).replica_sets;
  std::vector<ObjectId> sets(owned.begin(), owned.end());
  std::ranges::stable_sort(sets, {}, [&](ObjectId each) {
    const Ptr<Workload> set = workload_at(each);
    return std::tuple(set->revision, set->created);
  });
  ObjectId current = kNoObject;
  bool is_scaled = false;
  for (const ObjectId each : sets) {
    const Ptr<Workload> set = workload_at(each);
    if (set->pod_template->fingerprint.matches(deployment->pod_template->fingerprint)) current = each;
    is_scaled |= set->replicas != 0 && set->desired_replicas.value_or(deployment->replicas) != deployment->replicas;
  }
  const bool is_paused = deployment->strategy.is_paused;
  if (!sets.empty() && (is_scaled || is_paused))
    share_out_replicas(*deployment, sets, current != kNoObject ? current : sets.back());
  if (is_paused) {
    if (current == kNoObject)
      api_.history.notices.add(deployment->title(), "it is paused, so its template is not rolled out");
    return;
  }
  if (current != kNoObject && current != sets.back()) {
    // A rollback makes an earlier set the newest.
    Workload renewed = *workload_at(current);
    renewed.revision = workload_at(sets.back())->revision + 1;
    update(current, std::move(renewed));
  }
  std::erase(sets, current);
  if (current == kNoObject) {
    const std::string* hash = deployment->shape().labels.find(kTemplateHashLabel);
    current = add_replica_set(id, deployment->name + '-' + *hash, *deployment->pod_template, hash, 0);
    api_.unmodelled_limits.note_creation(api_.store[current]);
  }
  std::erase_if(sets, [&](ObjectId set) { return workload_at(set)->replicas == 0; });
  for (const ObjectId set : sets) scale_replica_set(set, workload_at(set)->replicas, *deployment);
  // A rollout is over once all pods are of the new template and ready. A first set is no rollout.
  const bool is_rolling = !sets.empty() || api_.history.rollouts.contains(id);
  while (roll_deployment(*deployment, current, sets)) {
  }
  const std::int64_t updated = api_.index.owned_by(current).ready;
  if (is_rolling && updated < deployment->replicas) {
    api_.history.rollouts[id] = {deployment->title(), updated, deployment->replicas};
  } else {
    api_.history.rollouts.erase(id);
  }
}

}  // namespace berth::simulation
