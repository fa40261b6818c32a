#pragma once

#include <cstdint>
#include <limits>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "plugins/devices/need.h"
#include "plugins/devices/outline.h"

namespace berth::devices {

struct Pick {
  std::size_t step = 0;    // In Need::steps.
  std::size_t choice = 0;  // In Need::choices.
  std::size_t offer = 0;   // In Supply::offers.
};

// Why there is too little for a device that the selectors accept.
struct Shortage {
  enum class Of : std::uint8_t { kCapacityName, kPolicy, kCapacity, kCounter, kOverdrawnPool, kLostDevice };

  Of of = Of::kCapacity;
  std::size_t offer = 0;
  const std::string* name = nullptr;  // Of the capacity or counter.
  Amount wanted;
  Amount left;
  const std::string* counter_set = nullptr;
};

struct SearchOptions {
  std::int64_t max_steps = std::numeric_limits<std::int64_t>::max();
  // Once SearchResult::selector_cost has reached this, only cheap evaluations are made.
  std::int64_t max_selector_cost = std::numeric_limits<std::int64_t>::max();
  std::span<const std::string> claim_keys;  // For the text of errors. Without them, that text is left empty.
  std::optional<std::size_t> ignored_constraint;
  bool ignores_constraints = false;
};

struct SearchResult {
  enum class Outcome : std::uint8_t {
    kFound,
    kNotFound,
    kOutOfSteps,
    kUnevaluated,  // It needs more than max_selector_cost. The selectors keep their results, so the next search goes
                   // on.
    kError,
  };
  // How one choice fares by itself.
  struct Tally {
    std::size_t matching = 0;
    std::size_t usable = 0;            // The matching devices that are free, tolerated, large enough and not left out.
    LeftOut left_out = LeftOut::kNo;   // The cause for the first matching device that is.
    std::optional<Shortage> shortage;  // Of the first free one that is not large enough.
  };

  Outcome outcome = Outcome::kNotFound;
  std::vector<Pick> picks;           // The solution, in the order of the search.
  std::vector<Tally> tallies;        // By choice.
  std::string error;                 // In kube-scheduler's words.
  std::int64_t steps = 0;            // Of the search itself, so they do not depend on what selectors have kept.
  std::int64_t selector_cost = 0;    // Of compiling and evaluating, beyond what is free.
  std::size_t most_picked = 0;       // The most devices that any partial solution had.
  std::optional<Shortage> shortage;  // The first that earlier picks caused.
};

// Finds the allocation that kube-scheduler's depth-first search finds first, or the error that it meets first.
//
// It tries combinations where kube-scheduler tries permutations, gives up on a request once too few devices are left,
// and skips a device that nothing tells from one that has just failed. None of this changes the answer.
// An instance only keeps memory from one search to the next.
class Allocator {
 public:
  // The result is good until the next call.
  const SearchResult& search(const Need& need, const Supply& supply, const SearchOptions& options);

 private:
  struct Candidate {
    std::uint32_t offer = 0;
    bool is_usable = false;
    bool is_fault = false;  // A selector fails on it, or its pool is invalid. Reaching it is an error.
  };
  struct Candidates {
    std::vector<Candidate> list;  // Without the unusable ones, unless the option takes all devices.
    bool has_fault = false;
  };
  using Outcome = SearchResult::Outcome;

  // Preparation: allocator_candidates.cc.
  bool prepare();
  bool list_candidates(std::size_t choice);
  bool check_all_devices(const Need::Step& step, std::size_t choice);
  Match match(const Need::Choice& choice, const Description& description);
  void evaluate(Selector& selector, const Description& description);
  void number_attributes();
  void find_twins();
  [[nodiscard]] bool is_void(const Need::Step& step) const { return step.request->is_void_on(*supply_->node); }
  [[nodiscard]] std::int64_t count_of(std::size_t choice) const;
  [[nodiscard]] std::string claim_name(const Need::Step& step) const;
  bool fail_on(const Need::Step& step, std::size_t choice, const Offer& offer);
  bool fail(std::string error);

  // Counters and capacities: allocator_amounts.cc.
  [[nodiscard]] std::optional<Shortage> lack_of_capacity(std::size_t choice, std::size_t offer) const;
  [[nodiscard]] std::optional<Shortage> lack_of_counters(std::size_t offer) const;
  [[nodiscard]] bool draws(std::size_t offer) const;
  bool has_amounts(std::size_t choice, std::size_t offer);
  void draw(std::size_t offer, int sign);
  bool has_enough_left(std::size_t step, std::size_t choice, std::size_t from, std::int64_t wanted);
  bool can_go_on(std::size_t step, std::size_t choice, std::size_t from, std::int64_t wanted);

  // The search: allocator.cc.
  bool solve_from(std::size_t step, std::int64_t max_steps);
  bool satisfy(std::size_t step);
  bool take_some(std::size_t step, std::size_t choice, std::size_t from, std::int64_t wanted);
  bool take_all(std::size_t step, std::size_t choice);
  [[nodiscard]] bool is_in_use(std::size_t step, std::size_t choice, std::size_t offer) const;
  [[nodiscard]] bool meets_constraints(std::size_t choice, std::size_t offer) const;
  void pick(const Pick& pick);
  void unpick();
  bool spend_step();
  [[nodiscard]] bool is_stopped() const { return result_.outcome != Outcome::kNotFound; }

  const Need* need_ = nullptr;
  const Supply* supply_ = nullptr;
  SearchOptions options_;
  SearchResult result_;
  std::int64_t step_limit_ = 0;
  std::uint64_t free_cost_ = 0;  // What cheap evaluations may still cost in this search.
  bool may_fail_ = false;        // The search can end in an error, so its order must not change.
  bool looks_ahead_ = false;
  std::vector<Nanos> drawn_;            // By counter: what the picks draw. All 0 between searches.
  std::vector<Candidates> candidates_;  // By choice.
  std::vector<std::uint32_t> users_;    // By offer: how many picks have it.
  std::vector<std::uint32_t> twins_;    // By offer: equal for devices that the need cannot tell apart. Made on demand.
  std::vector<std::int64_t> claim_sizes_;
  // By constraint and offer: equal numbers for equal values of the attribute, and 0 for none.
  std::vector<std::vector<std::uint32_t>> attributes_;
  std::vector<std::vector<std::uint32_t>> constrained_;  // By constraint: the numbers of the picks under it.
};

}  // namespace berth::devices
