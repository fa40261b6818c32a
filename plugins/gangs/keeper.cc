#include "plugins/gangs/keeper.h"

#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <utility>

#include "framework/profile/profile.h"
#include "plugins/gangs/group_status.h"
#include "plugins/gangs/pod_ends.h"

namespace berth::gangs {
namespace {

using std::chrono::seconds;

constexpr std::size_t kMostKeepers = 8;
constexpr Duration kDueSoonWithin = std::chrono::hours(1);
// Planning goes over the pods of many nodes.
constexpr Duration kPlanAgainAfter = seconds(5);
constexpr Duration kPlanAgainAfterFailure = seconds(30);
constexpr Duration kReviewEvery = seconds(1);
constexpr Duration kRecordEvery = seconds(10);
// A new leader has tried every gang by then.
constexpr Duration kInheritedRoomStandsFor = seconds(30);
constexpr int kMostPatienceDoublings = 2;

// A gang whose record has been read before its group has no place yet.
bool is_ahead(const Gang& some, const Gang& other) {
  return some.place && (!other.place || *some.place < *other.place);
}

// Each hold that follows one that was given up waits for other pods, and for longer.
Duration patience_of(const Gang& gang) {
  return gang.settings->hold_room_for * (1 << std::min(gang.wait.holds_given_up, kMostPatienceDoublings));
}

// Other pods take the place of those that end until the room is held. From then on, only coming closer counts.
void note_progress(const Cluster& cluster, Keeping& keeping, Time now) {
  const auto has_ended = [&](const std::string& uid) { return cluster.find_placed(uid) == nullptr; };
  const bool some_ended = std::erase_if(keeping.awaited, has_ended) != 0;
  const bool is_closer = keeping.planned_at != Time() && keeping.awaited.size() < keeping.fewest_awaited;
  if (is_closer) keeping.fewest_awaited = keeping.awaited.size();
  if (is_closer || (some_ended && !keeping.is_held) || keeping.progress_at == kNever) keeping.progress_at = now;
}

}  // namespace

bool is_due_soon(Time deadline, Time now) { return deadline > now && deadline <= now + kDueSoonWithin; }

std::size_t gangs_ahead(const GangIndex& index, const Gang& gang) {
  const Line::Gangs& line = index.line.gangs();
  const auto lacks_room = [&](const auto& each) { return index.lacks_room(*each.second); };
  return gang.place ? std::count_if(line.begin(), line.find(*gang.place), lacks_room) : 0;
}

bool should_plan_room(const Cluster& cluster, const GangIndex& index, const Gang& gang, Time now) {
  if (!gang.place || gang.settings->hold_room_for == Duration()) return false;
  if (gang.keeping) {
    const auto is_there = [&](const std::string& uid) { return cluster.find_placed(uid) != nullptr; };
    return now >= gang.keeping->planned_at + kPlanAgainAfter || std::ranges::none_of(gang.keeping->awaited, is_there);
  }
  const auto ahead = std::ranges::count_if(index.keepers(), [&](const Gang* other) { return is_ahead(*other, gang); });
  return now >= gang.wait.may_keep_room_at && std::cmp_less(ahead, kMostKeepers);
}

void adopt_room_plan(const Cluster& cluster, GangIndex& index, Gang& gang, std::optional<RoomPlan> plan, Time now) {
  if (!plan) {
    gang.wait.may_keep_room_at = std::max(gang.wait.may_keep_room_at, now + kPlanAgainAfterFailure);
    return index.stop_keeping(gang);
  }
  if (gang.keeping) note_progress(cluster, *gang.keeping, now);
  index.keep_room(gang, std::move(plan->room), gang.keeping && gang.keeping->is_held);
  index.set_stalled(gang, plan->is_stalled);
  gang.keeping->awaited = std::move(plan->awaited);
  gang.keeping->due = plan->due;
  gang.keeping->planned_at = now;
  note_progress(cluster, *gang.keeping, now);
  if (index.keepers().size() > kMostKeepers) {
    index.stop_keeping(
        **std::ranges::max_element(index.keepers(), [](const Gang* a, const Gang* b) { return is_ahead(*a, *b); }));
  }
}

std::optional<RoomToLeave> room_to_leave(Handle& handle, const GangIndex& index, const Pod& pod, const Gang* gang) {
  Cluster& cluster = handle.cluster();
  // Evictions must not have been in vain, and a gang that is half bound goes before everything.
  const bool has_room =
      gang != nullptr ? gang->wait.has_preempted || gang->is_half_bound() : cluster.find_nominee(pod.uid) != nullptr;
  if (has_room || belongs_to_its_node(pod)) return std::nullopt;
  const bool is_in_line = gang != nullptr && gang->place;
  // A gang that would borrow room keeps none from a pod that could take it back.
  const Profile* profile = handle.profile_for(pod);
  const PodTest is_shielded = profile != nullptr ? profile->shielded_from(pod) : nullptr;
  std::optional<PodTest> is_claimable;
  const auto yields = [&](const Gang& keeper) {
    if (!is_shielded || keeper.pending.empty() || !is_shielded(*keeper.pending.begin()->second)) return false;
    if (!is_claimable) is_claimable = profile->claimable_by(pod);
    return *is_claimable && (*is_claimable)(*std::ranges::min_element(keeper.pending, {}, [](const auto& each) {
                                               return std::string_view(each.first);
                                             })->second);
  };
  std::vector<std::shared_ptr<const KeptRoom>> kept;
  for (const Gang* keeper : index.keepers()) {
    const Keeping& keeping = *keeper->keeping;
    const bool applies = is_in_line ? is_ahead(*keeper, *gang) : keeping.is_held && keeper->priority >= pod.priority();
    if (applies && !keeping.is_stalled && keeper != gang &&
        deadline_of(cluster, pod, handle.now()) > keeping.room->lent_until && !yields(*keeper))
      kept.push_back(keeping.room);
  }
  if (kept.empty()) return std::nullopt;
  return RoomToLeave(cluster, pod, std::move(kept));
}

Keeper::Keeper(Handle& handle, GangIndex& index)
    : handle_(handle), cluster_(handle.cluster()), room_(handle.cluster().index<Room>()), index_(index) {}

void Keeper::reconcile() {
  const Time now = handle_.now();
  leads_since_ = std::min(leads_since_, now);
  if (now >= next_review_) {
    next_review_ = now + kReviewEvery;
    for (Gang* gang : std::vector(index_.keepers())) review(*gang);
  }
  if (!index_.keepers().empty()) choose_holding_gang();
  if (now >= next_record_ && !index_.annotated.empty()) {
    next_record_ = now + kReviewEvery;
    for (Gang* gang : GangSet(index_.annotated)) update_record(*gang);
  }
  wake_others();
}

void Keeper::review(Gang& gang) {
  const Time now = handle_.now();
  Keeping& keeping = *gang.keeping;
  if (!index_.lacks_room(gang) && now >= leads_since_ + kInheritedRoomStandsFor) return index_.stop_keeping(gang);
  note_progress(cluster_, keeping, now);
  if (is_due_soon(keeping.due, now) || keeping.is_stalled) keeping.progress_at = now;
  if (now < keeping.progress_at + patience_of(gang)) return;
  if (keeping.is_held) {
    record_event(handle_, gang, true, "HoldGivenUp",
                 fmt::format("Room is no longer held, because the {} pods in its way came no nearer to ending in {}.",
                             keeping.awaited.size(), format_duration(patience_of(gang))));
  }
  gang.wait.may_hold_room_at = now + gang.settings->hold_room_after;
  index_.to_retry.insert(&gang);
  // Pods that fill their nodes may be a long job, all of whose room is about to come free at once.
  if (!keeping.room->is_usable_by_others(cluster_, room_)) {
    gang.wait.slow.insert(keeping.awaited.begin(), keeping.awaited.end());
    keeping.planned_at = {};
    keeping.fewest_awaited = -1;
    return index_.set_stalled(gang, true);
  }
  std::erase_if(gang.wait.given_up_on, [&](const std::string& uid) { return cluster_.find_placed(uid) == nullptr; });
  gang.wait.given_up_on.merge(keeping.awaited);
  ++gang.wait.holds_given_up;
  index_.stop_keeping(gang);
}

void Keeper::pod_ended(const Pod& pod) {
  bool some_go_on = false;
  for (Gang* gang : index_.keepers()) {
    if (gang->wait.slow.erase(pod.uid) == 0 || !gang->keeping->is_stalled) continue;
    gang->wait.slow.clear();
    gang->wait.may_hold_room_at = handle_.now();
    gang->keeping->planned_at = {};
    index_.set_stalled(*gang, false);
    some_go_on = true;
  }
  if (some_go_on && handle_.leads()) choose_holding_gang();
}

void Keeper::choose_holding_gang() {
  Gang* first = nullptr;
  for (Gang* gang : index_.keepers()) {
    const Keeping& keeping = *gang->keeping;
    const bool is_due = keeping.is_held || (!keeping.is_stalled && gang->wait.may_hold_room_at <= handle_.now());
    if (is_due && (first == nullptr || is_ahead(*gang, *first))) first = gang;
  }
  for (Gang* gang : index_.keepers()) {
    Keeping& keeping = *gang->keeping;
    if (keeping.is_held == (gang == first)) continue;
    index_.keep_room(*gang, *keeping.room, gang == first);
    index_.to_retry.insert(gang);
    if (gang != first) continue;
    keeping.planned_at = {};
    keeping.progress_at = handle_.now();
    keeping.fewest_awaited = -1;
    index_.annotated.insert(gang);
    next_record_ = {};
    record_event(handle_, *gang, false, "HoldingRoom",
                 fmt::format("Room on {} nodes is held while {} pods end.", keeping.room->by_node.size(),
                             keeping.awaited.size()));
  }
}

// A write that fails is made again, since the pod then still differs.
void Keeper::update_record(Gang& gang) {
  const bool is_held = gang.keeping && gang.keeping->is_held;
  if (is_held && !gang.pending.contains(gang.annotated_member))
    gang.annotated_member =
        std::ranges::min_element(gang.pending, {}, [](const auto& each) { return each.second->name; })->first;
  const auto member = gang.pending.find(gang.annotated_member);
  const std::string* stored =
      member != gang.pending.end() ? member->second->annotations.find(kHeldRoomAnnotation) : nullptr;
  if (!is_held && stored == nullptr) {
    gang.annotated_member.clear();
    index_.annotated.erase(&gang);
    return;
  }
  // A write would make the pod's Binding fail.
  if (cluster_.find_placed(gang.annotated_member) != nullptr) return;
  AnnotatePod write{member->second};
  if (is_held) {
    const std::string record = gang.keeping->room->encode();
    if (stored != nullptr && *stored == record) return;
    write.set.set(kHeldRoomAnnotation, record);
  } else {
    write.remove.emplace_back(kHeldRoomAnnotation);
  }
  next_record_ = handle_.now() + kRecordEvery;
  handle_.outbox().send(std::move(write), [this](const absl::Status& outcome) {
    if (absl::IsAborted(outcome)) next_record_ = std::min(next_record_, handle_.now() + kReviewEvery);
  });
}

// The pods that are woken can change the kept room again, so without a pause this could spin.
void Keeper::wake_others() {
  if ((!index_.has_freed_held_room && !index_.kept_room_freed_at) || handle_.now() < next_wake_) return;
  next_wake_ = handle_.now() + kReviewEvery;
  handle_.at(next_wake_, [] {});
  if (std::exchange(index_.has_freed_held_room, false)) {
    for (const PodPtr& pod : handle_.pending_pods()) handle_.activate(pod->uid);
  }
  const std::optional<Place> freed_at = std::exchange(index_.kept_room_freed_at, std::nullopt);
  if (!freed_at) return;
  std::size_t next_in_line = kMostKeepers;
  const Line::Gangs& line = index_.line.gangs();
  for (auto each = line.upper_bound(*freed_at); each != line.end(); ++each) {
    if (!index_.lacks_room(*each->second)) continue;
    index_.to_retry.insert(each->second);
    if (next_in_line == 0) continue;
    --next_in_line;
    each->second->wait.may_keep_room_at = {};
  }
}

void Keeper::read_metrics(MetricSet& metrics) const {
  for (const Gang* gang : index_.keepers()) {
    if (!gang->keeping->is_held) continue;
    gang->keeping->room->idle(cluster_, room_).for_each([&](std::string_view name, std::int64_t amount) {
      metrics.gauge("berth_held_room_idle", "Free resources that are held for a gang, in cores, bytes or units.",
                    {{"gang", gang->title}, {"resource", std::string(name)}},
                    static_cast<double>(amount) / (name == kCpu ? 1000 : 1));
    });
  }
}

}  // namespace berth::gangs
