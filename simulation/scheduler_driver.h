#pragma once

#include <absl/container/flat_hash_map.h>

#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "framework/plugin/registry.h"
#include "framework/plugin/stand_in.h"
#include "framework/scheduler/scheduler.h"
#include "simulation/api/api_server.h"

namespace berth::simulation {

// Runs a Scheduler and its plugins' stand-ins against a simulated API server, on the caller's thread. To the scheduler
// it is a cluster like any other, in which writes land between its turns.
class SchedulerDriver final : public StoreListener,
                              private SimulatedCluster,
                              private Outbox,
                              private SchedulerObserver {
 public:
  struct Turn {
    Time next_due = kNever;
    bool has_written = false;
  };

  // Throws InputError for a bad configuration. The references, and `shards` if not null, must outlive it.
  SchedulerDriver(const Registry& registry, SchedulerOptions options, ShardLink* shards, ApiServer& api);
  void on_change(ObjectId id, const Record& before, const Record& after) override;

  // Hands over the nodes, and the pods in this order. Until then the scheduler hears only of other kinds.
  void start(const std::vector<ObjectId>& pods);
  // Hands over the changes that have been made since.
  void deliver();
  // Delivers what is left of the world as it is, and returns the argument for roll_back().
  std::size_t checkpoint();
  // Hands over the changes that have undone a fork. Only the pods that were refused within it are tried again.
  void roll_back(std::size_t checkpoint);
  void run_stand_ins();
  // Runs some cycles, and applies and answers their writes.
  Turn take_turn();
  // A pod that keeps failing with errors, or after a node has been chosen, is taken out of the queue, where it would
  // be tried for ever. This puts such pods back, and returns false if there are none.
  bool retry_withheld_pods();

  // Why a pod is pending.
  [[nodiscard]] std::string message_for(const PodPtr& pod);
  [[nodiscard]] Scheduler& scheduler() { return scheduler_; }
  [[nodiscard]] const std::vector<std::unique_ptr<StandIn>>& stand_ins() const { return stand_ins_; }

 private:
  struct Failures {
    std::string message;  // The latest.
    int strikes = 0;
  };
  struct PostedTasks {
    std::mutex mutex;
    std::vector<std::function<void()>> tasks;
  };

  Handle& handle() override { return scheduler_.handle(); }
  [[nodiscard]] std::vector<PodPtr> pending_pods() const override;
  [[nodiscard]] std::string_view json_of(const Object& object) const override;
  absl::Status write(const ApiWrite& write) override;
  void put(Object object) override;
  void report_unmodelled(std::string object, std::string reason) override;
  void report_notice(std::string object, std::string text) override;

  void send(Write write, WriteDone done) override;
  void on_decision(const Decision& decision, Duration took) override;

  void tell_stand_ins();
  void pod_changed(const Record& before, const Record& after);
  void note_other_scheduler(const std::string& name);
  absl::Status carry_out(const Write& write);
  void withhold_failing_pods();

  ApiServer& api_;
  bool has_started_ = false;
  bool has_evicted_ = false;
  bool has_undelivered_object_ = false;  // Of a kind other than Pod and Node.
  std::vector<Change> undelivered_;
  std::vector<std::pair<Write, WriteDone>> writes_;
  absl::flat_hash_map<std::string, Failures> failures_;  // By UID.
  absl::flat_hash_map<std::string, PodPtr> claimants_;   // By the UID of a victim that has yet to be evicted.
  std::optional<std::vector<PodPtr>> refused_;           // Since the first checkpoint.
  std::vector<PodPtr> failing_;
  std::vector<PodPtr> withheld_;
  std::shared_ptr<PostedTasks> posted_ = std::make_shared<PostedTasks>();
  Scheduler scheduler_;
  std::vector<std::unique_ptr<StandIn>> stand_ins_;
};

}  // namespace berth::simulation
