#pragma once

#include "framework/plugin/cluster_event.h"
#include "framework/plugin/schema.h"

// Which kinds of event a change amounts to. Either side may be null.
namespace berth {

EventMask events_between(const Node* before, const Node* after);
// For two versions of a pod on one node.
EventMask events_between(const Pod& before, const Pod& after);
// For the other kinds.
ClusterEvent event_between(const Schema& schema, const Object* before, const Object* after);

}  // namespace berth
