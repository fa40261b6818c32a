#pragma once

#include <cstddef>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "framework/plugin/group.h"
#include "plugins/gangs/gang_index.h"

namespace berth::gangs {

// What one attempt has to place: the gang's waiting members, and how many of them must fit.
struct GangDemand {
  // Sets `obstacle` if the gang cannot be tried yet. That case is quick, since each pod that arrives meets it.
  GangDemand(const Gang& gang, Handle& handle, const Draft& draft);

  std::string obstacle;
  // In the order of placing: those of tasks with a minimum first, then by priority, then the largest first.
  std::vector<PodPtr> members;
  std::size_t needed = 0;
  std::map<std::string_view, std::size_t> needed_by_task;  // Part of `needed`.
  std::size_t mates = 0;                                   // The members that are bound or being bound.
  std::vector<NodeId> mates_nodes;                         // Filled only for a gang with a topology.
};

}  // namespace berth::gangs
