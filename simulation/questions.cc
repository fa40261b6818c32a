#include "simulation/questions.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <span>
#include <tuple>

#include "framework/support/input_error.h"

namespace berth::simulation {
namespace {

std::int64_t removals_since(const World& world, const World::Fork& fork, RemovalCause cause) {
  return std::ranges::count(std::span(world.history().removals).subspan(fork.start().removals), cause,
                            &History::Removal::cause);
}

// How many of the workload's pods have been placed since the fork, up to the first that went to a node that is down.
std::int64_t placed_before_stranding(const World& world, const World::Fork& fork, ObjectId workload) {
  const auto& placements = world.history().placements;
  std::int64_t placed = 0;
  for (std::size_t i = fork.start().placements; i < placements.size(); ++i) {
    const Record& pod = world.store()[placements[i].id];
    if (top_workload(world.store(), pod.owner) != workload) continue;
    if (pod.is_stranded) break;
    ++placed;
  }
  return placed;
}

// The verdicts of PostFilter plugins follow the filters' sentence, separated by commas, and preemption's is the last.
std::string without_post_filters(std::string message) {
  message = message.substr(0, message.find(" preemption: "));
  const std::size_t end = message.rfind(". ");
  return message.ends_with(',') && end != std::string::npos ? message.substr(0, end + 1) : message;
}

}  // namespace

void Questions::keep_remarks(const World::Fork& fork) {
  const History& history = world_.history();
  for (const auto& [object, text] : std::span(history.unmodelled.all()).subspan(fork.start().unmodelled))
    unmodelled.add(object, text);
  for (const auto& [object, text] : std::span(history.notices.all()).subspan(fork.start().notices))
    notices.add(object, text);
}

void Questions::report_progress(std::size_t done) const {
  if (on_progress_) on_progress_(done);
}

PodPtr Questions::first_new_pending(const PendingSet& baseline) const {
  for (const ObjectId id : world_.index().pending_pods()) {
    const PodPtr& pod = std::get<PodPtr>(world_.store()[id].object);
    if (!baseline.contains(pod->uid)) return pod;
  }
  return nullptr;
}

std::vector<Questions::Scenario> Questions::fail_each(const std::string& label) {
  std::map<std::string, std::vector<ObjectId>> groups;
  for (const ObjectId node : world_.index().nodes()) {
    if (const std::string* value = world_.store()[node].node()->labels.find(label)) groups[*value].push_back(node);
  }
  if (groups.empty()) throw InputError("--fail-each " + label + ": no node has this label");
  const PendingSet baseline = pending_now(world_);
  std::vector<Scenario> scenarios;
  for (const auto& [value, nodes] : groups) {
    scenarios.push_back(try_failure(value, nodes, baseline));
    report_progress(scenarios.size());
  }
  std::ranges::stable_sort(scenarios, std::greater(), [](const Scenario& each) {
    return std::tuple(each.lasting_outages, each.pending + each.not_created + each.lost, each.outages, each.preempted,
                      each.displaced);
  });
  return scenarios;
}

Questions::Scenario Questions::try_failure(const std::string& name, const std::vector<ObjectId>& nodes,
                                           const PendingSet& baseline) {
  world_.settle();  // Pods that the last scenario woke go back to sleep, and this one need not wake them.
  const World::Fork fork(world_);
  for (const ObjectId node : nodes) world_.fail_node(node);
  world_.settle();
  keep_remarks(fork);
  const ObjectIds& pending = world_.index().pending_pods();
  const auto is_new = [&](ObjectId pod) { return !baseline.contains(world_.store()[pod].pod()->uid); };
  const Troubles troubles = troubles_in(world_, fork.start());
  std::vector<Harm> harmed = harms_since(fork, troubles, baseline);
  const auto explained = std::ranges::find_if(harmed, [](const Harm& each) { return !each.cause.empty(); });
  std::string cause = explained != harmed.end() ? explained->cause : "";
  return {.name = name,
          .nodes = std::ssize(nodes),
          .displaced = removals_since(world_, fork, RemovalCause::kNodeFailure),
          .pending = std::ssize(pending),
          .new_pending = std::ranges::count_if(pending, is_new),
          .not_created = troubles.pods_not_created(),
          .new_not_created = newly_refused(fork.start().refusals, world_.history().refusals),
          .lost = std::ssize(troubles.lost),
          .preempted = std::ssize(troubles.preempted),
          .outages = std::ssize(troubles.outages),
          .lasting_outages = std::ranges::count(troubles.outages, false, &Outage::recovers),
          .harmed = std::move(harmed),
          .cause = std::move(cause)};
}

std::vector<Questions::Harm> Questions::harms_since(const World::Fork& fork, const Troubles& troubles,
                                                    const PendingSet& baseline) {
  const Store& store = world_.store();
  std::map<std::string, Harm> harms;
  for (const Outage& each : troubles.outages)
    harms[each.workload].outage = each.recovers ? Harm::Downtime::kBrief : Harm::Downtime::kLasting;
  for (const ObjectId id : world_.index().pending_pods()) {
    const PodPtr& pod = std::get<PodPtr>(store[id].object);
    if (baseline.contains(pod->uid)) continue;
    Harm& harm = harms[workload_title(store, *pod)];
    if (harm.pending++ == 0 && !store[id].is_stranded)
      harm.cause = reasons_in(world_.driver().message_for(pod)).front().first;
  }
  for (const auto& [id, refusal] : world_.history().refusals) {
    const auto before = fork.start().refusals.find(id);
    const std::int64_t more = refusal.pods - (before != fork.start().refusals.end() ? before->second.pods : 0);
    if (more <= 0) continue;
    harms[refusal.workload].pending += more;
    harms[refusal.workload].cause = refusal.reason;
  }
  for (const History::Loss& each : troubles.lost) {
    Harm& harm = harms[workload_title(store, *each.pod)];
    ++harm.lost;
    if (harm.cause.empty()) harm.cause = fmt::format("pod {} {}", each.pod->name, each.reason);
  }
  if (harms.empty()) return {};
  for (const History::Removal& each : std::span(world_.history().removals).subspan(fork.start().removals)) {
    const auto harm = harms.find(workload_title(store, *each.pod));
    if (harm != harms.end() && each.cause != RemovalCause::kController) ++harm->second.displaced;
  }
  std::vector<Harm> list;
  list.reserve(harms.size());
  for (auto& [workload, harm] : harms) list.emplace_back(std::move(harm)).workload = workload;
  std::ranges::stable_sort(list, std::greater(), [](const Harm& each) {
    return std::tuple(each.outage == Harm::Downtime::kLasting, std::max(each.pending, each.lost), each.displaced);
  });
  return list;
}

Questions::Fit Questions::fit(ObjectId workload, bool may_evict) {
  if (world_.store()[workload].pod() != nullptr) {
    const World::Fork fork(world_);
    const ObjectId copies = world_.add_workload_like(workload);
    world_.settle();
    return fit(copies, may_evict);
  }
  const Workload start = *world_.store()[workload].as<Workload>();
  if (const ObjectId top = top_workload(world_.store(), workload); top != workload)
    throw InputError(fmt::format("--fit: {} is scaled by {}", start.title(), world_.store()[top].details->title()));
  if (!start.pod_template->pod.node_name.empty())
    throw InputError(fmt::format("--fit: the pods of {} name their node, so no scheduler limits them", start.title()));
  // Scaling would add pods of the old template, which is not the one that is asked about.
  if (const auto stuck = world_.history().rollouts.find(workload); stuck != world_.history().rollouts.end()) {
    return {start.title(), 0,
            fmt::format("its rollout is stuck at {} of {}: {}", stuck->second.updated, stuck->second.wanted,
                        limit_of(workload))};
  }
  const World::Fork fork(world_);
  world_.allow_preemption(may_evict);
  const std::int64_t ready_before = world_.index().ready_pods_of(workload);
  Fit fit{start.title()};
  // The steps grow with the count, so that there are few of them and few pods fail in the last.
  for (std::int64_t added = 0; fit.fits == added && added < kMaxExpandedPods; report_progress(fit.fits)) {
    added += 16 + added / 16;
    world_.scale(workload, start.replicas + added);
    world_.settle();
    fit.fits = std::clamp<std::int64_t>(world_.index().ready_pods_of(workload) - ready_before, 0, added);
  }
  fit.fits = std::min(fit.fits, placed_before_stranding(world_, fork, workload));
  fit.limit = limit_of(workload);
  world_.allow_preemption(true);
  keep_remarks(fork);
  return fit;
}

std::string Questions::limit_of(ObjectId workload) {
  const Store& store = world_.store();
  const ObjectIds& pending = world_.index().pending_pods();
  const auto stranded = std::ranges::find_if(pending, [&](ObjectId pod) {
    return store[pod].is_stranded && top_workload(store, store[pod].owner) == workload;
  });
  if (stranded != pending.end()) return world_.driver().message_for(std::get<PodPtr>(store[*stranded].object));
  // A quota also refuses pods that are only behind those that found no node.
  for (auto pod = pending.rbegin(); pod != pending.rend(); ++pod) {
    if (top_workload(store, store[*pod].owner) != workload) continue;
    return without_post_filters(world_.driver().message_for(std::get<PodPtr>(store[*pod].object)));
  }
  for (const auto& [id, refusal] : world_.history().refusals) {
    if (top_workload(store, id) == workload) return refusal.reason;
  }
  return store[workload].as<Workload>()->replicas >= kMaxExpandedPods
             ? fmt::format("a simulation creates at most {} pods", kMaxExpandedPods)
             : "its controller creates no more pods";
}

// The nodes take other pods only once their DaemonSets' pods are on them.
void Questions::add_nodes(ObjectId model, std::int64_t count) {
  const std::string prefix = world_.store()[model].node()->name + "-new-";
  std::vector<ObjectId> nodes;
  for (std::int64_t number = 1; std::ssize(nodes) < count; ++number) {
    const std::string name = prefix + std::to_string(number);
    if (world_.store().find("Node", "", name) == kNoObject) nodes.push_back(world_.add_node_like(model, name));
  }
  world_.settle();
  for (const ObjectId node : nodes) world_.set_unschedulable(node, false);
  world_.settle();
}

std::int64_t Questions::pods_awaiting_nodes() const {
  std::int64_t pods = std::ranges::count_if(
      world_.index().pending_pods(), [&](ObjectId pod) { return !belongs_to_its_node(*world_.store()[pod].pod()); });
  // A stuck rollout has created only some of the pods that it needs room for.
  for (const auto& [id, rollout] : world_.history().rollouts) {
    if (world_.store()[id].as<Workload>()->type != Workload::Type::kDaemonSet) pods += rollout.wanted - rollout.updated;
  }
  return pods;
}

Questions::Growth Questions::add_like(ObjectId model) {
  std::size_t trials = 0;
  const auto left_with = [&](std::int64_t nodes) {
    const World::Fork fork(world_);
    add_nodes(model, nodes);
    report_progress(++trials);
    return pods_awaiting_nodes();
  };
  // A node for each pod is as many as can help. Most often far fewer leave nothing pending, so those are tried first.
  const std::int64_t most = pods_awaiting_nodes();
  std::int64_t too_few = -1;
  std::int64_t enough = 0;
  std::int64_t least_left = most;
  for (std::int64_t nodes = 0; least_left != 0 && nodes < most;) {
    const std::int64_t before = std::exchange(nodes, std::min(std::max<std::int64_t>(2 * nodes, 1), most));
    if (const std::int64_t left = left_with(nodes); left < least_left)
      std::tie(too_few, enough, least_left) = std::tuple(before, nodes, left);
  }
  while (enough - too_few > 1) {
    const std::int64_t middle = too_few + (enough - too_few) / 2;
    (left_with(middle) <= least_left ? enough : too_few) = middle;
  }
  const PendingSet baseline = pending_now(world_);
  const World::Fork fork(world_);
  add_nodes(model, enough);
  keep_remarks(fork);
  return {world_.store()[model].node()->name, enough, pending_pods_of(world_, baseline),
          troubles_in(world_, fork.start())};
}

RemovalPlanner& Questions::removal_planner() {
  for (const auto& stand_in : world_.driver().stand_ins()) {
    if (RemovalPlanner* planner = stand_in->removal_planner()) return *planner;
  }
  throw InputError("--removable: this program has no plugin that plans the removal of nodes");
}

Questions::Shrinkage Questions::removable() {
  RemovalPlanner& planner = removal_planner();
  const PendingSet baseline = pending_now(world_);
  const World::Fork all(world_);
  Shrinkage shrinkage;
  for (const auto& [name, price] : planner.candidates()) {
    const ObjectId node = world_.store().find("Node", "", name);
    std::string obstacle = planner.plan_removal(name);
    if (obstacle.empty()) obstacle = try_removal(node, baseline);
    if (price) shrinkage.saved = shrinkage.saved.value_or(0) + (obstacle.empty() ? *price : 0);
    obstacle.empty() ? shrinkage.removable.push_back(name) : shrinkage.kept.push_back({name, std::move(obstacle)});
    report_progress(shrinkage.removable.size() + shrinkage.kept.size());
  }
  planner.plan_removal("");
  keep_remarks(all);
  return shrinkage;
}

// The pod's workload, and the unit of a policy that it is in or nothing.
History::Remark Questions::unit_of(const Pod& pod) {
  Labels members;
  for (const auto& stand_in : world_.driver().stand_ins()) stand_in->describe_placement(pod, members);
  const std::string* unit = members.find("unit");
  return unit != nullptr ? History::Remark(workload_title(world_.store(), pod), *unit) : History::Remark();
}

// `units` counts the pods that were evicted. Says which unit did not get their replacements, or nothing.
std::string Questions::unit_left_since(const World::Fork& fork, std::map<History::Remark, std::int64_t> units) {
  const auto& placements = world_.history().placements;
  for (std::size_t i = fork.start().placements; i < placements.size(); ++i) --units[unit_of(*placements[i].pod)];
  for (const auto& [unit, pods] : units) {
    if (pods > 0 && !unit.second.empty())
      return fmt::format("a pod of {} would leave unit {}", unit.first, unit.second);
  }
  return "";
}

// Returns what keeps the node. If nothing does, the world stays without it.
std::string Questions::try_removal(ObjectId node, const PendingSet& baseline) {
  std::map<History::Remark, std::int64_t> units;
  for (const ObjectId id : world_.pods_on(world_.store()[node].node()->name)) {
    if (const Pod* pod = world_.store()[id].pod(); is_active(pod) && !belongs_to_its_node(*pod)) ++units[unit_of(*pod)];
  }
  const History& history = world_.history();
  world_.settle();
  World::Fork fork(world_);
  world_.drain({node});
  if (history.blocked.size() == fork.start().blocked) {
    world_.delete_node(node);
    world_.settle();
  }
  if (const PodPtr pod = first_new_pending(baseline)) {
    return fmt::format("a pod of {} would be pending: {}", workload_title(world_.store(), *pod),
                       reasons_in(world_.driver().message_for(pod)).front().first);
  }
  if (history.blocked.size() != fork.start().blocked)
    return fmt::format("budget {} keeps pod {}", history.blocked.back().budget, history.blocked.back().pod->key());
  if (history.losses.size() != fork.start().losses) {
    const auto& [pod, reason] = history.losses.back();
    return fmt::format("pod {} {}", pod->key(), pod->shape->controller.kind.empty() ? "has no controller" : reason);
  }
  if (removals_since(world_, fork, RemovalCause::kPreemption) != 0) return "its pods would preempt others";
  if (newly_refused(fork.start().refusals, history.refusals) != 0) return "admission would refuse to replace its pods";
  if (std::string left = unit_left_since(fork, std::move(units)); !left.empty()) return left;
  fork.keep();
  return "";
}

}  // namespace berth::simulation
