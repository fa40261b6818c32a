#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "actors/coordinator.h"
#include "actors/shard_set.h"

namespace berth {

struct EngineOptions {
  SchedulerOptions scheduler;
  std::size_t shards = 1;                // Shard threads in this process. They take over when every peer is lost.
  std::vector<std::string> shard_peers;  // HOST:PORT
  Time start = std::chrono::system_clock::now();
};

// The actors around a Scheduler: coordinator, shards, node actors and binder. Thread-safe.
class Engine {
 public:
  using Task = Coordinator::Task;

  // Throws InputError for a bad configuration. All three references must outlive the engine.
  Engine(Runtime& runtime, const Registry& registry, EngineOptions options, ClusterBackend& backend);
  // Calls stop().
  ~Engine();

  // Starts the backend. Set the authority and observers before, through call().
  void start();
  // Stops the backend and the coordinator; no task, observer or authority is called afterwards. Repeatable.
  void stop();

  // Runs `task` on the coordinator, after all changes and results that the backend has already delivered.
  void post(Task task);
  // The same, and waits. False if the engine has stopped or `timeout` has passed; the task may then still run.
  // Not from the coordinator itself.
  bool call(Task task, Duration timeout = std::chrono::hours(24));
  // A function that posts, and does nothing once the engine has gone.
  [[nodiscard]] std::function<void(std::function<void()>)> poster() const;

  [[nodiscard]] ShardHealth shard_health() const;

 private:
  class Parts;
  std::unique_ptr<Parts> parts_;
};

}  // namespace berth
