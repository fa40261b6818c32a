#include "framework/policy/unit_standing.h"

namespace berth {

UnitStanding::UnitStanding(const Cluster& cluster, const PolicyBook& book, const Pod& pod, Time now)
    : book_(&book), pod_(&pod), now_(now) {
  if (const auto group = book.groups().find(book.group_of(*pod.shape)); group != book.groups().end())
    group_ = &group->second;
  const Cluster::Placement* nomination = cluster.find_nominee(pod.uid);
  if (nomination != nullptr && cluster.node(nomination->node).node) adjust(*nomination->pod, nomination->node, -1);
  find_awaited();
}

void UnitStanding::find_awaited() {
  awaited_ = book_->outside();
  for (UnitId id = 0; id < book_->outside(); ++id) {
    const PolicyUnit& unit = book_->spec().units[id];
    const Time until = unit.fallback_after                             ? pod_->created + *unit.fallback_after
                       : book_->spec().force_max_num && unit.max_count ? kNever
                                                                       : Time::min();
    if (until <= now_ || book_->band_of(id) <= book_->band_of(awaited_) || !has_room(id)) continue;
    awaited_ = id;
    waits_until_ = until;
  }
}

void UnitStanding::adjust(const Pod& other, NodeId node, int sign) {
  if (!book_->selects(*other.shape) || !book_->counts(other) ||
      book_->group_of(*other.shape) != book_->group_of(*pod_->shape))
    return;
  deltas_[book_->unit_of(node)].add(other, sign);
}

UnitUse UnitStanding::use_of(UnitId unit) const {
  UnitUse use = group_ != nullptr ? group_->units[unit] : UnitUse();
  if (const auto delta = deltas_.find(unit); delta != deltas_.end()) {
    use.pods += delta->second.pods;
    use.requests += delta->second.requests;
  }
  return use;
}

bool UnitStanding::has_room(UnitId unit) const {
  if (unit == book_->outside()) return !book_->spec().required;
  UnitUse use = use_of(unit);
  use.add(*pod_, 1);
  return use.is_within(book_->spec().units[unit]);
}

bool UnitStanding::allows(UnitId unit) const {
  return book_->band_of(unit) >= book_->band_of(awaited_) && has_room(unit);
}

std::string UnitStanding::describe_use(UnitId unit) const {
  const UnitUse use = use_of(unit);
  const PolicyUnit& spec = book_->spec().units[unit];
  std::string text =
      std::to_string(use.pods) + (spec.max_count ? " of " + std::to_string(*spec.max_count) + " pods" : " pods");
  for (const auto& [name, cap] : spec.max_resources) {
    text += "; " + name + " " + format_amount(name, use.requests.get(name)) + " of " + format_amount(name, cap);
  }
  return text;
}

std::string UnitStanding::objection_to(UnitId unit) const {
  const std::string policy = "ResourcePolicy " + book_->policy()->name;
  const auto named = [&](UnitId id) { return "unit " + std::string(book_->name_of(id)) + " of " + policy; };
  if (unit == book_->outside() && book_->spec().required) return "are outside every unit of " + policy;
  if (!has_room(unit)) return "are in " + named(unit) + " which is at its cap (" + describe_use(unit) + ")";
  return "come after " + named(awaited_) + " (" + describe_use(awaited_) + ") which the pod waits for" +
         (waits_until_ != kNever ? " until " + format_time(waits_until_) : "");
}

}  // namespace berth
