#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "simulation/outcome.h"

namespace berth::simulation {

// Answers planning questions by trying things in forks. The world must be settled, and is left as it was.
class Questions {
 public:
  // What a failure does to one workload.
  struct Harm {
    enum class Downtime : std::uint8_t { kNone, kBrief, kLasting };

    std::string workload;
    Downtime outage = Downtime::kNone;
    std::int64_t displaced = 0;  // By the failure, or by preemption.
    std::int64_t pending = 0;    // Newly, or not created.
    std::int64_t lost = 0;
    std::string cause;
  };
  // The failure of all nodes with one value of a label.
  struct Scenario {
    std::string name;
    std::int64_t nodes = 0;
    std::int64_t displaced = 0;
    std::int64_t pending = 0;
    std::int64_t new_pending = 0;  // Those that were not pending before the failure.
    std::int64_t not_created = 0;
    std::int64_t new_not_created = 0;
    std::int64_t lost = 0;
    std::int64_t preempted = 0;
    std::int64_t outages = 0;
    std::int64_t lasting_outages = 0;
    std::vector<Harm> harmed;  // The worst first. One whose pods are only moved is not harmed.
    std::string cause;         // That of the first of those that has one.
  };
  struct Fit {
    std::string workload;
    std::int64_t fits = 0;
    std::string limit;  // What stops the next replica.
  };
  struct Growth {
    std::string model;
    std::int64_t nodes_to_add = 0;
    std::vector<Outcome::Pending> still_pending;  // No number of such nodes helps these.
    Troubles troubles;                            // Those that the nodes leave or cause.
  };
  struct Shrinkage {
    std::vector<std::string> removable;
    std::optional<double> saved;        // The prices of those, if any node has one.
    std::vector<History::Remark> kept;  // Each other node, with the reason.
  };
  // May be null.
  using OnProgress = std::function<void(std::size_t done)>;

  Questions(World& world, OnProgress on_progress) : world_(world), on_progress_(std::move(on_progress)) {}

  // The worst first. Throws InputError if no node has the label.
  std::vector<Scenario> fail_each(const std::string& label);
  // How many more replicas fit without preemption: none, if its rollout is stuck. For a pod, how many copies of it.
  // Throws InputError for a workload that cannot be scaled.
  // With `may_evict`, the replicas may take other pods' room.
  Fit fit(ObjectId workload, bool may_evict = false);
  // The fewest nodes like `model` that place all the pending pods that such nodes can.
  Growth add_like(ObjectId model);
  // Nodes that can all be drained and deleted, with no pod left pending, preempted, lost or in another unit, and
  // that nothing marks as nodes to keep. A RemovalPlanner gives their order and their pods' places, so the set is not
  // always the largest.
  Shrinkage removable();

  // What was assumed or noticed in the forks.
  History::Remarks unmodelled;
  History::Remarks notices;

 private:
  Scenario try_failure(const std::string& name, const std::vector<ObjectId>& nodes, const PendingSet& baseline);
  std::vector<Harm> harms_since(const World::Fork& fork, const Troubles& troubles, const PendingSet& baseline);
  std::string limit_of(ObjectId workload);
  void add_nodes(ObjectId model, std::int64_t count);
  [[nodiscard]] std::int64_t pods_awaiting_nodes() const;
  std::string unit_left_since(const World::Fork& fork, std::map<History::Remark, std::int64_t> units);
  [[nodiscard]] History::Remark unit_of(const Pod& pod);
  RemovalPlanner& removal_planner();
  std::string try_removal(ObjectId node, const PendingSet& baseline);
  [[nodiscard]] PodPtr first_new_pending(const PendingSet& baseline) const;
  void keep_remarks(const World::Fork& fork);
  void report_progress(std::size_t done) const;

  World& world_;
  OnProgress on_progress_;
};

}  // namespace berth::simulation
