#pragma once

#include <absl/container/flat_hash_map.h>

#include "framework/plugin/handle.h"
#include "framework/scheduler/queue.h"

namespace berth {

// Keeps waiting pods' PodScheduled condition and nominatedNodeName true, writing only what has changed.
class PendingReporter {
 public:
  PendingReporter(Handle& handle, const Queue& queue) : handle_(handle), queue_(queue) {}

  // Writes the condition, the nominated node or both. An argument that is absent leaves its part as it is.
  void report(const Pod& subject, std::optional<PendingCondition> condition, std::optional<std::string> nominated_node);
  // Call this when the pod is being bound or has gone, so that no failed write is repeated.
  void forget(const std::string& uid) { reports_.erase(uid); }

 private:
  struct Report {
    std::optional<PendingCondition> condition;
    std::string nominated_node;
    bool nomination_changed = false;
    std::uint64_t number = 0;
  };

  void send(const PodPtr& pod, Report& report);
  void resend(const std::string& uid, std::uint64_t number);

  Handle& handle_;
  const Queue& queue_;
  std::uint64_t sent_ = 0;
  absl::flat_hash_map<std::string, Report> reports_;  // By UID: what each pod has, or will have once writes land.
};

}  // namespace berth
