#pragma once

#include <absl/status/status.h>

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <thread>
#include <vector>

#include "framework/io/backend.h"
#include "kube/client/event_recorder.h"
#include "kube/client/kind_watcher.h"

namespace berth {

// A cluster behind an API server. Each kind is followed on a thread of its own; writes go through the ApiClient.
class LiveCluster final : public ClusterBackend {
 public:
  // `host_name` names this process in events, and is its pod's name if it runs in one. Stopping this stops `api`.
  LiveCluster(ApiClient& api, const std::string& host_name, Schema schema);
  ~LiveCluster() override { stop(); }

  void start(BackendListener& listener) override;
  void submit(std::vector<WriteRequest> requests) override;
  void catch_up(std::function<void()> done) override;
  [[nodiscard]] std::vector<const KindInfo*> kinds_from_cache() const override;
  void catch_up_with(const std::vector<const KindInfo*>& kinds, const std::function<void()>& done) override;
  void stop() final;
  void note_choice(const Pod& pod, std::string why) { events_.note_choice(pod, std::move(why)); }

 private:
  void finish(std::uint64_t request_id, const std::string& path, absl::Status status);
  void send(std::uint64_t request_id, const ApiRequest& request, std::function<void()> on_success = nullptr);
  void evict(std::uint64_t request_id, const EvictPod& eviction);
  void read_phase(std::uint64_t request_id, const ReadPhase& read);
  void update_as_protobuf(std::uint64_t request_id, const ApiWrite& write);

  ApiClient& api_;
  Schema schema_;
  EventRecorder events_;
  BackendListener* listener_ = nullptr;
  std::vector<std::unique_ptr<KindWatcher>> watchers_;
  std::vector<std::jthread> threads_;
  std::atomic<Time> warned_at_{};
};

}  // namespace berth
