#pragma once

#include <map>
#include <set>
#include <string>

#include "plugins/resource_policy/pod_annotator.h"
#include "plugins/resource_policy/policy_index.h"

namespace berth {

// An autoscaler drains a node if the stock filters find room for its pods, even in a unit that their policy closes to
// them. So one such pod on each node is marked as not to be evicted, unless the node is shown to be spare.
class NodeGuard {
 public:
  NodeGuard(Handle& handle, const PolicyIndex& index, PodAnnotator& annotator)
      : handle_(handle), index_(index), annotator_(annotator) {}

  void pod_changed(const Pod& pod, bool deleted);
  void look_again() { is_stale_ = true; }
  // Brings the marks up to date, if anything has changed and the last time is long enough ago.
  void advance();

 private:
  using Guards = std::map<NodeId, const PolicyUsage::Member*>;
  // What orders the search for spare nodes.
  struct History {
    Time passed_over{};
    Time spare_since = kNever;
  };

  [[nodiscard]] Guards choose_guards() const;
  void release_spare_nodes(Guards& guards);
  void write_marks(const Guards& guards);

  Handle& handle_;
  const PolicyIndex& index_;
  PodAnnotator& annotator_;
  std::set<std::string> marked_;              // UIDs.
  std::map<std::string, History> histories_;  // By the node's name.
  bool is_stale_ = false;
  std::uint64_t load_version_ = 0;
  Time next_review_{};
};

}  // namespace berth
