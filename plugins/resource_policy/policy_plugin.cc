#include "plugins/resource_policy/policy_plugin.h"

#include <absl/strings/str_join.h>

#include <algorithm>
#include <set>
#include <string_view>
#include <utility>
#include <vector>

#include "framework/model/cache_key.h"
#include "framework/plugin/group.h"
#include "framework/plugin/planner.h"
#include "framework/profile/trial.h"
#include "plugins/moves/replacement.h"
#include "plugins/normalize.h"
#include "plugins/resource_policy/deletion_cost.h"
#include "plugins/resource_policy/placeholder.h"
#include "plugins/resource_policy/policy_remarks.h"

namespace berth {
namespace {

constexpr std::string_view kUnitKernel = "PolicyUnit";
constexpr std::int64_t kScorePerPriority = 20;
// Puts every overflow below every unit's own room, and below the nodes outside the units.
constexpr std::int64_t kOverflowTiers = -1000;

// Whether one more pod of the policy can help a waiting one: by filling a unit that it waits for, or raising a share.
bool gains_from_more_pods(const PolicyUsage& usage) {
  return usage.spec().force_max_num || usage.has_percentages() || usage.spec().preempts_before_next_unit ||
         std::ranges::any_of(usage.spec().units,
                             [](const PolicyUnit& unit) { return unit.fallback_after.has_value(); });
}

template <class Workload>
bool has_grown(const Pod& pod, const Workload* before, const Workload* after) {
  return after != nullptr && after->ns == pod.ns() && after->name == pod.shape->controller.name &&
         (before == nullptr || after->replicas > before->replicas || after->annotations != before->annotations);
}

bool changes_the_rules(const Pod& pod, const ResourcePolicy* before, const ResourcePolicy* after) {
  const ResourcePolicy& either = before != nullptr ? *before : *after;
  return (either.is_cluster_wide() || either.ns == pod.ns()) &&
         (before == nullptr || after == nullptr || before->spec != after->spec ||
          before->unreadable != after->unreadable);
}

Column capacity_column(const Cluster& cluster, const Room& room, const std::string& resource) {
  return {[&room, resource](const NodeInfo& node) {
            return static_cast<std::int32_t>(room.stock(node, resource).capacity);
          },
          &cluster.change_journal(), [&room, resource] { return room.stock_revision(resource); }};
}

// Follows the objection to a unit, which an autoscaler takes to have room for the pod.
const char* advice_on(Unrequested why) {
  switch (why) {
    case Unrequested::kNoNamespace:
      return "; autoscalers cannot see this and add no node unless Berth runs with --capacity-namespace";
    case Unrequested::kRefused:
      return "; autoscalers cannot see this and add no node until --capacity-namespace admits Berth's placeholders";
    case Unrequested::kNoLikeness:
      return "; autoscalers cannot see this and no placeholder can stand in for the pod";
    case Unrequested::kNo:
      break;
  }
  return "";
}

Status judge_unit(const UnitChoices& choices, Unrequested unrequested, UnitId unit) {
  if (choices.allows(unit)) return Status::success();
  // The advice is given once, and only if some unit could take the pod on a new node.
  const auto may_grow = [&](UnitId other) {
    return choices.usage().spec().units[other].requests_capacity && choices.allows(other);
  };
  const bool advises = unrequested != Unrequested::kNo && choices.first_refusing() == unit &&
                       std::ranges::any_of(choices.usage().order(), may_grow);
  const Unrequested advice = advises ? unrequested : Unrequested::kNo;
  // Evicting pods of the same group can bring a unit under its cap.
  const bool is_capped = unit != choices.usage().outside() && choices.is_full(unit);
  return Status(is_capped ? Status::Code::kUnschedulable : Status::Code::kUnresolvable,
                {"node(s) " + choices.objection_to(unit) + advice_on(advice)}, choices.opens_at(unit));
}

}  // namespace

ResourcePolicyPlugin::ResourcePolicyPlugin(const PluginContext& context)
    : cluster_(context.handle.cluster()),
      profile_(context.profile),
      room_(context.handle.cluster().index<Room>()),
      index_(context.handle.cluster().index<PolicyIndex>()),
      strict_(context.args["order"].choice({"Strict", "Weighted"}, 0) == 0),
      has_placeholders_(!context.handle.flag(kCapacityNamespaceFlag).empty()) {
  context.args.allow_only({"order"});
  wake_on<ResourcePolicy>(changes_the_rules);
  wake_on<ClusterResourcePolicy>(changes_the_rules);
  wake_on<Namespace>([](const Pod& pod, const Namespace* /*before*/, const Namespace* after) {
    return after != nullptr && after->name == pod.ns();
  });
  wake_on<ReplicaSet>(has_grown<ReplicaSet>);
  wake_on<StatefulSet>(has_grown<StatefulSet>);
  wake_on<ReplicationController>(has_grown<ReplicationController>);
}

EventMask ResourcePolicyPlugin::wake_events(const Pod& pod) const {
  const PolicyUsage* usage = index_.sole_policy(pod);
  const EventMask needless = usage != nullptr && gains_from_more_pods(*usage) ? 0 : EventMask{kPodPlaced};
  return (kAnyPodEvent & ~needless) | kNodeAdded | kNodeRemoved | kNodeLabelsChanged | kNodeTaintsChanged;
}

AwaitedPods ResourcePolicyPlugin::awaited_pods(const Pod& pod) const {
  AwaitedPods awaited{kAnyPodEvent};
  for (const PolicyUsage* usage : index_.governing(pod))
    awaited.selectors.push_back({{pod.ns()}, usage->spec().pod_selector});
  return awaited;
}

bool ResourcePolicyPlugin::may_help(const Pod& pod, const ClusterEvent& event) const {
  if (event.is(kNodeAdded | kNodeLabelsChanged)) return true;
  // A node that fails or goes can only end a wait for the place of a terminating pod.
  if (event.is(kNodeTaintsChanged))
    return event.node != nullptr && std::ranges::any_of(event.node->pods, &Pod::terminating);
  if (event.is(kNodeRemoved)) {
    return std::ranges::any_of(index_.governing(pod),
                               [](const PolicyUsage* usage) { return usage->spec().waits_for_terminating; });
  }
  return std::ranges::any_of(index_.governing(pod), [&](const PolicyUsage* usage) {
    const auto shares_caps = [&](const Pod* other) {
      return other != nullptr && other->ns() == pod.ns() && index_.governs(*usage, *other->shape) &&
             (other->shape->controller == pod.shape->controller ||
              usage->group_of(*other->shape) == usage->group_of(*pod.shape));
    };
    return shares_caps(event.old_value<Pod>()) || (gains_from_more_pods(*usage) && shares_caps(event.new_value<Pod>()));
  });
}

Status ResourcePolicyPlugin::check_policies(const PolicyIndex::Usages& usages) const {
  for (const PolicyUsage* usage : usages) {
    const ResourcePolicy& policy = *usage->policy();
    if (!policy.unreadable.empty())
      return Status::unresolvable(policy.title() + " cannot be read: " + policy.unreadable);
  }
  if (usages.size() == 1) return Status::success();
  return Status::unresolvable("the pod is selected by more than one " + usages.front()->policy()->kind() + ": " +
                              absl::StrJoin(usages, ", ", [](std::string* out, const PolicyUsage* usage) {
                                out->append(usage->policy()->name);
                              }));
}

PreFilterResult ResourcePolicyPlugin::pre_filter(CycleState& state, const Pod& pod) {
  const PolicyIndex::Usages usages = index_.governing(pod);
  if (usages.empty()) return Status::skip();
  if (Status status = check_policies(usages); !status.ok()) return status;
  const PolicyUsage& usage = *usages.front();
  Attempt& attempt = state.put(Attempt{{index_, usage, pod, state.now}});
  UnitChoices& choices = attempt.choices;
  if ((usage.times_waits() || choices.awaits_a_place()) && cluster_.find_placed(pod.uid) == nullptr &&
      replaced_uid(pod).empty())
    index_.begin_wait(pod, state.now);
  const char* const reason = state.pending_reason;
  attempt.unrequested = choose_pending_reason(state, pod, choices);
  // A placeholder stands for one pod, so autoscalers go on seeing a gang itself.
  if (std::ranges::any_of(profile_.points().group, [&](const auto& each) { return each->takes(pod); }))
    state.pending_reason = reason;
  // The outcome then depends on the pod's age or its placeholder, so it must not be kept for the others of its shape.
  state.is_pod_specific |= choices.depends_on_time() || index_.unrequested(pod) != Unrequested::kNo;
  // Like pods may have unlike claims.
  state.is_pod_specific |= usage.caps_claims_of(pod);
  if (usage.spec().preempts_before_next_unit && !is_in_own_trial_) {
    state.is_pod_specific = true;
    if (const auto unit = unit_to_preempt_in(choices, pod, state.now)) choices.await_preemption_in(*unit);
  }
  return Status::success();
}

Unrequested ResourcePolicyPlugin::choose_pending_reason(CycleState& state, const Pod& pod,
                                                        const UnitChoices& choices) const {
  if (choices.awaits_a_place()) {
    state.pending_reason = kWaitingForCapacity;
    return Unrequested::kNo;
  }
  const PolicySpec& spec = choices.usage().spec();
  if (index_.is_simulated || is_expendable(pod) || std::ranges::none_of(spec.units, &PolicyUnit::requests_capacity))
    return Unrequested::kNo;
  if (!has_placeholders_) return Unrequested::kNoNamespace;
  // An autoscaler knows which nodes have a pod's devices, and a placeholder cannot tell it.
  if (pod.shape->has_resource_claims && !choices.first_refusing()) return Unrequested::kNo;
  const Unrequested why = index_.unrequested(pod);
  if (why == Unrequested::kNo) state.pending_reason = kWaitingForCapacity;
  return why;
}

const UnitChoices* ResourcePolicyPlugin::choices_in(const CycleState& state) {
  const auto* attempt = state.find<Attempt>();
  return attempt != nullptr ? &attempt->choices : nullptr;
}

std::optional<UnitId> ResourcePolicyPlugin::unit_to_preempt_in(const UnitChoices& choices, const Pod& pod, Time now) {
  const auto preempts = [&](const auto& plugin) { return profile_.name_of(plugin.bit) == "DefaultPreemption"; };
  if (pod.shape->never_preempts || std::ranges::none_of(profile_.points().post_filter, preempts)) return std::nullopt;
  const PolicyUsage& usage = choices.usage();
  const std::int32_t lowest = usage.tier_of(usage.spec().required ? usage.order().back() : usage.outside());
  const auto is_victim = [&](const Pod* other) { return other->uid != pod.uid && profile_.outranks(pod, *other); };
  std::optional<Trial> untouched;
  for (const UnitId unit : usage.order()) {
    if (usage.tier_of(unit) <= std::max(lowest, usage.tier_of(choices.awaited()))) break;
    for (const NodeInfo& node : cluster_.slots()) {
      if (!node.node || usage.unit_of(node.id) != unit || std::ranges::none_of(node.pods, is_victim)) continue;
      if (!untouched) {
        is_in_own_trial_ = true;
        untouched.emplace(cluster_).ask_about(profile_, pod, now);
        is_in_own_trial_ = false;
      }
      Trial trial = *untouched;
      for (const Pod* other : node.pods) {
        if (is_victim(other)) trial.remove(*other, node.id);
      }
      if (trial.fits(node.id).status.ok() && !trial.state().get<Attempt>().choices.overflows(unit)) return unit;
    }
  }
  return std::nullopt;
}

void ResourcePolicyPlugin::Attempt::adjust(const Pod& other, NodeId node, int sign) {
  choices.adjust(other, node, sign);
  status_by_unit.clear();
}

// Nominees are counted already, wherever they are.
void ResourcePolicyPlugin::add_pod(CycleState& state, const Pod& /*pod*/, const Pod& other, const NodeInfo& node) {
  if (cluster_.find_nominee(other.uid) == nullptr) state.get<Attempt>().adjust(other, node.id, 1);
}

void ResourcePolicyPlugin::remove_pod(CycleState& state, const Pod& /*pod*/, const Pod& other, const NodeInfo& node) {
  state.get<Attempt>().adjust(other, node.id, -1);
}

Status ResourcePolicyPlugin::filter(const CycleState& state, const Pod& /*pod*/, const NodeInfo& node) {
  const Attempt& attempt = state.get<Attempt>();
  const PolicyUsage& usage = attempt.choices.usage();
  const UnitId unit = usage.unit_of(node.id);
  if (const auto here = attempt.choices.on(node)) return judge_unit(*here, attempt.unrequested, unit);
  attempt.status_by_unit.resize(usage.outside() + 1);
  std::optional<Status>& status = attempt.status_by_unit[unit];
  if (!status) status = judge_unit(attempt.choices, attempt.unrequested, unit);
  return *status;
}

void ResourcePolicyPlugin::plan_filter(const Pod& pod, Planner& planner) {
  planner.depends_on({&index_.revision(), &room_.revision()});
  const PolicyUsage* usage = index_.sole_policy(pod);
  if (usage == nullptr) return;
  const std::vector<LabelSelector> selectors = PolicyUsage::selectors_in_order(usage->spec());
  // Policies whose units select alike share the column.
  planner.group_in_shards(CacheKey::of(selectors), kUnitKernel,
                          [&] { return NodeRules{.selector_lists = {selectors}}; });
  if (!usage->caps_claims_of(pod)) return;
  // A claim may be for all of a node's devices.
  std::set<std::string> capped;
  for (const PolicyUnit& unit : usage->spec().units) {
    for (const auto& [name, cap] : unit.max_resources) {
      if (room_.counts(name) && capped.insert(name).second)
        planner.group_by("capacity of " + name,
                         [&, &resource = name] { return capacity_column(cluster_, room_, resource); });
    }
  }
}

Kernel ResourcePolicyPlugin::unit_kernel() {
  return Kernel::for_nodes(std::string(kUnitKernel), [](const NodeRules& rules, const Node& node) {
    if (rules.selector_lists.empty()) return 0;
    const std::vector<LabelSelector>& units = rules.selector_lists.front();
    const auto selects_node = [&](const LabelSelector& unit) { return unit.matches(node.labels); };
    return static_cast<std::int32_t>(std::ranges::find_if(units, selects_node) - units.begin());
  });
}

EvictionEffect ResourcePolicyPlugin::effect_of_evictions(const CycleState& state, const Pod& pod) const {
  const UnitChoices& choices = state.get<Attempt>().choices;
  const bool has_victims = choices.awaits_a_place() || choices.usage().lowest_priority() < pod.priority();
  return has_victims ? EvictionEffect::kAny : EvictionEffect::kNone;
}

// The caps are checked again through the pod's holds.
bool ResourcePolicyPlugin::still_allows(const Pod& pod, const NodeInfo& /*node*/) const {
  return index_.governing(pod).size() <= 1;
}

std::int64_t ResourcePolicyPlugin::tier(const CycleState& state, const Pod& /*pod*/, const NodeInfo& node) const {
  const UnitChoices& anywhere = state.get<Attempt>().choices;
  const std::optional<UnitChoices> here = anywhere.on(node);
  const UnitChoices& choices = here ? *here : anywhere;
  const UnitId unit = choices.usage().unit_of(node.id);
  return (choices.overflows(unit) ? kOverflowTiers : 0) + (strict_ ? choices.usage().tier_of(unit) : 0);
}

Status ResourcePolicyPlugin::pre_score(CycleState& state, const Pod& /*pod*/,
                                       std::span<const Candidate> /*candidates*/) {
  return strict_ || state.find<Attempt>() == nullptr ? Status::skip() : Status::success();
}

std::int64_t ResourcePolicyPlugin::score(const CycleState& state, const Pod& /*pod*/, const NodeInfo& node) {
  const PolicyUsage& usage = state.get<Attempt>().choices.usage();
  const UnitId unit = usage.unit_of(node.id);
  return unit == usage.outside() ? 0 : usage.spec().units[unit].priority * kScorePerPriority;
}

Status ResourcePolicyPlugin::normalize(const CycleState& /*state*/, const Pod& /*pod*/,
                                       std::span<const Candidate> /*candidates*/, std::span<std::int64_t> scores) {
  scale_to_highest(scores, false);
  return Status::success();
}

void ResourcePolicyPlugin::plan_score(const Pod& pod, Planner& planner) {
  strict_ ? planner.depends_on({}) : plan_filter(pod, planner);
}

// The counts follow the reservation in the Cluster, so there is nothing to take or give back here.
Status ResourcePolicyPlugin::reserve(CycleState& state, const Pod& pod, const NodeInfo& node) {
  auto* attempt = state.find<Attempt>();
  if (attempt == nullptr) return Status::success();
  attempt->status_by_unit.clear();
  PolicyUsage& usage = *index_.sole_policy(pod);
  bool overflows = false;
  if (const UnitId unit = usage.unit_of(node.id); unit != usage.outside() && usage.spec().units[unit].overflow) {
    UnitChoices choices(index_, usage, pod, state.now);
    choices.adjust(pod, node.id, -1);
    overflows = choices.overflows(unit);
  }
  const std::int32_t cost = usage.note_reserved(pod, overflows, state.now);
  state.binding_annotations.set(kPlacedUnderAnnotation, usage.policy()->uid);
  if (!has_foreign_cost(pod)) write_cost(cost, state.binding_annotations);
  return Status::success();
}

void ResourcePolicyPlugin::unreserve(CycleState& state, const Pod& /*pod*/, const std::string& /*node_name*/) {
  for (const std::string_view key : {kPlacedUnderAnnotation, kDeletionCostAnnotation, kCostMarkAnnotation})
    state.binding_annotations.erase(key);
}

void ResourcePolicyPlugin::add_remarks(const CycleState& state, const Pod& /*pod*/, const Explanation& explanation,
                                       Remarks& remarks) {
  if (const auto* attempt = state.find<Attempt>()) add_unit_remarks(cluster_, attempt->choices, explanation, remarks);
}

void ResourcePolicyPlugin::describe_choice(const CycleState& state, const Pod& /*pod*/, const NodeInfo& node,
                                           Labels& facts) {
  const auto* attempt = state.find<Attempt>();
  if (attempt == nullptr) return;
  const PolicyUsage& usage = attempt->choices.usage();
  const UnitId unit = usage.unit_of(node.id);
  if (unit != usage.outside()) facts.set("unit", usage.name_of(unit));
  if (const std::string units = units_passed_over(attempt->choices, unit); strict_ && !units.empty())
    facts.set("passedOver", units);
}

}  // namespace berth
