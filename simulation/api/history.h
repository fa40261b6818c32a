#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "simulation/input/store.h"

namespace berth::simulation {

// Why a pod was removed.
enum class RemovalCause : std::uint8_t { kController, kPreemption, kEviction, kNodeFailure, kTaint, kMissingNode };

// What has happened in a simulated cluster, and what its controllers cannot do. It goes back with the store.
class History {
 public:
  struct Placement {
    ObjectId id = kNoObject;
    PodPtr pod;  // The bound version.
  };
  struct Removal {
    PodPtr pod;
    RemovalCause cause = RemovalCause::kController;
    PodPtr preemptor;
  };
  // A pod that no longer runs, and that nothing replaces.
  struct Loss {
    PodPtr pod;
    std::string reason;
  };
  // A workload has lost its last ready pod, or a Job has failed.
  struct Outage {
    ObjectId workload = kNoObject;
    PodPtr last_pod;
  };
  // A pod that was pending during a step of a rolling drain.
  struct Delay {
    PodPtr pod;
    std::string node;  // The step's first.
    std::string message;
  };
  // Pods that are wanted and do not exist.
  struct Refusal {
    std::string workload;  // KIND/NAMESPACE/NAME, here and below. A pod without a controller is its own workload.
    std::int64_t pods = 0;
    std::string reason;
  };
  struct Rollout {
    std::string workload;
    std::int64_t updated = 0;  // Ready pods of the new template.
    std::int64_t wanted = 0;
  };
  struct BlockedEviction {
    PodPtr pod;
    std::string budget;  // NAMESPACE/NAME
  };
  // An object, and something to know about it.
  using Remark = std::pair<std::string, std::string>;

  // Remarks in the order in which they were first made.
  class Remarks {
   public:
    void add(std::string object, std::string text);
    void truncate(std::size_t size);
    [[nodiscard]] const std::vector<Remark>& all() const { return ordered_; }

   private:
    std::vector<Remark> ordered_;
    std::set<Remark> known_;
  };

  struct Checkpoint {
    std::size_t placements, removals, losses, outages, delays, blocked, unmodelled, notices;
    std::map<ObjectId, Refusal> refusals;
    std::map<ObjectId, Rollout> rollouts;
  };

  [[nodiscard]] Checkpoint checkpoint() const;
  void roll_back(Checkpoint checkpoint);

  std::deque<Placement> placements;
  std::vector<Removal> removals;
  std::vector<Loss> losses;
  std::vector<Outage> outages;  // A workload may have several.
  std::vector<Delay> delays;
  std::vector<BlockedEviction> blocked;
  Remarks unmodelled;
  Remarks notices;
  std::map<ObjectId, Refusal> refusals;  // Those that hold now, by the workload that creates the pods.
  std::map<ObjectId, Rollout> rollouts;  // Those under way. In a settled cluster they are stuck.
};

// The pods that are refused beyond those of the same workload that were before. Another's relief offsets none.
std::int64_t newly_refused(const std::map<ObjectId, History::Refusal>& before,
                           const std::map<ObjectId, History::Refusal>& after);

}  // namespace berth::simulation
