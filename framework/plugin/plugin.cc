#include "framework/plugin/plugin.h"

#include <absl/strings/str_join.h>

#include <algorithm>

#include "framework/plugin/planner.h"

namespace berth {

std::string Status::message() const { return absl::StrJoin(reasons(), ", "); }

void FilterPlugin::plan_filter(const Pod& /*pod*/, Planner& planner) { planner.node_by_node(std::nullopt); }

void ScorePlugin::plan_score(const Pod& /*pod*/, Planner& planner) { planner.node_by_node(std::nullopt); }

EventMask Plugin::awaited_events(const Pod& pod) const {
  EventMask events = wake_events(pod);
  for (const Hint& hint : hints_) events |= hint.events;
  return events;
}

AwaitedPods Plugin::awaited_pods_despite_hints(const Pod& pod) const {
  AwaitedPods awaited = awaited_pods(pod);
  for (const Hint& hint : hints_) awaited.events &= ~hint.events;
  return awaited;
}

bool Plugin::is_helped_by(const Pod& pod, const ClusterEvent& event) const {
  return (event.is(wake_events(pod)) && may_help(pod, event)) || std::ranges::any_of(hints_, [&](const Hint& hint) {
           return event.is(hint.events) && hint.may_help(pod, event);
         });
}

bool Plugin::is_helped_by_annotations(const Pod& before, const Pod& after) const {
  return std::ranges::any_of(annotations_, [&](const std::string& key) {
    const std::string* old_value = before.annotations.find(key);
    const std::string* new_value = after.annotations.find(key);
    return old_value != nullptr && new_value != nullptr ? *old_value != *new_value : old_value != new_value;
  });
}

}  // namespace berth
