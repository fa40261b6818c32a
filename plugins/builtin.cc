#include "plugins/builtin.h"

#include "plugins/entries.h"

namespace berth {

Registry builtin_registry() {
  Registry registry;
  for (const auto add :
       {add_scheduling_gates,    add_priority_sort,          add_node_unschedulable,  add_node_name,
        add_taint_toleration,    add_node_affinity,          add_node_ports,          add_node_resources_fit,
        add_volume_restrictions, add_node_volume_limits,     add_volume_binding,      add_volume_zone,
        add_pod_topology_spread, add_inter_pod_affinity,     add_dynamic_resources,   add_resource_policy,
        add_default_preemption,  add_critical_pod_guarantee, add_balanced_allocation, add_image_locality,
        add_default_binder}) {
    add(registry);
  }
  return registry;
}

}  // namespace berth
