#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/container/inlined_vector.h>

#include <array>
#include <limits>
#include <memory>
#include <string>
#include <vector>

#include "framework/plugin/planner.h"
#include "framework/profile/profile.h"
#include "framework/scan/room_ceiling.h"
#include "framework/scan/shard_messages.h"
#include "framework/support/recent_cache.h"
#include "framework/support/weak_table.h"

namespace berth {

// A Column, and how far the shards' copies of it have been brought up to date.
struct MirroredColumn {
  static constexpr std::int32_t kNotComputed = std::numeric_limits<std::int32_t>::min();

  ColumnId id = 0;
  bool holds_scores = false;
  Column source;
  std::shared_ptr<const NodeKernelCall> call;  // Set if the shards compute the column themselves.

  bool mirrored = false;
  std::uint64_t last_used = 0;
  std::uint64_t revision = 0;
  Journal::Position node_position = 0;
  Journal::Position pod_position = 0;
  // By NodeId, for a column that follows Node objects only. With `call`, the coordinator computes a cell only when it
  // needs it. Otherwise these are the values that the shards have, and absent cells are 0.
  mutable std::vector<std::int32_t> values;

  // No Node may have changed since the column was last brought up to date.
  [[nodiscard]] std::int32_t value(const NodeInfo& node) const {
    if (source.journal != nullptr) return source.value(node);
    if (!call) return node.id < values.size() ? values[node.id] : 0;
    if (node.id >= values.size()) values.resize(node.id + 1, kNotComputed);
    if (values[node.id] == kNotComputed) values[node.id] = source.value(node);
    return values[node.id];
  }
  // Whether every value is 0 until a Node or the revision changes.
  [[nodiscard]] bool stays_zero() const { return source.journal == nullptr && !call && values.empty(); }
  [[nodiscard]] std::uint64_t current_revision() const { return source.revision ? source.revision() : 0; }
};

using ColumnPtr = std::shared_ptr<MirroredColumn>;

// A Query, with the columns and kernels from which the coordinator can answer it for a single node. Pods whose plans
// ask the same question share one Search.
struct Search {
  std::shared_ptr<const Query> query;
  std::vector<ColumnPtr> reject_by;
  std::vector<ColumnPtr> group_by;
  std::vector<ColumnPtr> score_by;
  std::vector<KernelFunction> kernels;
  std::size_t filter_groupings = 0;  // This many of group_by, from its start, are the filters'.
  std::uint32_t rows_per_group = 0;  // Grows each time that a shortlist is used up.

  template <class Visit>
  void for_each_column(Visit&& visit) const {
    for (const auto* list : {&reject_by, &group_by, &score_by}) {
      for (const ColumnPtr& column : *list) visit(column);
    }
  }
  // Rises whenever one of the columns has to be computed again.
  [[nodiscard]] std::uint64_t revision() const {
    std::uint64_t sum = 0;
    for_each_column([&](const ColumnPtr& column) { sum += column->current_revision(); });
    return sum;
  }
};

using SearchPtr = std::shared_ptr<Search>;

// How a profile judges one shape.
struct Plan {
  SearchPtr search;  // Null if nodes must be judged singly.
  PluginMask unplanned_filters = 0;
  PluginMask grouped_filters = 0;  // These filters and scores run on each group's best node.
  PluginMask grouped_scores = 0;
  PluginMask untold_filters = 0;        // They reject by room or columns, and have not promised to tell their reasons.
  PluginMask room_filters = 0;          // They check room and nothing else.
  PluginMask node_checked_filters = 0;  // A node actor checks all that they do.
  ReservationChecks checks;
};

// Makes plans from the plugins' descriptions, and keeps those of recent shapes.
class PlanCache {
 public:
  PlanCache(const Cluster& cluster, std::vector<Kernel> kernels);

  // `skipped` are the filters that the pod's PreFilter has switched off, if it has run. A plan's search applies only
  // if these cover its unplanned filters. It may lack the scores while `ceiling` rules it out.
  Plan plan_for(const Profile& profile, const PodPtr& pod, PluginMask skipped, const RoomCeiling& ceiling);
  // For a pod that has its node already. The plan's search may be null, or lack the scores. The result is good until
  // the cache is next used.
  const Plan& plan_of_filters(const Profile& profile, const PodPtr& pod);

 private:
  class Builder;
  // What a plan was made from, as its plugins declared it.
  struct Sources {
    absl::InlinedVector<const std::uint64_t*, 4> revisions;
    bool any_object = false;
    PodPtr pod;  // Set if the plan is for this pod alone, in the cluster as it is now.

    // Rises when one of the sources changes.
    [[nodiscard]] std::uint64_t version(const Cluster& cluster) const;
  };
  // How much of a plan has been made. Planning scores may set up counts over the whole cluster, which a pod for one
  // named node, or one that fits nowhere, must not pay for.
  enum class Extent : std::uint8_t { kFilters, kSearchOfFilters, kAll };
  struct Entry {
    ShapePtr shape;
    Sources sources;
    std::uint64_t version = 0;
    Extent extent = Extent::kFilters;
    Plan plan;
  };

  [[nodiscard]] bool is_current(const Entry& entry, const PodPtr& pod) const;
  // `extent_for` is given the plan of the filters, and the room that they require.
  template <class ExtentFor>
  void make(Entry& entry, const Profile& profile, const PodPtr& pod, ExtentFor&& extent_for);

  const Cluster& cluster_;
  std::vector<Kernel> kernels_;
  ColumnId last_column_id_ = 0;
  WeakTable<MirroredColumn> columns_;
  WeakTable<Search> searches_;
  // Pods of one shape may take turns with different needs. This keeps their searches and columns alive in between.
  std::array<SearchPtr, 64> displaced_searches_;
  std::size_t displaced_count_ = 0;
  RecentCache<std::pair<const Profile*, const PodShape*>, Entry> plans_{1024};
};

}  // namespace berth
