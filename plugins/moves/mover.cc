#include "plugins/moves/mover.h"

#include <fmt/core.h>

#include <array>
#include <optional>
#include <ranges>
#include <tuple>
#include <utility>

#include "framework/cluster/room.h"
#include "framework/plugin/records.h"
#include "plugins/moves/movable.h"
#include "plugins/moves/rehearsal.h"
#include "plugins/moves/replacement.h"
#include "plugins/moves/workloads.h"

namespace berth {
namespace {

constexpr Duration kLongestMove = std::chrono::minutes(10);
// How long after its sending an eviction may still land. It covers the API server's own time-out.
constexpr Duration kEvictionMayLandFor = std::chrono::seconds(90);

PlanResult failure(std::string cause) { return {PlanResult::Kind::kFailed, std::move(cause)}; }

// Keeps room for a pod whose turn has not come. The pod itself still counts for its policy and its queue, so the copy
// belongs to none. Claims are found through the namespace.
PodPtr nameless_replacement_for(const Pod& pod, Time now) {
  PodShape shape = *pod.shape;
  shape.labels = {};
  shape.controller = {};
  if (!shape.has_resource_claims) shape.ns.clear();
  auto copy = std::make_shared<Pod>(*replacement_for(pod, now));
  copy->shape = std::make_shared<const PodShape>(std::move(shape));
  copy->annotations = {};
  return copy;
}

bool may_repel(const Pod& pod, const Pod& other) {
  return std::ranges::any_of(pod.shape->anti_affinity.required,
                             [&](const PodAffinityTerm& term) { return term.selector.matches(other.labels()); });
}

}  // namespace

const char* PlanResult::name() const {
  return std::array{"gained", "failed", "needless", "dry-run"}.at(static_cast<std::size_t>(kind));
}

void Mover::add_goal(Handle& handle, const std::string& name, MoveGoal& goal) {
  handle_ = &handle;
  goals_[name] = &goal;
  handle.records().on_take_over([this, name](bool complete) { take_over(name, complete); });
}

const Pod* Mover::find_running(const std::string& uid) const {
  const Cluster::Placement* placed = cluster_.find_placed(uid);
  return placed != nullptr && !placed->pod->terminating ? placed->pod.get() : nullptr;
}

bool Mover::waits(const std::string& uid) const {
  return handle_->find_pending(uid) && cluster_.find_placed(uid) == nullptr;
}

std::vector<const MovePlan*> Mover::plans() const {
  std::vector<const MovePlan*> plans;
  plans.reserve(runs_.size());
  for (const auto& [key, run] : runs_) plans.push_back(&run.plan);
  return plans;
}

Time Mover::next_deadline() const {
  Time next = kNever;
  for (const auto& [key, run] : runs_) next = std::min(next, run.ends);
  return next;
}

bool Mover::is_kept_free(const NodeInfo& node) const {
  return std::ranges::any_of(goals_, [&](const auto& each) { return each.second->keeps_free(node); });
}

bool Mover::all_let_move(const Pod& pod, NodeId from, NodeId to) const {
  return std::ranges::all_of(goals_, [&](const auto& each) { return each.second->lets_move(pod, from, to); });
}

bool Mover::is_moving_peer_of(const Pod& pod) const {
  if (runs_.empty()) return false;
  const std::string workload = workload_of(*pod.shape);
  const std::string budget = budget_of(cluster_, pod);
  const auto is_of_it = [&](const Move& move) {
    if (move.ns == pod.ns() && (move.workload == workload || (!budget.empty() && move.budget == budget))) return true;
    // The room that is kept for a later move has no labels, so the filters would not keep the two apart.
    const Pod* other = find_running(move.pod_uid);
    return other != nullptr && (may_repel(pod, *other) || may_repel(*other, pod));
  };
  return std::ranges::any_of(runs_,
                             [&](const auto& each) { return std::ranges::any_of(each.second.plan.moves, is_of_it); });
}

bool Mover::is_replacement(const std::string& pod_uid) const {
  return std::ranges::any_of(runs_, [&](const auto& each) {
    return std::ranges::count(each.second.steps, pod_uid, &Step::replacement_uid) != 0;
  });
}

bool Mover::is_making_room_for(const std::string& pod_uid) const {
  return std::ranges::any_of(runs_, [&](const auto& each) {
    const Run& run = each.second;
    return !run.has_handed_over && run.result.kind == PlanResult::Kind::kGained &&
           std::ranges::count(run.plan.waiting, pod_uid, &MovePlan::Waiting::pod_uid) != 0;
  });
}

Mover::Run& Mover::add(MovePlan plan) {
  Run& run = runs_[plan.key()];
  run.steps.resize(plan.moves.size());
  run.plan = std::move(plan);
  run.ends = handle_->now() + kLongestMove;
  set_closed(run.plan.closed_node, true);
  return run;
}

void Mover::set_closed(const std::string& node_name, bool is_closed) {
  if (node_name.empty()) return;
  const NodeInfo* node = cluster_.find_node(node_name);
  cluster_.change_nodes(node != nullptr ? std::vector{node->id} : std::vector<NodeId>(),
                        [&] { is_closed ? void(closed_.insert(node_name)) : void(closed_.erase(node_name)); });
}

Status Mover::start(MovePlan plan) {
  if (!may_start() || runs_.contains(plan.key())) return Status::error("no further plan may begin now");
  if (cluster_.index<ReadyPods>().has_surplus(*cluster_.find_placed(plan.moves.front().pod_uid)->pod, *handle_))
    return Status::error("the workload has more pods than it wants");
  const std::string key = plan.key();
  Run& run = add(std::move(plan));
  Proposal proposal = keep_room(run);
  add_eviction(run, 0, proposal);
  proposal.records.emplace_back(key, run.plan.encode());
  Status status = handle_->apply(proposal);
  run.keeps_room = true;
  if (!status.ok()) set_closed(runs_.extract(key).mapped().plan.closed_node, false);
  return status;
}

Proposal Mover::keep_room(Run& run) {
  Proposal proposal;
  const auto keep = [&](const PodPtr& room, const std::string& node) {
    if (cluster_.find_node(node) != nullptr) proposal.nominations.push_back({room, node, true});
    return room;
  };
  for (std::size_t i = 0; i < run.steps.size(); ++i) {
    const Cluster::Placement* placed = cluster_.find_placed(run.plan.moves[i].pod_uid);
    if (placed == nullptr || !run.steps[i].replacement_uid.empty()) continue;
    run.steps[i].room = keep(nameless_replacement_for(*placed->pod, handle_->now()), run.plan.moves[i].to_node);
  }
  run.rooms.clear();
  for (const auto& [uid, node] : run.plan.waiting) {
    if (waits(uid)) run.rooms.push_back(keep(replacement_for(*handle_->find_pending(uid), handle_->now()), node));
  }
  return proposal;
}

void Mover::add_eviction(Run& run, std::size_t index, Proposal& proposal) {
  const Move& move = run.plan.moves[index];
  Step& step = run.steps[index];
  const PodPtr& pod = cluster_.find_placed(move.pod_uid)->pod;
  std::erase_if(proposal.nominations, [&](const Proposal::Nomination& each) { return each.pod == step.room; });
  step.room = replacement_for(*pod, handle_->now());
  step.stage = Step::Stage::kEvicting;
  run.ends = handle_->now() + kLongestMove;
  proposal.nominations.push_back({step.room, move.to_node, true});
  proposal.evictions.push_back({.victim = pod,
                                .preemptor = step.room,
                                .node = move.to_node,
                                .honours_budgets = true,
                                .done = std::bind_front(&Mover::evicted, this, run.plan.key(), index)});
}

void Mover::evicted(const std::string& key, std::size_t index, const absl::Status& outcome) {
  const auto found = runs_.find(key);
  if (found == runs_.end() || index >= found->second.steps.size()) return;
  Run& run = found->second;
  const Move& move = run.plan.moves[index];
  if (outcome.ok() || absl::IsNotFound(outcome)) {
    if (on_evicted) on_evicted(run.plan, move);
    return handle_->record_event({"v1", "Pod", move.ns, move.pod, move.pod_uid, false,
                                  goals_.at(run.plan.goal)->event_reason(), "Evicting",
                                  fmt::format("the pod moves to node {}, so that {}", move.to_node, run.plan.gain)});
  }
  if (find_running(move.pod_uid) == nullptr) return;  // It has landed all the same.
  if (handle_->is_being_evicted(move.pod_uid)) run.may_land_until = handle_->now() + kEvictionMayLandFor;
  run.steps[index].stage = Step::Stage::kWaiting;
  stop(run, {PlanResult::Kind::kFailed,
             fmt::format("the eviction of pod {} failed: {}", move.pod_key(), std::string(outcome.message())),
             move.pod_uid});
}

void Mover::take_over(const std::string& goal, bool has_all_records) {
  std::vector<std::pair<std::string, std::optional<MovePlan>>> records;
  handle_->records().for_each(MovePlan::key_prefix(goal), [&](const std::string& key, const std::string& value) {
    const auto& plan = records.emplace_back(key, MovePlan::decode(value)).second;
    has_all_records &= plan && plan->key() == key;
  });
  // Without all records, a former leader's eviction may be on its way unseen, and a recorded plan may be long over.
  if (!has_all_records) paused_until_ = handle_->now() + kEvictionMayLandFor;
  for (auto& [key, plan] : records) {
    if (!has_all_records) handle_->records().erase(key);
    if (has_all_records) add(std::move(*plan)).may_land_until = handle_->now() + kEvictionMayLandFor;
  }
  // Timers run before the first cycle, which could take the room.
  if (!runs_.empty()) handle_->at(handle_->now(), [this] { handle_->leads() ? reconcile() : void(); });
}

void Mover::resume(Run& run) {
  for (const PodPtr& pod : handle_->pending_pods()) adopt(run, *pod);
  run.keeps_room = handle_->apply(keep_room(run)).ok();
  if (!run.plan.failure.empty()) stop(run, failure(run.plan.failure));
}

void Mover::on_change(const Change& change) {
  const Pod* pod = runs_.empty() || change.deleted ? nullptr : object_as<Pod>(&change.object);
  if (pod == nullptr || !pod->node_name.empty()) return;
  for (auto& [key, run] : runs_) {
    if (adopt(run, *pod)) return;
  }
}

// The latest move of the pod's workload is the one that can still lack a replacement.
bool Mover::adopt(Run& run, const Pod& pod) {
  for (std::size_t i = run.steps.size(); i-- > 0;) {
    const Move& move = run.plan.moves[i];
    Step& step = run.steps[i];
    if (step.stage >= Step::Stage::kBound || !step.replacement_uid.empty() || !move.is_replaced_by(pod) ||
        find_running(move.pod_uid) != nullptr)
      continue;
    if (!waits(pod.uid) || is_replacement(pod.uid) || is_making_room_for(pod.uid)) return false;
    step.replacement_uid = pod.uid;
    if (!step.room) step.room = replacement_for(pod, handle_->now());  // It marks the hand-over as due.
    hand_over(step, move);
    return true;
  }
  return false;
}

void Mover::hand_over(Step& step, const Move& move) {
  if (!waits(step.replacement_uid) || cluster_.find_node(move.to_node) == nullptr) return release(step.room);
  const PodPtr replacement = handle_->find_pending(step.replacement_uid);
  if (!handle_->apply({.nominations = {{step.room, ""}, {replacement, move.to_node, true}}}).ok()) return;
  step.room = nullptr;
  handle_->activate(replacement->uid);
}

void Mover::release(PodPtr& room) {
  if (room) std::ignore = handle_->apply({.nominations = {{std::exchange(room, nullptr), ""}}});
}

void Mover::reconcile() {
  std::vector<std::string> over;
  for (auto& [key, run] : runs_) {
    if (advance(run)) over.push_back(key);
  }
  for (const std::string& key : over) end(key);
}

bool Mover::advance(Run& run) {
  using Stage = Step::Stage;
  if (!run.keeps_room) resume(run);
  const auto goes_on = [&] { return run.result.kind == PlanResult::Kind::kGained; };
  const auto waiting = std::ranges::count_if(run.plan.waiting, [&](const auto& each) { return waits(each.pod_uid); });
  for (std::size_t i = 0; i < run.steps.size(); ++i) follow(run, i);
  const auto next = std::ranges::find_if(run.steps, [](const Step& each) { return each.stage < Stage::kBound; });
  if (!run.has_handed_over && waiting != std::ssize(run.plan.waiting)) {
    const bool has_moved_all =
        std::ranges::none_of(run.steps, [](const Step& each) { return each.stage == Stage::kWaiting; });
    if (!has_moved_all) stop(run, {PlanResult::Kind::kNeedless, "a pod no longer waits for the room"});
    for (PodPtr& room : run.rooms) release(room);
    run.has_handed_over = true;
  }
  if (goes_on() && has_lost_room(run)) stop(run, failure("the room that was kept for it has been lost"));
  if (goes_on() && next != run.steps.end() && next->stage == Stage::kWaiting) evict_next(run, next - run.steps.begin());
  if (goes_on() && !run.has_handed_over) serve_waiting_pods(run);

  const auto done = std::ranges::count(run.steps, Stage::kDone, &Step::stage);
  if (goes_on() && done == std::ssize(run.steps) && waiting == 0) {
    if (std::string objection = goals_.at(run.plan.goal)->objection_to(run.plan); !objection.empty())
      run.result = failure(std::move(objection));
    return true;
  }
  if (handle_->now() >= run.ends) {
    stop(run,
         failure(done == std::ssize(run.steps) ? "the waiting pods were not placed in time"
                                               : "a pod could not leave, or was not replaced by a ready one, in time"));
    return true;
  }
  // A plan that has stopped still counts while one of its pods is missing, or may yet go.
  const auto unbegun = std::ranges::count(run.steps, Stage::kWaiting, &Step::stage);
  return !goes_on() && done + unbegun == std::ssize(run.steps) &&
         (unbegun == 0 || handle_->now() >= run.may_land_until);
}

// A pod of higher priority may take it. That matters only while an eviction is still to come.
bool Mover::has_lost_room(const Run& run) const {
  const auto is_lost = [&](const PodPtr& room) { return room && cluster_.find_nominee(room->uid) == nullptr; };
  bool evicts_more = false;
  for (const Step& step : run.steps) {
    if (step.stage != Step::Stage::kWaiting) continue;
    if (is_lost(step.room)) return true;
    evicts_more = true;
  }
  return evicts_more && std::ranges::any_of(run.rooms, is_lost);
}

// A pod that has gone by itself is followed like one that was evicted.
void Mover::follow(Run& run, std::size_t index) {
  const Move& move = run.plan.moves[index];
  Step& step = run.steps[index];
  if (step.stage == Step::Stage::kDone || find_running(move.pod_uid) != nullptr) return;
  step.stage = std::max(step.stage, Step::Stage::kReplacing);
  if (step.room && !step.replacement_uid.empty()) hand_over(step, move);
  const Pod* replacement = find_running(step.replacement_uid);
  if (replacement != nullptr && !replacement->node_name.empty() && step.stage == Step::Stage::kReplacing) {
    step.stage = Step::Stage::kBound;
    const NodeInfo* node = cluster_.find_node(replacement->node_name);
    if (node != nullptr && node->name() != move.to_node && !goals_.at(run.plan.goal)->accepts(run.plan, *node))
      stop(run, failure(fmt::format("the replacement of pod {} went to node {}", move.pod_key(), node->name())));
  }
  if ((replacement == nullptr || !replacement->ready) && !cluster_.index<ReadyPods>().is_whole(move)) return;
  step.stage = Step::Stage::kDone;
  release(step.room);
}

void Mover::evict_next(Run& run, std::size_t index) {
  const std::span<const Move> moves = run.plan.moves;
  const Move& move = moves[index];
  const Pod& pod = *find_running(move.pod_uid);
  if (std::string objection = goals_.at(run.plan.goal)->objection_to(run.plan); !objection.empty())
    return stop(run, failure(std::move(objection)));
  if (!cluster_.index<ReadyPods>().is_whole(move) || !budget_objection(cluster_, pod).empty()) return;
  const std::uint64_t version = cluster_.change_journal().end() + cluster_.epoch();
  if (run.tried_at == version || cluster_.index<ReadyPods>().has_surplus(pod, *handle_)) return;
  run.tried_at = version;
  const std::int64_t ready = cluster_.index<ReadyPods>().of(move.ns, move.workload);
  if (const std::string reason = reason_to_stay(*handle_, pod); !reason.empty())
    return stop(run, failure("pod " + pod.key() + ' ' + reason));
  if (move.ready_before > 1 && ready <= 1 && !is_marked_safe_to_evict(pod))
    return stop(run, failure("pod " + pod.key() + " has become its workload's only replica"));

  // A pod that an earlier move has evicted may still be ending on the node.
  std::string refusal = Rehearsal(*handle_).play(moves.subspan(index, 1));
  const NodeInfo* target = cluster_.find_node(move.to_node);
  if (!refusal.empty() && target != nullptr &&
      (std::ranges::any_of(target->pods, &Pod::terminating) || cluster_.index<Room>().is_being_freed(*target)))
    return;
  if (refusal.empty() && !run.plan.waiting.empty()) {
    const auto is_being_freed = [&](const Move& each) {
      const NodeInfo* node = cluster_.find_node(each.from_node);
      return node != nullptr && cluster_.index<Room>().is_being_freed(*node);
    };
    if (std::ranges::any_of(moves.first(index), is_being_freed)) return;
    Rehearsal whole(*handle_);
    refusal = whole.play(moves);
    if (refusal.empty()) refusal = whole.play(run.plan.waiting);
  }
  if (!refusal.empty()) return stop(run, failure(std::move(refusal)));
  Proposal proposal;
  add_eviction(run, index, proposal);
  // The plan's record is committed already. Putting it again makes the eviction wait for a commit, which proves that
  // this replica still leads.
  proposal.records.emplace_back(run.plan.key(), run.plan.encode());
  if (const Status status = handle_->apply(proposal); !status.ok()) {
    run.steps[index].stage = Step::Stage::kWaiting;
    stop(run, failure(status.message()));
  }
}

// The pods get their room all at once and only when they fit, since a failed attempt would give it up.
void Mover::serve_waiting_pods(Run& run) {
  if (run.plan.waiting.empty()) return void(run.has_handed_over = true);
  const auto is_there = [&](const Move& move) { return find_running(move.pod_uid) != nullptr; };
  const std::uint64_t version = cluster_.change_journal().end() + cluster_.epoch();
  if (std::ranges::any_of(run.plan.moves, is_there) || std::exchange(run.tried_at, version) == version) return;
  if (std::string refusal = Rehearsal(*handle_).play(run.plan.waiting); !refusal.empty()) {
    const auto is_leaving = [&](const Move& move) {
      const NodeInfo* node = cluster_.find_node(move.from_node);
      return node != nullptr &&
             (cluster_.find_placed(move.pod_uid) != nullptr || cluster_.index<Room>().is_being_freed(*node));
    };
    if (std::ranges::none_of(run.plan.moves, is_leaving)) stop(run, failure(std::move(refusal)));
    return;
  }
  Proposal proposal;
  for (const PodPtr& room : run.rooms) proposal.nominations.push_back({room, ""});
  for (const auto& [uid, node] : run.plan.waiting)
    proposal.nominations.push_back({handle_->find_pending(uid), node, true});
  if (const Status status = handle_->apply(proposal); !status.ok()) return stop(run, failure(status.message()));
  run.rooms.clear();
  run.has_handed_over = true;
  for (const auto& [uid, node] : run.plan.waiting) handle_->activate(uid);
}

void Mover::stop(Run& run, PlanResult result) {
  if (run.result.kind == PlanResult::Kind::kGained) run.result = std::move(result);
  if (run.result.kind == PlanResult::Kind::kFailed && run.plan.failure.empty()) {
    run.plan.failure = run.result.cause;
    std::ignore = handle_->apply({.records = {{run.plan.key(), run.plan.encode()}}});
  }
  for (Step& step : run.steps) {
    if (step.stage == Step::Stage::kWaiting) release(step.room);
  }
  for (PodPtr& room : run.rooms) release(room);
  if (std::exchange(run.has_handed_over, true)) return;
  // They may now preempt.
  for (const auto& [uid, node] : run.plan.waiting) handle_->activate(uid);
}

void Mover::abandon(const std::string& key, const std::string& cause) {
  stop(runs_.at(key), failure(cause));
  end(key);
}

void Mover::end(const std::string& key) {
  Run run = std::move(runs_.extract(key).mapped());
  for (Step& step : run.steps) release(step.room);
  set_closed(run.plan.closed_node, false);
  handle_->records().erase(key);
  if (on_ended) on_ended(run.plan, run.result);
  goals_.at(run.plan.goal)->ended(run.plan, run.result);
}

}  // namespace berth
