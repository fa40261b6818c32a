#include "framework/plugin/plugin.h"

#include <absl/strings/str_join.h>

#include <algorithm>

#include "framework/plugin/extender.h"
#include "framework/plugin/planner.h"
#include "framework/plugin/registry.h"

namespace berth {

std::string Status::message() const { return absl::StrJoin(reasons(), ", "); }

void FilterPlugin::plan_filter(const Pod& /*pod*/, Planner& planner) { planner.node_by_node(std::nullopt); }

void ScorePlugin::plan_score(const Pod& /*pod*/, Planner& planner) { planner.node_by_node(std::nullopt); }

bool Extender::is_interested(const Pod& pod) const {
  const auto& managed = config().managed_resources;
  return managed.empty() || std::ranges::any_of(managed, [&](const ExtenderConfig::ManagedResource& resource) {
           return std::ranges::count(pod.shape->extended_resources, resource.name) > 0;
         });
}

void Registry::add(Entry entry) {
  BERTH_CHECK(find(entry.name) == nullptr);
  entries_.push_back(std::move(entry));
}

const Registry::Entry* Registry::find(std::string_view name) const {
  const auto found = std::ranges::find_if(
      entries_, [&](const Entry& entry) { return entry.name == name || std::ranges::count(entry.aliases, name) > 0; });
  return found != entries_.end() ? &*found : nullptr;
}

}  // namespace berth
