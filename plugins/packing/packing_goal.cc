#include "plugins/packing/packing_goal.h"

#include <absl/strings/str_join.h>
#include <fmt/core.h>

#include <algorithm>
#include <ranges>
#include <tuple>
#include <utility>

#include "framework/plugin/metrics.h"
#include "framework/profile/profile.h"
#include "plugins/moves/movable.h"
#include "plugins/resource_policy/workloads.h"

namespace berth::packing {
namespace {

constexpr Duration kRestAfterMove = std::chrono::hours(1);
constexpr std::int64_t kStepsToCheckAPod = 10;
constexpr std::size_t kMostMovesInAnEvent = 5;
constexpr std::size_t kMostReportsKept = 1 << 16;

RecordEvent event_about(const Node& node, std::string reason, std::string note) {
  return {"v1", "Node", "", node.name, node.uid, false, std::move(reason), "Planning", std::move(note)};
}

std::string list_moves(std::span<const Move> moves) {
  const auto append = [](std::string* out, const Move& move) { out->append(move.pod_key() + " to " + move.to_node); };
  const std::span listed = moves.first(std::min(moves.size(), kMostMovesInAnEvent));
  return absl::StrJoin(listed, ", ", append) +
         (listed.size() < moves.size() ? fmt::format(" and {} more", moves.size() - listed.size()) : "");
}

}  // namespace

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
                      return Destinations::Terms{mover_.is_kept_free(node) ? kNever : old_enough_at(*node.node),
                                                 price_of(*node.node), mover_.is_closed(node)};
                    }),
      mover_(cluster.index<Mover>()) {}

void PackingGoal::configure(const PluginContext& context) {
  if (std::exchange(handle_, &context.handle) == nullptr) {
    mover_.add_goal(context.handle, name_, *this);
    cluster_.index<ReadyPods>();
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
  const Time aged_before = aged_at_;
  std::int64_t steps = kStepsPerSlice;
  if (plan(steps)) handle_->at(handle_->now(), [] {});
  if (is_simulated && aged_before == Time() && aged_at_ != Time()) wake_when_aged();
}

// A simulation only waits for a few timers, so there is one at a time.
void PackingGoal::wake_when_aged() {
  handle_->at(aged_at_, [this] { aged_at_ > handle_->now() ? wake_when_aged() : void(); });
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
  next_pass_ = handle_->now() + settings_.interval;
  return true;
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
  std::string& known = kept_nodes_[node.name()];
  if (known != reason && !is_simulated)
    handle_->record_event(event_about(*node.node, "NotCleared", name_ + ": " + reason));
  known = std::move(reason);
  return Attempt::kOver;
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
  if (std::ranges::any_of(pods, [&](const Pod* pod) { return mover_.is_moving(pod->ns(), workload_of(*pod->shape)); }))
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
    if (reported_.size() == kMostReportsKept) reported_.clear();
    if (!reported_.insert(plan.subject).second) return false;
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
  if (const NodeInfo* node =
          cluster_.find_node(plan.closed_node.empty() ? plan.moves.back().from_node : plan.closed_node)) {
    RecordEvent event = event_about(*node->node, "MoveFailed",
                                    fmt::format("{} has stopped before {}: {}", name_, plan.gain, result.cause));
    event.is_warning = true;
    handle_->record_event(std::move(event));
  }
}

}  // namespace berth::packing
