#include <absl/status/statusor.h>

#include <algorithm>
#include <cstdint>
#include <limits>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "framework/plugin/extender_calls.h"
#include "framework/profile/diagnosis.h"
#include "plugins/entries.h"
#include "plugins/preemption/victim_search.h"

namespace berth {
namespace {

class DefaultPreemption final : public PostFilterPlugin {
 public:
  explicit DefaultPreemption(const PluginContext& context)
      : handle_(context.handle),
        cluster_(context.handle.cluster()),
        profile_(context.profile),
        search_(context.handle.cluster(), profile_) {
    // Every node is considered, so these are only checked.
    context.args.allow_only({"minCandidateNodesPercentage", "minCandidateNodesAbsolute"});
    (void)context.args["minCandidateNodesPercentage"].integer(10, 0, 100);
    (void)context.args["minCandidateNodesAbsolute"].integer(100, 0, std::numeric_limits<std::int32_t>::max());
  }

  PostFilterResult post_filter(const CycleState& state, const Pod& pod, const Diagnosis& diagnosis) override {
    if (pod.shape->never_preempts)
      return {Status::unschedulable("preemption: not eligible due to preemptionPolicy=Never.")};
    if (awaits_victims(pod, diagnosis))
      return {Status::unschedulable("preemption: not eligible due to a terminating pod on the nominated node.")};

    const bool asks_extenders =
        std::ranges::any_of(handle_.extenders(), [&](const auto& extender) { return may_veto(*extender, pod); });
    VictimPricer::Reach reach = reach_below(cluster_, pod.priority());
    const PodTest is_shielded = profile_.shielded_from(pod);
    if (is_shielded)
      reach = [below = std::move(reach), &is_shielded](const Pod& other) {
        return below(other) && !is_shielded(other);
      };
    const VictimPricer pricer(handle_.cluster(), profile_, &pod, std::move(reach));
    VictimSearch::Found found = asks_extenders ? search_.find_all(pricer, state, pod, diagnosis)
                                               : search_.find_best(pricer, state, pod, diagnosis);
    if (!found.choices.empty()) return choose_with_extenders(pricer, state, pod, std::move(found.choices));
    if (!found.best.empty()) return found.best.result(cluster_);
    if (found.error.failed()) return {Status::error("preemption: " + found.error.message())};
    diagnosis.after_evictions = found.after_evictions;
    // A pod with required affinity may need one of the lower pods to stay, and fit once another of them has gone.
    // A group that is spared, or a pod that is shielded, may end by itself.
    diagnosis.after_evictions.is_futile =
        handle_.extenders().empty() && pod.shape->affinity.required.empty() && !found.spared_a_group && !is_shielded;
    return {Status::unschedulable("preemption: " + found.reasons.message(cluster_.node_count())), ""};
  }

 private:
  static bool may_veto(const Extender& extender, const Pod& pod) {
    return !extender.config().preempt_verb.empty() && extender.is_interested(pod);
  }

  [[nodiscard]] bool awaits_victims(const Pod& pod, const Diagnosis& diagnosis) const {
    const Cluster::Placement* nomination = cluster_.find_nominee(pod.uid);
    if (nomination == nullptr || diagnosis.verdict_on(nomination->node).status.code() == Status::Code::kUnresolvable)
      return false;
    return std::ranges::any_of(cluster_.node(nomination->node).pods, [&](const Pod* other) {
      return other->priority() < pod.priority() &&
             ((other->terminating && other->preempted) || handle_.is_being_evicted(other->uid));
    });
  }

  [[nodiscard]] PostFilterResult choose_with_extenders(const VictimPricer& pricer, const CycleState& state,
                                                       const Pod& pod, std::vector<Victims> choices) const {
    for (const std::shared_ptr<Extender>& extender : handle_.extenders()) {
      if (choices.empty() || !may_veto(*extender, pod)) continue;
      absl::StatusOr<std::vector<Victims>> accepted = ExtenderCalls::preempt(state, *extender, pod, choices);
      if (ExtenderCalls::is_suspended(state)) return {Status::wait()};
      if (accepted.ok()) {
        choices = std::move(*accepted);
      } else if (!extender->config().ignorable) {
        return {Status::error("preemption: " + std::string(accepted.status().message()))};
      }
    }
    BestChoice best;
    for (const Victims& choice : choices) {
      std::optional<PricedVictims> victims = choice.pods.empty() ? std::nullopt : pricer.price(choice.pods);
      if (!victims) continue;
      if (victims->dependants().empty()) victims->harm.budget_violations = choice.budget_violations;
      best.consider(profile_.tier(state, pod, *choice.node), *choice.node, std::move(*victims));
    }
    return best.empty() ? PostFilterResult{Status::unschedulable("preemption: no candidate node for preemption")}
                        : best.result(cluster_);
  }

  Handle& handle_;
  const Cluster& cluster_;
  const Profile& profile_;
  VictimSearch search_;
};

}  // namespace

void add_default_preemption(Registry& registry) { registry.add(default_entry<DefaultPreemption>("DefaultPreemption")); }

}  // namespace berth
