#pragma once

#include <functional>
#include <memory>
#include <set>
#include <vector>

#include "framework/scan/plan.h"
#include "framework/scan/room_ceiling.h"
#include "framework/scan/shard_mirror.h"
#include "framework/scan/shortlist.h"

namespace berth {

// The coordinator's way to judge all nodes at once. It finds the few nodes that can win a search, and sorts the nodes
// into classes when none can. One exchange with the shards fetches shortlists for the next pods of the queue too, so
// neither like nor unlike pods pay a round trip each.
//
// Its answers leave out the nodes of unscanned(), which have nominees or amounts too large for a column, and are good
// until the cluster changes. While a shard is late there is no answer, and the caller judges the nodes singly.
class Scanner final : public ClusterIndex {
 public:
  static constexpr std::size_t kLookAhead = 32;
  // Gives the searches of up to kLookAhead pods that come next, with repeats.
  using Upcoming = std::function<std::vector<SearchPtr>()>;

  explicit Scanner(Cluster& cluster) : cluster_(cluster) {}
  // Before the cluster has any node.
  void connect(ShardLink& link) { mirror_.emplace(cluster_, link); }

  // A search without scores will do only if the ceiling rules it out.
  const std::vector<Finalist>* finalists(const SearchPtr& search, const Upcoming& upcoming);
  // Has each later call of finalists() fill runners_up().
  void list_runners_up() { lists_runners_up_ = true; }
  [[nodiscard]] const std::vector<RunnerUp>& runners_up() const { return runners_up_; }
  NodeClasses census(const SearchPtr& search, std::int32_t priority, std::uint32_t offers_per_class);
  [[nodiscard]] const std::set<NodeId>& unscanned() const { return unscanned_; }
  [[nodiscard]] const RoomCeiling& ceiling() const { return ceiling_; }
  [[nodiscard]] ShardMirror& mirror() { return *mirror_; }

  void node_changed(const NodeInfo& info, const Node* before) override;
  void pod_added(const Pod& pod, const NodeInfo& node) override { mirror_->pod_added(pod, node); }
  void pod_removed(const Pod& pod, const NodeInfo& node) override { mirror_->pod_removed(pod, node); }
  void pod_replaced(const Pod& before, const Pod& after, const NodeInfo& node) override {
    mirror_->pod_replaced(before, after, node);
  }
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

  struct KeptCensus {
    SearchPtr search;
    std::uint64_t revision = 0;
    std::uint32_t offers_per_class = 0;
    NodeClasses classes;
  };

  std::vector<Live>::iterator find(const SearchPtr& search);
  bool fetch(const SearchPtr& search, const Upcoming& upcoming);
  bool update_unscanned(const NodeInfo& node);
  void enter_returned_node();

  Cluster& cluster_;
  std::optional<ShardMirror> mirror_;
  std::vector<Live> live_;
  std::set<NodeId> unscanned_;
  // A node that has just lost its last nominee. It is still missing from the shortlists, since the nominee nearly
  // always lands on it next.
  NodeId returned_ = kNoNode;
  RoomCeiling ceiling_;
  std::vector<Finalist> finalists_;
  bool lists_runners_up_ = false;
  std::vector<RunnerUp> runners_up_;
  // By search and priority. They are valid while no node and no budget changes.
  absl::flat_hash_map<std::pair<const Search*, std::int32_t>, KeptCensus> censuses_;
  std::uint64_t censuses_version_ = 0;
};

}  // namespace berth
