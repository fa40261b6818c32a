#pragma once

#include <cstdint>
#include <optional>
#include <tuple>
#include <vector>

#include "framework/plugin/extender.h"
#include "framework/profile/diagnosis.h"
#include "framework/support/recent_cache.h"
#include "plugins/queues/queue_index.h"
#include "plugins/queues/victim_rules.h"

namespace berth::queues {

// Finds the nodes on which a pod would start after evictions that VictimRules allow.
//
// What a node's victims cost is first worked out from amounts alone. That is kept between pods that ask for as much,
// and a Trial with all of the pod's filters settles the nodes that could still win.
class Reclaimer {
 public:
  struct Choice {
    Tier tier;
    const NodeInfo* node = nullptr;
    PricedVictims victims;  // The chosen ones begin with those that are leaving anyway, which add no harm.
  };
  struct Found {
    std::vector<Choice> choices;  // The best is among them.
    Time retry_at = kNever;       // When a protection lapses.
  };

  Reclaimer(Handle& handle, const Profile& profile, QueueIndex& index)
      : handle_(handle), profile_(profile), index_(index) {}

  // `state` is the pod's, after PreFilter. With `wants_several`, the search goes on after the best choice.
  Found find(const CycleState& state, const Pod& pod, const Diagnosis& diagnosis, QueueId leaf, const Need& need,
             bool wants_several);

 private:
  class Search;

  struct Estimate {
    std::uint64_t version = 0;  // See Books::version_of.
    std::optional<Harm> harm;   // Nothing if no victims would do.
  };
  // They may be too low, which a search corrects, and are dropped when they may be too high.
  struct Estimates {
    std::tuple<std::uint64_t, std::uint64_t> revisions;
    std::vector<double> excesses;
    Time valid_until{};
    std::vector<Estimate> by_node;
  };
  struct Failure {
    std::tuple<std::uint64_t, std::uint64_t, std::uint64_t, Journal::Position> revisions;
    Time valid_until{};
  };

  Handle& handle_;
  const Profile& profile_;
  QueueIndex& index_;
  // By the ground and what the pod needs of a node.
  RecentCache<std::pair<Claim::Ground, Charge>, Estimates> estimates_{16};
  // For claims that amounts alone rule out: by those two, the leaf and the claim's charge.
  RecentCache<std::tuple<Claim::Ground, Charge, QueueId, Charge>, Failure> failures_{4096};
};

}  // namespace berth::queues
