#pragma once

#include <absl/container/flat_hash_map.h>

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "plugins/queues/shares.h"

namespace berth::queues {

// What keeps a charge out of a queue, whatever room the nodes have.
struct Wall {
  enum class Cause : std::uint8_t {
    kLimit,
    kLeavingPods,  // The limit too, but only until they have gone.
    kNeverLent,    // The rest of the queue's limit, or of the cluster at the root, is kept for other queues.
    kCeiling,      // See LoopBreaker.
  };

  // `subject` is what would pass it, such as "the pod". It has no count that changes, since it is written to pods.
  [[nodiscard]] std::string describe(const Tree& tree, std::string_view subject) const;

  Cause cause = Cause::kLimit;
  QueueId queue = kRoot;
  DimensionId dimension = 0;
  std::int64_t shortage = 0;
};

// What each queue's pods take, those of its descendants included.
class Usage {
 public:
  struct Cell {
    std::int64_t used = 0;        // By the pods that are on nodes.
    std::int64_t staying = 0;     // Without the pods that are leaving, but with nominees.
    std::int64_t idle_below = 0;  // What its descendants never lend and do not use.

    bool operator==(const Cell&) const = default;
  };
  // How often a charge is added to `used` and to `staying`.
  struct Times {
    int used = 0;
    int staying = 0;
  };

  // Both must outlive it.
  Usage(const Tree& tree, const Table<Share>& shares) : tree_(&tree), shares_(&shares), cells_(tree) {}
  // A what-if, which costs only as much as it changes. It is good until this one changes.
  [[nodiscard]] Usage supposing() const { return base_ != nullptr ? *this : Usage(this); }

  [[nodiscard]] const Cell& at(QueueId queue, DimensionId dimension) const;
  void add(QueueId leaf, const Charge& charge, Times times);
  // Call this when Share::never_lent may have changed.
  void follow_shares();
  // These three are not for a what-if.
  void lower_ceiling(QueueId leaf, DimensionId dimension, std::int64_t amount);
  void lift_ceilings(QueueId leaf) { ceilings_.erase(leaf); }
  [[nodiscard]] bool has_ceilings(QueueId leaf) const { return !ceilings_.empty() && ceilings_.contains(leaf); }
  // The first, going up from the leaf. Of one that leaving pods make, only if there is no other. With
  // `heeds_never_lent` unset, only limits count.
  [[nodiscard]] std::optional<Wall> wall_before(QueueId leaf, const Charge& charge, bool heeds_never_lent = true) const;

 private:
  explicit Usage(const Usage* base) : tree_(base->tree_), shares_(base->shares_), base_(base) {}

  Cell& edit(QueueId queue, DimensionId dimension);
  [[nodiscard]] std::int64_t idle(QueueId queue, DimensionId dimension, const Cell& cell) const;

  const Tree* tree_;
  const Table<Share>* shares_;
  Table<Cell> cells_;                                                 // Empty in a what-if.
  absl::flat_hash_map<QueueId, std::vector<std::int64_t>> ceilings_;  // By dimension. Empty in a what-if.
  const Usage* base_ = nullptr;
  absl::flat_hash_map<std::pair<QueueId, DimensionId>, Cell> changed_;
};

}  // namespace berth::queues
