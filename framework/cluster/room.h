#pragma once

#include <absl/container/flat_hash_map.h>

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "framework/cluster/cluster.h"

namespace berth {

// How much of one resource some nodes have.
struct Stock {
  std::int64_t capacity = 0;
  std::int64_t used = 0;
  // The most that further pods could get. It differs from the rest of the capacity where things overlap or are shared.
  std::int64_t free = 0;
};

// Says which of the nodes' pods to take as gone. May be null.
using IsGone = std::function<bool(const Pod&)>;

// A feature that adds a kind of room which is in no node's allocatable, as DynamicResources does with devices. Its own
// Filter decides what fits. Through this, all that only counts sees that room too, as amounts of named resources.
class RoomSource {
 public:
  // Some needs have no one amount, such as "one large device or two small ones".
  enum class Bound : std::uint8_t { kLeast, kMost };

  virtual ~RoomSource() = default;

  [[nodiscard]] virtual bool counts(std::string_view resource) const = 0;
  // One name for each kind of thing that it counts, for tables.
  [[nodiscard]] virtual std::vector<std::string> resources() const = 0;
  // Whether the source's Filter meets a pod's own request for the resource, on a node that lists none of it.
  [[nodiscard]] virtual bool serves(std::string_view profile, std::string_view resource) const = 0;
  // None of the nodes lists the resource. A thing that several of them reach counts once.
  virtual Stock stock(std::span<const NodeInfo* const> nodes, std::string_view resource, const IsGone& is_gone) = 0;
  // Rises when a stock of the resource changes without an entry in the cluster's change_journal().
  [[nodiscard]] virtual std::uint64_t stock_revision(std::string_view resource) const = 0;
  // Adds what the pod takes beyond its requests. `node` may be null. It is asked about every pod, so it must be quick.
  virtual void add_needs(const Pod& pod, const NodeInfo* node, Bound bound, Resources& needs) = 0;
  // See Room for these two.
  virtual void suppose_gone(const Pod& pod, bool is_gone) = 0;
  [[nodiscard]] virtual bool is_being_freed(const NodeInfo& node) const = 0;
};

// How much nodes have and pods take, whether it is in their allocatable and requests or comes from a RoomSource. Get it
// with Cluster::index. An index that asks in its hooks must get it in its constructor, so that it is told first.
class Room final : public ClusterIndex {
 public:
  using Recounted = std::function<void(const Pod& pod, const NodeInfo& node, const Resources& before)>;

  explicit Room(Cluster& cluster) : cluster_(cluster) {}

  // On a node that lists the resource, these are its allocatable and its pods' requests.
  [[nodiscard]] Stock stock(const NodeInfo& node, std::string_view resource, const IsGone& is_gone = nullptr) const;
  [[nodiscard]] Stock stock(std::span<const NodeId> nodes, std::string_view resource) const;
  // A stock changes only with an entry in the cluster's change_journal(), or when this rises.
  [[nodiscard]] std::uint64_t stock_revision(std::string_view resource) const;

  // For limits: the pod's requests, and the most that it takes from sources. `node` is where it would go, if known.
  // For a placed pod the answer is the same from pod_added up to and within pod_removed, or pod_left_unknown_node if
  // its Node is deleted, unless on_recount says so.
  [[nodiscard]] Resources taken_by(const Pod& pod, const NodeInfo* node = nullptr) const;
  // For sums that rule nodes out: the least that a pending pod needs of a node's free stock, for itself alone.
  [[nodiscard]] Resources needed_by(const Pod& pod) const;
  // `listener` is called after taken_by has changed for a placed pod. It must live as long as the cluster changes.
  void on_recount(Recounted listener) { listeners_.push_back(std::move(listener)); }

  // Whether room that pods have left on the node is yet to come back, so that evicting more of them would be premature.
  [[nodiscard]] bool is_being_freed(const NodeInfo& node) const;
  // For a draft, after it has taken a pod off its node and before it puts the pod back. A pod that really goes frees a
  // source's room only when the cluster shows it free.
  void suppose_gone(const Pod& pod, bool is_gone);

  // What sources say, together.
  [[nodiscard]] bool counts(std::string_view resource) const { return source_of(resource) != nullptr; }
  [[nodiscard]] std::vector<std::string> resources() const;
  [[nodiscard]] bool serves(std::string_view profile, std::string_view resource) const;
  // Rises when the answers of those three may change. For Planner::depends_on.
  [[nodiscard]] const std::uint64_t& revision() const { return revision_; }
  // Whether the latest change of an object has raised it.
  [[nodiscard]] bool has_just_changed() const { return changed_in_epoch_ == cluster_.epoch(); }

  // For sources, which must live as long as the cluster changes.
  void add(RoomSource& source);
  void resources_changed();
  void recount(const Pod& placed, const NodeInfo& node);

  void pod_added(const Pod& pod, const NodeInfo& node) override;
  void pod_removed(const Pod& pod, const NodeInfo& node) override;
  void node_changed(const NodeInfo& /*info*/, const Node* /*before*/) override;
  void before_node_removed(const NodeInfo& /*node*/) override { is_node_going_ = true; }
  void pod_left_unknown_node(const Pod& pod) override;
  void after_pods_change(const NodeInfo& /*node*/) override { forget_leaver(); }

 private:
  [[nodiscard]] RoomSource* source_of(std::string_view resource) const;
  [[nodiscard]] Resources from_sources(const Pod& pod, const NodeInfo* node, RoomSource::Bound bound) const;
  void forget_leaver() { leaver_ = nullptr; }

  Cluster& cluster_;
  std::vector<RoomSource*> sources_;
  std::vector<Recounted> listeners_;
  absl::flat_hash_map<std::string, Resources> extras_;  // By UID, for the placed pods that take anything from sources.
  // The pod that the other indexes are still being told has been removed.
  const Pod* leaver_ = nullptr;
  Resources leavers_extras_;
  bool is_node_going_ = false;  // Its pods keep their entries.
  std::uint64_t revision_ = 0;
  std::uint64_t changed_in_epoch_ = 0;
};

}  // namespace berth
