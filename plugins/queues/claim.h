#pragma once

#include <absl/container/inlined_vector.h>

#include <cstdint>
#include <span>
#include <vector>

#include "plugins/queues/books.h"

namespace berth::queues {

// Whose room a charge in one leaf may take. Two leaves are compared on their sides of their lowest common ancestor.
//
// Evictions end because a victim's replacement has no claim as strong as the one that evicted it. From the strongest,
// claims are to a share of what is guaranteed to some queue, to a guarantee, and to a share of any other resource.
class Claim {
 public:
  enum class Ground : std::uint8_t {
    kShare,      // The claimant ends within its share, and the victim's queue is above its own.
    kGuarantee,  // The same for guarantees. It serves where free room exists, but none that the claimant can use.
  };

  // `usage` has nothing of the charge. `books` must outlive the claim.
  Claim(const Books& books, const Usage& usage, QueueId leaf, Charge charge);

  [[nodiscard]] QueueId leaf() const { return leaf_; }
  [[nodiscard]] const Charge& charge() const { return charge_; }
  [[nodiscard]] bool is_within_share() const { return standings_.front().has_share; }
  [[nodiscard]] bool is_within_guarantee() const;
  // How far another leaf is above what it may keep. Zero if nothing may be taken from it in that dimension.
  [[nodiscard]] double excess_of(const Usage& usage, Ground ground, QueueId other, DimensionId dimension) const;
  // Whether the victim's queue is above in one of `lacking` that the victim takes.
  [[nodiscard]] bool reaches(const Usage& usage, Ground ground, const Books::Placed& victim,
                             std::span<const DimensionId> lacking) const;
  // On either ground, and whatever is lacking.
  [[nodiscard]] bool may_reach(const Usage& usage, const Books::Placed& victim) const;
  [[nodiscard]] bool has_lenders(const Usage& usage) const;

 private:
  // Of the leaf or an ancestor, with the charge.
  struct Standing {
    // It and those below it are within their shares of what is guaranteed to anyone. That suffices to claim those
    // resources, so that a team's guarantee of GPUs does not hang on its share of CPUs.
    bool has_share = false;
    bool has_all_shares = false;
    bool has_guarantee = false;
  };

  // Whether the queue has a guarantee of something in the charge, and would be within all such with `times` more of it.
  [[nodiscard]] bool is_guaranteed(const Usage& usage, QueueId queue, const Charge& charge, int times) const;

  const Books& books_;
  const Tree& tree_;
  QueueId leaf_;
  Charge charge_;
  absl::InlinedVector<Standing, 4> standings_;  // From the leaf upwards.
};

// Nothing is kept from critical pods, or from those that every node must run.
[[nodiscard]] bool heeds_never_lent(const Pod& pod);

// What must be placed for a pending pod to start.
struct Need {
  // If the pod goes to a node with these labels. The other members may go elsewhere.
  [[nodiscard]] Charge on(const Books& books, const Labels& node_labels) const {
    return sum_of(books.charge_on(node_labels, own), others);
  }

  Resources own;
  Charge least;             // Wherever they all go.
  Charge others;            // The part of that which is for other members.
  bool is_of_gang = false;  // It includes other members, which the gang needs for its minimum.
};

[[nodiscard]] Need own_need_of(Cluster& cluster, const Books& books, const Pod& pod);
[[nodiscard]] Need need_of(Cluster& cluster, const Books& books, const Pod& pod);

}  // namespace berth::queues
