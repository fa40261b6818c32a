#pragma once

#include <absl/status/status.h>

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "framework/model/objects.h"

// What a plugin adds to `simulate` and `capacity`. A live scheduler uses none of it.
namespace berth {

class Cluster;
class Handle;
struct ApiWrite;

// The cluster of a simulation, as a stand-in sees it. It outlives its stand-ins, and is used on the scheduler's thread.
// Each write has reached the scheduler's Cluster when it returns, so do not write while visiting that Cluster.
class SimulatedCluster {
 public:
  virtual ~SimulatedCluster() = default;

  // For reading: objects, indexes and the time.
  virtual Handle& handle() = 0;
  // The unbound pods, oldest first. It goes over every pod, so it is meant for reports.
  [[nodiscard]] virtual std::vector<PodPtr> pending_pods() const = 0;
  // The object's whole text, with the fields that its decoder leaves out. Empty for pods, nodes and what put() stored.
  [[nodiscard]] virtual std::string_view json_of(const Object& object) const = 0;

  // Applies a write as the API server would, and returns its outcome.
  virtual absl::Status write(const ApiWrite& write) = 0;
  // Stores an object of a registered kind, or a new version of a pod. This is much cheaper than write(), but the
  // object then has no JSON, and a later patch of it is refused and reported as not modelled.
  virtual void put(Object object) = 0;

  // Lists an assumption in the result's `unmodelled`. `object` is KIND/NAME or KIND/NAMESPACE/NAME. Repeats are merged.
  virtual void report_unmodelled(std::string object, std::string reason) = 0;
  // The same for its `notices`, which tell of likely mistakes.
  virtual void report_notice(std::string object, std::string text) = 0;
};

// A part of a simulation's result.
struct ResultSection {
  std::string name;                             // Its member in the JSON output.
  std::string json;                             // That member's value.
  std::vector<std::vector<std::string>> table;  // For the text output and the report. The first row is the heading.
};

// Chooses nodes, and places for their pods, for `capacity --removable`. The simulation then drains each node in
// earnest.
class RemovalPlanner {
 public:
  struct Candidate {
    std::string node;
    std::optional<double> price;
  };

  virtual ~RemovalPlanner() = default;

  // All nodes, in the order in which to try them.
  [[nodiscard]] virtual std::vector<Candidate> candidates() = 0;
  // Steers the replacements of the node's pods until the next call, which may name no node. Returns why the node should
  // stay even if its pods can go, or nothing.
  virtual std::string plan_removal(const std::string& node_name) = 0;
};

// Plays a controller or an admission step that runs outside the scheduler, such as the volume binder, and adds to the
// result. A simulation undoes its changes between scenarios, so a stand-in must derive all that it does from the
// cluster's present state, and remember only which objects to look at next.
class StandIn {
 public:
  virtual ~StandIn() = default;

  // Runs for each pod that has never been stored: one that a controller creates, or a manifest without a UID. It may
  // edit the pod and write other objects. `explain` calls only this hook, when it reads files.
  virtual void admit(Pod& /*pod*/) {}
  // Reports each change, including the first version of each object and the changes that undo a scenario. It must not
  // write. Changes come in batches, so the cluster may not show all of the first objects until reconcile().
  virtual void on_change(const Change& /*change*/) {}
  // Does the work that changes have called for. It runs between the scheduler's turns, until nothing more is written.
  virtual void reconcile() {}

  // Adds members with text values to a pod's entry in `placements`.
  virtual void describe_placement(const Pod& /*pod*/, Labels& /*members*/) {}
  // Called once the cluster has settled.
  [[nodiscard]] virtual std::vector<ResultSection> result_sections() { return {}; }
  // The first stand-in that has one is asked.
  [[nodiscard]] virtual RemovalPlanner* removal_planner() { return nullptr; }
};

}  // namespace berth
