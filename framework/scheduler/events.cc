#include "framework/scheduler/events.h"

namespace berth {
namespace {

EventMask when(bool changed, EventType type) { return changed ? EventMask{type} : 0; }

template <class T, class Field>
bool differs(const Object* before, const Object* after, Field field) {
  return before == nullptr || after == nullptr || *std::get<Ptr<T>>(*before).*field != *std::get<Ptr<T>>(*after).*field;
}

}  // namespace

EventMask events_between(const Node* before, const Node* after) {
  if (before == nullptr || after == nullptr)
    return when(after != nullptr, kNodeAdded) | when(before != nullptr, kNodeRemoved);
  return when(before->labels != after->labels, kNodeLabelsChanged) |
         when(before->taints != after->taints || before->unschedulable != after->unschedulable, kNodeTaintsChanged) |
         when(before->allocatable != after->allocatable, kNodeAllocatableChanged) |
         when(before->annotations != after->annotations, kNodeAnnotationsChanged);
}

EventMask events_between(const Pod& before, const Pod& after) {
  const bool reshaped = before.shape != after.shape;
  return when(reshaped && before.labels() != after.labels(), kPodLabelsChanged) |
         when(reshaped && before.requests() != after.requests(), kPodRequestsChanged) |
         when(after.terminating && !before.terminating, kPodTerminating);
}

EventMask events_between(const Object* before, const Object* after) {
  switch (kind_of(after != nullptr ? *after : *before)) {
    case Kind::kNamespace:
      return when(differs<Namespace>(before, after, &Namespace::labels), kNamespaceChanged);
    case Kind::kService:
      return when(differs<Service>(before, after, &Service::selector), kSelectorsChanged);
    case Kind::kReplicaSet:
      return when(differs<ReplicaSet>(before, after, &ReplicaSet::selector), kSelectorsChanged);
    case Kind::kStatefulSet:
      return when(differs<StatefulSet>(before, after, &StatefulSet::selector), kSelectorsChanged);
    case Kind::kReplicationController:
      return when(differs<ReplicationController>(before, after, &ReplicationController::selector), kSelectorsChanged);
    case Kind::kDisruptionBudget:
      return kBudgetChanged;
    case Kind::kResourcePolicy:
      return when(differs<ResourcePolicy>(before, after, &ResourcePolicy::spec), kPolicyChanged);
    default:
      return kStorageChanged;
  }
}

}  // namespace berth
