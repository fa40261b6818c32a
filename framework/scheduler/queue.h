#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>
#include <absl/container/inlined_vector.h>
#include <absl/container/node_hash_map.h>

#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <tuple>

#include "framework/model/selector_index.h"
#include "framework/plugin/lanes.h"
#include "framework/profile/profile.h"
#include "framework/support/text_hash.h"

namespace berth {

class ExtenderCalls;

struct QueueSizes {
  std::size_t active = 0;
  std::size_t backoff = 0;
  std::size_t unschedulable = 0;
  std::size_t gated = 0;
  std::size_t binding = 0;
};

// Numbers of pods by the names of a profile and a plugin.
using PodsByPlugin = std::map<std::pair<std::string, std::string>, std::size_t>;

// Keeps each of the scheduler's unbound pods, from its arrival until it is seen bound or gone. It owns the entries,
// whose addresses are stable. For the scheduler's thread only.
class Queue {
 public:
  enum class Place : std::uint8_t {
    kOut,           // In a scheduling or binding cycle, or with another replica.
    kActive,        // Ready to be tried.
    kLendable,      // Ready to be tried by any replica.
    kSuspended,     // Its attempt waits for an answer.
    kInLine,        // It needs what a suspended attempt is waiting for, and goes after that.
    kBackoff,       // Woken during its back-off, which an idle scheduler may cut short.
    kErrorBackoff,  // Backing off after an error; never cut short.
    kParked,        // Unschedulable until an event or a time.
    kGated,         // Refused by PreEnqueue.
  };
  // Names what an attempt waits for, such as a set of extenders. One attempt at a time waits for each.
  using WaitKey = std::uint64_t;

  struct Entry;
  struct ByOrder {
    const QueueSortPlugin* sort = nullptr;
    bool operator()(const Entry* a, const Entry* b) const;
  };
  using Ordered = std::multiset<Entry*, ByOrder>;

  struct Entry : QueuedPod {
    using CallsByQuestion = std::map<std::string, std::shared_ptr<ExtenderCalls>>;

    void count_attempt(Time now) {
      if (attempts++ == 0) first_attempt = now;
    }

    const Profile* profile = nullptr;
    std::uint64_t ticket = 0;         // Names its binding cycle. 0 if it has none.
    bool on_loan = false;             // Another replica is deciding it.
    bool leader_only = false;         // It is not to be lent again.
    bool has_own_nomination = false;  // This scheduler has set or released its nomination.
    int rejections = 0;
    int errors = 0;                                 // Errors since its last rejection.
    int prompt_retries = 0;                         // Retries since it was last parked or backed off.
    std::shared_ptr<ExtenderCalls> extender_calls;  // Kept until the pod is parked or backs off.
    std::unique_ptr<CallsByQuestion> group_calls;   // While its attempt for a whole group is suspended.

   private:
    friend class Queue;
    bool goes_first = false;  // See GroupPlugin::goes_first.
    Place place = Place::kOut;
    Lane lane = kNoLane;               // While it is active.
    Ordered::const_iterator position;  // While it is active, lendable or in line.
    PluginMask rejecters = 0;
    std::optional<PluginMask> despite_evictions;  // See Rejection.
    PluginMask hidden_rejecters = 0;              // See Rejection::hidden_plugins.
    Time backoff_until{};
    Time due = kNever;
    WaitKey awaited = 0;
  };

  struct Rejection {
    PluginMask plugins = 0;  // The plugins whose events may help. 0 means any event.
    Time retry_at = kNever;
    bool skips_backoff = false;
    bool keeps_turn = false;  // Otherwise the pod goes behind the others of its priority.
    // Set if no evictions would let the pod fit. It names the filters that read other nodes. Their events also wake the
    // pod, and they alone decide whether the removal of a pod of lower priority does.
    std::optional<PluginMask> despite_evictions;
    // The filters that would refuse the pod once the pods of lower priority were gone. Their events also wake it, since
    // it sleeps while those pods go.
    PluginMask hidden_plugins = 0;
  };
  struct Timing {
    Duration initial_backoff{};
    Duration max_backoff{};
    Duration sweep_after{};  // Parked pods are tried again after this long. Zero means never.
  };
  using OnQueued = std::function<void(std::string_view queue, std::string_view event)>;

  Queue(const QueueSortPlugin& sort, Timing timing, OnQueued on_queued, LaneSource* lane_source = nullptr);

  [[nodiscard]] Entry* find(std::string_view uid) const;
  Entry& add(PodPtr pod, const Profile& profile);
  // Stores a new version of the pod. A parked pod is tried again if the change bears on scheduling.
  void update(Entry& entry, PodPtr pod);
  void erase(Entry& entry);

  // Returns the next pod, or null. The pod is then out of the queue until it is parked, backed off, activated or
  // suspended. If nothing is active, a pod that has been woken is taken before its back-off is over.
  Entry* pop();
  Entry* pop_lendable();
  // Takes a pod out of turn, and returns it.
  Entry* take(Entry* entry);
  [[nodiscard]] static bool may_be_taken(const Entry& entry) {
    return entry.ticket == 0 && entry.place != Place::kGated;
  }
  void park(Entry& entry, const Rejection& rejection, Time now);
  void back_off(Entry& entry, Time now);
  // Makes the pod ready to be tried, wherever it is, unless PreEnqueue refuses it. It keeps its place in the order.
  void activate(Entry& entry, std::string_view event);

  // Keeps the pod back until resume(key). If another attempt already waits for `key`, the pod goes in line behind it.
  void suspend(Entry& entry, WaitKey key);
  // The answer has come. The suspended pod is the next to be popped, and those in line take their turns again.
  void resume(WaitKey key);
  [[nodiscard]] bool is_waited_for(WaitKey key) const;

  void wake(const ClusterEvent& event, Time now);
  // While on, events wake only gated pods.
  void keep_parked(bool on) { keeps_parked_ = on; }
  // Activates the pods whose back-off or wait has ended.
  void advance(Time now);
  [[nodiscard]] Time next_due() const;
  [[nodiscard]] bool has_work() const { return next() != nullptr; }
  [[nodiscard]] static bool is_waiting(const Entry& entry) {
    return entry.place != Place::kOut && entry.place != Place::kSuspended;
  }
  [[nodiscard]] static bool has_just_failed(const Entry& entry) { return entry.place == Place::kErrorBackoff; }
  [[nodiscard]] Lane lane_of(const Entry& entry) const;
  // Some of the pods whose turns are near.
  [[nodiscard]] std::vector<const Entry*> upcoming(std::size_t most) const;
  // While on, pods that have never been tried wait for pop_lendable().
  void set_lending(bool on);

  [[nodiscard]] QueueSizes sizes() const;
  [[nodiscard]] PodsByPlugin parked_by_plugin() const;
  [[nodiscard]] std::vector<PodPtr> pods() const;

 private:
  struct ByDue {
    bool operator()(const Entry* a, const Entry* b) const {
      return std::tie(a->due, a->arrival) < std::tie(b->due, b->arrival);
    }
  };
  using Timetable = std::set<Entry*, ByDue>;
  // Parked pods that the same events may help.
  struct Waiters {
    EventMask events = 0;
    EventMask unselective_events = 0;  // Those that may help even if `selectors` do not match their pod.
    std::vector<AwaitedPods::Selector> selectors;
    absl::InlinedVector<std::pair<PluginMask, EventMask>, 4> events_by_plugin;  // Empty if any event wakes them.
    absl::flat_hash_set<Entry*> entries;
  };
  using WaitersKey = std::tuple<const void*, PluginMask, std::optional<PluginMask>>;

  struct Line {
    explicit Line(ByOrder order) : waiting(order) {}

    Ordered waiting;
    Entry* suspended = nullptr;
    bool unanswered = false;  // Stays set if the suspended pod is deleted, which bounds the calls under way.
  };

  struct LaneState {
    Ordered pods;
    double rank = 0;
  };
  // The first pod of a lane, with the lane's rank.
  using Head = std::pair<double, Entry*>;
  struct ByRank {
    ByOrder order;
    bool operator()(const Head& a, const Head& b) const {
      return a.first != b.first ? a.first < b.first : order(a.second, b.second);
    }
  };

  static WaitersKey key_of(const Entry& entry);
  static PluginMask wakers_of(const Entry& entry);
  static bool may_help(const Waiters& waiters, const ClusterEvent& event);
  [[nodiscard]] Entry* next() const;
  template <class Edit>
  void edit_lane(Lane number, Edit&& edit);
  void follow_lanes();
  void activate_first_of_each_lane(std::vector<Entry*>& woken, std::string_view event);
  void leave(Entry& entry);
  void make_active(Entry& entry, std::string_view event);
  void wait_for_events(Entry& entry, Place place, Time due);
  void file(Waiters& waiters, const Entry& first);
  void unfile(const Waiters& waiters);
  void release(Entry& entry, std::string_view event, Time now);
  [[nodiscard]] Duration backoff_after(int failures) const;

  bool keeps_parked_ = false;
  Timing timing_;
  OnQueued on_queued_;
  bool lending_ = false;
  std::uint64_t arrivals_ = 0;
  absl::flat_hash_map<std::string, std::unique_ptr<Entry>, TextHash, std::equal_to<>> entries_;  // By UID.
  Ordered active_;  // Those that have no lane.
  LaneSource* lane_source_;
  std::deque<LaneState> lanes_;  // The other active pods.
  std::set<Head, ByRank> heads_;
  Ordered lendable_;
  std::map<WaitKey, Line> lines_;
  Timetable backoff_;
  Timetable error_backoff_;
  Timetable parked_;  // Gated pods too.
  std::size_t gated_ = 0;
  absl::node_hash_map<WaitersKey, Waiters> waiters_;
  std::map<EventMask, absl::flat_hash_set<const Waiters*>> waiters_by_events_;  // By their unselective events.
  SelectorIndex<const Waiters*> waiters_by_selector_;
};

}  // namespace berth
