#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/container/inlined_vector.h>

#include <span>
#include <vector>

#include "framework/scan/plan.h"

namespace berth {

// A candidate with the total of its planned scores.
struct Finalist {
  Candidate candidate;
  std::int64_t score = 0;
};

// A node of the same group as the finalist `leader`, which scores `gap` points more.
struct RunnerUp {
  NodeId leader = kNoNode;
  NodeId node = kNoNode;
  std::int64_t gap = 0;
};

// The shards' answer to one search, kept true as pods come and go: for each group, its best nodes and a
// bound on the rest. A run of pods is served from it with no scan and no message. Node objects must not change.
class Shortlist {
 public:
  static constexpr std::size_t kRunnersUp = 3;

  // From each shard's answer, with NodeIds in place of rows. The search's columns must be up to date.
  Shortlist(const Cluster& cluster, SearchPtr search, std::span<const ScanAnswer* const> answers);
  Shortlist(const Shortlist&) = delete;
  Shortlist& operator=(const Shortlist&) = delete;

  [[nodiscard]] const SearchPtr& search() const { return search_; }
  // Call these before and after each change to a node's pods, unless the node is judged singly.
  void withdraw(const NodeInfo& node);
  void enter(const NodeInfo& node);

  // Lists each group's best node. False if a node that the shards left out may be better, so that a new scan is needed.
  bool find_finalists(std::vector<Finalist>& finalists);
  // After find_finalists: each group's next nodes, up to kRunnersUp, as far as the list has them.
  void find_runners_up(std::vector<RunnerUp>& runners_up) const;
  // False once one of the search's columns has to be computed again.
  [[nodiscard]] bool is_current() const { return revision_ == search_->revision(); }

 private:
  struct Entry {
    std::uint64_t rank = 0;
    NodeId node = kNoNode;
    std::uint64_t as_of = 0;  // The entry is out of date once the node's load_version is higher.
  };
  struct Group {
    std::uint32_t count = 0;
    NodeId finalist = kNoNode;     // Good only while finalists_stand_.
    Entry bound;                   // No node that was left out is better than this; rank 0 if none was.
    std::span<RankedRow> scanned;  // From the shards, best first. A part of scanned_.
    std::vector<Entry> changed;    // A heap of the nodes that have changed since.
  };
  // A need for room, with the resource's member looked up once.
  struct Room {
    std::int64_t Resources::*field = nullptr;
    std::string_view resource;
    std::int64_t amount = 0;
  };
  struct Unranked {
    Entry entry;
    std::size_t group = 0;
  };
  struct Withdrawn {
    NodeId node = kNoNode;
    std::size_t group = 0;
  };
  struct Worse {
    const Cluster& cluster;
    bool operator()(const Entry& a, const Entry& b) const {
      return a.rank != b.rank ? a.rank < b.rank : cluster.node(a.node).tie_break < cluster.node(b.node).tie_break;
    }
  };
  using GroupKey = absl::InlinedVector<std::int32_t, 8>;

  [[nodiscard]] bool passes(const NodeInfo& node) const;
  [[nodiscard]] bool is_void(const Entry& entry) const;
  [[nodiscard]] Entry entry_of(const RankedRow& scanned) const { return {scanned.rank, scanned.row, scanned_at_}; }
  std::uint32_t group_with(GroupKey key);
  // A place in groups_.
  std::size_t group_of(const NodeInfo& node);
  void merge(std::span<const ScanAnswer* const> answers, std::span<const std::size_t> key_places);
  void merge_rows(Group& group, std::uint32_t count, std::span<const RankedRow> best);
  void rank_entered();
  void admit(Group& group, const Entry& entry);
  // Of rank 0 if the group's entries have run out.
  Entry best_of(Group& group) const;

  const Cluster& cluster_;
  SearchPtr search_;
  std::uint64_t revision_;
  std::uint64_t scanned_at_;  // The cluster's load_version.
  absl::InlinedVector<Room, 4> room_;
  // The search's columns, without those that stay 0.
  absl::InlinedVector<const MirroredColumn*, 8> reject_by_;
  absl::InlinedVector<const MirroredColumn*, 8> group_by_;
  bool groups_follow_pods_ = false;  // Otherwise no node changes its group while the list is current.
  bool finalists_stand_ = false;     // No node has been withdrawn since find_finalists() succeeded.
  Withdrawn last_withdrawn_;
  std::vector<RankedRow> scanned_;
  std::vector<Group> groups_;
  // Nodes that have entered, to be scored in one run when the list is next read.
  absl::InlinedVector<Unranked, 32> unranked_;
  absl::flat_hash_map<GroupKey, std::uint32_t> group_by_key_;
};

}  // namespace berth
