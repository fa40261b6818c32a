#pragma once

#include <absl/container/flat_hash_map.h>

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "plugins/devices/allocator.h"
#include "plugins/devices/inventory.h"
#include "plugins/devices/supply_key.h"

namespace berth::devices {

// Whether a need can be met on a node.
struct NodeFit {
  enum class Kind : std::uint8_t {
    kFits,
    kDoesNotFit,
    kTimedOut,   // The search reached the bound for one node.
    kPostponed,  // The need's allowance ran out before this node's search could finish.
    kError,
  };

  Kind kind = Kind::kDoesNotFit;
  LeftOut left_out = LeftOut::kNo;  // If it does not fit: why matching devices were left out, if any were.
  std::uint16_t preference = 0;     // If it fits: higher when earlier alternatives were chosen.

  // Equal for equal answers, and never negative.
  [[nodiscard]] std::int32_t code() const {
    return preference << 8 | static_cast<int>(left_out) << 4 | static_cast<int>(kind);
  }
};

// The answers for one need on all nodes. A node is looked at again only after its devices have changed, and is searched
// only if no node with the same SupplyKey has been. For the scheduler's thread.
//
// Hard searches and costly selectors draw on an allowance, so that they cannot hold up other pods for long. Nodes that
// it does not cover are postponed until renew() fills it again.
class Feasibility {
 public:
  struct Options {
    std::int64_t steps_per_node = 0;  // Also the allowance for each kRenewal.
    bool skips_incomplete_pools = false;
  };
  static constexpr Duration kRenewal = std::chrono::seconds(1);

  Feasibility(Need need, Inventory& inventory, Options options)
      : need_(std::move(need)),
        inventory_(inventory),
        options_(options),
        wide_changes_seen_(inventory.wide_changes()) {}
  Feasibility(const Feasibility&) = delete;
  Feasibility& operator=(const Feasibility&) = delete;

  [[nodiscard]] const Need& need() const { return need_; }
  // The answer stays the same until the node changes in the Cluster, or revision() rises.
  NodeFit on(const NodeInfo& node);
  std::uint64_t revision();
  // Call at the start of each attempt.
  void renew(Time now);
  // A pod that is placed pays for the next search of its node, however fast pods come.
  void reward() { allowance_ = std::min(allowance_ + options_.steps_per_node / 10, options_.steps_per_node); }
  [[nodiscard]] Time next_renewal() const { return next_renewal_; }

  // Searches afresh, outside the allowance. The results are good until the next call for any need.
  const Supply& supply_on(const NodeInfo& node) { return inventory_.supply_on(node, options_.skips_incomplete_pools); }
  const SearchResult& search(const Supply& supply, SearchOptions options);
  // The message for a node whose answer is an error.
  std::string error_on(const NodeInfo& node, std::span<const std::string> claim_keys);

 private:
  struct Known {
    std::uint32_t stamp = 0;
    NodeFit fit;
  };

  NodeFit search_within_allowance(const NodeInfo& node);
  [[nodiscard]] NodeFit summarize(const SearchResult& result) const;

  Need need_;
  Inventory& inventory_;
  Options options_;
  Allocator allocator_;
  std::vector<Known> known_;  // By NodeId.
  SupplyKeys keys_{need_};
  absl::flat_hash_map<SupplyKey, NodeFit> shared_;  // Never holds a postponed answer.
  std::uint64_t revision_ = 0;
  std::uint64_t wide_changes_seen_;
  std::int64_t allowance_ = options_.steps_per_node;
  Time next_renewal_{};
  bool has_postponed_ = false;
  std::string last_error_;
};

}  // namespace berth::devices
