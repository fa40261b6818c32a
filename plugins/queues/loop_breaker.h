#pragma once

#include <absl/container/flat_hash_map.h>

#include <deque>
#include <map>
#include <set>
#include <string>

#include "plugins/queues/books.h"

namespace berth::queues {

// Claims alone come to an end, but priority and borrowing can undo them: a small pod takes back the room of a large
// one, a pod of higher priority displaces it, and the large one returns. So a queue that loses pods again, after its
// last losses were in vain, gets a ceiling just below what it had. Ceilings only fall while nothing else happens.
//
// It is good for one Books, and changes their ceilings.
class LoopBreaker {
 public:
  explicit LoopBreaker(Handle& handle) : handle_(handle) {}

  // For PostFilter, whose result may never be acted on.
  void note_proposal(const Pod& victim, const Pod& claimant) { proposed_[victim.uid] = claimant.uid; }
  void drop_proposals();
  // For any eviction, while the books still count the victim as staying.
  void eviction_begins(Books& books, const Pod& victim);
  // For a change that is not Berth's own doing.
  void note_outside_change();
  // Returns the leaves whose ceilings it has lifted.
  std::set<QueueId> lift_ceilings(Books& books);

 private:
  struct Loss {
    std::string victim_uid;
    std::string claimant_uid;
  };
  struct History {
    std::deque<Loss> losses;  // The latest.
    Charge excessive;         // What the leaf had before the last, where that was too much.
    Time time{};
    int ceilings = 0;
  };
  struct Ceiling {
    Time stands_until{};  // At least.
    bool has_seen_change = false;
  };

  [[nodiscard]] bool was_in_vain(const Loss& loss) const;
  void forget_losses(History& history, std::size_t kept);

  Handle& handle_;
  absl::flat_hash_map<std::string, std::string> proposed_;  // Claimants by victim.
  absl::flat_hash_map<QueueId, History> histories_;
  absl::flat_hash_map<std::string, bool> is_evicted_;  // For the claimants in the histories.
  std::map<QueueId, Ceiling> ceilings_;
};

}  // namespace berth::queues
