#pragma once

#include <absl/container/inlined_vector.h>

#include <optional>
#include <span>
#include <string>

#include "framework/plugin/explain.h"
#include "framework/plugin/registry.h"
#include "plugins/resource_policy/unit_choices.h"

namespace berth {

// Keeps a pod to the units that its policy allows, and prefers the highest.
class ResourcePolicyPlugin final : public PreFilterPlugin,
                                   public FilterPlugin,
                                   public TierPlugin,
                                   public PreScorePlugin,
                                   public ScorePlugin,
                                   public ReservePlugin,
                                   public ExplainPlugin {
 public:
  explicit ResourcePolicyPlugin(const PluginContext& context);

  // Tells nodes apart by the first of a policy's units that selects them.
  static Kernel unit_kernel();
  // Those of the attempt or trial that has this state. Null if no policy governs its pod.
  static const UnitChoices* choices_in(const CycleState& state);

  [[nodiscard]] Reads reads() const override { return Reads::kCluster; }
  [[nodiscard]] EventMask wake_events(const Pod& pod) const override;
  [[nodiscard]] AwaitedPods awaited_pods(const Pod& pod) const override;
  [[nodiscard]] bool may_help(const Pod& pod, const ClusterEvent& event) const override;

  PreFilterResult pre_filter(CycleState& state, const Pod& pod) override;
  void add_pod(CycleState& state, const Pod& pod, const Pod& other, const NodeInfo& node) override;
  void remove_pod(CycleState& state, const Pod& pod, const Pod& other, const NodeInfo& node) override;
  Status filter(const CycleState& state, const Pod& pod, const NodeInfo& node) override;
  void plan_filter(const Pod& pod, Planner& planner) override;
  [[nodiscard]] EvictionEffect effect_of_evictions(const CycleState& state, const Pod& pod) const override;
  [[nodiscard]] bool still_allows(const Pod& pod, const NodeInfo& node) const override;
  [[nodiscard]] std::int64_t tier(const CycleState& state, const Pod& pod, const NodeInfo& node) const override;

  Status pre_score(CycleState& state, const Pod& pod, std::span<const Candidate> candidates) override;
  std::int64_t score(const CycleState& state, const Pod& pod, const NodeInfo& node) override;
  Status normalize(const CycleState& state, const Pod& pod, std::span<const Candidate> candidates,
                   std::span<std::int64_t> scores) override;
  void plan_score(const Pod& pod, Planner& planner) override;

  Status reserve(CycleState& state, const Pod& pod, const NodeInfo& node) override;
  void unreserve(CycleState& state, const Pod& pod, const std::string& node_name) override;

  void add_remarks(const CycleState& state, const Pod& pod, const Explanation& explanation, Remarks& remarks) override;
  void describe_choice(const CycleState& state, const Pod& pod, const NodeInfo& node, Labels& facts) override;

 private:
  // What one attempt keeps.
  struct Attempt {
    UnitChoices choices;
    Unrequested unrequested = Unrequested::kNo;
    mutable absl::InlinedVector<std::optional<Status>, 4> status_by_unit;

    void adjust(const Pod& other, NodeId node, int sign);
  };

  [[nodiscard]] Status check_policies(const PolicyIndex::Usages& usages) const;
  // Chooses the reason by which autoscalers see the pod or pass it over, and returns why no placeholder stands in.
  Unrequested choose_pending_reason(CycleState& state, const Pod& pod, const UnitChoices& choices) const;
  // The highest unit, above the lowest tier that the pod may use, where evicting lower priorities would make it fit.
  std::optional<UnitId> unit_to_preempt_in(const UnitChoices& choices, const Pod& pod, Time now);

  const Cluster& cluster_;
  const Profile& profile_;
  const Room& room_;
  PolicyIndex& index_;
  bool strict_;
  bool has_placeholders_;
  bool is_in_own_trial_ = false;
};

}  // namespace berth
