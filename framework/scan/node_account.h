#pragma once

#include <limits>
#include <memory>
#include <optional>
#include <vector>

#include "framework/scan/eviction_order.h"
#include "framework/scan/shard_messages.h"

namespace berth {

// What a node actor tells its shard after a batch of edits. The shard's columns are derived from it.
struct NodeReport {
  bool exists = false;
  bool was_removed = false;  // Since the last report. If the node exists, it is another one in the same row.
  NodePtr new_node;          // Set if the Node has changed since the last report.
  std::uint64_t tie_break = 0;
  std::uint64_t nominees = 0;
  std::int32_t lowest_priority = std::numeric_limits<std::int32_t>::max();
  Resources allocatable;
  Resources requested;
  PaddedRequests padded;
  std::unique_ptr<const EvictionOrder> evictions;  // Only when asked for.
};

// The state of a node actor: its Node, and the pods, ports and attachments on it, whether bound or reserved.
class NodeAccount {
 public:
  // False refuses a reservation, and then nothing has changed.
  [[nodiscard]] bool apply(const NodeEdit& edit);
  // With a `preemptor` priority that is above one of the pods', the report lists the possible victims.
  [[nodiscard]] NodeReport report(std::optional<std::int32_t> preemptor);

 private:
  [[nodiscard]] bool has_room(const Resources& requests, std::uint64_t unchecked) const;
  [[nodiscard]] bool has_free_ports(const PodClaims& claims) const;
  [[nodiscard]] bool can_attach(const PodClaims& claims) const;
  [[nodiscard]] bool accepts(const PodRecord& pod, const ReservationChecks& checks) const;
  void add(const PodRecord& pod);
  void remove(PodId id);

  NodePtr node_;
  std::uint64_t tie_break_ = 0;
  std::uint32_t nominees_ = 0;
  std::int32_t lowest_priority_ = std::numeric_limits<std::int32_t>::max();  // Among pods_.
  bool node_is_new_ = false;
  bool was_removed_ = false;
  Resources requested_;
  PaddedRequests padded_;
  std::vector<PodRecord> pods_;
};

}  // namespace berth
