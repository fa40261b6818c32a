#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "framework/io/backend.h"
#include "framework/scheduler/scheduler.h"

namespace caf {
class actor_system;
}

namespace berth {

// PEM files for mutual TLS between Berth's processes: all three, or none for loopback only.
struct PeerTls {
  std::string cert_file;
  std::string key_file;
  std::string ca_file;
};

struct EngineOptions {
  SchedulerOptions scheduler;
  std::size_t shards = 1;                // Threads in this process; they also stand in when every peer is lost.
  std::vector<std::string> shard_peers;  // HOST:PORT
  PeerTls tls;
  // The scheduler's time. Null: the wall clock at the start, advanced by the monotonic one.
  std::function<Time()> clock;
};

struct ShardHealth {
  std::size_t local = 0;   // In use.
  std::size_t remote = 0;  // In use.
  std::size_t lost = 0;    // Peers that do not answer.
};

// The actor system around a Scheduler: coordinator, shards, node actors and binder. Thread-safe.
class Engine {
 public:
  using Task = std::function<void(Scheduler& scheduler, Time now)>;

  // Throws InputError for a bad configuration. `registry` and `backend` must outlive the engine.
  Engine(const Registry& registry, EngineOptions options, ClusterBackend& backend);
  // Calls stop().
  ~Engine();

  // Starts the backend. Set the authority and observers before, through call().
  void start();
  // Stops the backend and the coordinator; no task, observer or authority is called afterwards. Repeatable.
  void stop();

  // Runs `task` on the coordinator, after all changes and results that the backend has already delivered.
  void post(Task task);
  // The same, and waits. False if the engine has stopped. Not from the coordinator itself.
  bool call(const Task& task);

  // For a simulation, in which cycles wait for the answers to their writes and time jumps to what is due next, so
  // that nothing depends on timing. Returns when no more can happen.
  void wait_until_settled();

  [[nodiscard]] ShardHealth shard_health() const;
  // For further actors.
  [[nodiscard]] caf::actor_system& system();

 private:
  class Parts;
  std::unique_ptr<Parts> parts_;
};

}  // namespace berth
