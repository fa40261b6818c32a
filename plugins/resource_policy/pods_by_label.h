#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>
#include <absl/container/inlined_vector.h>
#include <absl/container/node_hash_map.h>

#include <string>
#include <utility>
#include <vector>

#include "plugins/resource_policy/policy_usage.h"

namespace berth {

using PolicyUsages = absl::InlinedVector<PolicyUsage*, 2>;

// The pods on known nodes, and the guests, by shape. It finds those that a policy may select without going over all.
// It looks up hashes, so the caller has yet to match what it returns.
class PodsByLabel {
 public:
  struct Entry {
    ShapePtr shape;
    PolicyUsages usages;  // Those that count these pods.
    absl::flat_hash_map<const Pod*, NodeId> pods;
    absl::flat_hash_map<const Pod*, Guest> guests;
  };

  // The flag is true if the entry is new.
  std::pair<Entry*, bool> enter(const ShapePtr& shape);
  void drop_if_empty(Entry& entry);
  [[nodiscard]] const Entry* find(const PodShape& shape) const;
  // Those that the selector may match in the namespace, or with an empty `ns` in any.
  [[nodiscard]] std::vector<Entry*> candidates(const std::string& ns, const LabelSelector& selector);
  [[nodiscard]] std::vector<Entry*> of_controller(const std::string& ns, const std::string& name) const;

 private:
  [[nodiscard]] std::vector<Entry*> in_buckets(const std::vector<std::size_t>& keys) const;

  absl::node_hash_map<const PodShape*, Entry> entries_;
  absl::flat_hash_map<std::size_t, absl::flat_hash_set<Entry*>> buckets_;
};

}  // namespace berth
