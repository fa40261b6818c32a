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

std::string EventRecorder::create(const RecordEvent& event, const std::string& controller, const Pod* related, Time now,
                                  std::string key) {
  std::string stem = event.name.substr(0, 230);
  while (stem.ends_with('.') || stem.ends_with('-')) stem.pop_back();
  std::string name = fmt::format("{}.{:x}", stem, now.time_since_epoch().count());
  std::string body = fmt::format(
      R"({{"metadata":{{"name":{}}},"eventTime":"{}","reportingController":{},"reportingInstance":{},"type":"{}","reason":{},"action":{},"note":{},"regarding":{}{}}})",
      json_string(name), format_micro_time(now), json_string(controller),
      json_string((controller + "-" + instance_).substr(0, 128)), event.is_warning ? "Warning" : "Normal",
      json_string(event.reason), json_string(event.action),
      json_string(event.note.size() > kMaxNoteBytes ? event.note.substr(0, kMaxNoteBytes) + " ..." : event.note),
      reference_in(event), related != nullptr ? R"(,"related":)" + reference_in(event_about(*related)) : "");
  api_.send({.method = "POST",
             .path = object_path(kEventsApiVersion, event.ns.empty() ? "default" : event.ns, "events"),
             .body = std::move(body),
             .lane = Lane::kEvent,
             .key = std::move(key)},
            nullptr);
  return name;
}

void EventRecorder::scheduled(const Pod& pod, const std::string& node, Time now) {
  create(event_about(pod, false, "Scheduled", "Binding", "Successfully assigned " + pod.key() + " to " + node),
         pod.shape->scheduler_name, nullptr, now);
}

void EventRecorder::preempted(const EvictPod& eviction, Time now) {
  create(event_about(*eviction.victim, false, "Preempted", "Preempting",
                     "Preempted by pod " + eviction.preemptor->uid + " on node " + eviction.node),
         eviction.preemptor->shape->scheduler_name, eviction.preemptor.get(), now);
}

void EventRecorder::failed(const Pod& pod, const std::string& note, Time now) {
  const std::lock_guard lock(mutex_);
  Series& series = series_[pod.uid];
  // A note that keeps changing gets a new event only now and then.
  if (series.count == 0 || (series.note != absl::HashOf(note) && now >= series.written + std::chrono::minutes(1))) {
    series = {create(event_about(pod, true, "FailedScheduling", "Scheduling", note), pod.shape->scheduler_name, nullptr,
                     now, "event " + pod.uid),
              absl::HashOf(note), 1, now};
  } else if (++series.count == 2 || now >= series.written + kRefreshEvery) {
    series.written = now;
    api_.send(
        {"PATCH", object_path(kEventsApiVersion, pod.ns(), "events", series.name),
         fmt::format(R"({{"series":{{"count":{},"lastObservedTime":"{}"}}}})", series.count, format_micro_time(now)),
         kMergePatch, Lane::kEvent},
        nullptr);
  }
}

}  // namespace berth
