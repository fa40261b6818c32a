#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "kube/files/limits.h"
#include "simulation/controllers/node_lifecycle.h"
#include "simulation/controllers/workload_controllers.h"
#include "simulation/scheduler_driver.h"

namespace berth::simulation {

// A cluster in memory: the real scheduler, with the controllers and admission that bear on placement. It can be
// forked, edited and settled any number of times. It runs on the caller's thread, and the same calls give the same
// results. Time is its own, and jumps to whatever is due next.
//
// Whatever creates pods throws InputError for a workload that cannot be admitted or is too large. After that the world
// is good only for destruction.
class World {
 public:
  struct Options {
    SchedulerOptions scheduler;
    ShardLink* shards = nullptr;  // Not owned. Null: every node is judged singly.
    Time start{};
    // For looking at the cluster as it is: the pods that workloads lack are created, and nothing else is changed.
    bool only_creates = false;
    std::int64_t max_pods = kMaxExpandedPods;
    std::function<void(std::size_t pods_placed)> on_progress;  // May be null.
  };

  // Undoes all that happens to a world during its life, unless it is kept. That costs as much as the changes did,
  // whatever the cluster's size. Fork only a settled world. Forks nest, and must end in the reverse order.
  class Fork {
   public:
    explicit Fork(World& world);
    Fork(const Fork&) = delete;
    Fork& operator=(const Fork&) = delete;
    ~Fork();

    void keep() { is_kept_ = true; }
    // Where the world's history stood when it was forked.
    [[nodiscard]] const History::Checkpoint& start() const { return history_; }

   private:
    World& world_;
    Store::Checkpoint store_;
    History::Checkpoint history_;
    std::size_t driver_;
    bool is_kept_ = false;
  };

  // Admits the input and lets the controllers create their pods. Nothing is scheduled yet. The registry must outlive
  // the world, and must have given the input's schema for the same configuration.
  World(const Registry& registry, Options options, Input input);

  // Runs controllers and the scheduler until nothing more happens.
  void settle();

  // Edits. Their consequences follow at the next settle().
  void apply(const std::vector<Edit>& edits);
  // The node stops answering. It stays, tainted unreachable, and its pods are evicted.
  void fail_node(ObjectId node);
  void set_unschedulable(ObjectId node, bool is_unschedulable);
  void delete_node(ObjectId node) { api_.store.erase(node); }
  // Adds a cordoned node like `model`, with copies of the objects that describe its drivers and devices, of its static
  // pods, and of the daemons whose DaemonSets the input lacks.
  ObjectId add_node_like(ObjectId model, const std::string& name);
  void scale(ObjectId workload, std::int64_t replicas) { controllers_.scale(workload, replicas); }
  // While false, the pods that controllers create preempt no others.
  void allow_preemption(bool is_allowed) { controllers_.allow_preemption(is_allowed); }
  // Cordons the nodes and evicts their pods as budgets allow, settling in between. Pods that are tied to their nodes
  // stay. The pods that cannot be evicted go into History::blocked.
  void drain(const std::vector<ObjectId>& nodes);
  // Drains the nodes a few at a time, as an upgrade does. In each step `surge` of them are replaced by nodes that are
  // added first, and `unavailable` more come back afterwards. It stops at a step that a budget blocks.
  void drain_in_steps(const std::vector<ObjectId>& nodes, std::size_t surge, std::size_t unavailable);
  // Adds a workload without replicas whose template is the pod's.
  ObjectId add_workload_like(ObjectId pod);

  [[nodiscard]] const Store& store() const { return api_.store; }
  [[nodiscard]] const StoreIndex& index() const { return api_.index; }
  [[nodiscard]] const History& history() const { return api_.history; }
  [[nodiscard]] std::vector<ObjectId> pods_on(const std::string& node_name) { return api_.index.pods_on(node_name); }
  // All that the scheduler reads. Pods come last, in the order in which they enter its queue.
  [[nodiscard]] std::vector<Object> objects() const;
  [[nodiscard]] SchedulerDriver& driver() { return driver_; }

 private:
  [[nodiscard]] std::vector<ObjectId> pods_in_order() const;
  const std::vector<ObjectId>& objects_describing(ObjectId node);
  void raise_to_floors(bool with_applied);
  void run_controllers();
  bool pass_time(Time next_due, int& idle_jumps);

  Options options_;
  ApiServer api_;
  ObjectId first_made_;  // Objects from here on are not from the input.
  std::vector<ReplicaFloor> floors_;
  NodeLifecycle lifecycle_;
  WorkloadControllers controllers_;
  SchedulerDriver driver_;
  bool has_started_ = false;
  absl::flat_hash_map<std::string, std::vector<ObjectId>> described_by_;  // By the node's name.
  ObjectId described_until_ = 0;                                          // The store's size when that was made.
};

}  // namespace berth::simulation
