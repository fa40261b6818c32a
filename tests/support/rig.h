#pragma once

#include <chrono>
#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "framework/plugin/registry.h"
#include "framework/scan/shard_table.h"
#include "framework/scheduler/scheduler.h"

namespace berth {

// Shards that answer on the caller's thread. Every message is encoded and decoded, as for a shard process.
class InlineShards final : public ShardLink {
 public:
  InlineShards(std::vector<Kernel> kernels, InstructionSet instruction_set, std::size_t count)
      : kernels_(std::move(kernels)), instruction_set_(instruction_set) {
    replace(count);
  }

  // As when shards are lost or added: the first `kept` stay, and new ones bring their number to `count`.
  void replace(std::size_t count, std::size_t kept = 0);
  std::span<const ShardId> refresh() override { return ids_; }
  void send(std::size_t shard, ShardRequest request) override;
  void wait_for(std::span<const std::size_t> /*shards*/) override {}
  std::optional<ShardReply> take_reply(std::size_t shard) override;
  void report_moves(std::size_t moved_nodes, std::size_t /*nodes*/) override { moved += moved_nodes; }

  std::size_t scans = 0;
  std::size_t censuses = 0;
  std::size_t refusals = 0;
  std::size_t moved = 0;
  bool refuses_all = false;
  std::optional<std::size_t> late;  // This shard's replies are held back.

 private:
  struct Member {
    ShardTable table;
    std::map<RowId, NodeAccount> accounts;
    std::optional<ShardReply> reply;
  };

  std::vector<Kernel> kernels_;
  InstructionSet instruction_set_;
  std::deque<Member> members_;
  std::vector<ShardId> ids_;
  std::uint64_t incarnations_ = 0;
};

// A scheduler whose clock and writes a test holds.
class Rig final : private Outbox, private SchedulerObserver {
 public:
  struct Options {
    std::string profile = "{}";  // YAML.
    std::size_t shards = 1;      // 0: every node is judged singly.
    InstructionSet instruction_set = native_instruction_set();
    std::function<void(Registry&)> extend;
    std::vector<std::shared_ptr<Extender>> extenders;
    ShardLink* link = nullptr;  // Used in place of inline shards.
    KubernetesRelease release;
    Labels plugin_flags;
  };
  struct Sent {
    Write write;
    WriteDone done;
  };

  explicit Rig(const Options& options);
  Rig() : Rig(Options()) {}

  void put(Object object) { scheduler.apply({std::move(object)}, now); }
  void erase(Object object) { scheduler.apply({std::move(object), true}, now); }
  // Runs cycles until none is due. Writes wait in `sent`.
  void run();
  // Lands Bindings, and evictions if `evict`, until no more come. Other writes stay in `sent`.
  void settle(bool evict = true);
  void pass(Duration time);
  // Where the pod is bound or reserved; empty if nowhere.
  [[nodiscard]] std::string node_of(const std::string& uid);
  [[nodiscard]] Cluster& cluster() { return scheduler.handle().cluster(); }

  template <class T>
  [[nodiscard]] std::vector<T> writes() const {
    std::vector<T> found;
    for (const Sent& each : sent) {
      if (const T* write = std::get_if<T>(&each.write)) found.push_back(*write);
    }
    return found;
  }

  Time now{std::chrono::hours(1)};
  Registry registry;
  InlineShards shards;
  std::vector<Sent> sent;
  std::vector<Decision> decisions;
  Scheduler scheduler;

 private:
  void send(Write write, WriteDone done) override { sent.push_back({std::move(write), std::move(done)}); }
  void on_decision(const Decision& decision, Duration /*took*/) override { decisions.push_back(decision); }
};

PodPtr bound_by(const BindPod& binding);

}  // namespace berth
