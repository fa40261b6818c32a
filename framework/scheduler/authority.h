#pragma once

#include <absl/status/status.h>

#include <functional>
#include <string>

#include "framework/model/pod.h"

namespace berth {

// Decides whether this process may bind, and records each Binding before it is sent. Used on the scheduler's thread.
//
// The scheduler holds a granted pod's room until its view shows the pod bound, gone, or unbound at another
// resourceVersion. It asks for one grant for each version.
class Authority {
 public:
  virtual ~Authority() = default;

  // While false, no cycle starts and nothing is written. Asked again after every message to the scheduler.
  [[nodiscard]] virtual bool may_schedule() const = 0;
  // `done` runs once, later. Ok lets the Binding go; anything else means that it is never sent.
  virtual void grant(const PodPtr& pod, const std::string& node, std::function<void(absl::Status)> done) = 0;
  // The Binding of this version failed or timed out. Fence the pod until the view shows an outcome.
  virtual void binding_failed(const PodPtr& pod) = 0;
};

}  // namespace berth
