#pragma once

#include "framework/model/objects.h"

namespace berth {

// The part of a feature that acts on the cluster between scheduling cycles, for example to keep a status true.
//
// Every replica makes one while the plugin is enabled in some profile, so that a standby is ready, but only the
// leader's is asked to act. All calls are on the scheduler's thread, and none may block.
class Controller {
 public:
  virtual ~Controller() = default;

  // On every replica, before the view takes in a pod. The whole scheduler sees the result, which may have another
  // priority, in the pod's place. The pod may be an earlier result. Every pod comes by here, so it must be quick.
  [[nodiscard]] virtual PodPtr revise(PodPtr pod) { return pod; }
  // On every replica, once the view has taken in the change. Note what is out of date, and write nothing.
  virtual void on_change(const Change& /*change*/) {}
  // On the leader only, when Handle::is_being_evicted or is_sure_to_leave may have changed. Write nothing.
  virtual void on_eviction(const Pod& /*victim*/, bool /*is_under_way*/) {}
  // On the leader only, after each round of changes and cycles, so it must be cheap when there is nothing to do. A
  // live scheduler also calls it at least once a second. A simulation does not, and waits only for Handle::at, so use
  // that for what must happen and the time of this call for what repeats for ever, such as a heartbeat.
  virtual void reconcile() = 0;
};

}  // namespace berth
