#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <utility>

#include "framework/cluster/cluster.h"

namespace berth {

// Through this, other plugins ask for placeholders. The plugin that keeps placeholders reads them, if there is one.
class CapacityRequests final : public ClusterIndex {
 public:
  struct Request {
    PodShape like;  // Its requests, host ports, tolerations and required node affinity are copied.
    std::int64_t count = 0;
  };
  using ByOwner = std::map<std::string, Request>;

  explicit CapacityRequests(Cluster& /*cluster*/) {}

  // Replaces the owner's request. `owner` is for messages too, such as "PodGroup default/train".
  void set(const std::string& owner, Request request) {
    if (is_read_) changes_[owner] = std::move(request);
  }
  // For that plugin.
  void start_reading() { is_read_ = true; }
  ByOwner take_changes() { return std::exchange(changes_, {}); }

 private:
  bool is_read_ = false;
  ByOwner changes_;
};

}  // namespace berth
