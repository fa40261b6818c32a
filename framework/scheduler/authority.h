#pragma once

#include <absl/status/statusor.h>

#include <functional>
#include <string>
#include <vector>

#include "framework/cluster/node_info.h"

namespace berth {

// Decides whether this process may bind, and records each Binding before it is sent. Used on the scheduler's thread.
//
// The scheduler keeps a granted pod's room until its Binding is refused, or the view shows the pod bound, gone, or
// unbound at another resourceVersion. Only then does it ask for another grant for that pod.
class Authority {
 public:
  struct Assignment {
    PodPtr pod;
    std::string node;
  };
  // Is given the versions that were granted, in the order of the request. They may be later ones of the same shape.
  // An error means that none was granted, and that the pods are to be judged again.
  using GrantDone = std::function<void(const absl::StatusOr<std::vector<PodPtr>>&)>;

  virtual ~Authority() = default;

  // While false, no cycle starts and nothing is written. Asked again after every message to the scheduler.
  [[nodiscard]] virtual bool may_schedule() const = 0;
  // Why a pod that is reserved on `node` cannot be granted it. Empty if it can. `taken` includes the pod's requests.
  [[nodiscard]] virtual std::string objection_to(const Pod& /*pod*/, const Node& /*node*/,
                                                 const Resources& /*taken*/) const {
    return {};
  }
  // Grants all of the pods or none. `done` runs at most once, later.
  virtual void grant(std::vector<Assignment> pods, GrantDone done) = 0;
  // The Binding of this version failed or timed out, and may yet land.
  virtual void binding_failed(const PodPtr& /*pod*/) {}
  // The Binding of this version has not landed and never will.
  virtual void binding_refused(const PodPtr& /*pod*/) {}
};

}  // namespace berth
