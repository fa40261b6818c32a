#pragma once

#include <absl/status/statusor.h>

#include <span>
#include <vector>

#include "framework/config/config.h"
#include "framework/plugin/plugin.h"

namespace berth {

// The pods to evict from one node.
struct Victims {
  const NodeInfo* node = nullptr;
  std::vector<const Pod*> pods;
  std::int64_t budget_violations = 0;
};

// An HTTP extender. The scheduler decides which verbs apply, from config(). Calls block the cycle for at most the
// configured time-out, bind aside.
class Extender {
 public:
  virtual ~Extender() = default;

  [[nodiscard]] virtual const ExtenderConfig& config() const = 0;
  // A verdict for each of `nodes`. One left out of the answer without a reason is rejected with no reasons.
  virtual absl::StatusOr<std::vector<Status>> filter(const Pod& pod, std::span<const Candidate> nodes) = 0;
  // The extender's own score, unweighted, for each of `nodes`.
  virtual absl::StatusOr<std::vector<std::int64_t>> prioritize(const Pod& pod, std::span<const Candidate> nodes) = 0;
  // The choices that the extender accepts, with its victims.
  virtual absl::StatusOr<std::vector<Victims>> preempt(const Pod& pod, const std::vector<Victims>& choices) = 0;
  // `done` may run on any thread.
  virtual void bind(const Pod& pod, const std::string& node_name, std::function<void(absl::Status)> done) = 0;

  // True without managedResources, or when the pod names one of them.
  [[nodiscard]] bool is_interested(const Pod& pod) const;
};

}  // namespace berth
