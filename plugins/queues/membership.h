#pragma once

#include <absl/container/flat_hash_map.h>

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "plugins/queues/tree.h"

namespace berth::queues {

inline constexpr std::string_view kQueueLabel = "berth.scheduling/queue";
inline constexpr std::string_view kVolcanoQueueAnnotation = "scheduling.volcano.sh/queue-name";

// Says which queue a pod is in.
class Membership {
 public:
  struct Home {
    QueueId leaf = kOutside;
    std::string_view refused;  // The queue that it names and cannot join. Good until the cluster changes.
  };

  // Both must outlive it.
  Membership(const Cluster& cluster, const Tree& tree);

  [[nodiscard]] const Tree& tree() const { return tree_; }
  [[nodiscard]] Home home_of(const Pod& pod) const;
  // For a pod of Volcano's that names `queue`, which may be empty.
  [[nodiscard]] Home home_of_volcano_group(const std::string& ns, std::string_view queue) const;
  // Why a pod with this home may not start. Empty if it may.
  [[nodiscard]] std::string obstacle_at(const Home& home) const;
  // Reads the namespace again, and returns whether pods that have been asked about may now be in another queue.
  bool follow_namespace(const std::string& name);
  // For the queues that select a namespace in vain, one problem each.
  [[nodiscard]] std::map<QueueId, Problem> conflicts() const;

 private:
  struct InNamespace {
    QueueId queue = kRoot;        // The one that selects it.
    std::vector<QueueId> rivals;  // Others that do so just as closely.
    std::string default_name;     // From Volcano's annotation.
    bool is_left_over = false;    // No queue selects it, except one that selects everything.
    bool has_kueue = false;
    bool has_been_asked = false;
  };

  [[nodiscard]] InNamespace read_namespace(const std::string& name) const;
  [[nodiscard]] const InNamespace& in_namespace(const std::string& name) const;
  [[nodiscard]] Home choose(const InNamespace& ns, std::string_view named, bool is_volcanos) const;

  const Cluster& cluster_;
  const Tree& tree_;
  absl::flat_hash_map<std::string, std::vector<QueueId>> listing_;  // By namespace.
  std::vector<QueueId> selecting_;
  mutable absl::flat_hash_map<std::string, InNamespace> namespaces_;
};

// Whether the pod has told Volcano not to evict it.
[[nodiscard]] bool opts_out_of_eviction(const Pod& pod);

void add_membership_fields(Registry& registry);

}  // namespace berth::queues
