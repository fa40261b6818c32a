#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/container/inlined_vector.h>

#include <cstdint>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "framework/support/text_hash.h"
#include "plugins/queues/spec.h"

namespace berth::queues {

// Both number things within one Tree.
using QueueId = std::uint32_t;
using DimensionId = std::uint32_t;

inline constexpr QueueId kRoot = 0;
inline constexpr QueueId kOutside = 1;  // The leaf of the pods that are in no queue.

// One thing that queues count: a resource, on all nodes or on those of a pool.
struct Dimension {
  // Such as "8 nvidia.com/gpu on model=h100".
  [[nodiscard]] std::string describe(std::int64_t amount) const;
  [[nodiscard]] std::string title() const { return nodes.empty() ? resource : resource + " on " + pool(); }
  [[nodiscard]] std::string pool() const;
  [[nodiscard]] bool includes(const Labels& node_labels) const;

  std::string resource;
  Labels nodes;
  DimensionId everywhere = 0;  // That of the same resource on all nodes.
  bool is_guaranteed = false;  // To some queue.
  bool has_never_lent = false;
};

// What a pod takes in each dimension, in their order and without zeros.
using Charge = absl::InlinedVector<std::pair<DimensionId, std::int64_t>, 4>;

[[nodiscard]] std::int64_t amount_in(const Charge& charge, DimensionId dimension);
[[nodiscard]] Charge sum_of(Charge some, const Charge& more);

inline constexpr const char* kFieldNotHonoured = "FieldNotHonoured";

struct Problem {
  std::string reason;  // In UpperCamelCase.
  std::string message;

  bool operator==(const Problem&) const = default;
};

// The queues of all three APIs as one tree, with their contradictions resolved. It does not change once it is made.
class Tree {
 public:
  struct Queue {
    std::string name;
    Ptr<QueueObject> object;  // Null for the root, kOutside, and the leaf that has an inner queue's own pods.
    QueueId parent = kRoot;
    QueueId leaf = kRoot;  // Where its own pods count: in itself, unless it has children.
    std::uint32_t depth = 0;
    std::vector<QueueId> children;
    // By dimension.
    std::vector<std::int64_t> guaranteed;
    std::vector<std::int64_t> never_lent;
    std::vector<std::int64_t> limit;
    // These three take in its ancestors.
    bool is_limited = false;
    Duration min_runtime{};
    std::string obstacle;  // Why none of its pods may start.
    std::vector<Problem> problems;
  };

  // `resources` are shared out even if no queue names them. Of two objects with one name, the first counts.
  Tree(const std::vector<Ptr<QueueObject>>& objects, std::set<std::string> resources);

  [[nodiscard]] const Queue& operator[](QueueId id) const { return queues_[id]; }
  [[nodiscard]] std::size_t size() const { return queues_.size(); }
  [[nodiscard]] const std::vector<Dimension>& dimensions() const { return dimensions_; }
  // All queues, each before its children.
  [[nodiscard]] std::span<const QueueId> top_down() const { return top_down_; }
  // kRoot if there is no such queue.
  [[nodiscard]] QueueId find(std::string_view name) const;
  [[nodiscard]] bool is_within(QueueId id, QueueId ancestor) const;
  // For two different leaves, the children of their lowest common ancestor that they are within.
  [[nodiscard]] std::pair<QueueId, QueueId> sides_of(QueueId some, QueueId other) const;
  [[nodiscard]] bool counts(std::string_view resource) const;
  [[nodiscard]] bool has_pools() const { return !dimensions_.back().nodes.empty(); }
  [[nodiscard]] bool has_limits() const { return has_limits_; }
  [[nodiscard]] bool has_never_lent() const { return has_never_lent_; }

 private:
  void list_dimensions(const std::vector<Ptr<QueueObject>>& objects, std::set<std::string> resources);
  Queue& add(std::string name, Ptr<QueueObject> object);
  void read_quotas(Queue& queue) const;
  void link();
  void reconcile_amounts(Queue& queue, DimensionId dimension);
  void inherit(Queue& queue);

  std::vector<Dimension> dimensions_;
  std::vector<Queue> queues_;
  std::vector<QueueId> top_down_;
  absl::flat_hash_map<std::string, QueueId, TextHash, std::equal_to<>> by_name_;
  bool has_limits_ = false;
  bool has_never_lent_ = false;
};

// A value for each queue and dimension of a tree.
template <class T>
class Table {
 public:
  Table() = default;
  explicit Table(const Tree& tree) : width_(tree.dimensions().size()), cells_(tree.size() * width_) {}

  T& at(QueueId queue, DimensionId dimension) { return cells_[queue * width_ + dimension]; }
  [[nodiscard]] const T& at(QueueId queue, DimensionId dimension) const { return cells_[queue * width_ + dimension]; }
  bool operator==(const Table&) const = default;

 private:
  std::size_t width_ = 0;
  std::vector<T> cells_;
};

}  // namespace berth::queues
