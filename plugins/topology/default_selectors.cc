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
  if (const auto* service = find_ptr<Service>(before)) services_.erase((*service)->ns, (*service)->selector, *service);
  if (const auto* service = find_ptr<Service>(after)) services_.insert((*service)->ns, (*service)->selector, *service);
}

LabelSelector DefaultSelectors::of(const PodShape& shape) const {
  std::vector<Ptr<Service>> services;
  services_.for_each_candidate(shape.ns, shape.labels, [&](const Ptr<Service>& service) {
    if (service->selector.matches(shape.labels)) services.push_back(service);
  });
  std::ranges::sort(services, {}, &Service::name);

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
