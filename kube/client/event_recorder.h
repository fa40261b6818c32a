#pragma once

#include <nlohmann/json_fwd.hpp>

#include <cstdint>
#include <mutex>
#include <optional>
#include <string>
#include <utility>

#include "framework/io/writes.h"
#include "framework/support/recent_cache.h"
#include "kube/client/api_client.h"

namespace berth {

// Writes events.k8s.io events, at best effort. `api` must be stopped before this is destroyed. Thread-safe.
class EventRecorder {
 public:
  EventRecorder(ApiClient& api, std::string instance) : api_(api), instance_(std::move(instance)) {}

  // `why` goes into the pod's Scheduled event, if that follows soon.
  void note_choice(const Pod& pod, std::string why);
  void scheduled(const Pod& pod, const std::string& node, Time now);
  void preempted(const EvictPod& eviction, Time now);
  void record(const RecordEvent& event, Time now);
  // Repeats of a note form a series: the second is written at once, later ones every ten minutes. An event that has
  // expired or was dropped is made again.
  void failed(const Pod& pod, const std::string& note, Time now);

 private:
  struct Series {
    std::size_t note_hash = 0;
    std::int32_t count = 0;
    Time began{};
    Time written{};
  };

  // Returns the pod's series if it is to be written now.
  std::optional<Series> count_failure(const std::string& uid, const std::string& note, Time now);
  [[nodiscard]] nlohmann::json body_of(const RecordEvent& event, const std::string& controller, Time first_seen) const;

  ApiClient& api_;
  std::string instance_;
  std::mutex mutex_;
  RecentCache<std::string, Series> series_{8192};
  RecentCache<std::string, std::string> choices_{8192};  // By UID.
};

}  // namespace berth
