#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/container/inlined_vector.h>

#include <array>
#include <memory>
#include <string>
#include <vector>

#include "framework/plugin/planner.h"
#include "framework/profile/profile.h"
#include "framework/scan/shard_messages.h"
#include "framework/support/recent_cache.h"
#include "framework/support/weak_table.h"

namespace berth {

// A Column, and how far the shards' copies of it have got.
struct MirroredColumn {
  ColumnId id = 0;
  bool is_grouping = false;
  Column source;

  bool mirrored = false;
  std::uint64_t last_used = 0;
  std::uint64_t revision = 0;
  Journal::Position node_position = 0;
  Journal::Position pod_position = 0;
  std::vector<std::int32_t> values;  // By NodeId, for a column that follows Node objects only. Absent cells are 0.

  // The column must be mirrored, with no Node changed since.
  [[nodiscard]] std::int32_t value(const NodeInfo& node) const {
    if (source.journal != nullptr) return source.value(node);
    return node.id < values.size() ? values[node.id] : 0;
  }
  [[nodiscard]] std::uint64_t current_revision() const { return source.revision ? source.revision() : 0; }
};

using ColumnPtr = std::shared_ptr<MirroredColumn>;

// A Query with what the coordinator needs to answer it for one node. Shapes that ask the same share one.
struct Search {
  std::shared_ptr<const Query> query;
  std::vector<ColumnPtr> reject_by;
  std::vector<ColumnPtr> group_by;
  std::vector<ColumnPtr> score_by;
  std::vector<KernelFunction> kernels;
  std::uint32_t rows_per_group = 0;  // Grows while shortlists run dry.

  template <class Visit>
  void for_each_column(Visit&& visit) const {
    for (const auto* list : {&reject_by, &group_by, &score_by}) {
      for (const ColumnPtr& column : *list) visit(column);
    }
  }
};

using SearchPtr = std::shared_ptr<Search>;

// How a profile judges one shape.
struct Plan {
  SearchPtr search;  // Null if nodes must be judged singly.
  PluginMask unplanned_filters = 0;
  PluginMask grouped_filters = 0;  // These and the next run on each group's best node.
  PluginMask grouped_scores = 0;
  std::uint64_t unchecked_requests = 0;  // See NodeEdit::unchecked.
};

// Makes plans from the plugins' descriptions, and keeps those of recent shapes.
class PlanCache {
 public:
  PlanCache(const Cluster& cluster, std::vector<Kernel> kernels);

  // `skipped` are the filters that the pod's PreFilter has switched off, if it has run. A plan's search applies only
  // if these cover its unplanned filters.
  Plan plan_for(const Profile& profile, const PodPtr& pod, PluginMask skipped);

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
  struct Entry {
    ShapePtr shape;
    Sources sources;
    std::uint64_t version = 0;
    bool scores_planned = false;
    Plan plan;
  };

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
