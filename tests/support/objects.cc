#include "tests/support/objects.h"

#include <utility>

#include "framework/model/shape_table.h"

namespace berth {

NodePtr make_node(const std::string& name, std::int64_t cpu_millis, Labels labels) {
  labels.set(kHostnameLabel, name);
  return std::make_shared<const Node>(
      Node{name, name, std::move(labels), {}, {cpu_millis, std::int64_t{64} << 30U, 0, 110}});
}

PodShape make_shape(std::int64_t cpu_millis, const std::string& app, std::int32_t priority) {
  const PaddedRequests padded{cpu_millis, std::int64_t{1} << 20U};
  return {.ns = "default",
          .labels = {{"app", app}},
          .priority = priority,
          .demand = {{cpu_millis, padded.memory_bytes, 0, 1}, padded, padded}};
}

PodPtr make_pod(const std::string& name, PodShape shape, const std::string& node) {
  static ShapeTable shapes;
  return std::make_shared<const Pod>(Pod{
      .shape = shapes.intern(std::move(shape)), .name = name, .uid = name, .resource_version = "0", .node_name = node});
}

Ptr<ResourcePolicy> make_policy(std::vector<PolicyUnit> units, const std::function<void(PolicySpec&)>& edit) {
  ResourcePolicy policy{{"default", "web", "policy"},
                        {.pod_selector = LabelSelector::equal_to({{"app", "web"}}), .units = std::move(units)}};
  if (edit) edit(policy.spec);
  return std::make_shared<const ResourcePolicy>(std::move(policy));
}

PolicyUnit make_unit(const std::string& pool, std::int32_t priority, std::optional<std::int32_t> max_count) {
  return {pool, LabelSelector::equal_to({{"pool", pool}}), priority, max_count};
}

PodAffinityTerm term_for(const std::string& app, std::string_view key) {
  return {
      .selector = LabelSelector::equal_to({{"app", app}}), .namespaces = {"default"}, .topology_key = std::string(key)};
}

}  // namespace berth
