#include "plugins/packing/packing_goal.h"

#include <absl/strings/str_join.h>
#include <fmt/core.h>

#include <algorithm>
#include <ranges>
#include <tuple>
#include <utility>

#include "framework/plugin/extender.h"
#include "framework/plugin/metrics.h"
#include "framework/profile/profile.h"
#include "plugins/gangs/gang_index.h"
#include "plugins/moves/movable.h"
#include "plugins/moves/workloads.h"
#include "plugins/queues/queue_index.h"

namespace berth::packing {
namespace {

constexpr Duration kRestAfterMove = std::chrono::hours(1);
// An event lasts an hour by default.
constexpr Duration kRepeatReportsAfter = std::chrono::hours(1);
constexpr std::int64_t kStepsToCheckAPod = 10;
constexpr std::size_t kMostPendingPodsAsked = 16;
constexpr std::size_t kMostMovesInAnEvent = 5;
constexpr std::size_t kMostReportsKept = 1 << 16;

RecordEvent event_about(const Node& node, std::string reason, std::string note) {
  return {"v1", "Node", "", node.name, node.uid, false, std::move(reason), "Planning", std::move(note)};
}

// The UIDs of the oldest waiting pods of a few shapes.
std::vector<std::string> sample_pending_pods(Handle& handle) {
  std::vector<std::string> uids;
  absl::flat_hash_set<const PodShape*> shapes;
  for (const PodPtr& pod : handle.pending_pods()) {
    if (uids.size() == kMostPendingPodsAsked) break;
    const bool waits = pod->scheduling_gates.empty() && handle.cluster().find_placed(pod->uid) == nullptr;
    if (waits && !belongs_to_its_node(*pod) && shapes.insert(pod->shape.get()).second) uids.push_back(pod->uid);
  }
  return uids;
}

// By its queue's minimum runtime, or by Volcano's opt-out. Time() if it is in no queue.
Time safe_in_queue_until(Handle& handle, const Pod& pod) {
  auto& index = handle.cluster().index<queues::QueueIndex>();
  if (index.is_idle()) return {};
  const queues::Books& books = index.books();
  const queues::Books::Placed* placed = books.find_placed(pod.uid);
  if (placed == nullptr || placed->leaf == queues::kOutside || !books.governs(pod)) return {};
  return index.protections.safe_until(books, *placed, handle.now());
}

}  // namespace

bool needs_an_extender(const Handle& handle, const Pod& pod) {
  return std::ranges::any_of(handle.extenders(), [&](const std::shared_ptr<Extender>& each) {
    return !each->config().filter_verb.empty() && each->is_interested(pod);
  });
}

std::string list_moves(std::span<const Move> moves) {
  const auto append = [](std::string* out, const Move& move) { out->append(move.pod_key() + " to " + move.to_node); };
  const std::span listed = moves.first(std::min(moves.size(), kMostMovesInAnEvent));
  return absl::StrJoin(listed, ", ", append) +
         (listed.size() < moves.size() ? fmt::format(" and {} more", moves.size() - listed.size()) : "");
}

void sort_by_size(std::vector<const Pod*>& pods, const Node& node) {
  std::ranges::sort(pods, {}, [&](const Pod* pod) {
    return std::tuple(-fullness_of(node, pod->requests()), std::string_view(pod->uid));
  });
}

PackingGoal::PackingGoal(Cluster& cluster, std::string name, std::int64_t max_moves)
    : cluster_(cluster),
      name_(std::move(name)),
      settings_{.max_moves = max_moves},
      destinations_(cluster,
                    [this](const NodeInfo& node) {
                      return Destinations::Terms{old_enough_at(*node.node), price_of(*node.node),
                                                 mover_.is_closed(node), mover_.is_kept_free(node),
                                                 is_next_to_go(node)};
                    }),
      mover_(cluster.index<Mover>()) {}

void PackingGoal::configure(const PluginContext& context) {
  if (std::exchange(handle_, &context.handle) == nullptr) {
    mover_.add_goal(context.handle, name_, *this);
    cluster_.index<ReadyPods>();
    cluster_.index<gangs::GangIndex>();
  }
  const Settings& args = context.args;
  if (!args.present()) return;
  if (std::exchange(has_arguments_, true))
    args.reject("all profiles share this plugin, so only one may give it arguments");
  settings_ = {args["dryRun"].boolean(false),
               args["minAge"].duration(settings_.min_age),
               args["interval"].duration(settings_.interval),
               args["maxMovesPerPlan"].integer(settings_.max_moves, 1, 256),
               args["maxPlans"].integer(settings_.max_plans, 1, 64),
               args["movesPerMinute"].integer(settings_.moves_per_minute, 1, 100'000)};
  if (settings_.interval < std::chrono::seconds(1)) args["interval"].reject("must be at least 1s");
  read_settings(args.without({"dryRun", "minAge", "interval", "maxMovesPerPlan", "maxPlans", "movesPerMinute"}));
}

void PackingGoal::reconcile() {
  mover_.reconcile();
  if (aged_at_ != Time() && aged_at_ <= handle_->now()) {
    aged_at_ = {};
    ++agings_;
  }
  std::int64_t steps = kStepsPerSlice;
  if (plan(steps)) handle_->at(handle_->now(), [] {});
  for (const Time each : {aged_at_, pause_.until, mover_.next_deadline()}) wake_simulation_at(each);
}

// A live scheduler reconciles every second. A simulation waits only for timers, and for a few, so only the first is
// set.
void PackingGoal::wake_simulation_at(Time when) {
  const Time now = handle_->now();
  if (!is_simulated || when <= now || when == kNever || (alarm_ > now && alarm_ <= when)) return;
  handle_->at(alarm_ = when, [] {});
}

std::uint64_t PackingGoal::simulated_version() const {
  return cluster_.change_journal().end() + cluster_.epoch() + agings_;
}

void PackingGoal::note_too_young_until(Time when) {
  if (when > handle_->now()) aged_at_ = std::max(aged_at_, when);
}

Time PackingGoal::old_enough_at(const Node& node) const {
  const std::string* json = node.fields.find(kNodeCreationField);
  const auto created =
      json != nullptr && json->size() > 2 ? parse_time(json->substr(1, json->size() - 2)) : std::nullopt;
  return created ? std::min(*created, handle_->now()) + settings_.min_age : Time();
}

bool PackingGoal::may_start() const {
  return mover_.may_start() && !is_paused() && (is_simulated || handle_->now() >= next_start_) &&
         std::ranges::count(mover_.plans(), name_, &MovePlan::goal) < settings_.max_plans;
}

std::string PackingGoal::reason_to_stay(const Pod& pod) {
  if (std::string reason = berth::reason_to_stay(*handle_, pod); !reason.empty()) return reason;
  if (!handle_->profile_for(pod)->has_plugin(name_)) return "has a profile that does not enable " + name_;
  if (pod.labels().contains("kueue.x-k8s.io/podset") || pod.labels().contains("kueue.x-k8s.io/managed"))
    return "is placed by Kueue";
  if (needs_an_extender(*handle_, pod)) return "is filtered by an extender, which plans do not ask";
  const std::int64_t ready = cluster_.index<ReadyPods>().of(pod.ns(), workload_of(*pod.shape));
  if (!pod.ready || pod.terminating || handle_->is_being_evicted(pod.uid)) return "is not ready";
  if (ready != desired_replicas(cluster_, *pod.shape).value_or(ready))
    return "is of a workload that is not at its size";
  if ((ready == 1 || pod.priority() >= kClusterCriticalPriority) && !is_marked_safe_to_evict(pod))
    return std::string(ready == 1 ? "is its workload's only replica" : "is critical") +
           ", and is not marked safe-to-evict";
  if (std::string objection = budget_objection(cluster_, pod); !objection.empty()) return objection;
  if (pod.annotations.contains(kMovedAnnotation) && pod.created + kRestAfterMove > handle_->now())
    return "has been moved within the last hour";
  if (const auto refused = refused_at_.find(pod.uid);
      refused != refused_at_.end() && refused->second + kRestAfterMove > handle_->now())
    return "could not be evicted within the last hour";
  if (const Time until = safe_in_queue_until(*handle_, pod); until > handle_->now()) {
    if (until != kNever) note_too_young_until(until);
    return "is protected from eviction by its queue";
  }
  if (pod.created + settings_.min_age <= handle_->now()) return "";
  note_too_young_until(pod.created + settings_.min_age);
  return "is younger than minAge";
}

std::vector<const Pod*> PackingGoal::pods_in_the_way(const NodeInfo& node) const {
  std::vector<const Pod*> pods;
  std::ranges::copy_if(node.pods, std::back_inserter(pods), [&](const Pod* pod) {
    return !pod->terminating && !belongs_to_its_node(*pod) && is_in_the_way(*pod, node);
  });
  return pods;
}

bool PackingGoal::begin_pass() {
  if (is_simulated ? std::exchange(passed_at_version_, simulated_version()) == simulated_version()
                   : handle_->now() < next_pass_)
    return false;
  destinations_.forget_promises();
  std::map<std::string, std::string> still_kept;
  const std::vector<const NodeInfo*> nodes = nodes_to_clear();
  for (auto node = nodes.rbegin(); node != nodes.rend(); ++node) {
    if (is_on_its_way_out(*(*node)->node)) continue;
    nodes_left_.push_back((*node)->name());
    still_kept.insert(kept_nodes_.extract((*node)->name()));
  }
  kept_nodes_ = std::move(still_kept);
  pending_uids_.reset();
  next_pass_ = handle_->now() + settings_.interval;
  return true;
}

// Such a pod would come to the node halfway through the plan, and the evictions would have been in vain.
PodPtr PackingGoal::pending_pod_that_would_take(const NodeInfo& node, MovePlanner& planner) {
  if (!pending_uids_) pending_uids_ = sample_pending_pods(*handle_);
  for (const std::string& uid : *pending_uids_) {
    PodPtr pod = handle_->find_pending(uid);
    if (!pod || cluster_.find_placed(uid) != nullptr || !is_in_the_way(*pod, node)) continue;
    const gangs::Gang* gang = cluster_.index<gangs::GangIndex>().find(*pod);
    const auto lacking = gang != nullptr ? static_cast<std::int64_t>(gang->minimum() - gang->staying()) : 1;
    if (planner.need_node(*pod, std::max<std::int64_t>(lacking, 1), node)) return pod;
  }
  return nullptr;
}

bool PackingGoal::clear_nodes(std::int64_t& steps) {
  if (!may_start() || (nodes_left_.empty() && !begin_pass())) return false;
  while (!nodes_left_.empty()) {
    if (!may_start()) return false;
    if (steps <= 0) return true;
    const NodeInfo* node = cluster_.find_node(nodes_left_.back());
    const Attempt attempt = node != nullptr ? try_to_clear(*node, steps) : Attempt::kOver;
    if (attempt == Attempt::kUnfinished) return true;
    begun_ = {};
    if (attempt == Attempt::kMustWait) return false;
    nodes_left_.pop_back();
    next_pass_ = handle_->now() + settings_.interval;
  }
  return is_simulated && passed_at_version_ != simulated_version();
}

PackingGoal::Attempt PackingGoal::keep(const NodeInfo& node, std::string reason) {
  if (!is_simulated && is_news(node.name() + ' ' + reason))
    handle_->record_event(event_about(*node.node, "NotCleared", name_ + ": " + reason));
  kept_nodes_[node.name()] = std::move(reason);
  return Attempt::kOver;
}

bool PackingGoal::is_news(std::string report) {
  if (reported_.size() == kMostReportsKept || (!is_simulated && handle_->now() >= forgets_reports_at_)) {
    reported_.clear();
    forgets_reports_at_ = handle_->now() + kRepeatReportsAfter;
  }
  return reported_.insert(std::move(report)).second;
}

PackingGoal::Attempt PackingGoal::try_to_clear(const NodeInfo& node, std::int64_t& steps) {
  std::vector<const Pod*> pods = pods_in_the_way(node);
  steps -= kStepsToCheckAPod * (1 + std::ssize(pods));
  if (pods.empty() || mover_.is_closed(node) || is_on_its_way_out(*node.node) || !wants_cleared(node)) {
    kept_nodes_.erase(node.name());
    return Attempt::kOver;
  }
  if (std::string mark = mark_to_keep(*node.node); !mark.empty()) return keep(node, std::move(mark));
  if (!node.nominees.empty() || destinations_.promised_on(node) != nullptr)
    return keep(node, "pods are on their way to it");
  if (std::ssize(pods) > settings_.max_moves) return keep(node, "it has more pods than maxMovesPerPlan");
  if (const Time old_enough = old_enough_at(*node.node); old_enough > handle_->now()) {
    note_too_young_until(old_enough);
    return keep(node, "it is younger than minAge");
  }
  // The order of the nodes matters, so the pass does not go past one that only has to wait for another plan.
  if (std::ranges::any_of(pods, [&](const Pod* pod) { return mover_.is_moving_peer_of(*pod); }))
    return Attempt::kMustWait;
  sort_by_size(pods, *node.node);
  for (const Pod* pod : pods) {
    if (const std::string reason = reason_to_stay(*pod); !reason.empty())
      return keep(node, "pod " + pod->key() + ' ' + reason);
  }

  MovePlanner planner(*handle_, destinations_, rules_for_clearing(node));
  if (!begun_.moves.empty() && !planner.resume(begun_))
    return keep(node, "the cluster changed while its moves were planned");
  std::erase_if(pods, [&](const Pod* pod) { return begun_.moves_pod(pod->uid); });
  for (const Pod* pod : pods) {
    const std::int64_t steps_before = planner.steps();
    const bool has_place = planner.move_away(*pod);
    steps -= planner.steps() - steps_before;
    if (!has_place) {
      note_too_young_until(planner.nodes_open_at());
      return keep(node, "pod " + pod->key() + " has no place on a node that may take it");
    }
    if (steps > -kStepsPerSlice || pod == pods.back()) continue;
    begun_ = planner.plan();
    return Attempt::kUnfinished;
  }
  steps -= std::ssize(cluster_.slots()) / 16;
  if (std::string reason = reason_to_keep(node); !reason.empty()) return keep(node, std::move(reason));
  const std::int64_t steps_before = planner.steps();
  const PodPtr taker = pending_pod_that_would_take(node, planner);
  steps -= planner.steps() - steps_before;
  if (taker) return keep(node, "the pending pod " + taker->key() + " would take it");
  MovePlan plan = planner.plan();
  plan.subject = plan.closed_node = node.name();
  plan.gain = gain_of_clearing(node);
  kept_nodes_.erase(node.name());
  if (settings_.is_dry_run) destinations_.promise(plan);
  launch(std::move(plan), event_about(*node.node, "", ""));
  return Attempt::kOver;
}

bool PackingGoal::launch(MovePlan plan, RecordEvent event) {
  plan.goal = name_;
  event.reason = settings_.is_dry_run ? "WouldMovePods" : "MovingPods";
  event.note = fmt::format("{}: so that {}: {}", name_, plan.gain, list_moves(plan.moves));
  if (settings_.is_dry_run) {
    if (!is_news(plan.subject)) return false;
    if (mover_.on_ended) mover_.on_ended(plan, {PlanResult::Kind::kDryRun});
    ended(plan, {PlanResult::Kind::kDryRun});
  } else {
    const Duration share_of_rate =
        Duration(std::chrono::minutes(1)) * std::ssize(plan.moves) / settings_.moves_per_minute;
    if (!mover_.start(std::move(plan)).ok()) return false;
    next_start_ = handle_->now() + share_of_rate;
  }
  handle_->record_event(std::move(event));
  return !settings_.is_dry_run;
}

std::string PackingGoal::objection_to(const MovePlan& plan) const {
  if (settings_.is_dry_run) return "this is a dry run";
  const NodeInfo* node = cluster_.find_node(plan.closed_node);
  if (node == nullptr) return "";
  for (const Pod* pod : pods_in_the_way(*node)) {
    if (!plan.moves_pod(pod->uid)) return "pod " + pod->key() + " has come to the node";
    if (const std::string reason = berth::reason_to_stay(*handle_, *pod); !reason.empty())
      return "pod " + pod->key() + ' ' + reason;
  }
  return mark_to_keep(*node->node);
}

void PackingGoal::ended(const MovePlan& plan, const PlanResult& result) {
  handle_->metrics().count("berth_move_plans_total", "Plans of Defragmentation and Consolidation, by result.",
                           {{"goal", name_}, {"result", result.name()}});
  if (result.kind == PlanResult::Kind::kGained) pause_.failures = 0;
  if (result.kind != PlanResult::Kind::kFailed) return;
  pause_.fail(handle_->now());
  std::erase_if(refused_at_, [&](const auto& each) { return each.second + kRestAfterMove <= handle_->now(); });
  if (!result.refused_uid.empty()) refused_at_[result.refused_uid] = handle_->now();
  if (const NodeInfo* node =
          cluster_.find_node(plan.closed_node.empty() ? plan.moves.back().from_node : plan.closed_node)) {
    RecordEvent event = event_about(*node->node, "MoveFailed",
                                    fmt::format("{} has stopped before {}: {}", name_, plan.gain, result.cause));
    event.is_warning = true;
    handle_->record_event(std::move(event));
  }
}

}  // namespace berth::packing
