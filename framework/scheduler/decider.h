#pragma once

#include <functional>
#include <memory>
#include <string>

#include "framework/scheduler/binding_cycles.h"
#include "framework/scheduler/outcome.h"
#include "framework/scheduler/parts.h"

namespace berth {

class GroupPlugin;

// The plugin that decides for the pod together with others. Null if it is decided alone.
const Enabled<GroupPlugin>* group_plugin_for(const Profile& profile, const Pod& pod);

// Works out what should become of a pending pod: by its own scheduling cycle, or by its GroupPlugin in a draft. It
// changes nothing but caches and the extenders' answers that entries of the queue keep.
class Decider {
 public:
  using Post = std::function<void(std::function<void()>)>;

  // Without `post`, cycles wait for extenders' answers.
  Decider(Parts parts, const BindingCycles& bindings, Post post, Duration max_backoff)
      : parts_(parts), bindings_(bindings), post_(std::move(post)), max_backoff_(max_backoff) {}

  // The pod is out of the queue.
  [[nodiscard]] Outcome decide(Queue::Entry& entry);
  // See Scheduler::explain.
  [[nodiscard]] Explanation explain(const PodPtr& pod);
  // Whether extenders or a GroupPlugin have a say about the pod.
  [[nodiscard]] bool needs_more_than_a_cycle(const Pod& pod) const;

 private:
  Outcome decide_alone(Queue::Entry& entry);
  Outcome decide_for_group(Queue::Entry& entry, const Enabled<GroupPlugin>& plugin, bool may_suspend);

  // A bit for each extender that a scheduling cycle may ask about the pod.
  [[nodiscard]] Queue::WaitKey extenders_of(const Pod& pod) const;
  [[nodiscard]] bool suspends_for_extenders(const Pod& pod) const { return post_ && extenders_of(pod) != 0; }
  // Makes `calls` anew unless their answers still apply.
  ExtenderCalls& attach_calls(std::shared_ptr<ExtenderCalls>& calls, const PodPtr& pod, CycleState& state);

  Parts parts_;
  const BindingCycles& bindings_;
  Post post_;
  Duration max_backoff_;
};

}  // namespace berth
