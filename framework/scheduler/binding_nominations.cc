#include <absl/status/status.h>

#include <chrono>
#include <utility>

#include "framework/scheduler/binding_cycles.h"

// From Kubernetes 1.35 on, a pod that is slow in Permit or PreBind shows its node in status.nominatedNodeName, so that
// an autoscaler neither removes that node nor adds another for the pod. A write that fails is not repeated.
namespace berth {
namespace {

// A wait that ends sooner is not worth a write.
constexpr Duration kNominateAfter = std::chrono::milliseconds(250);
// After this, the pod goes on and risks a conflict between that write and its Binding.
constexpr Duration kLongestNominationWait = std::chrono::seconds(2);

}  // namespace

void BindingCycles::nominate_if_slow(Binding& binding) {
  if (!nominates_ || authority_ == nullptr || binding.nomination != Nomination::kNone) return;
  binding.nomination = Nomination::kPlanned;
  handle_.at(handle_.now() + kNominateAfter, [this, ticket = binding.entry->ticket] { send_nomination(ticket); });
}

void BindingCycles::send_nomination(std::uint64_t ticket) {
  Binding* binding = find(ticket);
  if (binding == nullptr || binding->stage > Stage::kPreBind || binding->entry->pod->nominated_node == binding->node)
    return;
  binding->nomination = Nomination::kUnseen;
  ReportPending write{binding->entry->pod};
  write.nominated_node = binding->node;
  handle_.outbox().send(std::move(write), [this, ticket](const absl::Status& outcome) {
    if (!outcome.ok()) end_nomination(ticket);
  });
  handle_.at(handle_.now() + kLongestNominationWait, [this, ticket] { end_nomination(ticket); });
}

void BindingCycles::end_nomination(std::uint64_t ticket) {
  Binding* binding = find(ticket);
  if (binding != nullptr && std::exchange(binding->nomination, Nomination::kOver) == Nomination::kUnseenAndAwaited)
    results_.push_back({ticket, Status::success()});
}

}  // namespace berth
