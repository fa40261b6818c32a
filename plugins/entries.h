#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <utility>

#include "framework/plugin/registry.h"

namespace berth {

// One for each plugin's file.
void add_scheduling_gates(Registry& registry);
void add_priority_sort(Registry& registry);
void add_node_unschedulable(Registry& registry);
void add_node_name(Registry& registry);
void add_taint_toleration(Registry& registry);
void add_node_affinity(Registry& registry);
void add_node_ports(Registry& registry);
void add_node_resources_fit(Registry& registry);
void add_storage_kinds(Registry& registry);
void add_volume_restrictions(Registry& registry);
void add_node_volume_limits(Registry& registry);
void add_volume_binding(Registry& registry);
void add_volume_binder(Registry& registry);
void add_volume_zone(Registry& registry);
void add_pod_topology_spread(Registry& registry);
void add_inter_pod_affinity(Registry& registry);
void add_node_declared_features(Registry& registry);
void add_dynamic_resources(Registry& registry);
void add_resource_policy(Registry& registry);
void add_move_report(Registry& registry);
void add_gangs(Registry& registry);
void add_queues(Registry& registry);
void add_default_preemption(Registry& registry);
void add_critical_pod_guarantee(Registry& registry);
void add_balanced_allocation(Registry& registry);
void add_image_locality(Registry& registry);
void add_fragmentation(Registry& registry);
void add_defragmentation(Registry& registry);
void add_consolidation(Registry& registry);
void add_removal_planner(Registry& registry);
void add_default_binder(Registry& registry);

// The entry of a plugin that is on by default. One whose constructor takes no context takes no arguments either.
template <class T>
Registry::Entry default_entry(std::string name, std::int32_t weight = 1) {
  const auto make = [](const PluginContext& context) -> std::unique_ptr<Plugin> {
    if constexpr (std::is_constructible_v<T, const PluginContext&>) {
      return std::make_unique<T>(context);
    } else {
      context.args.allow_only({});
      return std::make_unique<T>();
    }
  };
  return {std::move(name), make, true, weight};
}

}  // namespace berth
