#pragma once

#include <cstddef>
#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "plugins/gangs/demand.h"

namespace berth::gangs {

// One try at putting a gang's members on nodes, in a Draft. Its destructor undoes its steps, so end one layout before
// beginning the next.
class Layout {
 public:
  struct Context {
    const Cluster& cluster;
    Draft& draft;
    const GangDemand& demand;
    // The plugin's PreFilter offers only these nodes while it is set.
    std::optional<std::vector<std::string>>& confinement;
    // Some member's plugins rank nodes in tiers, which count for more than a domain's order of nodes.
    bool has_tiers = false;
  };

  // With `domain`, members go only on those nodes, in that order. Without, each goes where its own cycle sends it.
  Layout(Context context, std::optional<std::vector<NodeId>> domain);
  Layout(const Layout&) = delete;
  Layout& operator=(const Layout&) = delete;
  ~Layout() { context_.draft.undo_to(first_step_); }

  // `nodes` has one for each member, or kNoNode.
  void place_on(std::span<const NodeId> nodes);
  void place_on_free_room();
  // These two place only as many members as are needed.
  void place_by_preempting();
  // Assumes that pods end, one node at a time, beginning with the nodes that are likely to be free first.
  void place_by_waiting(std::span<const NodeId> nodes, const Gang& gang);

  [[nodiscard]] std::size_t placed() const { return order_.size(); }
  // The members that are placed, in the order in which they were. A later one may depend on an earlier one.
  [[nodiscard]] const std::vector<std::size_t>& order() const { return order_; }
  [[nodiscard]] bool is_enough() const { return still_needed() == 0; }
  [[nodiscard]] std::size_t still_needed() const;
  [[nodiscard]] NodeId node_of(std::size_t member) const { return node_of_[member]; }
  [[nodiscard]] const std::optional<std::vector<NodeId>>& domain() const { return domain_; }
  [[nodiscard]] const std::vector<Proposal::Eviction>& evictions() const { return evictions_; }
  // Set if a plugin or extender has failed; nothing is placed after that.
  [[nodiscard]] const Status& error() const { return error_; }
  // What a scheduling cycle says about the first member that is not placed.
  [[nodiscard]] std::string first_refusal();

 private:
  enum class Goal : std::uint8_t { kAll, kEnough };

  void place_members(Goal goal, const std::function<bool(std::size_t)>& place_one);
  [[nodiscard]] bool is_needed(std::size_t member) const;
  bool try_node(std::size_t member, NodeId node);
  bool try_domain(std::size_t member);
  bool try_cycle(std::size_t member, bool may_preempt);
  Draft::Fit run_cycle(std::size_t member, bool may_preempt);
  void note_placed(std::size_t member, NodeId node);

  Context context_;
  const std::vector<PodPtr>& members_;
  std::optional<std::vector<NodeId>> domain_;
  std::size_t first_step_;
  std::vector<NodeId> node_of_;
  std::vector<std::size_t> order_;
  std::map<std::string_view, std::size_t> needed_by_task_;
  std::size_t needed_in_tasks_ = 0;
  std::size_t next_in_domain_ = 0;
  std::vector<Proposal::Eviction> evictions_;
  std::string refusal_;
  Status error_;
};

}  // namespace berth::gangs
