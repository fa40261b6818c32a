#include "framework/scheduler/events.h"

namespace berth {
namespace {

EventMask when(bool changed, EventType type) { return changed ? EventMask{type} : 0; }

}  // namespace

EventMask events_between(const Node* before, const Node* after) {
  if (before == nullptr || after == nullptr)
    return when(after != nullptr, kNodeAdded) | when(before != nullptr, kNodeRemoved);
  return when(before->labels != after->labels, kNodeLabelsChanged) |
         when(before->taints != after->taints || before->unschedulable != after->unschedulable, kNodeTaintsChanged) |
         when(before->allocatable != after->allocatable, kNodeAllocatableChanged) |
         when(before->annotations != after->annotations || before->fields != after->fields, kNodeAnnotationsChanged);
}

EventMask events_between(const Pod& before, const Pod& after) {
  const bool reshaped = before.shape != after.shape;
  return when(reshaped && before.labels() != after.labels(), kPodLabelsChanged) |
         when(reshaped && before.requests() != after.requests(), kPodRequestsChanged) |
         when(after.terminating && !before.terminating, kPodTerminating);
}

ClusterEvent event_between(const Schema& schema, const Object* before, const Object* after) {
  const KindInfo* kind = schema.find(type_of(after != nullptr ? *after : *before));
  if (kind == nullptr) return {};
  const bool is_alike = before != nullptr && after != nullptr && kind->is_alike &&
                        kind->is_alike(std::get<AnyObject>(*before), std::get<AnyObject>(*after));
  return {is_alike ? 0 : kind->events, before, after, nullptr, kind->event_name};
}

}  // namespace berth
