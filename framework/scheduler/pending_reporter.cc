#include "framework/scheduler/pending_reporter.h"

#include <absl/status/status.h>

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>

namespace berth {
namespace {

constexpr Duration kResendAfter = std::chrono::seconds(5);
// Long enough for the pod's new version to have arrived.
constexpr Duration kResendAfterConflict = std::chrono::milliseconds(250);

}  // namespace

void PendingReporter::report(const Pod& subject, std::optional<PendingCondition> condition,
                             std::optional<std::string> nominated_node) {
  const Queue::Entry* queued = queue_.find(subject.uid);
  if (queued == nullptr) return;  // A nominee that a plugin has made up.
  const PodPtr& pod = queued->pod;
  const auto [entry, is_new] = reports_.try_emplace(pod->uid);
  Report& report = entry->second;
  if (is_new) {
    if (pod->pending) report.condition = *pod->pending;
    report.nominated_node = pod->nominated_node;
  }
  const bool new_condition = condition && condition != report.condition;
  const bool new_nomination = nominated_node && nominated_node != report.nominated_node;
  if (new_condition) report.condition = std::move(condition);
  if (new_nomination) report.nominated_node = std::move(*nominated_node);
  report.nomination_changed |= new_nomination;
  if (new_condition || new_nomination) send(pod, report);
}

// A write replaces earlier ones that have not been sent yet, so it must carry their changes too.
void PendingReporter::send(const PodPtr& pod, Report& report) {
  report.number = ++sent_;
  ReportPending write{pod, report.condition};
  if (report.nomination_changed) write.nominated_node = report.nominated_node;
  handle_.outbox().send(std::move(write), [this, uid = pod->uid, number = report.number](const absl::Status& outcome) {
    if (is_worth_repeating(outcome)) {
      handle_.at(handle_.now() + (absl::IsAborted(outcome) ? kResendAfterConflict : kResendAfter),
                 [=, this] { resend(uid, number); });
    } else if (const auto refused = reports_.find(uid);
               !outcome.ok() && refused != reports_.end() && refused->second.number == number) {
      reports_.erase(refused);  // The pod's next attempt writes it again.
    }
  });
}

void PendingReporter::resend(const std::string& uid, std::uint64_t number) {
  const auto report = reports_.find(uid);
  const Queue::Entry* entry = queue_.find(uid);
  if (report != reports_.end() && report->second.number == number && entry != nullptr) send(entry->pod, report->second);
}

}  // namespace berth
