#pragma once

#include <cstddef>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "framework/plugin/group.h"
#include "plugins/gangs/gang_index.h"

namespace berth::gangs {

// What one attempt has to place: the gang's waiting members, and how many of them must fit.
struct GangDemand {
  // Members that are to be placed within one locality. The numbers index `members`.
  struct Part {
    const Locality* locality = nullptr;
    std::vector<std::size_t> members;
    std::vector<NodeId> mates_nodes;  // Of its members that are bound or being bound, if it has a topology.
  };
  // Members that differ only in their identity, so that any of them can stand for another.
  struct Kind {
    const Pod* sample = nullptr;
    Resources needs;
    std::shared_ptr<const OpenNodes> open;
    std::vector<std::size_t> members;
  };

  // Sets `obstacle` if the gang cannot be tried yet. That case is quick, since each pod that arrives meets it.
  GangDemand(const Gang& gang, Handle& handle, const Draft& draft, DomainCache& domains);

  [[nodiscard]] const Kind& kind_of(std::size_t member) const { return kinds[kind_numbers[member]]; }

  std::string obstacle;
  Time obstacle_lapses = kNever;
  // In the order of placing: those of tasks with a minimum first, then by priority, then the largest first.
  std::vector<PodPtr> members;
  std::size_t needed = 0;
  std::map<std::string_view, std::size_t> needed_by_task;  // Part of `needed`.
  std::size_t mates = 0;                                   // The members that are bound or being bound.
  bool counts_succeeded = false;                           // Members that have succeeded have lowered `needed`.
  std::vector<Kind> kinds;                                 // In the order of their first members.
  std::vector<std::size_t> kind_numbers;                   // For each member.
  Part whole;
  std::vector<Part> sub_groups;
  std::vector<std::size_t> loose;  // The members that are in no sub-group.
};

}  // namespace berth::gangs
