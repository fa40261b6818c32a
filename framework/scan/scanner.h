#pragma once

#include <functional>
#include <memory>
#include <set>
#include <vector>

#include "framework/scan/plan.h"
#include "framework/scan/shard_mirror.h"
#include "framework/scan/shortlist.h"

namespace berth {

// Finds the few nodes that can win a search. One exchange with the shards fetches shortlists for the next pods of
// the queue too, so neither like nor unlike pods pay a round trip each.
class Scanner final : public ClusterIndex {
 public:
  static constexpr std::size_t kLookAhead = 32;
  // Gives the searches of up to kLookAhead pods that come next, with repeats.
  using Upcoming = std::function<std::vector<SearchPtr>()>;

  explicit Scanner(const Cluster& cluster) : cluster_(cluster) {}
  // Before the cluster has any node.
  void connect(ShardLink& link) { mirror_.emplace(cluster_, link); }

  // Good until the cluster changes. Leaves out the nodes of set_aside().
  const std::vector<Finalist>& finalists(const SearchPtr& search, const Upcoming& upcoming);
  [[nodiscard]] const std::set<NodeId>& set_aside() const { return set_aside_; }
  [[nodiscard]] ShardMirror& mirror() { return *mirror_; }

  void node_changed(const NodeInfo& info, const Node* before) override;
  void pod_added(const Pod& pod, const NodeInfo& node) override { mirror_->pod_added(pod, node); }
  void pod_removed(const Pod& pod, const NodeInfo& node) override { mirror_->pod_removed(pod, node); }
  void nominee_added(const Pod& /*pod*/, const NodeInfo& node) override { mirror_->nominees_changed(node); }
  void nominee_removed(const Pod& /*pod*/, const NodeInfo& node) override { mirror_->nominees_changed(node); }
  void before_pods_change(const NodeInfo& node) override;
  void after_pods_change(const NodeInfo& node) override;

 private:
  struct Live {
    std::unique_ptr<Shortlist> shortlist;
    std::size_t idle_changes = 0;
    bool for_one_pod = false;
  };

  std::vector<Live>::iterator find(const SearchPtr& search);
  void fetch(const SearchPtr& search, const Upcoming& upcoming);
  bool sort_out(const NodeInfo& node);

  const Cluster& cluster_;
  std::optional<ShardMirror> mirror_;
  std::vector<Live> live_;
  std::set<NodeId> set_aside_;
  std::vector<Finalist> finalists_;
};

}  // namespace berth
