#include <absl/strings/str_join.h>

#include "plugins/entries.h"

namespace berth {
namespace {

class SchedulingGates final : public PreEnqueuePlugin {
 public:
  // Only an edit of the pod itself lifts a gate.
  [[nodiscard]] EventMask wake_events(const Pod& /*pod*/) const override { return 0; }

  Status pre_enqueue(const Pod& pod) override {
    if (pod.scheduling_gates.empty()) return Status::success();
    return Status::unresolvable("waiting for scheduling gates: [" + absl::StrJoin(pod.scheduling_gates, " ") + "]");
  }
};

}  // namespace

void add_scheduling_gates(Registry& registry) { registry.add(default_entry<SchedulingGates>("SchedulingGates")); }

}  // namespace berth
