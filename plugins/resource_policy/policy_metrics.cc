#include "plugins/resource_policy/policy_metrics.h"

#include <algorithm>
#include <vector>

#include "plugins/resource_policy/policy_status.h"
#include "plugins/resource_policy/waiters.h"

namespace berth {

void read_policy_metrics(const Handle& handle, const PolicyIndex& index, MetricSet& metrics) {
  if (index.empty()) return;
  PodsByPolicy pending = unplaced_by_policy(index, handle.pending_pods());
  index.for_each([&](const PolicyUsage& usage) {
    const ResourcePolicy& policy = *usage.policy();
    std::vector<std::int64_t> waiting(usage.outside() + 1);
    for (const Waiter& waiter : assign_waiters(index, usage, pending[&usage], handle.now())) ++waiting[waiter.unit];
    metrics.gauge("berth_policy_unreadable", "1 while a policy cannot be read, and holds its pods.",
                  {{"policy", policy.key()}}, policy.unreadable.empty() ? 0 : 1);
    for (const PolicyStatus::Condition& condition : policy.status.conditions) {
      if (!is_problem(condition)) continue;
      metrics.gauge("berth_policy_problem", "1 for each condition of a policy's status that tells of a likely mistake.",
                    {{"condition", condition.type}, {"policy", policy.key()}}, 1);
    }
    for (UnitId id = 0; id <= usage.outside(); ++id) {
      const Labels labels = {{"policy", policy.key()}, {"unit", std::string(usage.name_of(id))}};
      const auto gauge = [&](const char* name, const char* help, auto value) {
        metrics.gauge(name, help, labels, static_cast<double>(value));
      };
      gauge("berth_policy_waiting_pods", "Pods that need a node in a unit; without a unit, those that none may take.",
            waiting[id]);
      if (id == usage.outside()) break;
      std::int64_t pods = 0;
      std::int64_t largest = 0;
      for (const auto& [name, group] : usage.groups()) {
        pods += group.units[id].pods;
        largest = std::max(largest, group.units[id].pods);
      }
      const PolicyUnit& unit = usage.spec().units[id];
      gauge("berth_policy_unit_pods", "Bound, reserved and nominated pods in a unit.", pods);
      gauge("berth_policy_unit_largest_group_pods", "The same for the unit's largest group, to which the cap applies.",
            largest);
      gauge("berth_policy_unit_nodes", "Nodes in a unit.", usage.nodes_in(id));
      if (unit.max_count) gauge("berth_policy_unit_max_pods", "A unit's maxCount.", *unit.max_count);
      if (!unit.overflow) continue;
      gauge("berth_policy_unit_overflow_max_pods", "The most pods that a unit may hold with its overflow.",
            unit.overflow->max_count ? *unit.overflow->max_count : std::numeric_limits<double>::infinity());
      const auto reported = std::ranges::find(policy.status.units, unit.name, &PolicyStatus::Unit::name);
      gauge("berth_policy_unit_overflow_pods", "Pods that have passed a unit's cap, as its policy's status has it.",
            reported != policy.status.units.end() ? reported->overflow_pods : 0);
    }
  });
}

}  // namespace berth
