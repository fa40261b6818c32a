#include "kube/client/event_recorder.h"

#include <absl/hash/hash.h>
#include <fmt/core.h>
#include <nlohmann/json.hpp>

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

nlohmann::json reference_in(const RecordEvent& event) {
  return {{"apiVersion", event.api_version},
          {"kind", event.kind},
          {"namespace", event.ns},
          {"name", event.name},
          {"uid", event.uid}};
}

ApiRequest creation_of(const std::string& ns, const nlohmann::json& body) {
  return {.method = "POST",
          .path = object_path(kEventsApiVersion, ns.empty() ? "default" : ns, "events"),
          .body = json_text(body),
          .queue = RequestQueue::kEvent};
}

}  // namespace

nlohmann::json EventRecorder::body_of(const RecordEvent& event, const std::string& controller, Time first_seen) const {
  nlohmann::json body;
  body["metadata"]["name"] = event_name(event.name, first_seen);
  body["eventTime"] = format_micro_time(first_seen);
  body["reportingController"] = controller;
  body["reportingInstance"] = (controller + "-" + instance_).substr(0, 128);
  body["type"] = event.is_warning ? "Warning" : "Normal";
  body["reason"] = event.reason;
  body["action"] = event.action;
  body["note"] = event.note.size() > kMaxNoteBytes ? event.note.substr(0, kMaxNoteBytes) + " ..." : event.note;
  body["regarding"] = reference_in(event);
  return body;
}

void EventRecorder::record(const RecordEvent& event, Time now) {
  api_.send(creation_of(event.ns, body_of(event, "berth", now)), nullptr);
}

void EventRecorder::note_choice(const Pod& pod, std::string why) {
  const std::lock_guard lock(mutex_);
  choices_[pod.uid] = std::move(why);
}

void EventRecorder::scheduled(const Pod& pod, const std::string& node, Time now) {
  std::string note = "Successfully assigned " + pod.key() + " to " + node;
  {
    const std::lock_guard lock(mutex_);
    if (const std::string why = std::move(choices_[pod.uid]); !why.empty()) note += " (" + why + ")";
  }
  const RecordEvent event = event_about(pod, false, "Scheduled", "Binding", std::move(note));
  api_.send(creation_of(event.ns, body_of(event, pod.shape->scheduler_name, now)), nullptr);
}

void EventRecorder::preempted(const EvictPod& eviction, Time now) {
  const Pod& preemptor = *eviction.preemptor;
  // It begins as kube-scheduler's does, for the programs that read it.
  std::string note = fmt::format("Preempted by pod {} on node {}: the preemptor is {}.", preemptor.uid, eviction.node,
                                 preemptor.key());
  if (!eviction.reason.empty()) note += ' ' + eviction.reason;
  const RecordEvent event = event_about(*eviction.victim, false, "Preempted", "Preempting", std::move(note));
  nlohmann::json body = body_of(event, preemptor.shape->scheduler_name, now);
  body["related"] = reference_in(event_about(preemptor));
  api_.send(creation_of(event.ns, body), nullptr);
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
  nlohmann::json body =
      body_of(event_about(pod, true, "FailedScheduling", "Scheduling", note), pod.shape->scheduler_name, series->began);
  if (series->count != 1) body["series"] = {{"count", series->count}, {"lastObservedTime", format_micro_time(now)}};
  ApiRequest creation = creation_of(pod.ns(), body);
  creation.key = "event " + pod.uid;
  // Once a creation has failed, the pod's next failure begins a new series.
  const auto on_created = [this, uid = pod.uid, began = series->began](const ApiResponse& response) {
    if (response.status.ok() || absl::IsAborted(response.status) || absl::IsCancelled(response.status)) return;
    const std::lock_guard lock(mutex_);
    if (Series& current = series_[uid]; current.began == began) current.count = 0;
  };
  if (series->count == 1) return api_.send(std::move(creation), on_created);
  api_.send({"PATCH", object_path(kEventsApiVersion, pod.ns(), "events", event_name(pod.name, series->began)),
             json_text({{"series", body["series"]}}), kMergePatch, RequestQueue::kEvent},
            [this, creation = std::move(creation), on_created](const ApiResponse& response) {
              if (absl::IsNotFound(response.status)) api_.send(creation, on_created);  // The event has expired.
            });
}

}  // namespace berth
