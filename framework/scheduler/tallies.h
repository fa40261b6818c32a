#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/container/inlined_vector.h>
#include <absl/container/node_hash_map.h>

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "framework/plugin/holds.h"
#include "framework/profile/profile.h"
#include "framework/support/text_hash.h"

namespace berth {

// Sums the holds of bound pods and open grants, and decides whether one more grant fits under its limits. Every grant
// passes through here, whichever replica chose the node, and also where no ledger is kept.
//
// Outside a HoldSource a key is written in full: the plugin's name, a space, and the source's own key. Nothing is
// counted before it is needed, so a standby pays nothing.
class Tallies final : public ClusterIndex {
 public:
  // The bound pods whose holds have changed.
  struct Changes {
    bool all = false;
    std::set<std::string> uids;
    [[nodiscard]] bool empty() const { return !all && uids.empty(); }
  };

  explicit Tallies(const Cluster& cluster) : cluster_(cluster) {}

  // Adds the sources of the plugins that any profile enables. `is_granted` tells a reserved pod that has an open grant.
  static Tallies& make(const Registry& registry, std::span<const std::unique_ptr<Profile>> profiles, Handle& handle,
                       std::function<bool(const Pod&)> is_granted);

  // Counts a reserved pod that is about to be granted, until it leaves the node. If that passes a limit, the result
  // says which, and the caller must take the pod off the node.
  [[nodiscard]] std::string admit(const Pod& pod, const NodeInfo& node, const Profile& profile);
  // What admit() would say of a pending pod that has no grant.
  [[nodiscard]] std::string objection_to(const Pod& pod, const NodeInfo& node, const Profile& profile);

  // Counts a former leader's open grant until disinherit(), with no less than the holds that were `recorded` for it.
  // Without a node, the pod counts under every key that it would have on any node that is large enough for it.
  void inherit(PodPtr pod, std::string node, Holds recorded);
  void disinherit(const std::string& uid);

  // A stranded pod is on a node that the view lacks. The Node may be registered again, so the pod keeps its holds until
  // it goes or the node is back. That needs no call if the view had the node. Otherwise, strand() takes the holds that
  // were recorded for the pod. Without any, the pod counts as if it were on the node of each pod that is admitted.
  void strand(const PodPtr& pod, std::optional<Holds> recorded);

  // For the ledger. From this call on, holds without a limit are counted too, and changes are noted.
  void keep_all();
  [[nodiscard]] bool has_changes();
  [[nodiscard]] Changes take_changes();
  // What is counted for a pod: in order of key, and without limits.
  [[nodiscard]] Holds holds_of(const std::string& uid);
  // The UIDs of all pods that have holds, in no order.
  [[nodiscard]] std::vector<std::string> pods_with_holds();
  [[nodiscard]] std::vector<std::string> plugins() const;
  [[nodiscard]] std::string contends_for(const Pod& pod) const;

  void node_changed(const NodeInfo& info, const Node* before) override;
  void pod_added(const Pod& pod, const NodeInfo& node) override;
  void pod_removed(const Pod& pod, const NodeInfo& node) override;
  void pod_replaced(const Pod& before, const Pod& after, const NodeInfo& node) override;
  void before_node_removed(const NodeInfo& node) override;
  void pod_left_unknown_node(const Pod& pod) override { unstrand(pod.uid); }

 private:
  struct Source {
    std::string plugin;
    std::unique_ptr<HoldSource> source;
  };
  struct Tally {
    __int128 amount = 0;
    std::size_t users = 0;
  };
  using Entry = std::pair<const std::string, Tally>;
  using Shares = absl::InlinedVector<std::pair<Entry*, std::int64_t>, 3>;
  struct Inherited {
    PodPtr pod;
    std::string node;
    Holds recorded;
  };

  // Whether the sums are up to date and there is anything to count.
  [[nodiscard]] bool is_counting();
  void refresh();
  template <class Visit>
  void for_each_pod_to_count(Visit&& visit) const;
  [[nodiscard]] bool is_bound_or_granted(const Pod& pod) const { return !pod.node_name.empty() || is_granted_(pod); }
  // What the sources say, with full keys. Only the limits that apply to `profile` are kept, so none without one.
  Holds holds_on(const Pod& pod, const NodeInfo& node, bool only_limited, const Profile* profile = nullptr);
  void count_inherited(const Inherited& grant);
  void unstrand(const std::string& uid);
  // Both return whether the pod's shares are other than before.
  bool count(const Pod& pod, const NodeInfo& node);
  bool set_shares(const std::string& uid, const Holds& holds);

  const Cluster& cluster_;
  std::vector<Source> sources_;
  std::function<bool(const Pod&)> is_granted_;
  bool keeps_all_ = false;
  bool is_stale_ = true;
  bool is_idle_ = true;
  // The entries of tallies_ stay in place.
  absl::node_hash_map<std::string, Tally, TextHash, std::equal_to<>> tallies_;
  absl::flat_hash_map<std::string, Shares, TextHash, std::equal_to<>> shares_;  // By UID.
  std::map<std::string, Inherited> inherited_;                                  // By UID.
  std::map<std::string, Holds> stranded_;                                       // By UID.
  std::map<std::string, PodPtr> stranded_anywhere_;  // By UID: those whose holds are unknown.
  Changes changes_;
};

// Whether the node would have room for the pod if it were empty.
[[nodiscard]] bool is_large_enough(const Node& node, const Pod& pod);

}  // namespace berth
