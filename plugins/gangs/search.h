#pragma once

#include <absl/container/flat_hash_set.h>

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "plugins/gangs/layout.h"

namespace berth::gangs {

// The label whose domain the first member fixes for the others, through required affinity to them.
[[nodiscard]] std::optional<std::string> tying_label(const GangDemand& demand);

// Looks for free room where placing the members one after another has failed. It tries other nodes for the first
// member, then other orders of the kinds of member, and then every placement in every order.
class Search {
 public:
  // False if no other order or node could do better than the first try.
  [[nodiscard]] static bool may_help(const GangDemand& demand);

  // The layout must be empty. The search gives up once the context's steps have reached `last_step`, but a gang of
  // equal members is tried from every first node.
  Search(Context& context, Layout& layout, std::int64_t last_step);

  // Leaves the layout with enough members, or empty.
  void run();
  [[nodiscard]] bool was_cut_short() const { return was_cut_short_; }

 private:
  bool is_over();
  [[nodiscard]] bool has_room_in_sum() const;
  [[nodiscard]] std::vector<NodeId> first_nodes(const GangDemand::Kind& kind) const;
  bool try_first_nodes(Layout::Members members);
  bool try_orders_of_kinds();
  [[nodiscard]] bool may_be_enough(std::size_t first_kind, std::size_t first_node);
  bool backtrack(std::uint64_t state, std::size_t first_kind, std::size_t first_node);

  Context& context_;
  const GangDemand& demand_;
  Layout& layout_;
  const Layout::Mark empty_;
  std::int64_t last_step_;
  Layout::Nodes nodes_;         // Those with room for some member, the tightest first.
  bool order_matters_ = false;  // A member may fit only before another, or only after it.
  std::vector<std::size_t> placed_of_kind_;
  // By place in nodes_. Which devices are left on a node depends on the order in which members have claimed theirs.
  std::vector<std::uint64_t> claimants_on_;
  absl::flat_hash_set<std::uint64_t> seen_;  // Each is a sum of hashes, one for each member's kind and node.
  bool was_cut_short_ = false;
};

}  // namespace berth::gangs
