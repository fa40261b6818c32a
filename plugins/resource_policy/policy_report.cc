#include "plugins/resource_policy/policy_report.h"

#include <absl/strings/str_join.h>
#include <nlohmann/json.hpp>

#include <algorithm>

#include "plugins/resource_policy/policy_status.h"
#include "plugins/resource_policy/waiters.h"

namespace berth {
namespace {

using OrderedJson = nlohmann::ordered_json;

OrderedJson unit_as_json(const PolicyStatus::Unit& unit) {
  OrderedJson out = {{"name", unit.name},
                     {"pods", unit.pods},
                     {"maxCount", unit.max_count ? OrderedJson(*unit.max_count) : OrderedJson()},
                     {"nodes", unit.nodes}};
  if (unit.max_percent) out["maxPercent"] = *unit.max_percent;
  if (unit.overflow_pods != 0) out["overflowPods"] = unit.overflow_pods;
  if (unit.waiting_pods != 0) out["waitingPods"] = unit.waiting_pods;
  if (!unit.groups.empty()) out["groups"] = unit.groups.size();
  return out;
}

}  // namespace

PolicyReport::PolicyReport(SimulatedCluster& cluster)
    : cluster_(cluster), index_(cluster.handle().cluster().index<PolicyIndex>()) {
  cluster.handle().cluster().index<PolicyIndex>().is_simulated = true;
}

void PolicyReport::describe_placement(const Pod& pod, Labels& members) {
  const PolicyUsage* usage = index_.sole_policy(pod);
  if (usage == nullptr) return;
  const PolicyUsage::Member* member = usage->find_member(pod.uid);
  if (member != nullptr && member->unit != usage->outside()) members.set("unit", usage->name_of(member->unit));
}

ResultSection PolicyReport::policies_section() const {
  if (index_.empty()) return {"policies", "[]"};
  ResultSection section{"policies", "", {{"POLICY", "SPLIT", "PENDING", "CONDITIONS"}}};
  OrderedJson policies = OrderedJson::array();
  PodsByPolicy pending = unplaced_by_policy(index_, cluster_.handle().pending_pods());
  index_.for_each([&](const PolicyUsage& usage) {
    const PolicyStatus status =
        status_of(index_, usage, rank_for_scale_down(index_, usage), pending[&usage], cluster_.handle().now());
    const std::string name = usage.policy()->key();
    const std::string object = usage.policy()->kind() + '/' + name;
    OrderedJson& policy = policies.emplace_back(OrderedJson{{"policy", name}, {"pendingPods", status.pending_pods}});
    for (const PolicyStatus::Unit& unit : status.units) {
      policy["units"].push_back(unit_as_json(unit));
      const auto spec = std::ranges::find(usage.spec().units, unit.name, &PolicyUnit::name);
      if (usage.spec().names_growing_units && spec->requests_capacity && unit.waiting_pods != 0)
        cluster_.report_unmodelled(object, "no autoscaler adds nodes to unit " + unit.name);
    }
    std::vector<std::string> raised;
    for (const PolicyStatus::Condition& condition : status.conditions) {
      if (!condition.holds) continue;
      raised.push_back(condition.type);
      if (is_problem(condition)) cluster_.report_notice(object, condition.message);
      policy["conditions"].push_back({{"type", condition.type}, {"message", condition.message}});
    }
    if (std::string lost = describe_lost_splits(index_, usage, cluster_.handle().now()); !lost.empty())
      cluster_.report_notice(object, std::move(lost));
    section.table.push_back({name, status.split, std::to_string(status.pending_pods), absl::StrJoin(raised, ", ")});
  });
  section.json = policies.dump(-1, ' ', false, OrderedJson::error_handler_t::replace);
  return section;
}

}  // namespace berth
