#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>
#include <absl/container/node_hash_map.h>

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "plugins/devices/allocator.h"
#include "plugins/devices/inventory.h"
#include "plugins/devices/pin_index.h"
#include "plugins/devices/sieve.h"

namespace berth::devices {

// Whether a need can be met on a node.
struct NodeFit {
  enum class Kind : std::uint8_t {
    kTooFewMatch,  // It does not fit, whatever is freed.
    kTooFewLeft,
    kInvalidPool,  // It does not fit, and a pool was skipped as invalid.
    kFits,
    kTimedOut,   // The search reached the bound for one node.
    kPostponed,  // The need's allowance ran out before this node's search could finish.
    kError,
  };

  Kind kind = Kind::kTooFewMatch;
  LeftOut left_out = LeftOut::kNo;  // If it does not fit: why matching devices were left out, if any were.
  std::uint16_t preference = 0;     // If it fits: higher when earlier alternatives were chosen.

  [[nodiscard]] bool is_refusal() const { return kind < Kind::kFits; }
  // Equal for equal answers, never negative, and 0 by default.
  [[nodiscard]] std::int32_t code() const {
    return preference << 8 | static_cast<int>(left_out) << 4 | static_cast<int>(kind);
  }
};

// The answers for one need on all nodes. A node is looked at again only after its devices have changed, and is searched
// only if no node with the same SupplyKey has been. After a wide change, one node is searched for each key that has
// wide parts. For the scheduler's thread.
//
// Hard searches and costly selectors draw on an allowance, so that they cannot hold up other pods for long. Nodes that
// it does not cover are postponed until renew() fills it again.
class Feasibility {
 public:
  struct Options {
    std::int64_t steps_per_node = 0;  // Also the allowance for each kRenewal.
    bool skips_faulty_pools = false;
  };
  static constexpr Duration kRenewal = std::chrono::seconds(1);

  Feasibility(Need need, Cluster& cluster, Options options);
  Feasibility(const Feasibility&) = delete;
  Feasibility& operator=(const Feasibility&) = delete;

  [[nodiscard]] const Need& need() const { return need_; }
  // The answer stays the same until the node changes in the Cluster, or revision() rises.
  NodeFit on(const NodeInfo& node);
  std::uint64_t revision();
  // The nodes whose answer may be other than the default.
  std::vector<NodeId> nodes_to_ask();
  // Call at the start of each attempt.
  void renew(Time now);
  // A pod that is placed pays for the next search of its node, however fast pods come.
  void reward() { allowance_ = std::min(allowance_ + options_.steps_per_node / 10, options_.steps_per_node); }
  [[nodiscard]] Time next_renewal() const { return next_renewal_; }

  // The rest keeps no answer, so it may be used under a supposition. Supplies and results are good until the next call.

  // Within the allowance.
  NodeFit search_on(const NodeInfo& node);
  const SupplyKey& key_on(const NodeInfo& node) { return sieve_.key_of(outline_on(node), *node.node); }
  // The devices that can bear on the search, or all.
  const Supply& supply_on(const NodeInfo& node) { return sieve_.supply_of(outline_on(node), *node.node); }
  Supply whole_supply_on(const NodeInfo& node);
  // Outside the allowance.
  const SearchResult& search(const Supply& supply, SearchOptions options);
  // The message for a node whose answer is an error.
  std::string error_on(const NodeInfo& node, std::span<const std::string> claim_keys);

 private:
  using Words = std::vector<std::uint64_t>;
  // The nodes that had one key with wide parts when they were last looked at.
  struct WideGroup {
    NodeFit fit;
    absl::flat_hash_set<NodeId> nodes;
  };
  using WideEntry = std::pair<const Words, WideGroup>;
  struct Known {
    std::uint32_t stamp = 0;
    NodeFit fit;
    WideEntry* group = nullptr;
  };

  const Outline& outline_on(const NodeInfo& node) { return inventory_.outline_on(node, options_.skips_faulty_pools); }
  bool is_ruled_out(NodeId node);
  void look_at(const NodeInfo& node, Known& known);
  void leave_group(NodeId node);
  void follow_wide_changes();
  void forget_all();
  [[nodiscard]] NodeFit summarize(const SearchResult& result, const Supply& supply) const;

  Need need_;
  const Cluster& cluster_;
  Inventory& inventory_;
  PinIndex& pins_;
  Options options_;
  Allocator allocator_;
  Sieve sieve_{need_};
  std::vector<Known> known_;                    // By NodeId.
  absl::flat_hash_map<Words, NodeFit> shared_;  // For keys without wide parts. Neither holds a postponed answer.
  absl::node_hash_map<Words, WideGroup> wide_groups_;
  std::optional<std::vector<NodeId>> pinned_nodes_;
  std::optional<std::uint64_t> pinned_at_;  // The inventory's map_changes().
  std::uint64_t revision_ = 0;
  std::uint64_t wide_changes_seen_ = inventory_.wide_changes();
  std::uint64_t resets_seen_ = inventory_.resets();
  std::int64_t allowance_ = options_.steps_per_node;
  Time next_renewal_{};
  bool has_postponed_ = false;
  std::string last_error_;
};

}  // namespace berth::devices
