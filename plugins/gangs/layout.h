#pragma once

#include <cstddef>
#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "plugins/gangs/domain_choice.h"

namespace berth::gangs {

// One try at putting a gang's members on nodes, in a Draft. Its destructor undoes its steps, so end one layout before
// beginning the next.
class Layout {
 public:
  using Members = std::span<const std::size_t>;
  // Members go only on these nodes, in this order. With nothing, each goes where its own cycle sends it.
  using Nodes = std::optional<std::vector<NodeId>>;

  enum class Means : std::uint8_t {
    kFreeRoom,
    // These two go on from the members that have found free room, and place only as many as are needed.
    kPreempting,
    kWaiting,  // Assumes that pods end, beginning with the nodes that are likely to be free first.
  };
  struct Awaited {
    const Pod* pod = nullptr;
    Time deadline = kNever;
  };
  // A state to go back to.
  struct Mark {
    std::size_t steps = 0;
    std::size_t placed = 0;
    std::size_t evictions = 0;
    std::size_t awaited = 0;
  };

  Layout(Context& context, Nodes domain);
  Layout(const Layout&) = delete;
  Layout& operator=(const Layout&) = delete;
  ~Layout() { context_.draft.undo_to(first_step_); }

  // `nodes` has one for each member, or kNoNode.
  void place_on(std::span<const NodeId> nodes);
  void place_by(Means means);
  // Takes these victims and their dependants off their nodes before any member is placed.
  void begin_with(std::vector<Proposal::Eviction> evictions, std::span<const Pod* const> all_victims);
  // For a search, which orders the members and nodes itself. These take no notice of sub-groups.
  void place_on_free_room(Members members, const Nodes& nodes);
  bool try_node(std::size_t member, NodeId node);

  [[nodiscard]] Mark mark() const { return {context_.draft.steps(), placed(), evictions_.size(), awaited_.size()}; }
  void rewind(const Mark& mark);

  [[nodiscard]] std::size_t placed() const { return order_.size(); }
  // The members that are placed, in the order in which they were. A later one may depend on an earlier one.
  [[nodiscard]] const std::vector<std::size_t>& order() const { return order_; }
  [[nodiscard]] bool is_enough() const { return still_needed() == 0; }
  [[nodiscard]] std::size_t still_needed() const;
  [[nodiscard]] bool is_needed(std::size_t member) const;
  [[nodiscard]] NodeId node_of(std::size_t member) const { return node_of_[member]; }
  [[nodiscard]] const Nodes& domain() const { return domain_; }
  [[nodiscard]] const std::vector<Proposal::Eviction>& evictions() const { return evictions_; }
  // The pods that are assumed to have ended.
  [[nodiscard]] const std::vector<Awaited>& awaited() const { return awaited_; }
  // Set if a plugin or extender has failed; nothing is placed after that.
  [[nodiscard]] const Status& error() const { return error_; }
  // Why the first member that is not placed is not, in a sentence or two.
  [[nodiscard]] std::string first_refusal();

 private:
  enum class Goal : std::uint8_t { kAll, kEnough };

  void place_all_parts(Goal goal, Means means);
  void place_sub_group(const GangDemand::Part& part, Means means);
  void place_members(Members members, const Nodes& nodes, Goal goal, Means means);
  void place_each(Members members, Goal goal, const std::function<bool(std::size_t)>& place_one);
  void wait_for_pods(Members members, std::span<const NodeId> nodes, Goal goal);
  [[nodiscard]] std::vector<Awaited> pods_to_wait_for(const NodeInfo& node) const;
  bool try_in_order(std::size_t member, std::span<const NodeId> nodes, std::size_t& next);
  bool try_cycle(std::size_t member, const Nodes& nodes, bool may_preempt);
  Draft::Fit run_cycle(std::size_t member, const Nodes& nodes, bool may_preempt);
  void note_placed(std::size_t member, NodeId node);
  void count_in_task(std::size_t member, std::int64_t change);

  Context& context_;
  const GangDemand& demand_;
  Nodes domain_;
  std::size_t first_step_;
  std::vector<NodeId> node_of_;
  std::vector<std::size_t> order_;
  std::map<std::string_view, std::int64_t> needed_by_task_;  // Below zero once a task has more than it needs.
  std::size_t needed_in_tasks_ = 0;
  std::vector<Proposal::Eviction> evictions_;
  std::vector<Awaited> awaited_;
  std::string refusal_;
  Status error_;
};

}  // namespace berth::gangs
