#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <tuple>
#include <vector>

#include "framework/cluster/cluster.h"
#include "plugins/moves/move_plan.h"

namespace berth::packing {

// Whether the pod is staying, and is not its node's own.
bool keeps_node_in_use(const Pod* pod);
bool is_in_use(const NodeInfo& node);
// The share of the node's fullest resource that is requested.
double fullness_of(const Node& node, const Resources& requested);
// Whether the node is cordoned, is not ready, or has been picked for removal by an autoscaler.
bool is_on_its_way_out(const Node& node);

// Any value but "false" counts, so that a mistyped one errs on the side of leaving the node alone.
bool is_marked(const Node& node, std::string_view annotation);
// Why the node is not to be drained, by its role or by an autoscaler's annotation, or nothing.
std::string mark_to_keep(const Node& node);

// The nodes that moved pods may go to, in the order in which they are worth keeping: those in use, of these the
// cheapest, then those that are not next to go, and then the fullest. That leaves the large gaps for large pods.
class Destinations {
 public:
  struct Terms {
    Time open_from{};  // For moved pods.
    std::optional<double> price;
    bool is_closed = false;  // To waiting pods too.
    bool is_kept_free = false;
    bool is_next_to_go = false;  // A moved pod would keep it from being emptied.
  };
  struct Entry {
    [[nodiscard]] bool has_room_for(const Resources& requests) const {
      return cpu_millis >= requests.cpu_millis && memory_bytes >= requests.memory_bytes && pods >= 1;
    }
    // What counts for more than fullness or any score. A higher one is better.
    [[nodiscard]] auto worth() const { return std::tuple(is_in_use, -terms.price.value_or(0), !terms.is_next_to_go); }

    // What is free beside the node's nominees and what has been promised.
    std::int64_t cpu_millis = 0;
    std::int64_t memory_bytes = 0;
    std::int64_t pods = 0;
    NodeId id = kNoNode;
    bool is_in_use = false;
    double fullness = 0;
    Terms terms;
  };
  // Its answer may change only with an entry in the cluster's change_journal(), or before ask_terms_again().
  using TermsOf = std::function<Terms(const NodeInfo&)>;

  Destinations(const Cluster& cluster, TermsOf terms_of) : cluster_(cluster), terms_of_(std::move(terms_of)) {}

  // Good until the cluster or the promises change.
  std::span<const Entry> in_order();
  void ask_terms_again() { seen_.reset(); }

  // A dry run leaves the cluster as it is, so its plans are counted here, and later ones build on them.
  void promise(const MovePlan& plan);
  void forget_promises();
  // Rises whenever those change.
  [[nodiscard]] std::uint64_t promises() const { return promises_; }
  // Null if nothing is.
  [[nodiscard]] const Resources* promised_on(const NodeInfo& node) const;
  [[nodiscard]] bool is_promised_empty(const NodeInfo& node) const { return emptied_.contains(node.name()); }

 private:
  void add(const NodeInfo& node);

  const Cluster& cluster_;
  TermsOf terms_of_;
  std::vector<Entry> entries_;
  std::optional<Journal::Position> seen_;
  std::vector<NodeId> stale_;
  absl::flat_hash_map<std::string, Resources> promised_;  // By node.
  absl::flat_hash_set<std::string> emptied_;
  std::uint64_t promises_ = 0;
};

}  // namespace berth::packing
