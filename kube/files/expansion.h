#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "framework/model/objects.h"
#include "framework/model/shape_table.h"
#include "kube/files/workload.h"

namespace berth {

// What the controllers would create.
struct Expansion {
  std::vector<PodDraft> pods;
  std::vector<ClaimDraft> claims;
  Ptr<ReplicaSet> replica_set;  // A Deployment's, if the files have none.
};

// Finds the pods that workloads still lack.
class Expander {
 public:
  // All must outlive the expander. Throws InputError if the workloads ask for more than `max_pods` together.
  Expander(const std::vector<Object>& objects, const std::vector<Workload>& workloads, ShapeTable& shapes,
           std::int64_t max_pods);
  [[nodiscard]] Expansion expand(const Workload& workload);

 private:
  [[nodiscard]] std::vector<const Pod*> active_pods_of(const Workload& workload) const;
  [[nodiscard]] bool is_run_by_deployment(const Workload& set) const;
  [[nodiscard]] const Workload* newest_replica_set(const Workload& deployment) const;

  void add_replicas(const Workload& source, const PodShape& shape, std::int64_t count, Expansion& out);
  void add_ordinals(const Workload& workload, Expansion& out);
  void add_daemons(const Workload& workload, Expansion& out);
  void add_pod(const Workload& workload, std::string name, ShapePtr shape, Expansion& out);

  const std::vector<Workload>& workloads_;
  ShapeTable& shapes_;
  std::vector<const Node*> nodes_;
  std::map<std::string, absl::flat_hash_map<const PodShape*, std::vector<const Pod*>>> pods_;  // By namespace.
  absl::flat_hash_set<std::string> pod_keys_;
  std::multimap<std::string, const Workload*> replica_sets_;  // By their Deployment's key.
  std::set<std::string> deployments_;
};

// The claim that an ephemeral volume of `pod` gets.
ClaimDraft ephemeral_claim_for(const Pod& pod, const ClaimDraft& pattern);
// For objects that have never been stored.
std::string made_up_uid(std::string_view kind, std::string_view key);

}  // namespace berth
