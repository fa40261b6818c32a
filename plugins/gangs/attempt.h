#pragma once

#include <optional>
#include <string>
#include <vector>

#include "framework/profile/trial.h"
#include "plugins/gangs/domain_choice.h"
#include "plugins/gangs/layout.h"

namespace berth::gangs {

// One attempt at a gang. It tries, in this order: the nodes that its members are nominated for, free room, preemption,
// and, for the gang that room is held for, the nodes to wait for. It changes nothing but the draft; what it learns is
// stored by the result's follow_up.
class Attempt {
 public:
  Attempt(Handle& handle, GangIndex& index, DomainCache& domains, Gang& gang, const GangSettings& settings,
          Draft& draft, std::optional<std::vector<std::string>>& confinement);

  GroupResult run(const PodPtr& subject);

 private:
  struct NamedDomain {
    std::size_t level = 0;
    std::string value;
    std::vector<NodeId> nodes;
  };

  // Each leaves a layout in layout_, and says whether it will do.
  bool try_nominated_nodes();
  bool try_free_room();
  bool try_domains(std::size_t first_level, std::size_t pods);
  bool try_preemption();
  bool try_waiting();

  void ignore_held_room();
  Layout& new_layout(std::optional<std::vector<NodeId>> domain);
  bool will_do();
  void describe_best_domain();
  void describe_failure(const std::string& place);
  [[nodiscard]] bool awaits_victims() const;
  [[nodiscard]] Trial trial_for(const Pod& member) const;
  bool has_tiers();
  [[nodiscard]] std::size_t nominated_members() const;

  GroupResult cannot_be_tried(const PodPtr& subject);
  GroupResult bind();
  GroupResult wait_for_room();
  void release_unplaced(Proposal& proposal) const;
  void nominate_layout(Proposal& proposal, bool waits_for_room) const;

  Handle& handle_;
  const Cluster& cluster_;
  GangIndex& index_;
  DomainCache& domains_;
  Gang& gang_;
  const GangSettings& settings_;
  Draft& draft_;
  std::optional<std::vector<std::string>>& confinement_;
  const GangDemand demand_;
  std::vector<NodeId> nominated_;                    // For each member, or empty if none is nominated.
  std::vector<Cluster::Placement> held_for_others_;  // The nominations that ignore_held_room() has dropped.
  std::optional<bool> has_tiers_;
  std::optional<Layout> layout_;
  std::optional<NamedDomain> best_domain_;  // Of the required domains that failed, the one that took most members.
  std::size_t best_count_ = 0;
  std::string message_;
  Status error_;
};

}  // namespace berth::gangs
