#pragma once

#include <absl/container/node_hash_map.h>

#include <cstdint>
#include <string>
#include <vector>

#include "plugins/packing/gpu_survey.h"

namespace berth::packing {

// Scores a node by how much usable GPU room a pod's coming would cost it, for one mix of pods, which it keeps.
//
// A node's usable room is a weighted mean, over the mix, of the free GPUs that such a pod could use there: none if it
// does not fit, and otherwise those with room for its portion. That is the measure of "Beware of Fragmentation" (Weng
// et al., USENIX ATC 2023), with two changes. Pods that few nodes can serve, large pods and small shares weigh more,
// and a part of the room counts only as far as the node's cpu and memory can feed it.
class UsableRoom {
 public:
  // What one pod would take.
  struct Ask {
    float cpu = 0;
    float memory = 0;
    absl::InlinedVector<std::pair<std::size_t, std::int64_t>, 1> portions;  // With their counts.
    std::string key;                                                        // Equal for asks with equal scores.
    bool is_new = false;  // It wants a portion that the mix lacked, and which does not count.
  };

  // With `resources`, only those count.
  UsableRoom(Cluster& cluster, const PodMix& mix, std::vector<std::string> resources);

  [[nodiscard]] Ask ask_for(const Pod& pod) const;
  // From 0 to 100. Of nodes that lose as much, the fuller scores higher, and an unused one lowest.
  std::int32_t score(const Ask& ask, const NodeInfo& node);
  // The devices that the score has counted on. `is_placed` says that the node already counts the pod's requests.
  std::vector<const devices::Device*> devices_for(const Ask& ask, const NodeInfo& node, bool is_placed);

 private:
  struct Class {
    std::size_t portion = 0;
    std::size_t rules = 0;
    float count = 0;
    float cpu = 0;
    float memory = 0;
    // The thousandths that such pods would take with one unit of each.
    float per_cpu = 0;
    float per_memory = 0;
    float weight = 0;
  };
  struct Known {
    NodePtr node;
    const std::vector<Class>* classes = nullptr;  // Those that may use the node.
    std::uint64_t version = 0;
    NodeGpus gpus;
    float cpu = 0;  // Free, as is the next.
    float memory = 0;
    float usable = 0;
    bool is_in_use = false;
  };

  [[nodiscard]] bool counts(const Want& want) const;
  void choose_classes(const PodMix& mix);
  void weigh();
  [[nodiscard]] std::string rules_met_by(const Node& node) const;
  void look_at(const NodeInfo& node, Known& known);
  const Known& known_of(const NodeInfo& node);
  static float usable(const Known& node, const Holding& holding, float cpu, float memory);
  // The usable room that is left, or nothing if the pod does not fit. `chosen` may be null.
  std::optional<float> usable_after(const Ask& ask, const Known& node, std::vector<const devices::Device*>* chosen);

  Cluster& cluster_;
  std::vector<std::string> resources_;
  GpuSurvey survey_;
  std::vector<ShapePtr> rules_;
  std::vector<Class> classes_;
  absl::node_hash_map<std::string, std::vector<Class>> classes_by_rules_met_;
  std::vector<Known> known_;  // By NodeId.
  Known in_trial_;
  std::vector<Gpu> gpus_;  // Kept for its memory.
};

}  // namespace berth::packing
