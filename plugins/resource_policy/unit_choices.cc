#include "plugins/resource_policy/unit_choices.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

namespace berth {

UnitChoices::Counts UnitChoices::counts_for(const PolicyIndex& index, const PolicyUsage& usage, const Pod& pod) {
  const auto copy_of = [&](const PodCount* count) { return count != nullptr ? *count : PodCount(usage.outside() + 1); };
  Counts counts{copy_of(usage.find_group(*pod.shape)), copy_of(usage.find_workload(*pod.shape))};
  if (const Cluster::Placement* nomination = index.cluster().find_nominee(pod.uid)) {
    for (PodCount* count : {&counts.group, &counts.workload}) usage.leave_out_guest(*nomination->pod, *count);
  }
  return counts;
}

UnitChoices::UnitChoices(const PolicyIndex& index, const PolicyUsage& usage, const Pod& pod, Time now, Counts counts)
    : index_(&index),
      usage_(&usage),
      pod_(&pod),
      now_(now),
      wait_start_(index.wait_start(pod, now)),
      desired_replicas_(usage.has_caps() ? desired_replicas(index.cluster(), *pod.shape).value_or(0) : 0),
      taken_(usage.taken_by(pod)),
      counts_(std::move(counts)),
      wait_(find_wait()) {}

Time UnitChoices::end_of_wait_for(UnitId id) const {
  const PolicySpec& spec = usage_->spec();
  const PolicyUnit& unit = spec.units[id];
  const Time until = unit.fallback_after                                          ? pod_->created + *unit.fallback_after
                     : spec.force_max_num && (unit.max_count || unit.max_percent) ? kNever
                                                                                  : Time::min();
  if (until <= now_ && !spec.waits_for_terminating) return until;
  if (has_room(id)) return until;
  return spec.waits_for_terminating && usage_->nodes_in(id) != 0 && fits_under_caps(id, true)
             ? wait_start_ + kLongestWaitForTerminating
             : Time::min();
}

UnitChoices::Goal UnitChoices::find_goal() const {
  Goal goal{desired_replicas_, PodCount(usage_->outside() + 1)};
  const std::optional<Revisions::Rollout> rollout = index_->revisions().rollout_of(*pod_->shape);
  if (!rollout) return goal;
  goal.replicas = std::max(goal.replicas, rollout->replicas);
  for (const Revisions::Set& set : rollout->sets) {
    const bool is_own = set.name == pod_->shape->controller.name;
    const PodCount* older = is_own ? nullptr : usage_->find_sibling(*pod_->shape, set.name);
    if (older == nullptr) continue;
    goal.outgoing.active += older->active;
    for (const UnitId unit : usage_->order()) goal.outgoing.units[unit].add(older->staying_in(unit), 1);
  }
  return goal;
}

// How many pods like this one the unit will take in the places of those that are terminating or outgoing.
std::int64_t UnitChoices::places_being_freed(UnitId id, const Goal& goal) const {
  const PolicyUnit& unit = usage_->spec().units[id];
  const PodCount& rivals = unit.caps_groups() ? counts_.group : counts_.workload;
  const UnitUse outgoing = usage_->hands_over_places(id) ? goal.outgoing.units[id] : UnitUse();
  std::int64_t places = rivals.terminating[id].pods + rivals.vacating[id] + outgoing.pods;
  if (places == 0) return 0;
  UnitUse staying = counts_.group.staying_in(id);
  staying.add(outgoing, -1);
  if (unit.max_count) places = std::min(places, *unit.max_count - staying.pods);
  if (unit.max_percent) places = std::min(places, unit.share_of(goal.replicas) - counts_.workload.staying_in(id).pods);
  for (const auto& [name, cap] : unit.max_resources) {
    if (const std::int64_t each = taken_.get(name); each > 0)
      places = std::min(places, (cap - std::clamp<std::int64_t>(staying.requests.get(name), 0, cap)) / each);
  }
  return std::max<std::int64_t>(places, 0);
}

Time UnitChoices::end_of_wait_for_place(const Goal& goal) const {
  if (counts_.workload.active == 0 && goal.outgoing.active >= goal.replicas)
    return wait_start_ + kLongestWaitForFirstPlace;
  return std::min(std::max(wait_start_, counts_.workload.last_placed) + kLongestWaitForPlace,
                  wait_start_ + kLongestWaitInAll);
}

// A pod waits for places that are being freed once its workload needs no others, since it then has its final share of
// the lower tiers. So all other pods start at once, and a rollout has the new pods that it needs to go on.
UnitChoices::Wait UnitChoices::find_wait() const {
  const std::optional<Goal> goal =
      usage_->has_caps() && usage_->spec().keeps_split ? std::optional(find_goal()) : std::nullopt;
  std::int64_t places = 0;
  for (const UnitId unit : usage_->order()) {
    if (const Time until = end_of_wait_for(unit); until > now_) return {unit, until};
    if (!goal || goal->replicas == 0 || !usage_->splits_at(unit)) continue;
    const std::int64_t in_unit = places_being_freed(unit, *goal);
    places += in_unit;
    if (in_unit == 0 || goal->replicas - counts_.workload.active > places) continue;
    if (const Time until = end_of_wait_for_place(*goal); until > now_) return {unit, until, Wait::Cause::kPlace};
  }
  return {usage_->outside()};
}

std::optional<UnitChoices> UnitChoices::on(const NodeInfo& node) const {
  if (!usage_->caps_claims_of(*pod_)) return std::nullopt;
  Resources taken = usage_->taken_by(*pod_, &node);
  if (taken == taken_) return std::nullopt;
  UnitChoices choices = *this;
  choices.taken_ = std::move(taken);
  if (wait_.cause != Wait::Cause::kPreemption) choices.wait_ = choices.find_wait();
  return choices;
}

void UnitChoices::adjust(const Pod& other, NodeId node, int sign) {
  if (!other.terminating && other.priority() < pod_->priority()) victims_ -= sign;
  if (other.ns() != pod_->ns() || !index_->governs(*usage_, *other.shape)) return;
  const UnitId unit = usage_->unit_of(node);
  const NodeInfo& host = index_->cluster().node(node);
  const Standing standing = usage_->standing_of(other, *host.node);
  const Resources taken = usage_->taken_by(other, &host);
  if (usage_->group_of(*other.shape) == usage_->group_of(*pod_->shape)) counts_.group.add(taken, unit, standing, sign);
  if (workload_of(*other.shape) == workload_of(*pod_->shape)) counts_.workload.add(taken, unit, standing, sign);
  // Victims do not change what the pod waits for.
  if (wait_.cause != Wait::Cause::kPreemption && other.priority() >= pod_->priority()) wait_ = find_wait();
}

// A controller's new pods can arrive before its new size does, and some controllers state no size. The pods that
// there are then stand in for it, which gives the same split once all of them have a node.
std::int64_t UnitChoices::replicas() const { return std::max(desired_replicas_, counts_.workload.active + 1); }

bool UnitChoices::fits_under_caps(UnitId id, bool once_terminating_have_gone) const {
  if (id == usage_->outside()) return !usage_->spec().required;
  const PolicyUnit& unit = usage_->spec().units[id];
  if (!unit.has_caps()) return true;
  const auto use_in = [&](const PodCount& count) {
    return once_terminating_have_gone ? count.staying_in(id) : count.units[id];
  };
  UnitUse use = use_in(counts_.group);
  use.add(taken_, 1);
  return use.is_within(unit) && (!unit.max_percent || use_in(counts_.workload).pods < unit.share_of(replicas()));
}

std::optional<UnitId> UnitChoices::first_refusing() const {
  const auto refuses = [&](UnitId unit) { return usage_->nodes_in(unit) != 0 && !allows(unit); };
  const auto found = std::ranges::find_if(usage_->order(), refuses);
  if (found != usage_->order().end()) return *found;
  return refuses(usage_->outside()) ? std::optional(usage_->outside()) : std::nullopt;
}

Time UnitChoices::overflow_opens(UnitId unit) const {
  if (unit == usage_->outside()) return kNever;
  const std::optional<PolicyUnit::Overflow>& overflow = usage_->spec().units[unit].overflow;
  if (!overflow || (overflow->max_count && use_of(unit).pods >= *overflow->max_count)) return kNever;
  return wait_start_ + overflow->after;
}

Time UnitChoices::opens_at(UnitId unit) const {
  return std::max(is_held_above(unit) ? wait_.until : now_, has_room(unit) ? now_ : overflow_opens(unit));
}

bool UnitChoices::depends_on_time() const {
  if (wait_.until != kNever) return true;
  return usage_->times_waits() && std::ranges::any_of(usage_->order(), [&](UnitId unit) {
           const Time opens = overflow_opens(unit);
           return opens > now_ && opens != kNever && !has_room(unit);
         });
}

std::string UnitChoices::describe_use(UnitId id) const {
  const UnitUse& use = use_of(id);
  const PolicyUnit& unit = usage_->spec().units[id];
  std::string text = unit.max_count ? fmt::format("{} of {} pods", use.pods, *unit.max_count)
                                    : fmt::format("{} pod{}", use.pods, use.pods == 1 ? "" : "s");
  if (unit.max_percent) {
    text += fmt::format("; {} of the {} that are {}% of {} replicas", counts_.workload.units[id].pods,
                        unit.share_of(replicas()), *unit.max_percent, replicas());
  }
  for (const auto& [name, cap] : unit.max_resources)
    text += fmt::format("; {} {} of {}", name, format_amount(name, use.requests.get(name)), format_amount(name, cap));
  if (unit.overflow && unit.overflow->max_count) text += fmt::format("; {} with overflow", *unit.overflow->max_count);
  return text;
}

std::string UnitChoices::objection_to(UnitId unit) const {
  const std::string policy = usage_->policy()->title();
  const auto named = [&](UnitId id) { return fmt::format("unit {} of {}", usage_->name_of(id), policy); };
  const auto until = [](const char* words, Time time) { return time != kNever ? words + format_time(time) : ""; };
  if (unit == usage_->outside() && usage_->spec().required) return "are outside every unit of " + policy;
  if (is_full(unit)) {
    return fmt::format("are in {} which is at its cap ({}){}", named(unit), describe_use(unit),
                       until(" until the pod may overflow at ", overflow_opens(unit)));
  }
  return fmt::format(
      "come after {} ({}) {}{}", named(wait_.unit), describe_use(wait_.unit),
      awaits_a_place() ? "where the pod waits for the place of one that is leaving" : "which the pod waits for",
      until(" until ", wait_.until));
}

}  // namespace berth
