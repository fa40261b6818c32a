#pragma once

#include <absl/container/node_hash_map.h>

#include <compare>
#include <functional>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "framework/cluster/cluster.h"

namespace berth {

// Finds the placed pods that have a label, so that a new count need not read every pod. It follows only the keys that
// were asked for lately.
class LabelIndex {
 public:
  // All that a count needs to know of a pod.
  struct Entry {
    const PodShape* shape = nullptr;
    NodeId node = kNoNode;
    bool terminating = false;

    std::strong_ordering operator<=>(const Entry&) const = default;
  };

  explicit LabelIndex(const Cluster& cluster) : cluster_(cluster) {}

  // In no order. The result is good until the next call of any method.
  std::span<const Entry> pods_with(const std::string& key, const std::string& value);
  void add(const Pod& pod, NodeId node);
  void remove(const Pod& pod, NodeId node);

 private:
  // The pods with one label. Searching for each one that leaves would be slow, so they are taken out in batches. Until
  // then their entries' shapes may be gone, and must not be read.
  struct Pods {
    std::vector<Entry> added;
    std::vector<Entry> removed;

    void apply_removals();
  };
  using PodsByValue = absl::node_hash_map<std::string, Pods, TextHash, std::equal_to<>>;

  PodsByValue& follow(const std::string& key);

  const Cluster& cluster_;
  std::map<std::string, PodsByValue> by_key_;
};

}  // namespace berth
