#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include <functional>
#include <memory>
#include <set>

#include "framework/profile/profile.h"
#include "framework/scheduler/scheduler.h"
#include "framework/support/hashed_view.h"

namespace berth {

// Holds each of the scheduler's unbound pods, from its arrival until it is seen bound or gone.
class Queue {
 public:
  enum class Place : std::uint8_t { kOut, kActive, kLendable, kBackoff, kErrorBackoff, kParked, kGated };

  struct Entry;
  struct ByOrder {
    const QueueSortPlugin* sort = nullptr;
    bool operator()(const Entry* a, const Entry* b) const;
  };
  using Ordered = std::set<Entry*, ByOrder>;

  struct Entry : QueuedPod {
    const Profile* profile = nullptr;
    std::uint64_t ticket = 0;  // Of its binding cycle, if it has one.
    bool on_loan = false;
    bool came_back = false;
    int rejections = 0;
    int errors = 0;  // In a row.

   private:
    friend class Queue;
    Place place = Place::kOut;
    PluginMask rejecters = 0;
    Time backoff_until{};
    Time due = kNever;
    Ordered::iterator position;
  };

  struct Rejection {
    PluginMask plugins = 0;  // 0: any event may help.
    Time retry_at = kNever;
    bool skips_backoff = false;
  };
  struct Timing {
    Duration initial_backoff{};
    Duration max_backoff{};
    Duration sweep_after{};  // Zero: never.
  };
  using OnQueued = std::function<void(std::string_view queue, std::string_view event)>;

  Queue(const QueueSortPlugin& sort, Timing timing, OnQueued on_queued);

  [[nodiscard]] Entry* find(std::string_view uid) const;
  void expect(std::size_t pods) { entries_.reserve(pods); }
  void prefetch(std::string_view uid) const { prefetch_entry(entries_, uid); }
  Entry& add(PodPtr pod, const Profile& profile);
  // A change that bears on scheduling has a waiting pod tried again.
  void update(Entry& entry, PodPtr pod);
  void erase(Entry& entry);

  // The next pod, which is then out of the queue until one of the following calls. With nothing active, a rejected
  // pod is taken before its back-off is over.
  Entry* pop();
  Entry* pop_lendable();
  void park(Entry& entry, const Rejection& rejection, Time now);
  void back_off(Entry& entry, Time now);
  // Also from any other place. The pod keeps its turn.
  void activate(Entry& entry, std::string_view event);

  void wake(const ClusterEvent& event, Time now);
  [[nodiscard]] bool is_awaited(EventMask events) const { return (awaited_ & events) != 0; }
  // Moves the pods whose time has come.
  void advance(Time now);
  [[nodiscard]] Time next_due() const;
  [[nodiscard]] bool has_work() const { return !active_.empty() || !backoff_.empty(); }
  [[nodiscard]] static bool is_waiting(const Entry& entry) { return entry.place != Place::kOut; }
  [[nodiscard]] const Ordered& active() const { return active_; }
  // While on, pods that have never been tried wait for pop_lendable().
  void set_lending(bool on);

  [[nodiscard]] QueueSizes sizes() const;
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
    absl::flat_hash_set<Entry*> entries;
  };
  using WaitersKey = std::pair<const void*, PluginMask>;

  static WaitersKey key_of(const Entry& entry);
  Entry* take(Entry* entry);
  void leave(Entry& entry);
  void make_active(Entry& entry, std::string_view event);
  void wait_for_events(Entry& entry, Place place, Time due);
  void release(Entry& entry, std::string_view event, Time now);
  [[nodiscard]] Duration backoff_after(int failures) const;

  Timing timing_;
  OnQueued on_queued_;
  bool lending_ = false;
  std::uint64_t arrivals_ = 0;
  MapByView<std::unique_ptr<Entry>> entries_;  // By UID.
  Ordered active_;
  Ordered lendable_;
  Timetable backoff_;
  Timetable error_backoff_;
  Timetable parked_;  // Gated pods too.
  std::size_t gated_ = 0;
  absl::flat_hash_map<WaitersKey, Waiters> waiters_;
  EventMask awaited_ = 0;  // May hold more than is still awaited.
};

}  // namespace berth
