#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "framework/model/objects.h"
#include "plugins/resource_policy/policy.h"

namespace berth {

// Builders for the objects that tests need. Everything is in namespace "default".
NodePtr make_node(const std::string& name, std::int64_t cpu_millis = 4000, Labels labels = {});
PodShape make_shape(std::int64_t cpu_millis = 100, const std::string& app = "web", std::int32_t priority = 0);
PodPtr make_pod(const std::string& name, PodShape shape = make_shape(), const std::string& node = "");
// Its units select nodes by the label "pool", and it selects app=web.
Ptr<ResourcePolicy> make_policy(std::vector<PolicyUnit> units, const std::function<void(PolicySpec&)>& edit = nullptr);
PolicyUnit make_unit(const std::string& pool, std::int32_t priority,
                     std::optional<std::int32_t> max_count = std::nullopt);
PodAffinityTerm term_for(const std::string& app, std::string_view key);

template <class T, class Edit>
std::shared_ptr<const T> edited(const std::shared_ptr<const T>& object, Edit&& edit) {
  auto copy = std::make_shared<T>(*object);
  edit(*copy);
  return copy;
}

}  // namespace berth
