#pragma once

#include <absl/container/flat_hash_set.h>

#include <cstdint>
#include <deque>
#include <string>
#include <vector>

#include "framework/plugin/stand_in.h"
#include "simulation/world.h"

namespace berth::simulation {

// The UIDs of the pods that are pending at some moment.
using PendingSet = absl::flat_hash_set<std::string>;

// Those that were waiting in the real cluster, as opposed to the pods of manifests and controllers.
PendingSet pending_in_input(const World& world);
PendingSet pending_now(const World& world);

struct Outage {
  std::string workload;
  bool recovers = false;  // It has a ready pod again.
};

// What has gone wrong, beside the pods that are pending.
struct Troubles {
  std::vector<History::Removal> preempted;
  std::vector<Outage> outages;
  std::vector<History::Loss> lost;  // With the last pod of each outage that does not end.
  std::vector<History::Delay> delayed;
  std::vector<History::BlockedEviction> blocked;
  std::vector<History::Refusal> not_created;
  std::vector<History::Rollout> stuck;

  [[nodiscard]] std::int64_t pods_not_created() const;
};
// The events from `since` on, and the refusals and rollouts that hold now.
Troubles troubles_in(const World& world, const History::Checkpoint& since = {});

// A settled world, and how it got there.
struct Outcome : Troubles {
  struct Placed {
    PodPtr pod;
    Labels members;  // What plugins add.
  };
  struct Pending {
    PodPtr pod;
    std::string workload;
    std::string message;
    bool is_new = false;
  };
  // The pods of one namespace that have no controller share a row, called Pod/NAMESPACE/*.
  struct WorkloadRow {
    std::string workload;
    std::int64_t bound = 0;
    std::int64_t placed = 0;  // Those of the bound pods that the simulation has placed.
    std::int64_t pending = 0;
    std::int64_t not_created = 0;
    std::int64_t displaced = 0;  // By failures, evictions and preemption.
    std::int64_t deleted = 0;    // By the controller, to scale down or to roll out.
  };
  struct Pool {
    std::string name;
    std::int64_t nodes = 0;
    std::int64_t nodes_down = 0;    // These are left out of what follows.
    std::int64_t nodes_in_use = 0;  // With a pod that is not tied to its node.
    Resources requested;
    Resources allocatable;
  };

  std::deque<Placed> placements;  // Only pods that are still there.
  std::vector<Pending> pending;
  std::vector<History::Remark> unmodelled;
  std::vector<History::Remark> notices;
  std::vector<WorkloadRow> workloads;
  std::string pool_label;  // Empty if all nodes are one pool.
  std::vector<Pool> pools;
  std::vector<ResultSection> sections;
};

// A pod is newly pending unless it is in `baseline`. With an empty `pool_label`, a well-known one is chosen.
Outcome outcome_of(World& world, const PendingSet& baseline, const std::string& pool_label);
std::vector<Outcome::Pending> pending_pods_of(World& world, const PendingSet& baseline);

// The reasons in a scheduler's message, each with its number of nodes, the one that binds first. A cap or a constraint
// is asked only about nodes that have room, so it comes before a lack of room. Reasons that only rule a node out as not
// meant for the pod, such as a taint, come last. Any other message is one reason, with no nodes.
std::vector<std::pair<std::string, std::int64_t>> reasons_in(const std::string& message);

// Whether a table of pools should show the resource, beside processors and memory.
bool is_worth_a_column(std::string_view resource, bool is_requested);

// What each node holds, without the pods that are being deleted.
struct NodeLoad {
  ObjectId id = kNoObject;
  NodePtr node;
  Resources requested;
  Resources allocatable;  // With the node's devices, as is `requested`.
  bool is_down = false;
};
std::vector<NodeLoad> node_loads(World& world);

}  // namespace berth::simulation
