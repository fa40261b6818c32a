#pragma once

#include <absl/status/status.h>

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "framework/model/objects.h"

namespace berth {

// This file lists everything that Berth writes to a cluster, except the Lease.

// Carries the pod's UID and resourceVersion as preconditions. A success is followed by a Scheduled event.
struct BindPod {
  PodPtr pod;
  std::string node;
  Labels annotations;
  bool urgent = false;  // Goes ahead of the writes that wait, so that the pod has less time to change again.
};

// Changes the pod's resourceVersion if it still is that of `pod`, so that no Binding for that version can land.
struct FencePod {
  PodPtr pod;
  std::string nonce;
  bool by_condition = false;  // Writes a status condition, for a pod that can take no further annotation.
};

// Marks the victim with DisruptionTarget, deletes it with a UID precondition and records the Preempted event.
struct EvictPod {
  PodPtr victim;
  PodPtr preemptor;
  std::string node;
  std::string reason;  // May be empty. A further sentence for the event.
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

// A FailedScheduling event. Best effort: repeats form a series and overflow is dropped.
struct RecordFailure {
  PodPtr pod;
  std::string note;
};

// Names an object of any kind.
struct WriteTarget {
  std::string api_version;
  std::string resource;
  std::string ns;           // Empty for a cluster-scoped kind.
  std::string name;         // Also when it is to be created.
  std::string subresource;  // Such as "status". May be empty.
};

// A write to any object. The plugin must have declared the right with Registry::add_rights.
struct ApiWrite {
  enum class Verb : std::uint8_t {
    kPatch,           // `body` is a JSON merge patch.
    kStrategicPatch,  // The same, but lists of built-in kinds, such as conditions, merge by their keys.
    kCreate,          // `body` is the whole object.
    kUpdate,          // `body` is the whole object.
    kDelete,          // `body` is empty, or DeleteOptions.
  };

  Verb verb = Verb::kPatch;
  WriteTarget target;
  std::string body;  // A JSON object, as text.
  // Preconditions, each if not empty. The write is refused if the object has another UID or version by then.
  std::string uid;
  std::string resource_version;
  // True if a pod's Binding waits for this write. It then goes with the Bindings, ahead of status writes.
  bool blocks_binding = false;
  // True if this write makes needless any such write to the same target that is still waiting to be sent.
  bool supersedes = false;
  // For kUpdate, in place of `body`, where JSON would alter a field that is compared byte for byte. The object is read
  // in Kubernetes' protobuf encoding, and written back as this function returns it. The function runs on any thread,
  // and must put the preconditions in itself. Empty text ends the write as refused. Needs the right to get the object.
  std::function<std::string(std::string_view encoded)> edit_protobuf;
};

// Asks for a pod's eviction through the Eviction API, which honours disruption budgets, with the pod's UID as the
// precondition. It needs the right to create pods/eviction.
struct RequestEviction {
  PodPtr pod;
};

// An event about any object. Best effort: overflow is dropped.
struct RecordEvent {
  std::string api_version;
  std::string kind;
  std::string ns;
  std::string name;
  std::string uid;
  bool is_warning = false;
  std::string reason;  // In UpperCamelCase, as is the action.
  std::string action;
  std::string note;
};

// No write, but it waits its turn with the status writes. It learns the phase of a pod that has left the watch, which
// does not show finished pods, and needs the right to get pods. A simulation does not answer it.
struct ReadPhase {
  PodPtr pod;
  std::shared_ptr<std::string> phase;  // Set before the outcome is given, if that very pod still exists.
};

using Write = std::variant<BindPod, FencePod, EvictPod, ReportPending, AnnotatePod, RecordFailure, ApiWrite,
                           RequestEviction, RecordEvent, ReadPhase>;

// Receives the outcome of a write. With these codes it has not landed and never will: kAborted for a conflict,
// kNotFound, kPermissionDenied or kInvalidArgument for a refusal, kCancelled if a later write superseded it, and
// kResourceExhausted if its queue was full. With any other failure, such as a time-out, it may have landed or may yet.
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
