#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "framework/model/pod.h"

namespace berth {

// A running pod, and the node for its replacement.
struct Move {
  std::string ns;
  std::string pod;
  std::string pod_uid;
  std::string workload;  // See workload_of().
  std::string from_node;
  std::string to_node;
  std::int64_t ready_before = 0;  // The workload's ready pods when the plan was made.
  std::int64_t size_before = -1;  // The pods that it wanted then. Negative if it is not in the view.
  std::string budget;             // May be empty.

  [[nodiscard]] std::string pod_key() const { return ns + '/' + pod; }
  // Whether a new pod can be the moved one's replacement.
  [[nodiscard]] bool is_replaced_by(const Pod& other) const;
};

// Moves that gain something together. The ledger keeps it, so that a successor can finish it.
struct MovePlan {
  // A pending pod that the freed room is for.
  struct Waiting {
    std::string pod_uid;
    std::string node;
  };

  std::string goal;         // The name of the plugin.
  std::string subject;      // A policy, a node, a pod or a gang.
  std::string gain;         // "node n1 becomes empty"
  std::vector<Move> moves;  // In the order in which they can be made. There is at least one.
  std::vector<Waiting> waiting;
  std::string closed_node;  // May be empty. No move goes to it, and pods avoid it.
  Labels details;           // For the goal, and for a simulation's result.
  std::string failure;      // Once it has one, nothing more is evicted, by a successor either.

  static std::string key_prefix(const std::string& goal) { return goal + "/move/"; }
  [[nodiscard]] std::string key() const { return key_prefix(goal) + moves.front().pod_uid; }
  [[nodiscard]] std::string detail(std::string_view name) const;
  [[nodiscard]] bool moves_pod(const std::string& uid) const;
  [[nodiscard]] std::string encode() const;
  // Nothing if the text is not a plan.
  static std::optional<MovePlan> decode(const std::string& text);
};

}  // namespace berth
