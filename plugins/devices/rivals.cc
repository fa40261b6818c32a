#include "plugins/devices/rivals.h"

#include <algorithm>
#include <chrono>

namespace berth::devices {
namespace {

constexpr Duration kRivalsQuiet = std::chrono::seconds(1);
constexpr Duration kLongestWaitForRivals = std::chrono::seconds(10);

}  // namespace

void Rivals::pod_changed(const Pod& pod, bool waits, Time now) {
  if (waits) {
    pods_.insert(pod.uid);
    active_at_ = now;
  } else if (!pods_.empty()) {
    pods_.erase(pod.uid);
  }
}

// kube-scheduler adds the finalizer and then the allocation. Devices that are freed make it try its pods again.
void Rivals::claim_changed(const ResourceClaim* before, const ResourceClaim* after, bool is_ours, Time now) {
  if (before == nullptr) return;
  const bool is_allocated = after != nullptr && after->allocation;
  const bool is_prepared = after != nullptr && !after->intent && after->has_finalizer() && !before->has_finalizer();
  if (!before->allocation && (is_allocated ? !is_ours : is_prepared)) active_at_ = now;
  if (before->allocation && !is_allocated) freed_at_ = now;
}

// Pods may end all the time, so that alone prolongs no wait.
bool Rivals::should_wait(Time since, Time now) const {
  const Time latest = std::max(active_at_, std::min(freed_at_, since));
  return !pods_.empty() && now - latest < kRivalsQuiet && now - since < kLongestWaitForRivals;
}

}  // namespace berth::devices
