#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>
#include <absl/container/inlined_vector.h>
#include <absl/functional/function_ref.h>

#include <compare>
#include <cstddef>
#include <span>
#include <vector>

#include "framework/cluster/cluster.h"

namespace berth {

// Finds the placed pods that terms may select, so that a new count need not read every pod. It files shapes under
// their labels, and follows the cluster only from the first question on.
class LabelIndex {
 public:
  // All that a count needs to know of a pod besides its shape.
  struct Entry {
    NodeId node = kNoNode;
    bool terminating = false;

    std::strong_ordering operator<=>(const Entry&) const = default;
  };
  using Visit = absl::FunctionRef<void(const PodShape&, std::span<const Entry>)>;

  explicit LabelIndex(const Cluster& cluster) : cluster_(cluster) {}

  // Visits, in no order, the shapes that have the rarest of the labels that the terms require. `terms` is not empty.
  void for_each_candidate(std::span<const PodAffinityTerm> terms, Visit visit);
  void add(const Pod& pod, NodeId node);
  void remove(const Pod& pod, NodeId node);

 private:
  // The pods of one shape. Searching for each one that leaves would be slow, so they are taken out in batches.
  struct Pods {
    absl::InlinedVector<Entry, 1> added;
    std::vector<Entry> removed;

    void apply_removals();
  };
  using Shapes = absl::flat_hash_set<const PodShape*>;

  void follow(bool across_namespaces);
  template <class Use>
  void for_each_filing(const PodShape& shape, Use&& use) const;
  [[nodiscard]] std::vector<const Shapes*> shapes_with(const PodAffinityTerm& term, const Requirement* label) const;

  const Cluster& cluster_;
  bool is_following_ = false;
  bool spans_namespaces_ = false;  // Shapes are also filed without their namespace, once a term has needed that.
  absl::flat_hash_map<const PodShape*, Pods> pods_;
  absl::flat_hash_map<std::size_t, Shapes> shapes_;  // By a hash of a namespace and a label, or of the namespace alone.
};

}  // namespace berth
