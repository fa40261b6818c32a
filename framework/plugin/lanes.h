#pragma once

#include <cstdint>
#include <utility>
#include <vector>

#include "framework/cluster/cluster.h"

namespace berth {

// Numbers a set of pods that take their turns together, such as a team's. The numbers should be dense.
using Lane = std::uint32_t;
inline constexpr Lane kNoLane = 0;

// Gives an order that changes as pods are placed, which a QueueSortPlugin cannot. Within a lane, and between lanes of
// equal rank, that plugin decides. It also decides between the first pod of all lanes and the pods that have no lane.
class LaneSource {
 public:
  struct Changes {
    std::vector<std::pair<Lane, double>> ranks;  // The lowest goes first. A lane begins with 0.
    bool moves_pods = false;                     // Has lane_of asked again about all pods that are ready.
  };

  virtual ~LaneSource() = default;

  // Asked whenever a pod becomes ready to be tried. With --parallel, the leader decides the pods that have a lane.
  [[nodiscard]] virtual Lane lane_of(const Pod& pod) const = 0;
  // What has changed since the last call. Asked before each pod's turn.
  virtual Changes take_changes() = 0;
};

// Where a plugin leaves its LaneSource, from its constructor, through cluster.index<Lanes>(). There can be only one.
struct Lanes final : ClusterIndex {
  explicit Lanes(const Cluster& /*cluster*/) {}

  LaneSource* source = nullptr;
};

}  // namespace berth
