#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>

#include "plugins/gangs/gang_index.h"
#include "plugins/queues/books.h"

namespace berth::queues {

// Keeps small pods from taking each part of a queue's limit that comes free while a gang of that queue waits for more.
// It is to limits what held room is to nodes, and has the same two settings. A successor derives it from the pods.
class HeldQuota {
 public:
  struct Hold {
    std::string gang_key;
    std::string title;
    std::int32_t priority = 0;
    Charge charge;

    bool operator==(const Hold&) const = default;
  };

  explicit HeldQuota(Cluster& cluster) : cluster_(cluster), gangs_(cluster.index<gangs::GangIndex>()) {}

  // By leaf. They are good until the tree changes.
  [[nodiscard]] const std::map<QueueId, Hold>& holds() const { return holds_; }
  // Null unless the pod has to leave the leaf's hold alone, and `charge` would cut into it.
  [[nodiscard]] const Hold* in_the_way_of(const Books& books, const Pod& pod, QueueId leaf, const Charge& charge) const;
  // Returns the leaves whose hold has ended or changed.
  std::set<QueueId> review(const Books& books, Time now);
  // When a review is needed although nothing has changed.
  [[nodiscard]] Time due() const { return due_; }

 private:
  struct Wait {
    Time may_hold_at{};
    Time progress_at = kNever;  // kNever unless the gang has a hold.
    std::size_t fewest_pods = 0;
    int holds_given_up = 0;
  };

  // `lasting` is the usage without the leaf's pods that end. It is made when it is first needed.
  std::optional<Hold> hold_for(const Books& books, const gangs::Gang& gang, QueueId leaf, Wait& wait,
                               std::optional<Usage>& lasting, Time now);

  Cluster& cluster_;
  gangs::GangIndex& gangs_;
  std::map<QueueId, Hold> holds_;
  std::map<std::string, Wait> waits_;  // By the gang's key.
  Time due_ = kNever;
};

}  // namespace berth::queues
