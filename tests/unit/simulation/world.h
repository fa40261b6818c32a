#pragma once

#include <absl/status/status.h>
#include <absl/status/statusor.h>

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <functional>
#include <limits>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "framework/io/writes.h"
#include "framework/ledger/lease.h"
#include "plugins/moves/mover.h"
#include "plugins/resource_policy/policy.h"
#include "tests/support/generator.h"

namespace berth {

// What is wrong with a pod for as long as a fault lasts.
enum class Poison : std::uint8_t {
  kFullAnnotations,  // It can take no further annotation.
  kRefusedWrites,    // A policy refuses every write to it.
  kFailingWrites,    // Every write to it gets a server error.
};

inline bool is_staying(const Pod& pod) { return !pod.node_name.empty() && !pod.terminating; }

// The simulated clock, network and API server. It checks room and caps as each Binding lands, and priorities as each
// preemption does.
class World {
 public:
  struct Event {
    std::uint64_t version = 0;
    PodPtr pod;
    bool deleted = false;
  };
  struct Backup {
    std::map<std::string, PodPtr> pods;
    std::uint64_t version = 1;
    std::optional<Lease> lease;
    bool has_marker = false;
  };

  explicit World(std::uint64_t seed) : random(seed) {}

  void after(Duration delay, std::function<void()> event) {
    events_.emplace(now + std::max(delay, Duration()), std::move(event));
  }
  // Stops early at a violation.
  void run_for(Duration duration);
  // Usually milliseconds; while faults are on, sometimes longer than a Lease lasts.
  Duration latency();
  bool fault(int percent) { return faults && random.chance(percent); }

  // A request that may be late, lost or repeated, and whose answer may be lost. `reply` runs exactly once. `serve` is
  // told whether the request was sent twice.
  template <class Result>
  void request(std::function<Result(bool)> serve, std::function<void(Result)> reply) {
    const auto answer = [waiting = std::make_shared<std::function<void(Result)>>(std::move(reply))](Result result) {
      if (*waiting) std::exchange(*waiting, nullptr)(std::move(result));
    };
    after(std::chrono::seconds(2), [answer] { answer(absl::DeadlineExceededError("no answer")); });
    const int copies = is_down() || fault(3) ? 0 : fault(3) ? 2 : 1;
    for (int copy = 0; copy < copies; ++copy) {
      after(latency(), unless_restored([this, serve, answer, copies] {
              const Result result = serve(copies > 1);
              if (!fault(3)) after(latency(), unless_restored([answer, result] { answer(result); }));
            }));
    }
  }

  // The first violation ends the run.
  void fail(const std::string& what);
  std::string new_name(const std::string& prefix) { return prefix + std::to_string(++names_); }

  // The API server.
  void create(const PodPtr& pod);
  // For the kinds other than pods and nodes.
  void put(Object object, bool deleted = false);
  // The kubelets' part: each pod that is terminating may be gone by now.
  void end_terminating_pods();
  void store(const PodPtr& pod, bool deleted = false);
  absl::Status apply(const Write& write, bool was_resent);
  absl::StatusOr<Lease> put_lease(Lease next);
  // Runs `task` once, at the next change to the pods.
  void on_next_change(std::function<void()> task) { watchers_.push_back(std::move(task)); }
  void on_next_other_change(std::function<void()> task) { other_watchers_.push_back(std::move(task)); }
  // Watches and continue tokens from before now get a 410.
  void compact() { oldest_version = version; }
  [[nodiscard]] Backup back_up() const { return {pods, version, lease, has_marker}; }
  // Stops the API server for a while, as a restore of etcd must, and so ends all requests and watches.
  void restore(const Backup& backup);
  [[nodiscard]] bool is_down() const { return now < down_until; }

  [[nodiscard]] bool is_calm() const { return now >= calm_from; }

  [[nodiscard]] std::vector<PodPtr> pods_named(const std::string& prefix) const;
  [[nodiscard]] std::vector<NodePtr> work_nodes() const;
  [[nodiscard]] const std::string& pool_of(const Pod& pod) const {
    return *nodes.at(pod.node_name)->labels.find("pool");
  }
  // What the node would have left without its pods of a priority below this one.
  [[nodiscard]] std::int64_t free_cpu(const Node& node,
                                      std::int32_t priority = std::numeric_limits<std::int32_t>::min()) const;
  // Whether the node's unit would take the pod at once, even if its terminating pods count.
  [[nodiscard]] bool is_under_cap(const Pod& pod, const Node& node) const;

  Generator random;
  Time now{std::chrono::hours(1)};
  bool faults = true;       // Those of the network, which pass.
  Time calm_from = kNever;  // By then every fault has been over for a while.
  bool extender_hangs = false;
  bool holds_bindings = false;  // They time out, and wait in `held` until a test applies them.
  std::vector<Write> held;
  std::map<std::string, Poison> poisoned;  // By UID.
  std::set<std::string> ever_poisoned;

  std::map<std::string, NodePtr> nodes;
  Ptr<ResourcePolicy> policy;
  std::vector<Object> queues;
  std::map<std::string, PodPtr> pods;
  std::vector<Event> history;
  std::vector<Change> other_changes;  // All so far.
  std::function<absl::Status(const ApiWrite&)> apply_api_write = [](auto&) { return absl::OkStatus(); };
  std::function<bool(const Pod&)> budget_allows = [](auto&) { return true; };
  // These run once a write has landed. The Eviction API knows no preemptor.
  std::vector<std::function<void(const Pod&)>> on_binding;
  std::vector<std::function<void(const Pod& victim, const Pod* preemptor)>> on_eviction;
  // The UIDs of the victims that were chosen for waiting pods. A queue's go through the Eviction API, as moved pods do.
  std::set<std::string> claimed;
  bool packs = false;  // The schedulers enable Fragmentation, Defragmentation and Consolidation.
  std::function<void(const MovePlan&, const PlanResult&)> on_plan_ended;  // May be null.
  Time last_eviction{};
  std::uint64_t version = 1;  // Of pods.
  std::uint64_t oldest_version = 0;
  std::optional<Lease> lease;
  bool has_marker = false;
  Time down_until{};

  std::string violation;
  std::string state_at_violation;  // A line for each pod.
  // How often each notable thing has happened, so that tests can tell that it does.
  std::map<std::string, std::size_t> seen;
  int restores = 0;
  int ledger_losses = 0;  // Takeovers without the whole ledger.

 private:
  std::function<void()> unless_restored(std::function<void()> event);
  [[nodiscard]] absl::Status admit(const Pod& pod, bool annotates, bool was_resent) const;
  absl::Status change_pod(const Pod& known, const std::function<void(Pod&)>& edit);
  absl::Status bind(const BindPod& binding);
  absl::Status evict(const Pod& victim, const Pod* preemptor, bool was_resent);
  [[nodiscard]] const PolicyUnit* unit_capping(const Pod& pod, const Node& node) const;
  [[nodiscard]] int capped_pods_in(const PolicyUnit& unit, bool with_terminating) const;
  void check_cap(const Pod& pod, const Node& node);

  std::multimap<Time, std::function<void()>> events_;
  std::vector<std::function<void()>> watchers_;
  std::vector<std::function<void()>> other_watchers_;
  int names_ = 0;
  std::uint64_t lease_version_ = 0;
};

}  // namespace berth
