#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "framework/io/writes.h"

namespace berth {

struct KindInfo;

struct WriteRequest {
  std::uint64_t request_id = 0;  // 0: no result is wanted.
  Write write;
};

struct WriteResult {
  std::uint64_t request_id = 0;
  absl::Status status;
};

// Receives a backend's news, on the backend's threads.
class BackendListener {
 public:
  virtual ~BackendListener() = default;
  // In order for each kind. Blocks while the scheduler is behind, which is the bound on buffered changes.
  virtual void on_changes(std::vector<Change> changes) = 0;
  // Once, after the first list of every kind has gone to on_changes.
  virtual void on_synced() = 0;
  // Never blocks.
  virtual void on_results(std::vector<WriteResult> results) = 0;
};

// A live cluster, as the engine sees it. Thread-safe.
class ClusterBackend {
 public:
  virtual ~ClusterBackend() = default;
  // `listener` must live until stop() returns.
  virtual void start(BackendListener& listener) = 0;
  // Never blocks. Each request with an ID gets exactly one result, within a time-out.
  virtual void submit(std::vector<WriteRequest> requests) = 0;
  // Calls `done`, on a backend thread, once on_changes has been given a view of every kind that is at least as
  // new as a consistent read begun after this call. Retries until it succeeds.
  virtual void catch_up(std::function<void()> done) = 0;
  // After on_synced: the kinds whose first list came from a cache. The others' were consistent reads.
  [[nodiscard]] virtual std::vector<const KindInfo*> kinds_from_cache() const { return {}; }
  // As catch_up, for one or more of those kinds alone.
  virtual void catch_up_with(const std::vector<const KindInfo*>& /*kinds*/, const std::function<void()>& done) {
    catch_up(done);
  }
  virtual void stop() = 0;
};

}  // namespace berth
