#include "plugins/gangs/shortfall.h"

#include <absl/strings/str_join.h>

#include <algorithm>
#include <vector>

namespace berth::gangs {
namespace {

// `wanted` less what is free or, with `promised`, free and not promised.
Resources beyond_free_room(const Cluster& cluster, const Layout& layout, const Resources& wanted,
                           const Resources& promised = {}) {
  Resources lacking;
  wanted.for_each([&](std::string_view name, std::int64_t amount) {
    __int128 missing = __int128{amount} + promised.get(name);
    const auto subtract_free = [&](const NodeInfo& node) {
      if (!node.node->unschedulable)
        missing -= std::max<__int128>(0, __int128{node.node->allocatable.get(name)} - node.requested.get(name));
    };
    if (layout.domain()) {
      for (const NodeId id : *layout.domain()) subtract_free(cluster.node(id));
    } else {
      cluster.for_each_node(subtract_free);
    }
    if (missing > 0) lacking.set(name, static_cast<std::int64_t>(std::min<__int128>(missing, amount)));
  });
  return lacking;
}

}  // namespace

std::string describe_amounts(const Resources& amounts) {
  std::vector<std::string> parts;
  amounts.for_each([&](std::string_view name, std::int64_t amount) {
    const std::string unit = !name.ends_with("/gpu") ? std::string(name) : amount == 1 ? "GPU" : "GPUs";
    parts.push_back(format_amount(name, amount) + ' ' + unit);
  });
  return absl::StrJoin(parts, " and ");
}

Resources lacking_for_members(const Cluster& cluster, const GangDemand& demand, const Layout& layout) {
  Resources wanted;
  std::size_t needed = layout.still_needed();
  for (std::size_t i = demand.members.size(); i-- > 0 && needed > 0;) {
    if (layout.node_of(i) != kNoNode) continue;
    wanted += demand.members[i]->requests();
    --needed;
  }
  return beyond_free_room(cluster, layout, wanted);
}

Resources unused_min_resources(const Cluster& cluster, const Gang& gang) {
  Resources unused;
  if (!gang.group || gang.group->spec.min_resources == unused) return unused;
  Resources used;
  for (const Gang::Members* members : {&gang.bound, &gang.pending}) {
    for (const auto& [uid, pod] : *members) {
      if (cluster.find_placed(uid) != nullptr) used += pod->requests();
    }
  }
  gang.group->spec.min_resources.for_each([&](std::string_view name, std::int64_t amount) {
    if (used.get(name) >= 0 && amount > used.get(name)) unused.set(name, amount - used.get(name));
  });
  return unused;
}

Resources lacking_for_min_resources(const Cluster& cluster, const GangIndex& index, const Gang& gang,
                                    const Layout& layout, Time now) {
  Resources unused = unused_min_resources(cluster, gang);
  if (unused == Resources()) return unused;
  Resources promised;
  for (const Gang* other : index.promising) {
    const bool has_pods = !other->bound.empty() || !other->pending.empty();
    if (other != &gang && other->promised_until > now && has_pods) promised += unused_min_resources(cluster, *other);
  }
  return beyond_free_room(cluster, layout, unused, promised);
}

}  // namespace berth::gangs
