#pragma once

#include <optional>
#include <string>
#include <vector>

#include "framework/profile/victims.h"
#include "plugins/gangs/keeper.h"
#include "plugins/gangs/shortfall.h"

namespace berth::gangs {

// One attempt at a gang. It tries, in this order: the nodes that its members are nominated for, free room, preemption,
// and the room to wait for. It changes nothing but the draft; what it learns is stored by the result's follow_up.
class Attempt {
 public:
  Attempt(Handle& handle, GangIndex& index, Gang& gang, Draft& draft);

  GroupResult run(const PodPtr& subject);

 private:
  struct NamedDomain {
    std::size_t level = 0;
    std::string value;
    std::vector<NodeId> nodes;
    std::size_t placed = 0;
  };

  struct Preemption {
    Proposal proposal;
    PricedVictims victims;  // The chosen ones are in the order of the proposal's evictions.
  };

  // Each leaves a layout in layout_, and says whether it will do.
  bool try_placing();
  bool try_nominated_nodes();
  bool try_free_room();
  bool try_domains(std::size_t first_level, std::size_t pods);
  bool try_searching();
  bool search_in(Layout::Nodes domain);
  bool try_waiting();
  bool try_waiting_within(const GangDemand::Part& part);

  std::optional<Preemption> plan_preemption();
  std::optional<Preemption> plan_preemption_in(const Layout::Nodes& domain);
  std::optional<Preemption> plan_preemption_within(const GangDemand::Part& part);
  // Goes on from the layout, which has used the free room, and ends it.
  std::optional<Preemption> preempt_for_the_rest();
  [[nodiscard]] VictimPricer pricer() const;
  std::optional<RoomPlan> plan_waiting();
  // The whole gang, as if it required the topology that its members' affinity to each other brings about.
  std::optional<GangDemand::Part> tied_part();

  Layout& new_layout(Layout::Nodes domain);
  bool will_do();
  bool may_search();
  std::string describe_cause();
  std::string describe_failure(const std::string& place);
  [[nodiscard]] bool awaits_victims() const;
  [[nodiscard]] bool has_just_failed_to_bind() const;
  [[nodiscard]] bool never_preempts() const;
  [[nodiscard]] std::size_t nominated_members() const;

  GroupResult cannot_be_tried(const PodPtr& subject);
  GroupResult bind();
  GroupResult wait_for_room();
  void release_unplaced(Proposal& proposal) const;

  Context context_;
  const GangDemand& demand_;
  const Cluster& cluster_;
  devices::GroupDevices& devices_;
  GangIndex& index_;
  Gang& gang_;
  const Time now_;
  std::vector<NodeId> nominated_;  // For each member, or empty if none is nominated.
  Locality tie_;
  std::optional<Layout> layout_;
  std::optional<NamedDomain> best_domain_;    // Of the required domains that failed, the one that took most members.
  bool lacks_min_resources_ = false;          // Some layout had enough members.
  std::optional<std::int64_t> search_began_;  // The context's steps when the work went beyond the usual.
  bool search_was_cut_short_ = false;
  bool search_is_put_off_ = false;
  CapacityRequests::Request placeholders_;  // Worked out with the cause.
  Status error_;
};

}  // namespace berth::gangs
