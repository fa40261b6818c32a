#pragma once

#include <absl/status/status.h>

#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

#include "framework/plugin/schema.h"
#include "kube/client/reader.h"

namespace berth {

class ObjectCache;

// Follows one kind: a consistent, paged list, then watches, and a new list when they cannot go on.
class Reflector {
 public:
  using Deliver = std::function<void(std::vector<Change>)>;

  // `connection` and `schema` must outlive it. `deliver` may block. While `can_wait` says so, a watch is read in gulps,
  // since waking for each event costs more than decoding it.
  Reflector(const Connection& connection, const Schema& schema, const KindInfo& kind, Deliver deliver,
            std::function<bool()> can_wait = nullptr);
  ~Reflector();

  absl::Status list();
  // Lists and watches on the caller's thread until stop().
  void run();

  // From any thread. `done` runs once a list that began after this call has been delivered.
  void relist(std::function<void()> done);
  void stop();

 private:
  absl::Status watch();
  absl::Status list_pages();
  void deliver();
  [[nodiscard]] std::string path(std::string_view query) const;

  const KindInfo& kind_;
  ApiReader reader_;
  std::unique_ptr<ObjectCache> cache_;
  Deliver deliver_;
  std::function<bool()> can_wait_;
  bool is_served_ = true;  // False while the kind's CRD is absent.
  std::mutex mutex_;       // For the next two.
  bool stopped_ = false;
  std::vector<std::function<void()>> waiting_;
};

}  // namespace berth
