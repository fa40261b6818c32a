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
#include "framework/profile/trial.h"
#include "plugins/entries.h"
#include "plugins/preemption/victims.h"

namespace berth {
namespace {

// What evicting from one node would achieve.
struct NodeOutcome {
  std::uint64_t version = 0;  // Of the node; 0 is none's.
  Status refusal;
  Victims victims;
};

// Kept between pods of one shape while the filters read only the node.
struct KeptOutcomes {
  std::uint64_t epoch = 0;
  std::vector<NodeOutcome> by_node;
};

class DefaultPreemption final : public PostFilterPlugin {
 public:
  explicit DefaultPreemption(const PluginContext& context)
      : handle_(context.handle), cluster_(context.handle.cluster()), profile_(context.profile), budgets_(cluster_) {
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
    KeptOutcomes* kept = kept_trials(diagnosis);
    const bool has_tiers = profile_.has_tiers(state);
    BestChoice best;
    std::vector<Victims> choices;
    ReasonCounts reasons;
    std::size_t tried = 0;
    std::size_t without_victims = 0;
    least_harms_.resize(cluster_.slots().size());
    for (const Diagnosis::Entry& entry : diagnosis.entries()) {
      if (entry.node == kNoNode || entry.verdict.status.code() != Status::Code::kUnschedulable) continue;
      const NodeInfo& node = cluster_.node(entry.node);
      ++tried;
      const Harm& least = least_harm(node);
      if (least.top_priority >= pod.priority()) {
        ++without_victims;
        continue;
      }
      const Tier tier = has_tiers ? profile_.tier(state, pod, node) : Tier();
      if (!best.is_beaten_by(tier, least, node)) continue;
      NodeOutcome fresh;
      NodeOutcome& trial = kept != nullptr ? kept->by_node[node.id] : fresh;
      if (trial.version != node.version) trial = find_victims(state, pod, node.id);
      trial.victims.node = &node;
      if (!trial.refusal.ok()) {
        if (best.empty()) reasons.add(trial.refusal);
      } else if (asks_extenders) {
        choices.push_back(trial.victims);
      } else {
        best.consider(tier, trial.victims);
      }
    }
    if (!choices.empty()) return choose_with_extenders(state, pod, std::move(choices));
    if (!best.empty()) return best.result(cluster_);
    reasons.add(no_victims_, without_victims);
    reasons.add(unhelpful_, cluster_.node_count() - tried);
    return {Status::unschedulable("preemption: " + reasons.message(cluster_.node_count())), ""};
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

  [[nodiscard]] KeptOutcomes* kept_trials(const Diagnosis& diagnosis) const {
    if (!diagnosis.is_node_local()) return nullptr;
    auto* trials = diagnosis.memo.find<KeptOutcomes>();
    if (trials == nullptr || trials->epoch != cluster_.epoch())
      trials = &diagnosis.memo.put(KeptOutcomes{cluster_.epoch()});
    trials->by_node.resize(cluster_.slots().size());
    return trials;
  }

  // No choice of victims on the node does less, so a node whose least is too much needs no trial.
  const Harm& least_harm(const NodeInfo& node) {
    auto& [version, harm] = least_harms_[node.id];
    if (std::exchange(version, node.version) == node.version) return harm;
    harm = {.top_priority = std::numeric_limits<std::int32_t>::max()};
    for (const Pod* pod : node.pods) harm = std::min(harm, Harm::of_one(*pod));
    return harm;
  }

  // Takes off every pod of lower priority, and then puts back each one beside which `pod` still fits.
  [[nodiscard]] NodeOutcome find_victims(const CycleState& state, const Pod& pod, NodeId node) const {
    Trial trial(cluster_, profile_, pod, state);
    NodeOutcome outcome{cluster_.node(node).version};
    std::vector<const Pod*> lower;
    std::ranges::copy_if(trial.node(node).pods, std::back_inserter(lower),
                         [&](const Pod* other) { return is_evictable(cluster_, *other, pod.priority()); });
    for (const Pod* other : lower) trial.remove(*other, node);
    outcome.refusal = lower.empty() ? no_victims_ : trial.fits(node).status;
    if (!outcome.refusal.ok()) return outcome;
    const std::size_t breaking = budgets_.order_for_reprieve(lower);
    for (std::size_t i = 0; i < lower.size(); ++i) {
      trial.place(*lower[i], node);
      if (trial.fits(node).status.ok()) continue;
      trial.remove(*lower[i], node);
      outcome.victims.pods.push_back(lower[i]);
      outcome.victims.budget_violations += i < breaking ? 1 : 0;
    }
    if (outcome.victims.pods.empty()) outcome.refusal = no_victims_;  // Only an extender refused the node.
    return outcome;
  }

  [[nodiscard]] PostFilterResult choose_with_extenders(const CycleState& state, const Pod& pod,
                                                       std::vector<Victims> choices) const {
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
      if (!choice.pods.empty()) best.consider(profile_.tier(state, pod, *choice.node), choice);
    }
    return best.empty() ? PostFilterResult{Status::unschedulable("preemption: no candidate node for preemption")}
                        : best.result(cluster_);
  }

  Handle& handle_;
  const Cluster& cluster_;
  const Profile& profile_;
  Budgets budgets_;
  std::vector<std::pair<std::uint64_t, Harm>> least_harms_;  // By node, with its version.
  const Status no_victims_ = Status::unresolvable("No preemption victims found for incoming pod");
  const Status unhelpful_ = Status::unresolvable("Preemption is not helpful for scheduling");
};

}  // namespace

void add_default_preemption(Registry& registry) { registry.add(default_entry<DefaultPreemption>("DefaultPreemption")); }

}  // namespace berth
