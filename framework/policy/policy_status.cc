#include "framework/policy/policy_status.h"

#include <absl/container/flat_hash_set.h>
#include <absl/strings/str_join.h>

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <utility>
#include <vector>

namespace berth {
namespace {

constexpr std::size_t kMaxListedGroups = 100;

PolicyStatus::Condition condition(const PolicyStatus& before, std::string type, const std::string& lead,
                                  const std::set<std::string>& names, Time now) {
  const auto old = std::ranges::find(before.conditions, type, &PolicyStatus::Condition::type);
  const bool holds = !names.empty();
  const Time since = old != before.conditions.end() && old->holds == holds
                         ? old->since
                         : std::chrono::floor<std::chrono::seconds>(now);
  return {std::move(type), holds, holds ? lead + absl::StrJoin(names, ", ") : "", since};
}

}  // namespace

PolicyStatus status_of(const PolicyIndex& index, const PolicyBook& book, std::span<const PodPtr> pending, Time now) {
  PolicyStatus status{book.policy()->generation, static_cast<std::int64_t>(pending.size())};
  std::vector<std::map<std::string, UnitUse>> uses(book.outside() + 1);
  absl::flat_hash_set<const PodShape*> shapes;
  for (const PodPtr& pod : pending) shapes.insert(pod->shape.get());
  for (const auto& [uid, member] : book.members()) {
    shapes.insert(member.pod->shape.get());
    if (member.counted) uses[member.unit][member.group->first].add(*member.pod, 1);
  }
  std::set<std::string> overlapping;
  std::set<std::string> empty;
  std::set<std::string> above;
  for (const PodShape* shape : shapes) {
    for (const PolicyBook* other : index.books_selecting(*shape)) {
      if (other != &book) overlapping.insert(other->policy()->name);
    }
  }
  for (UnitId id = 0; id < book.outside(); ++id) {
    const PolicyUnit& spec = book.spec().units[id];
    PolicyStatus::Unit& unit = status.units.emplace_back(
        PolicyStatus::Unit{spec.name, 0, spec.max_count, static_cast<std::int64_t>(book.nodes_in(id))});
    for (const auto& [group, use] : uses[id]) {
      unit.pods += use.pods;
      if (!group.empty() && unit.groups.size() < kMaxListedGroups) unit.groups.emplace_back(group, use.pods);
      if (!use.is_within(spec)) above.insert(spec.name);
    }
    if (unit.nodes == 0) empty.insert(spec.name);
    status.split += (id == 0 ? "" : ", ") + spec.name + " " + std::to_string(unit.pods) +
                    (spec.max_count ? "/" + std::to_string(*spec.max_count) : "");
  }
  const PolicyStatus& before = book.policy()->status;
  status.conditions = {condition(before, "Overlapping", "some pods are also selected by ", overlapping, now),
                       condition(before, "UnitsWithoutNodes", "no node belongs to ", empty, now),
                       condition(before, "UnitsAboveCap", "above the cap: ", above, now)};
  return status;
}

}  // namespace berth
