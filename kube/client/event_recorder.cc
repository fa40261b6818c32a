#include "kube/client/event_recorder.h"

#include <absl/hash/hash.h>
#include <fmt/core.h>

#include <chrono>

#include "framework/json/json_text.h"

namespace berth {
namespace {

constexpr const char* kEventsApiVersion = "events.k8s.io/v1";
constexpr std::size_t kMaxNoteBytes = 1000;
constexpr Duration kRefreshEvery = std::chrono::minutes(10);
// A note that keeps changing gets a new event only this often.
constexpr Duration kNewNoteEvery = std::chrono::minutes(1);

std::string event_name(const std::string& object_name, Time first_seen) {
  std::string stem = object_name.substr(0, 230);
  while (stem.ends_with('.') || stem.ends_with('-')) stem.pop_back();
  return fmt::format("{}.{:x}", stem, first_seen.time_since_epoch().count());
}

RecordEvent event_about(const Pod& pod, bool is_warning = false, std::string reason = {}, std::string action = {},
                        std::string note = {}) {
  return {"v1", "Pod", pod.ns(), pod.name, pod.uid, is_warning, std::move(reason), std::move(action), std::move(note)};
}

std::string reference_in(const RecordEvent& event) {
  return fmt::format(R"({{"apiVersion":{},"kind":{},"namespace":{},"name":{},"uid":{}}})",
                     json_string(event.api_version), json_string(event.kind), json_string(event.ns),
                     json_string(event.name), json_string(event.uid));
}

}  // namespace

ApiRequest EventRecorder::creation_of(const RecordEvent& event, const std::string& controller, Time first_seen,
                                      std::string_view more_members) const {
  std::string body = fmt::format(
      R"({{"metadata":{{"name":{}}},"eventTime":"{}","reportingController":{},"reportingInstance":{},"type":"{}","reason":{},"action":{},"note":{},"regarding":{}{}{}}})",
      json_string(event_name(event.name, first_seen)), format_micro_time(first_seen), json_string(controller),
      json_string((controller + "-" + instance_).substr(0, 128)), event.is_warning ? "Warning" : "Normal",
      json_string(event.reason), json_string(event.action),
      json_string(event.note.size() > kMaxNoteBytes ? event.note.substr(0, kMaxNoteBytes) + " ..." : event.note),
      reference_in(event), more_members.empty() ? "" : ",", more_members);
  return {.method = "POST",
          .path = object_path(kEventsApiVersion, event.ns.empty() ? "default" : event.ns, "events"),
          .body = std::move(body),
          .queue = RequestQueue::kEvent};
}

void EventRecorder::record(const RecordEvent& event, Time now) { api_.send(creation_of(event, "berth", now), nullptr); }

void EventRecorder::scheduled(const Pod& pod, const std::string& node, Time now) {
  const RecordEvent event =
      event_about(pod, false, "Scheduled", "Binding", "Successfully assigned " + pod.key() + " to " + node);
  api_.send(creation_of(event, pod.shape->scheduler_name, now), nullptr);
}

void EventRecorder::preempted(const EvictPod& eviction, Time now) {
  const Pod& preemptor = *eviction.preemptor;
  const RecordEvent event = event_about(*eviction.victim, false, "Preempted", "Preempting",
                                        "Preempted by pod " + preemptor.uid + " on node " + eviction.node);
  api_.send(
      creation_of(event, preemptor.shape->scheduler_name, now, R"("related":)" + reference_in(event_about(preemptor))),
      nullptr);
}

std::optional<EventRecorder::Series> EventRecorder::count_failure(const std::string& uid, const std::string& note,
                                                                  Time now) {
  const std::lock_guard lock(mutex_);
  Series& series = series_[uid];
  if (series.count == 0 || (series.note_hash != absl::HashOf(note) && now >= series.written + kNewNoteEvery))
    return series = {absl::HashOf(note), 1, now, now};
  if (++series.count != 2 && now < series.written + kRefreshEvery) return std::nullopt;
  series.written = now;
  return series;
}

void EventRecorder::failed(const Pod& pod, const std::string& note, Time now) {
  const std::optional<Series> series = count_failure(pod.uid, note, now);
  if (!series) return;
  const std::string repeats = series->count == 1 ? ""
                                                 : fmt::format(R"("series":{{"count":{},"lastObservedTime":"{}"}})",
                                                               series->count, format_micro_time(now));
  ApiRequest creation = creation_of(event_about(pod, true, "FailedScheduling", "Scheduling", note),
                                    pod.shape->scheduler_name, series->began, repeats);
  creation.key = "event " + pod.uid;
  // Once a creation has failed, the pod's next failure begins a new series.
  const auto on_created = [this, uid = pod.uid, began = series->began](const ApiResponse& response) {
    if (response.status.ok() || absl::IsAborted(response.status) || absl::IsCancelled(response.status)) return;
    const std::lock_guard lock(mutex_);
    if (Series& current = series_[uid]; current.began == began) current.count = 0;
  };
  if (series->count == 1) return api_.send(std::move(creation), on_created);
  api_.send({"PATCH", object_path(kEventsApiVersion, pod.ns(), "events", event_name(pod.name, series->began)),
             '{' + repeats + '}', kMergePatch, RequestQueue::kEvent},
            [this, creation = std::move(creation), on_created](const ApiResponse& response) {
              if (absl::IsNotFound(response.status)) api_.send(creation, on_created);  // The event has expired.
            });
}

}  // namespace berth
