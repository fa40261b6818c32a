// The Defragmentation plugin, which moves pods to make room for a waiting pod or gang, or to keep some nodes whole.
#include <absl/container/flat_hash_map.h>

#include <algorithm>
#include <memory>
#include <optional>
#include <tuple>

#include "framework/cluster/room.h"
#include "framework/plugin/explain.h"
#include "plugins/entries.h"
#include "plugins/gangs/gang_index.h"
#include "plugins/moves/movable.h"
#include "plugins/moves/node_marks.h"
#include "plugins/packing/goal_plugin.h"
#include "plugins/packing/room_search.h"

namespace berth::packing {
namespace {

constexpr const char* kDefragmentation = "Defragmentation";
constexpr std::size_t kMostWaiters = 1024;
constexpr std::size_t kMostGangsEnlisted = 64;  // From the front of their line.
// For so long at most, a pod puts off its preemption until its search has had its turn.
constexpr Duration kLongestWaitForSearch = std::chrono::seconds(30);
constexpr int kMostIntervalDoublings = 3;

class Defragmenter final : public PackingGoal {
 public:
  explicit Defragmenter(Cluster& cluster)
      : PackingGoal(cluster, kDefragmentation, 16),
        room_(cluster.index<Room>()),
        gangs_(cluster.index<gangs::GangIndex>()) {}

  // For a pod that fits nowhere. Only the result `kUnschedulable` lets it go on to preempt.
  PostFilterResult post_filter(const CycleState& state, const Pod& pod) {
    if (mover().is_making_room_for(pod.uid)) return {moving_};
    if (!serves(state, pod)) return {no_comment_};
    std::string key = waiter_of(*handle_, pod);
    const auto known = waiters_.find(key);
    if (known != waiters_.end() && is_served(known->second)) return {moving_};
    if (known != waiters_.end() && handle_->find_pending(known->second.pod_uid)) {
      const Waiter& waiter = known->second;
      if (waiter.holds_back_until > handle_->now()) return {searching_};
      return {waiter.obstacle.empty() ? no_comment_ : Status::unschedulable("defragmentation: " + waiter.obstacle)};
    }
    if (waiters_.size() >= kMostWaiters || cluster_.find_nominee(pod.uid) != nullptr) return {no_comment_};
    const bool holds_back = !settings_.is_dry_run && !is_paused() && !pod.shape->never_preempts;
    const Waiter waiter{pod.uid, pod.priority(), pod.created,
                        holds_back ? handle_->now() + kLongestWaitForSearch : Time()};
    return {.status = holds_back ? searching_ : no_comment_,
            .follow_up = [this, key = std::move(key), waiter] { waiters_[key] = waiter; }};
  }

  // For `explain`: what a search would find now. May be empty.
  std::string advice_for(const CycleState& state, const Pod& pod) {
    const PodPtr pending = handle_->find_pending(pod.uid);
    if (!pending || !serves(state, pod)) return "";
    RoomSearch search(*handle_, pending);
    const MovePlanner::Rules rules{.reason_to_stay = [&](const Pod& other) { return reason_to_stay_for(pod, other); },
                                   .may_fill_free_nodes = true};
    for (std::int64_t steps = kStepsPerSlice; !search.go_on(destinations_, rules, settings_.max_moves, steps);)
      steps = kStepsPerSlice;
    if (!search.plan().moves.empty())
      return "Defragmentation can make room by moving " + list_moves(search.plan().moves);
    if (!search.plan().waiting.empty()) return "";
    return "Defragmentation finds no moves that make room" +
           (search.obstacle().empty() ? "" : ", and " + search.obstacle());
  }

  [[nodiscard]] bool spares(const NodeInfo& node) const override { return whole_nodes_ > 0 && is_whole(node); }
  [[nodiscard]] bool keeps_free(const NodeInfo& node) const override { return spares(node); }
  [[nodiscard]] const char* event_reason() const override { return "Defragmented"; }
  [[nodiscard]] std::string likely_mistake() const override {
    const auto has_it = [&](const NodeInfo& node) { return node.node && room_.stock(node, resource_).capacity > 0; };
    return resource_.empty() || std::ranges::any_of(cluster_.slots(), has_it)
               ? ""
               : "no node has the resource " + resource_ + ", so none is kept whole";
  }

 private:
  struct Waiter {
    std::string pod_uid;  // For a gang, of one of its members.
    std::int32_t priority = 0;
    Time created{};
    Time holds_back_until{};
    Time next_search{};
    int searches = 0;
    std::optional<std::uint64_t> searched_at_version;
    std::string obstacle;
    std::string seated_uid;  // Of a pod that its latest plan is for.
  };
  using Waiters = std::map<std::string, Waiter>;

  void read_settings(const Settings& args) override {
    args.allow_only({"forWaitingPods", "wholeNodes", "resource"});
    serves_waiting_pods_ = args["forWaitingPods"].boolean(true);
    whole_nodes_ = args["wholeNodes"].integer(0, 0, 1'000'000);
    resource_ = args["resource"].text();
  }

  bool plan(std::int64_t& steps) override {
    enlist_gangs();
    return search_for_waiters(steps) || (whole_nodes_ > 0 && clear_nodes(steps));
  }

  // A critical pod preempts at once. One that waits for its quota is not helped by room.
  [[nodiscard]] bool serves(const CycleState& state, const Pod& pod) const {
    return serves_waiting_pods_ && pod.priority() < kClusterCriticalPriority &&
           std::string_view(state.pending_reason) == CycleState().pending_reason && !needs_an_extender(*handle_, pod);
  }

  std::string reason_to_stay_for(const Pod& waiting, const Pod& other) {
    if (other.priority() > waiting.priority()) return "has a higher priority";
    const NodeInfo* home = cluster_.find_node(other.node_name);
    if (home != nullptr && is_marked(*home->node, kDoNotDisruptAnnotation))
      return "is on a node with the annotation " + std::string(kDoNotDisruptAnnotation);
    return reason_to_stay(other);
  }

  // A gang reaches PostFilter only where it may find victims.
  void enlist_gangs() {
    std::size_t seen = 0;
    for (const auto& [place, gang] : gangs_.line.gangs()) {
      if (seen++ == kMostGangsEnlisted || waiters_.size() >= kMostWaiters) return;
      if (gang->is_lone_pod || !gangs_.lacks_room(*gang) || waiters_.contains(gang->title)) continue;
      const Pod* first = nullptr;
      for (const auto& [uid, pod] : gang->pending) {
        const Profile* profile = handle_->profile_for(*pod);
        if (profile == nullptr || !profile->has_plugin(name_)) break;
        if (first == nullptr || pod->name < first->name) first = pod.get();
      }
      if (first != nullptr && serves({}, *first))
        waiters_[gang->title] = {first->uid, first->priority(), first->created};
    }
  }

  [[nodiscard]] bool is_served(const Waiter& waiter) const { return mover().is_making_room_for(waiter.seated_uid); }

  void let_preempt(Waiter& waiter) {
    if (std::exchange(waiter.holds_back_until, {}) != Time()) handle_->activate(waiter.pod_uid);
  }

  // Forgets those that no longer wait. Of the rest, the most important one whose search is due.
  Waiters::iterator next_waiter() {
    const auto rank = [](const Waiter& each) {
      return std::tuple(each.searches == 0, each.priority, -each.created.time_since_epoch());
    };
    auto next = waiters_.end();
    for (auto each = waiters_.begin(); each != waiters_.end();) {
      Waiter& waiter = each->second;
      if (!handle_->find_pending(waiter.pod_uid) || cluster_.find_placed(waiter.pod_uid) != nullptr) {
        each = waiters_.erase(each);
        continue;
      }
      if (waiter.holds_back_until <= handle_->now() || is_paused()) let_preempt(waiter);
      wake_simulation_at(waiter.holds_back_until);
      const bool is_due =
          is_simulated ? waiter.searched_at_version != simulated_version() : waiter.next_search <= handle_->now();
      if (is_due && (next == waiters_.end() || rank(waiter) > rank(next->second)) &&
          cluster_.find_nominee(waiter.pod_uid) == nullptr && !is_served(waiter) &&
          !mover().is_making_room_for(waiter.pod_uid))
        next = each;
      ++each;
    }
    steps_of_last_choice_ = std::ssize(waiters_);
    return next;
  }

  bool search_for_waiters(std::int64_t& steps) {
    // Like pods have like searches, as long as nothing changes.
    absl::flat_hash_map<const PodShape*, std::string> obstacles;
    for (; steps > 0; steps -= 1 + steps_of_last_choice_) {
      auto waiter = next_waiter();
      if (const auto begun = search_ ? waiters_.find(searched_for_) : waiters_.end(); begun != waiters_.end()) {
        waiter = begun;
      } else {
        search_.reset();
      }
      if (waiter == waiters_.end() || !may_start()) return false;
      const PodPtr pod = handle_->find_pending(waiter->second.pod_uid);
      const bool is_plain = !pod->shape->has_resource_claims && waiter->first.starts_with("pod ");
      if (const auto known = obstacles.find(pod->shape.get()); is_plain && known != obstacles.end()) {
        end_search(waiter->second, known->second);
        continue;
      }
      if (!search_) search_.emplace(*handle_, pod);
      searched_for_ = waiter->first;
      bool must_wait = false;
      const auto stays = [&](const Pod& other) -> std::string {
        if (other.priority() > pod->priority() || !mover().is_moving_peer_of(other))
          return reason_to_stay_for(*pod, other);
        must_wait = true;
        return "must wait for another plan";
      };
      const MovePlanner::Rules rules{.reason_to_stay = stays, .may_fill_free_nodes = true};
      if (!search_->go_on(destinations_, rules, settings_.max_moves, steps)) continue;
      const RoomSearch search = std::move(*search_);
      search_.reset();
      note_too_young_until(search.nodes_open_at());
      if (start(waiter->first, waiter->second, search, stays)) continue;
      const std::string obstacle = search.obstacle().empty() || !search.plan().waiting.empty()
                                       ? ""
                                       : "no moves make room, and " + search.obstacle();
      if (must_wait && waiter->second.holds_back_until != Time()) {
        // The other plan may be over in time for this one to spare the pod's victims.
        waiter->second.searched_at_version = simulated_version();
        waiter->second.next_search = handle_->now() + std::chrono::seconds(2);
        continue;
      }
      if (is_plain && search.plan().waiting.empty()) obstacles[pod->shape.get()] = obstacle;
      const bool may_now_preempt = waiter->second.holds_back_until != Time();
      end_search(waiter->second, obstacle);
      // Its cycle must come before the next plan, which could count on the same room.
      if (may_now_preempt) break;
    }
    return true;
  }

  bool start(const std::string& name, Waiter& waiter, const RoomSearch& search,
             const std::function<std::string(const Pod&)>& stays) {
    MovePlan plan = search.plan();
    // Some of the moves may have been chosen in earlier slices.
    const auto may_go = [&](const Move& move) { return stays(*cluster_.find_placed(move.pod_uid)->pod).empty(); };
    if (plan.moves.empty() || !std::ranges::all_of(plan.moves, may_go)) return false;
    plan.subject = name;
    plan.gain = name + " has room";
    const Pod& pod = *search.pods().front();
    if (!launch(std::move(plan), {"v1", "Pod", pod.ns(), pod.name, pod.uid, false, "", "Planning"})) return false;
    waiter.seated_uid = pod.uid;
    end_search(waiter, "");
    return true;
  }

  void end_search(Waiter& waiter, std::string obstacle) {
    waiter.next_search =
        handle_->now() + settings_.interval * (1 << std::min(waiter.searches++, kMostIntervalDoublings));
    waiter.searched_at_version = simulated_version();
    waiter.obstacle = std::move(obstacle);
    let_preempt(waiter);
  }

  [[nodiscard]] bool counts(const NodeInfo& node) const {
    const auto is_of_a_role = [](const Taint& taint) { return taint.key.starts_with("node-role.kubernetes.io/"); };
    if (resource_.empty() && std::ranges::any_of(node.node->taints, is_of_a_role)) return false;
    return !is_on_its_way_out(*node.node) && (resource_.empty() || room_.stock(node, resource_).capacity > 0);
  }
  [[nodiscard]] bool is_whole(const NodeInfo& node) const {
    return std::ranges::none_of(node.pods,
                                [&](const Pod* pod) {
                                  return !pod->terminating && !belongs_to_its_node(*pod) && is_in_the_way(*pod, node);
                                }) &&
           counts(node);
  }
  [[nodiscard]] bool is_in_the_way(const Pod& pod, const NodeInfo& node) const override {
    return resource_.empty() || room_.taken_by(pod, &node).get(resource_) > 0;
  }

  [[nodiscard]] bool lacks_whole_nodes() const {
    if (const std::uint64_t version = cluster_.change_journal().end() + destinations_.promises();
        std::exchange(counted_at_version_, version) != version) {
      whole_now_ = std::ranges::count_if(cluster_.slots(), [&](const NodeInfo& node) {
        return node.node && ((is_whole(node) && node.nominees.empty()) ||
                             ((mover().is_closed(node) || destinations_.is_promised_empty(node)) && counts(node)));
      });
    }
    return whole_now_ < whole_nodes_;
  }

  [[nodiscard]] std::vector<const NodeInfo*> nodes_to_clear() override {
    if (!lacks_whole_nodes()) return {};
    std::vector<std::tuple<std::size_t, double, std::string_view, const NodeInfo*>> ranked;
    cluster_.for_each_node([&](const NodeInfo& node) {
      if (const std::size_t pods = counts(node) ? pods_in_the_way(node).size() : 0; pods != 0)
        ranked.emplace_back(pods, fullness_of(*node.node, node.requested), node.name(), &node);
    });
    std::ranges::sort(ranked);
    std::vector<const NodeInfo*> nodes;
    nodes.reserve(ranked.size());
    for (const auto& each : ranked) nodes.push_back(std::get<const NodeInfo*>(each));
    return nodes;
  }
  [[nodiscard]] bool wants_cleared(const NodeInfo& /*node*/) const override { return lacks_whole_nodes(); }
  [[nodiscard]] std::string gain_of_clearing(const NodeInfo& node) const override {
    return "node " + node.name() + " is whole";
  }

  const Room& room_;
  const gangs::GangIndex& gangs_;
  bool serves_waiting_pods_ = true;
  std::int64_t whole_nodes_ = 0;
  std::string resource_;  // A node is whole if no pod takes any of this. If empty, if it has no pods.
  mutable std::optional<std::uint64_t> counted_at_version_;
  mutable std::int64_t whole_now_ = 0;
  Waiters waiters_;  // By waiter_of().
  std::int64_t steps_of_last_choice_ = 0;
  std::optional<RoomSearch> search_;  // One that needs another slice.
  std::string searched_for_;
  Status no_comment_ = Status(Status::Code::kUnschedulable, {});
  Status searching_ = Status::unresolvable("defragmentation: looking for pods to move, before any preemption.");
  Status moving_ = Status::unresolvable("defragmentation: pods are being moved to make room.");
};

class Defragmentation final : public GoalPlugin, public PostFilterPlugin, public ExplainPlugin {
 public:
  explicit Defragmentation(const PluginContext& context)
      : GoalPlugin(context, context.handle.cluster().index<Defragmenter>()),
        defragmenter_(context.handle.cluster().index<Defragmenter>()) {}

  PostFilterResult post_filter(const CycleState& state, const Pod& pod, const Diagnosis& /*diagnosis*/) override {
    return defragmenter_.post_filter(state, pod);
  }

  void add_remarks(const CycleState& state, const Pod& pod, const Explanation& explanation, Remarks& remarks) override {
    if (!explanation.decision.node.empty()) return;
    if (std::string advice = defragmenter_.advice_for(state, pod); !advice.empty())
      remarks.advice.push_back(std::move(advice));
  }

 private:
  Defragmenter& defragmenter_;
};

// A plugin that only multiPoint enables would come after preemption.
void put_before_preemption(ProfileConfig& config) {
  const auto lists_it = [](const std::vector<PluginRef>& list) {
    return std::ranges::count(list, kDefragmentation, &PluginRef::name) != 0;
  };
  PluginSet& point = config.points[static_cast<std::size_t>(Point::kPostFilter)];
  if (lists_it(config.multi_point.enabled) && !lists_it(point.enabled) && !lists_it(point.disabled) &&
      std::ranges::count(point.disabled, "*", &PluginRef::name) == 0)
    point.enabled.insert(point.enabled.begin(), {kDefragmentation});
}

}  // namespace
}  // namespace berth::packing

namespace berth {

void add_defragmentation(Registry& registry) {
  using namespace packing;
  registry.add<Defragmentation>(kDefragmentation);
  registry.add_rewrite(put_before_preemption);
  add_goal(registry, kDefragmentation, [](Cluster& cluster) -> PackingGoal& { return cluster.index<Defragmenter>(); });
}

}  // namespace berth
