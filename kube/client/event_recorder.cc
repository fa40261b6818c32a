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

std::string reference_to(const Pod& pod) {
  return fmt::format(R"({{"apiVersion":"v1","kind":"Pod","namespace":{},"name":{},"uid":{}}})", json_string(pod.ns()),
                     json_string(pod.name), json_string(pod.uid));
}

}  // namespace

std::string EventRecorder::create(const Event& event, Time now, std::string key) {
  std::string stem = event.pod.name.substr(0, 230);
  while (stem.ends_with('.') || stem.ends_with('-')) stem.pop_back();
  std::string name = fmt::format("{}.{:x}", stem, now.time_since_epoch().count());
  const std::string& controller = (event.related != nullptr ? *event.related : event.pod).shape->scheduler_name;
  std::string body = fmt::format(
      R"({{"metadata":{{"name":{}}},"eventTime":"{}","reportingController":{},"reportingInstance":{},"type":"{}","reason":"{}","action":"{}","note":{},"regarding":{}{}}})",
      json_string(name), format_micro_time(now), json_string(controller),
      json_string((controller + "-" + instance_).substr(0, 128)), event.type, event.reason, event.action,
      json_string(event.note.size() > kMaxNoteBytes ? event.note.substr(0, kMaxNoteBytes) + " ..." : event.note),
      reference_to(event.pod), event.related != nullptr ? R"(,"related":)" + reference_to(*event.related) : "");
  api_.send({.method = "POST",
             .path = object_path(kEventsApiVersion, event.pod.ns(), "events"),
             .body = std::move(body),
             .lane = Lane::kEvent,
             .key = std::move(key)},
            nullptr);
  return name;
}

void EventRecorder::scheduled(const Pod& pod, const std::string& node, Time now) {
  create({pod, "Normal", "Scheduled", "Binding", "Successfully assigned " + pod.key() + " to " + node}, now);
}

void EventRecorder::preempted(const EvictPod& eviction, Time now) {
  create({*eviction.victim, "Normal", "Preempted", "Preempting",
          "Preempted by pod " + eviction.preemptor->uid + " on node " + eviction.node, eviction.preemptor.get()},
         now);
}

void EventRecorder::failed(const Pod& pod, const std::string& note, Time now) {
  const std::lock_guard lock(mutex_);
  Series& series = series_[pod.uid];
  // A note that keeps changing gets a new event only now and then.
  if (series.count == 0 || (series.note != absl::HashOf(note) && now >= series.written + std::chrono::minutes(1))) {
    series = {create({pod, "Warning", "FailedScheduling", "Scheduling", note}, now, "event " + pod.uid),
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
