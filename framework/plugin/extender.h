#pragma once

#include <absl/status/statusor.h>

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "framework/config/config.h"
#include "framework/plugin/plugin.h"

namespace berth {

// The pods to evict so that another fits on `node`. The pointers are good until the cluster changes.
struct Victims {
  const NodeInfo* node = nullptr;
  std::vector<const Pod*> pods;
  std::int64_t budget_violations = 0;
};

// Victims by name, which stays meaningful while the cluster changes.
struct NamedVictims {
  std::string node;
  std::vector<std::string> pod_uids;
  std::int64_t budget_violations = 0;
};

[[nodiscard]] std::vector<NamedVictims> names_of(const std::vector<Victims>& choices);

// A scheduler extender. The scheduler decides from config() which verbs apply. Methods are called on its thread.
class Extender {
 public:
  // Runs exactly once, on any thread, at the latest when the configured time-out has passed.
  template <class T>
  using Reply = std::function<void(absl::StatusOr<std::vector<T>>)>;

  virtual ~Extender() = default;

  [[nodiscard]] virtual const ExtenderConfig& config() const = 0;

  // These three wait for the answer, so they suit only commands that have nothing else to do. In a scheduling cycle,
  // ask through ExtenderCalls.
  //
  // A verdict for each of `nodes`. One left out of the answer without a reason is rejected with no reasons.
  virtual absl::StatusOr<std::vector<Status>> filter(const Pod& pod, std::span<const Candidate> nodes) = 0;
  // The extender's own score, unweighted, for each of `nodes`.
  virtual absl::StatusOr<std::vector<std::int64_t>> prioritize(const Pod& pod, std::span<const Candidate> nodes) = 0;
  // The choices that the extender accepts, with its victims.
  virtual absl::StatusOr<std::vector<Victims>> preempt(const Pod& pod, const std::vector<Victims>& choices) = 0;

  // The same three without waiting. The arguments are valid only during the call. The defaults call the methods above.
  virtual void start_filter(const Pod& pod, std::span<const Candidate> nodes, Reply<Status> reply);
  virtual void start_prioritize(const Pod& pod, std::span<const Candidate> nodes, Reply<std::int64_t> reply);
  virtual void start_preempt(const Pod& pod, const std::vector<Victims>& choices, Reply<NamedVictims> reply);

  // Does not wait. `done` may run on any thread.
  virtual void bind(const Pod& pod, const std::string& node_name, std::function<void(absl::Status)> done) = 0;

  // True without managedResources, or when the pod names one of them.
  [[nodiscard]] bool is_interested(const Pod& pod) const;
};

// Finds an extender's choices among the nodes that it was offered, and its victims among their pods. Other nodes are
// left out; a victim that is not on its node is an error.
[[nodiscard]] absl::StatusOr<std::vector<Victims>> resolve_victims(const Extender& extender,
                                                                   const std::vector<NamedVictims>& answer,
                                                                   const std::vector<Victims>& offered);

}  // namespace berth
