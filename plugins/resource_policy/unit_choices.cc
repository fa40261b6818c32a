#include "plugins/resource_policy/unit_choices.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

namespace berth {

void UnitChoices::Supposed::add(const Pod& pod, UnitId unit, int sign) {
  units[unit].add(pod, sign);
  if (!pod.terminating) active += sign;
}

UnitChoices::UnitChoices(const PolicyIndex& index, const PolicyUsage& usage, const Pod& pod, Time now)
    : usage_(&usage),
      pod_(&pod),
      now_(now),
      wait_start_(usage.times_waits() ? index.wait_start(pod, now) : now),
      group_(usage.find_group(*pod.shape)),
      workload_(usage.find_workload(*pod.shape)) {
  const Cluster& cluster = index.cluster();
  if (usage.has_percentages()) desired_replicas_ = desired_replicas(cluster, *pod.shape).value_or(0);
  const Cluster::Placement* nomination = cluster.find_nominee(pod.uid);
  if (nomination != nullptr && cluster.node(nomination->node).node && usage.selects(*nomination->pod->shape)) {
    in_group_.units[usage.unit_of(nomination->node)].add(*nomination->pod, -1);
    in_workload_.units = in_group_.units;
  }
  find_awaited();
}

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

void UnitChoices::find_awaited() {
  awaited_ = usage_->outside();
  waits_until_ = kNever;
  for (const UnitId unit : usage_->order()) {
    const Time until = end_of_wait_for(unit);
    if (until <= now_) continue;
    awaited_ = unit;
    waits_until_ = until;
    return;
  }
}

void UnitChoices::await_preemption_in(UnitId unit) {
  awaited_ = unit;
  waits_until_ = kNever;
}

void UnitChoices::adjust(const Pod& other, NodeId node, int sign) {
  if (!usage_->selects(*other.shape) || !usage_->counts(other)) return;
  const UnitId unit = usage_->unit_of(node);
  if (usage_->group_of(*other.shape) == usage_->group_of(*pod_->shape)) in_group_.add(other, unit, sign);
  if (usage_->has_percentages() && workload_of(*other.shape) == workload_of(*pod_->shape))
    in_workload_.add(other, unit, sign);
  if (other.uid == pod_->uid) find_awaited();
}

void UnitChoices::suppose(Supposed group, Supposed workload) {
  in_group_ = std::move(group);
  in_workload_ = std::move(workload);
  find_awaited();
}

UnitUse UnitChoices::use_of(UnitId unit) const {
  UnitUse use = group_ != nullptr ? group_->units[unit] : UnitUse();
  if (const auto supposed = in_group_.units.find(unit); supposed != in_group_.units.end()) use.add(supposed->second, 1);
  return use;
}

std::int64_t UnitChoices::workload_pods_in(UnitId unit) const {
  const auto supposed = in_workload_.units.find(unit);
  return (workload_ != nullptr ? workload_->units[unit].pods : 0) +
         (supposed != in_workload_.units.end() ? supposed->second.pods : 0);
}

// A controller's new pods can arrive before its new size does, and some controllers state no size. The pods that
// there are then stand in for it, which gives the same split once all of them have a node.
std::int64_t UnitChoices::replicas() const {
  return std::max(desired_replicas_, (workload_ != nullptr ? workload_->active : 0) + in_workload_.active + 1);
}

bool UnitChoices::fits_under_caps(UnitId id, bool once_terminating_have_gone) const {
  if (id == usage_->outside()) return !usage_->spec().required;
  const PolicyUnit& unit = usage_->spec().units[id];
  UnitUse use = use_of(id);
  if (once_terminating_have_gone && group_ != nullptr) use.add(group_->terminating[id], -1);
  use.add(*pod_, 1);
  if (!use.is_within(unit)) return false;
  const std::int64_t leaving = once_terminating_have_gone && workload_ != nullptr ? workload_->terminating[id].pods : 0;
  return !unit.max_percent || workload_pods_in(id) - leaving < unit.share_of(replicas());
}

Time UnitChoices::overflow_opens(UnitId unit) const {
  if (unit == usage_->outside()) return kNever;
  const std::optional<PolicyUnit::Overflow>& overflow = usage_->spec().units[unit].overflow;
  if (!overflow || (overflow->max_count && use_of(unit).pods >= *overflow->max_count)) return kNever;
  return wait_start_ + overflow->after;
}

Time UnitChoices::opens_at(UnitId unit) const {
  return std::max(is_held_above(unit) ? waits_until_ : now_, has_room(unit) ? now_ : overflow_opens(unit));
}

bool UnitChoices::depends_on_time() const {
  if (waits_until_ != kNever) return true;
  return usage_->times_waits() && std::ranges::any_of(usage_->order(), [&](UnitId unit) {
           const Time opens = overflow_opens(unit);
           return opens > now_ && opens != kNever && !has_room(unit);
         });
}

std::string UnitChoices::describe_use(UnitId id) const {
  const UnitUse use = use_of(id);
  const PolicyUnit& unit = usage_->spec().units[id];
  std::string text =
      unit.max_count ? fmt::format("{} of {} pods", use.pods, *unit.max_count) : fmt::format("{} pods", use.pods);
  if (unit.max_percent) {
    text += fmt::format("; {} of the {} that are {}% of {} replicas", workload_pods_in(id), unit.share_of(replicas()),
                        *unit.max_percent, replicas());
  }
  for (const auto& [name, cap] : unit.max_resources)
    text += fmt::format("; {} {} of {}", name, format_amount(name, use.requests.get(name)), format_amount(name, cap));
  if (unit.overflow && unit.overflow->max_count) text += fmt::format("; {} with overflow", *unit.overflow->max_count);
  return text;
}

std::string UnitChoices::objection_to(UnitId unit) const {
  const std::string policy = "ResourcePolicy " + usage_->policy()->name;
  const auto named = [&](UnitId id) { return fmt::format("unit {} of {}", usage_->name_of(id), policy); };
  const auto until = [](const char* words, Time time) { return time != kNever ? words + format_time(time) : ""; };
  if (unit == usage_->outside() && usage_->spec().required) return "are outside every unit of " + policy;
  if (!has_room(unit) && !overflows(unit)) {
    return fmt::format("are in {} which is at its cap ({}){}", named(unit), describe_use(unit),
                       until(" until the pod may overflow at ", overflow_opens(unit)));
  }
  return fmt::format("come after {} ({}) which the pod waits for{}", named(awaited_), describe_use(awaited_),
                     until(" until ", waits_until_));
}

UnitChoices::RefusalKey UnitChoices::refusal_key(UnitId unit) const {
  const auto serial = static_cast<std::int64_t>(usage_->serial());
  if (unit == usage_->outside() && usage_->spec().required) return {{serial, unit}, {}};
  const bool waits = has_room(unit) || overflows(unit);
  const UnitId cited = waits ? awaited_ : unit;
  const UnitUse use = use_of(cited);
  const bool has_share = usage_->has_percentages();
  return {{serial, unit, waits ? cited : -1, use.pods, use.requests.cpu_millis, use.requests.memory_bytes,
           use.requests.storage_bytes, use.requests.pods, has_share ? workload_pods_in(cited) : 0,
           has_share ? replicas() : 0, waits_until_.time_since_epoch().count(),
           overflow_opens(unit).time_since_epoch().count()},
          use.requests.scalars};
}

}  // namespace berth
