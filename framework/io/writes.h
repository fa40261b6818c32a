#pragma once

#include <absl/status/status.h>

#include <functional>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "framework/model/objects.h"

namespace berth {

// Everything that Berth writes to a cluster, the Lease aside.

// Carries the pod's UID and resourceVersion as preconditions. A success is followed by a Scheduled event.
struct BindPod {
  PodPtr pod;
  std::string node;
  Labels annotations;
};

// Changes the pod's resourceVersion if it still is that of `pod`, so that no Binding for that version can land.
struct FencePod {
  PodPtr pod;
  std::string nonce;
};

// Marks the victim with DisruptionTarget, deletes it with a UID precondition and records the Preempted event.
struct EvictPod {
  PodPtr victim;
  PodPtr preemptor;
  std::string node;
};

// Sets the PodScheduled condition to False and/or nominatedNodeName; absent parts stay as they are. It must not
// land on a pod that is bound by then. A later report or a BindPod for the same pod supersedes one that still waits.
struct ReportPending {
  PodPtr pod;
  std::optional<PendingCondition> condition;
  std::optional<std::string> nominated_node;  // Empty text clears it.
};

// Goes through pods/status, with the pod's UID and resourceVersion as preconditions.
struct AnnotatePod {
  PodPtr pod;
  Labels set;
  std::vector<std::string> remove;
};

// Writes the volume's claimRef, with its resourceVersion as precondition.
struct BindVolume {
  Ptr<PersistentVolume> volume;
  Ptr<PersistentVolumeClaim> claim;
};

// Writes the claim's selected-node annotation, with its resourceVersion as precondition.
struct SelectClaimNode {
  Ptr<PersistentVolumeClaim> claim;
  std::string node;
};

// Replaces the policy's status. A later one for the same policy supersedes one that still waits.
struct WritePolicyStatus {
  Ptr<ResourcePolicy> policy;
  PolicyStatus status;
};

// A FailedScheduling event. Best effort: repeats form a series and overflow is dropped.
struct RecordFailure {
  PodPtr pod;
  std::string note;
};

using Write = std::variant<BindPod, FencePod, EvictPod, ReportPending, AnnotatePod, BindVolume, SelectClaimNode,
                           WritePolicyStatus, RecordFailure>;

// Outcomes: ok; kAborted (409); kNotFound; kCancelled (superseded, never sent); kResourceExhausted (a full queue,
// never sent); kPermissionDenied or kInvalidArgument (refused). Any other code means that the write may yet land.
using WriteDone = std::function<void(const absl::Status&)>;

inline bool is_worth_repeating(const absl::Status& outcome) {
  return !outcome.ok() && !absl::IsCancelled(outcome) && !absl::IsNotFound(outcome) &&
         !absl::IsPermissionDenied(outcome) && !absl::IsInvalidArgument(outcome);
}

// Where the scheduler and its plugins hand in writes.
class Outbox {
 public:
  virtual ~Outbox() = default;
  // Never blocks. `done` may be null; otherwise it runs once, later, on the scheduler's thread.
  virtual void send(Write write, WriteDone done) = 0;
};

}  // namespace berth
