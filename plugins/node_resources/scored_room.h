#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "framework/cluster/room.h"
#include "framework/plugin/handle.h"
#include "framework/plugin/planner.h"
#include "plugins/node_resources/scored_resources.h"

namespace berth {

// Lets a score count room that is in no node's allocatable, such as the devices of a class.
class ScoredRoom {
 public:
  using Score = std::function<std::int64_t(const Pod& pod, const Resources& sourced, const NodeInfo& node)>;

  ScoredRoom(Handle& handle, const std::vector<ScoredResource>& resources);

  // What the pod asks of such resources, as far as they are scored. Empty for most pods.
  [[nodiscard]] Resources sourced(const Pod& pod) const;
  [[nodiscard]] Stock stock(const NodeInfo& node, const std::string& resource) const {
    return room_.stock(node, resource);
  }
  // Kernels see only allocatable and requests. If that is not enough for the pod, plans `score` as a column and returns
  // true. `score` may read nothing of the pod but its demand.
  bool plan(const Pod& pod, Planner& planner, const Score& score) const;

 private:
  const Cluster& cluster_;
  const Room& room_;
  std::vector<std::string> names_;  // The scored resources that a source could count.
  bool counts_requests_;            // kube-scheduler counts devices for a pod's own requests from 1.35.
};

}  // namespace berth
