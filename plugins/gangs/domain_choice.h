#pragma once

#include <absl/container/flat_hash_set.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "framework/profile/node_class.h"
#include "framework/profile/trial.h"
#include "plugins/gangs/demand.h"

namespace berth::gangs {

// What all parts of one attempt work with.
struct Context {
  Context(Handle& handle, GangIndex& index, Gang& gang, Draft& draft);

  [[nodiscard]] Trial trial_for(const Pod& member) const;
  // How many such members the node's free room would take. Filters may allow fewer.
  [[nodiscard]] std::int64_t room_on(NodeId node, const GangDemand::Kind& kind) const {
    return (*kind.open)[node] ? pods_that_fit(room, cluster.node(node), kind.needs) : 0;
  }
  // Whether some member's plugins rank nodes in tiers, which count for more than any order of nodes or domains.
  [[nodiscard]] bool has_tiers();

  Handle& handle;
  Cluster& cluster;
  const Room& room;
  GangIndex& index;
  const Gang& gang;
  Draft& draft;
  const GangDemand demand;
  bool awaits_slow_pods = false;  // See Gang::Wait::slow.
  std::int64_t steps = 0;         // A measure of the work done so far: one for judging a pod on a node.

 private:
  std::optional<bool> has_tiers_;
};

// Ranks the domains of one topology level for a gang or one of its sub-groups. It is good until the cluster changes.
class DomainChoice {
 public:
  struct Ranked {
    std::uint32_t domain = 0;
    Tier tier;                     // The lowest that the members would have to use.
    std::optional<Harm> estimate;  // Of the victims. Nothing if that cannot be told.
  };

  // `level` indexes the part's topology; one past the end stands for the whole cluster. If `within` is not null, only
  // those nodes are offered.
  DomainChoice(Context& context, const GangDemand::Part& part, std::size_t level,
               const absl::flat_hash_set<NodeId>* within = nullptr);

  // Each lists the domains that may hold `pods` of the members, those of the highest tier first. If the part has mates
  // on nodes, only their domain is offered.
  [[nodiscard]] std::vector<Ranked> tightest_first(std::size_t pods) const;
  // With some pods taken to be gone. Those with the most free room come first.
  [[nodiscard]] std::vector<Ranked> roomiest_first(std::size_t pods, DomainRoom::Without without = {}) const;
  // With the pods of lower priority gone, by an estimate of the victims' price.
  [[nodiscard]] std::vector<Ranked> cheapest_first(std::size_t pods) const;

  // A domain's nodes in the order of filling: the roomiest narrower domain first, and its fullest node that has room.
  // Scores break ties.
  [[nodiscard]] std::vector<NodeId> nodes_of(std::uint32_t domain) const;
  [[nodiscard]] const std::string& value_of(std::uint32_t domain) const { return level_->domains()[domain].value; }

 private:
  struct Size {
    const GangDemand::Kind* kind = nullptr;
    std::int64_t count = 0;
  };

  [[nodiscard]] bool is_offered(NodeId node) const { return within_ == nullptr || within_->contains(node); }
  [[nodiscard]] std::shared_ptr<const DomainRoom> room_for(const Size& size, DomainRoom::Without without) const;
  [[nodiscard]] std::vector<Ranked> holding(std::size_t pods, DomainRoom::Without without) const;
  // How many of the most frequent kind are among `pods` at the least.
  [[nodiscard]] std::int64_t of_main_kind(std::size_t pods) const;
  void find_tiers(std::vector<Ranked>& domains, std::size_t pods, const DomainRoom& room) const;
  [[nodiscard]] std::vector<std::int64_t> scores_of(std::span<const NodeId> nodes) const;

  Context& context_;
  const GangDemand::Part& part_;
  const absl::flat_hash_set<NodeId>* within_;
  std::shared_ptr<const TopologyLevel> level_;
  std::shared_ptr<const TopologyLevel> narrowest_;
  std::vector<Size> sizes_;                      // The most frequent ones, the most frequent first.
  std::int64_t uncounted_ = 0;                   // Members of other kinds, which are assumed to fit.
  std::shared_ptr<const DomainRoom> free_room_;  // For the most frequent kind.
  std::optional<std::uint32_t> only_;
};

}  // namespace berth::gangs
