#pragma once

#include <cstdint>
#include <mutex>
#include <string>
#include <utility>

#include "framework/io/writes.h"
#include "framework/support/recent_cache.h"
#include "kube/client/api_client.h"

namespace berth {

// Writes events.k8s.io events, at best effort. Thread-safe.
class EventRecorder {
 public:
  EventRecorder(ApiClient& api, std::string instance) : api_(api), instance_(std::move(instance)) {}

  void scheduled(const Pod& pod, const std::string& node, Time now);
  void preempted(const EvictPod& eviction, Time now);
  void record(const RecordEvent& event, Time now) { create(event, "berth", nullptr, now); }
  // Repeats of a note form a series: the second is written at once, later ones now and then.
  void failed(const Pod& pod, const std::string& note, Time now);

 private:
  struct Series {
    std::string name;
    std::size_t note = 0;  // Hashed.
    std::int32_t count = 0;
    Time written{};
  };

  // Returns the event's name. One with a key takes the place of any other that still waits.
  std::string create(const RecordEvent& event, const std::string& controller, const Pod* related, Time now,
                     std::string key = {});

  ApiClient& api_;
  std::string instance_;
  std::mutex mutex_;
  RecentCache<std::string, Series> series_{8192};
};

}  // namespace berth
