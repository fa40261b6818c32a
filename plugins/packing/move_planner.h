#pragma once

#include <absl/container/flat_hash_map.h>

#include <cstdint>
#include <functional>
#include <limits>
#include <optional>
#include <string>
#include <vector>

#include "plugins/moves/rehearsal.h"
#include "plugins/packing/destinations.h"

namespace berth::packing {

inline constexpr const char* kFragmentationPlugin = "Fragmentation";

// Builds one plan, a pod at a time, with the real filters and all earlier moves in place. It changes nothing, and is
// good until the cluster changes; a later planner can go on with its plan.
//
// Work is counted in steps, of which one is about a run of a pod's filters on a node.
class MovePlanner {
 public:
  struct Rules {
    // Why a pod may not be moved out of another's way, or nothing. Only seat() asks.
    std::function<std::string(const Pod&)> reason_to_stay;
    // Whether a pod may only go where its preferences are met at least as well as now.
    bool keeps_preferences = false;
    // The prices of the unused nodes that get pods must add up to less than this.
    double opening_budget = std::numeric_limits<double>::infinity();
    bool may_fill_free_nodes = false;  // Those that a goal keeps free.
  };
  using NodeTest = std::function<bool(const NodeInfo&)>;

  MovePlanner(Handle& handle, Destinations& destinations, Rules rules);

  // Goes on from a plan that another planner began. False if that no longer fits.
  bool resume(const MovePlan& begun);
  // Adds a move of the pod to some other node. False, and the planner is spent, if none takes it.
  bool move_away(const Pod& pod);
  // Finds a waiting pod a node in `domain`, which may be null, with the fewest further moves that it finds.
  // False, and nothing is added, if the plan would have more than `most_moves`.
  bool seat(const Pod& pod, const NodeTest& domain, std::size_t most_moves);
  // Whether, after the moves, so many waiting pods like this one would fit with this node and not without it.
  bool need_node(const Pod& pod, std::int64_t count, const NodeInfo& node);

  // It has only its moves and its waiting pods.
  [[nodiscard]] const MovePlan& plan() const { return sketch_.plan; }
  // Whether the plan also fits in the order in which it would be carried out.
  [[nodiscard]] bool holds();
  [[nodiscard]] std::int64_t steps() const { return steps_; }
  // The first pod that seat() would have liked to move, and why it may not. May be empty.
  [[nodiscard]] const std::string& obstacle() const { return obstacle_; }
  // When the last of the nodes that were passed over as too young will be old enough.
  [[nodiscard]] Time nodes_open_at() const { return nodes_open_at_; }

 private:
  struct Sketch {
    Rehearsal rehearsal;
    MovePlan plan;
    // A node that pods leave gets only the pod that they leave for, so each move's room depends on earlier moves alone.
    std::vector<NodeId> sources;
    std::vector<NodeId> targets;
    std::vector<NodeId> seats;
    double opened = 0;
  };
  // A pod that needs a node. A moving one has left its own in the sketch.
  struct Subject {
    const Pod& pod;
    const NodeInfo* home = nullptr;  // Null for a waiting pod.
    NodeTest is_allowed;             // May be null.
  };
  using Pods = std::vector<const Pod*>;

  const Pod& ask_about(Rehearsal& rehearsal, const Pod& pod);
  bool fits(const Rehearsal& rehearsal, NodeId node);
  bool may_receive(const Subject& subject, const Destinations::Entry& entry, const Sketch& sketch);
  [[nodiscard]] bool has_room(const Sketch& sketch, const Pod& pod, const NodeInfo& node) const;
  bool likes_less(const Sketch& sketch, const Pod& replacement, NodeId home, NodeId other);
  bool place_on_free_room(Sketch& sketch, const Subject& subject);
  void put(Sketch& sketch, const Subject& subject, const Destinations::Entry& entry);

  // Making room: move_planner_clearing.cc.
  bool place_by_clearing(Sketch& sketch, const Subject& subject, std::size_t most_moves, bool may_chain);
  std::vector<const Destinations::Entry*> nodes_to_clear(const Sketch& sketch, const Subject& subject);
  std::vector<Pods> ways_to_clear(const Sketch& sketch, const Pod& pod, NodeId node);
  bool clear(Sketch& sketch, const Pods& leavers, NodeId node, std::size_t most_moves, bool may_chain);
  bool may_move(const Pod& pod);

  Handle& handle_;
  Cluster& cluster_;
  Destinations& destinations_;
  Rules rules_;
  Sketch sketch_;
  std::int64_t steps_ = 0;
  std::int64_t steps_per_fit_ = 1;  // For the pod that was last asked about.
  std::int64_t step_limit_ = 0;     // Of the present search for room.
  NodeTest is_outside_domain_;      // Of the present search. May be null.
  absl::flat_hash_map<const Pod*, bool> movable_;
  std::string obstacle_;
  Time nodes_open_at_{};
};

}  // namespace berth::packing
