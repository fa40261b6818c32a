#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "framework/cluster/cluster.h"

namespace berth {

inline constexpr std::string_view kMoveRecordPrefix = "ResourcePolicy/move/";

// What the ledger keeps of a pod's move to a better unit, so that a successor can finish it.
struct MoveRecord {
  std::string ns;
  std::string policy;
  std::string pod;
  std::string pod_uid;
  std::string workload;  // See workload_of().
  std::string from_node;
  std::string from_unit;
  std::string to_node;
  std::string to_unit;
  bool was_over_cap = false;
  std::int64_t ready_before = 0;  // The workload's ready pods when the move began.
  Time began{};
  bool is_cluster_wide = false;  // The policy is.

  [[nodiscard]] std::string policy_ns() const { return is_cluster_wide ? "" : ns; }
  [[nodiscard]] std::string policy_key() const { return is_cluster_wide ? policy : ns + '/' + policy; }
  [[nodiscard]] std::string key() const { return std::string(kMoveRecordPrefix) + pod_uid; }
  [[nodiscard]] std::string encode() const;
  // Nothing if the text is not a record.
  static std::optional<MoveRecord> decode(const std::string& text);
};

// Lets a simulation's report hear of each move whose pod has been evicted.
struct MoveLog final : ClusterIndex {
  explicit MoveLog(const Cluster& /*cluster*/) {}

  std::function<void(const MoveRecord&)> on_evicted;  // May be null.
};

}  // namespace berth
