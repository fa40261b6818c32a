#include "plugins/topology/default_selectors.h"

#include <algorithm>
#include <vector>

namespace berth {
namespace {

template <class T>
bool selector_differs(const Object* before, const Object* after) {
  const T* old_value = object_as<T>(before);
  const T* new_value = object_as<T>(after);
  return old_value != nullptr && new_value != nullptr ? old_value->selector != new_value->selector
                                                      : old_value != new_value;
}

}  // namespace

void DefaultSelectors::object_changed(const Object* before, const Object* after) {
  if (selector_differs<Service>(before, after) || selector_differs<ReplicaSet>(before, after) ||
      selector_differs<StatefulSet>(before, after) || selector_differs<ReplicationController>(before, after))
    ++revision_;
  if (const auto* service = find_ptr<Service>(after); service != nullptr && !(*service)->selector.absent)
    services_[(*service)->ns].insert((*service)->selector, *service);
  const auto* gone = after == nullptr ? object_as<Service>(before) : nullptr;
  const auto siblings = gone != nullptr ? services_.find(gone->ns) : services_.end();
  if (siblings == services_.end()) return;
  const auto is_current = [&](const Ptr<Service>& each) { return cluster_.get<Service>(each->ns, each->name) == each; };
  if (!siblings->second.any_of(is_current)) services_.erase(siblings);
}

LabelSelector DefaultSelectors::of(const PodShape& shape) const {
  std::vector<Ptr<Service>> services;
  if (const auto found = services_.find(shape.ns); found != services_.end()) {
    found->second.for_each_candidate(shape.labels, [&](const Ptr<Service>& service) {
      if (service->selector.matches(shape.labels) && cluster_.get<Service>(shape.ns, service->name) == service)
        services.push_back(service);
    });
  }
  std::ranges::sort(services, {}, &Service::name);
  services.erase(std::unique(services.begin(), services.end()), services.end());

  LabelSelector selector;
  const auto add = [&](const auto& owner) {
    if (!owner) return;
    // A workload and its Service often have the same selector.
    for (const Requirement& each : owner->selector.requirements) {
      if (std::ranges::count(selector.requirements, each) == 0) selector.requirements.push_back(each);
    }
  };
  for (const Ptr<Service>& service : services) add(service);
  const auto& [api_version, kind, name, uid] = shape.controller;
  if (api_version == "apps/v1" && kind == "ReplicaSet") add(cluster_.get<ReplicaSet>(shape.ns, name));
  if (api_version == "apps/v1" && kind == "StatefulSet") add(cluster_.get<StatefulSet>(shape.ns, name));
  if (api_version == "v1" && kind == "ReplicationController") add(cluster_.get<ReplicationController>(shape.ns, name));
  return selector;
}

}  // namespace berth
