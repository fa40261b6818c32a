#include "plugins/builtin.h"

#include "plugins/entries.h"

namespace berth {

// Default plugins run in this order.
Registry builtin_registry() {
  Registry registry;
  add_scheduling_gates(registry);
  add_priority_sort(registry);
  add_node_unschedulable(registry);
  add_node_name(registry);
  add_taint_toleration(registry);
  add_node_affinity(registry);
  add_node_ports(registry);
  add_node_resources_fit(registry);
  add_storage_kinds(registry);
  add_volume_restrictions(registry);
  add_node_volume_limits(registry);
  add_volume_binding(registry);
  add_volume_binder(registry);
  add_volume_zone(registry);
  add_pod_topology_spread(registry);
  add_inter_pod_affinity(registry);
  add_dynamic_resources(registry);
  add_node_declared_features(registry);
  add_resource_policy(registry);
  add_move_report(registry);
  add_gangs(registry);
  add_queues(registry);
  add_default_preemption(registry);
  add_critical_pod_guarantee(registry);
  add_balanced_allocation(registry);
  add_image_locality(registry);
  add_fragmentation(registry);
  add_defragmentation(registry);
  add_consolidation(registry);
  add_removal_planner(registry);
  add_default_binder(registry);
  return registry;
}

}  // namespace berth
