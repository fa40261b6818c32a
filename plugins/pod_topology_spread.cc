#include <absl/container/inlined_vector.h>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>
#include <memory>
#include <span>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "framework/plugin/shape_memo.h"
#include "framework/plugin/trial_changes.h"
#include "plugins/entries.h"
#include "plugins/topology/default_selectors.h"
#include "plugins/topology/topology_advice.h"
#include "plugins/topology/topology_index.h"

namespace berth {
namespace {

struct Constraint {
  SpreadConstraint spec;
  std::shared_ptr<const TopologyIndex::Selected> selected;
  std::shared_ptr<const Domains> domains;  // Those of the key, also where `selected` counts by node.
  std::int32_t self = 0;                   // 1 if the pod matches the selector.

  [[nodiscard]] const DomainCounts& counts() const { return *selected->counts; }
};

// A pod's hard constraints, or its soft ones. They are made apart, since a pod that fits nowhere needs no soft ones.
struct Constraints {
  std::vector<Constraint> list;
  bool needs_every_key = true;

  [[nodiscard]] bool ignores(NodeId node) const {
    return needs_every_key &&
           std::ranges::any_of(list, [&](const Constraint& each) { return each.domains->of(node) == kNoDomain; });
  }
};

struct SpreadFilterState {
  std::shared_ptr<const Constraints> constraints;
  absl::InlinedVector<DomainCounts::Deltas, 2> deltas;  // One for each hard constraint.
};

struct SpreadScoreState {
  std::shared_ptr<const Constraints> constraints;
  absl::InlinedVector<double, 2> weights;              // One for each soft constraint.
  absl::InlinedVector<DomainCounts::Deltas, 2> tried;  // The same. Each is empty outside a trial.
};

SpreadConstraint read_default(const Settings& item) {
  item.allow_only({"maxSkew", "topologyKey", "whenUnsatisfiable", "minDomains", "nodeAffinityPolicy",
                   "nodeTaintsPolicy", "matchLabelKeys"});
  constexpr std::int64_t kMost = std::numeric_limits<std::int32_t>::max();
  for (const char* field : {"maxSkew", "topologyKey", "whenUnsatisfiable"}) {
    if (!item[field].present()) item[field].reject("must be given");
  }
  return {.topology_key = item["topologyKey"].text(),
          .max_skew = static_cast<std::int32_t>(item["maxSkew"].integer(1, 1, kMost)),
          .min_domains = static_cast<std::int32_t>(item["minDomains"].integer(1, 1, kMost)),
          .hard = item["whenUnsatisfiable"].choice({"DoNotSchedule", "ScheduleAnyway"}, 0) == 0,
          .honor_node_affinity = item["nodeAffinityPolicy"].choice({"Honor", "Ignore"}, 0) == 0,
          .honor_taints = item["nodeTaintsPolicy"].choice({"Honor", "Ignore"}, 1) == 0};
}

std::size_t domains_among(const Constraints& all, const Constraint& constraint, std::span<const Candidate> candidates) {
  const Domains& domains = constraint.counts().domains();
  absl::InlinedVector<DomainId, 16> shared;  // Nodes without the key count as one domain.
  std::size_t alone = 0;
  for (const auto& [node, count] : candidates) {
    if (all.ignores(node->id)) continue;
    const DomainId domain = domains.of(node->id);
    if (domain != kNoDomain && domains.sole_node(domain) != kNoNode) {
      alone += count;
    } else {
      shared.push_back(domain);
    }
  }
  std::ranges::sort(shared);
  return alone + (std::unique(shared.begin(), shared.end()) - shared.begin());
}

class PodTopologySpread final : public PreFilterPlugin,
                                public FilterPlugin,
                                public PreScorePlugin,
                                public ScorePlugin,
                                public ExplainPlugin {
 public:
  explicit PodTopologySpread(const PluginContext& context)
      : cluster_(context.handle.cluster()),
        index_(context.handle.cluster().index<TopologyIndex>()),
        selectors_(context.handle.cluster().index<DefaultSelectors>()),
        hard_(cluster_, &selectors_.revision()),
        soft_(cluster_, &selectors_.revision()),
        system_defaults_(context.args["defaultingType"].choice({"System", "List"}, 0) == 0) {
    context.args.allow_only({"defaultingType", "defaultConstraints"});
    for (const Settings& item : context.args["defaultConstraints"].items()) {
      if (system_defaults_) item.reject("needs defaultingType: List");
      defaults_.push_back(read_default(item));
    }
    if (!system_defaults_) return;
    defaults_ = {{.topology_key = std::string(kHostnameLabel), .max_skew = 3, .hard = false},
                 {.topology_key = std::string(kZoneLabel), .max_skew = 5, .hard = false}};
  }

  [[nodiscard]] Reads reads() const override { return Reads::kCluster; }
  [[nodiscard]] EventMask wake_events(const Pod& /*pod*/) const override {
    return kPodEvents | kNodeAdded | kNodeRemoved | kNodeLabelsChanged | kNodeTaintsChanged | kSelectorsChanged;
  }
  [[nodiscard]] bool may_help(const Pod& pod, const ClusterEvent& event) const override {
    if (event.is(kSelectorsChanged)) return pod.shape->spread.empty();
    if (!event.is(kPodEvents)) return true;
    const auto counted = [&](const Pod* other) {
      if (other == nullptr || other->ns() != pod.ns()) return false;
      return pod.shape->spread.empty() || std::ranges::any_of(pod.shape->spread, [&](const SpreadConstraint& each) {
               return each.selector.matches(other->labels());
             });
    };
    return counted(event.old_value<Pod>()) || counted(event.new_value<Pod>());
  }
  [[nodiscard]] AwaitedPods awaited_pods(const Pod& pod) const override {
    AwaitedPods awaited{kPodEvents};
    if (pod.shape->spread.empty()) awaited.selectors.push_back({{pod.ns()}, selectors_.of(*pod.shape)});
    for (const SpreadConstraint& each : pod.shape->spread) awaited.selectors.push_back({{pod.ns()}, each.selector});
    return awaited;
  }

  PreFilterResult pre_filter(CycleState& state, const Pod& pod) override {
    std::shared_ptr<const Constraints> constraints = hard_of(pod);
    if (!constraints) return Status::skip();
    SpreadFilterState& prepared = state.put(SpreadFilterState{std::move(constraints)});
    prepared.deltas.resize(prepared.constraints->list.size());
    return Status::success();
  }

  void add_pod(CycleState& state, const Pod& pod, const Pod& other, const NodeInfo& node) override {
    adjust(state, pod, other, node, 1);
  }
  void remove_pod(CycleState& state, const Pod& pod, const Pod& other, const NodeInfo& node) override {
    adjust(state, pod, other, node, -1);
  }

  Status filter(const CycleState& state, const Pod& /*pod*/, const NodeInfo& node) override {
    const auto& [constraints, deltas] = state.get<SpreadFilterState>();
    for (std::size_t i = 0; i < deltas.size(); ++i) {
      const Constraint& each = constraints->list[i];
      const DomainId domain = each.domains->of(node.id);
      if (domain == kNoDomain) return unlabelled_;
      const bool enough_domains = each.counts().domain_count() >= static_cast<std::size_t>(each.spec.min_domains);
      const std::int64_t least = enough_domains ? each.counts().minimum(deltas[i]) : 0;
      if (each.counts().in(domain, deltas[i]) + each.self - least > each.spec.max_skew) return skewed_;
    }
    return Status::success();
  }

  // An empty selector counts no pods, but in a trial it matches every pod, so evictions can change the result.
  [[nodiscard]] EvictionEffect effect_of_evictions(const CycleState& state, const Pod& pod) const override {
    const auto counts_victims = [&](const Constraint& each) {
      return each.spec.selector.matches_everything() || each.counts().may_concern_pods_below(pod.priority());
    };
    const bool can_change = std::ranges::any_of(state.get<SpreadFilterState>().constraints->list, counts_victims);
    return can_change ? EvictionEffect::kAny : EvictionEffect::kNone;
  }

  void plan_filter(const Pod& pod, Planner& planner) override {
    planner.depends_on({&selectors_.revision(), &index_.revision()});
    if (const auto constraints = hard_of(pod)) plan(constraints->list, planner);
  }

  Status pre_score(CycleState& state, const Pod& pod, std::span<const Candidate> candidates) override {
    SpreadScoreState prepared{soft_of(pod)};
    if (!prepared.constraints) return Status::skip();
    for (const Constraint& each : prepared.constraints->list) {
      prepared.weights.push_back(
          std::log(static_cast<double>(domains_among(*prepared.constraints, each, candidates) + 2)));
      prepared.tried.push_back(deltas_of(each, trial_changes(state)));
    }
    state.put(std::move(prepared));
    return Status::success();
  }

  std::int64_t score(const CycleState& state, const Pod& /*pod*/, const NodeInfo& node) override {
    const auto& [constraints, weights, tried] = state.get<SpreadScoreState>();
    if (constraints->ignores(node.id)) return kIgnored;
    double sum = 0;
    for (std::size_t i = 0; i < weights.size(); ++i) {
      const Constraint& each = constraints->list[i];
      if (each.domains->of(node.id) == kNoDomain) continue;
      const DomainId domain = each.counts().domains().of(node.id);
      sum += each.counts().in(domain, tried[i]) * weights[i] + (each.spec.max_skew - 1);
    }
    return std::llround(sum);
  }

  Status normalize(const CycleState& /*state*/, const Pod& /*pod*/, std::span<const Candidate> /*candidates*/,
                   std::span<std::int64_t> scores) override {
    std::int64_t least = std::numeric_limits<std::int64_t>::max();
    std::int64_t most = 0;
    for (const std::int64_t score : scores) {
      if (score != kIgnored) least = std::min(least, score);
      most = std::max(most, score);
    }
    for (std::int64_t& score : scores)
      score = score == kIgnored ? 0 : most == 0 ? kMaxNodeScore : kMaxNodeScore * (most + least - score) / most;
    return Status::success();
  }

  void plan_score(const Pod& pod, Planner& planner) override {
    planner.depends_on({&selectors_.revision(), &index_.revision()});
    if (const auto constraints = soft_of(pod)) plan(constraints->list, planner);
  }

  std::vector<Obstacle> obstacles(const CycleState& state, const Pod& /*pod*/, const NodeInfo& node) override {
    std::vector<Obstacle> found;
    for (const SpreadAdvice& each : advice_from(state)) {
      if (auto obstacle = each.obstacle(node)) found.push_back(std::move(*obstacle));
    }
    return found;
  }
  void add_remarks(const CycleState& state, const Pod& /*pod*/, const Explanation& explanation,
                   Remarks& remarks) override {
    if (!explanation.feasible.empty()) return;
    for (const SpreadAdvice& each : advice_from(state)) remarks.advice.push_back(each.summary(cluster_));
  }

 private:
  static constexpr std::int64_t kIgnored = -1;
  static constexpr EventMask kPodEvents = kPodPlaced | kPodRemoved | kPodLabelsChanged | kPodTerminating;

  static std::vector<SpreadAdvice> advice_from(const CycleState& state) {
    std::vector<SpreadAdvice> advice;
    const auto* prepared = state.find<SpreadFilterState>();
    for (std::size_t i = 0; prepared != nullptr && i < prepared->deltas.size(); ++i) {
      const Constraint& each = prepared->constraints->list[i];
      advice.push_back({each.spec, each.counts(), prepared->deltas[i], each.self});
    }
    return advice;
  }

  static void plan(const std::vector<Constraint>& constraints, Planner& planner) {
    for (const Constraint& each : constraints) {
      group_by_domain(each.domains, planner);
      each.counts().plan(planner, each.selected);
    }
  }

  [[nodiscard]] DomainCounts::Deltas deltas_of(const Constraint& each, std::span<const TrialChange> changes) const {
    DomainCounts::Deltas deltas;
    for (const auto& [other, node, count] : changes) {
      if (!other->terminating && each.counts().covers(node->id) && index_.matches(each.selected->filter, *other->shape))
        deltas[each.counts().domains().of(node->id)] += count;
    }
    return deltas;
  }

  // As in kube-scheduler, a what-if does not ask whether `other` is terminating.
  static void adjust(CycleState& state, const Pod& pod, const Pod& other, const NodeInfo& node, std::int32_t pods) {
    if (other.ns() != pod.ns()) return;
    auto& [constraints, deltas] = state.get<SpreadFilterState>();
    for (std::size_t i = 0; i < deltas.size(); ++i) {
      const Constraint& each = constraints->list[i];
      if (each.counts().covers(node.id) && each.spec.selector.matches(other.labels()))
        deltas[i][each.domains->of(node.id)] += pods;
    }
  }

  // Each is null if the pod has none.
  std::shared_ptr<const Constraints> hard_of(const Pod& pod) {
    if (!may_have(*pod.shape, true)) return nullptr;
    return hard_.get(pod.shape, [&] { return make_constraints(*pod.shape, true); });
  }
  std::shared_ptr<const Constraints> soft_of(const Pod& pod) {
    if (!may_have(*pod.shape, false)) return nullptr;
    return soft_.get(pod.shape, [&] { return make_constraints(*pod.shape, false); });
  }

  [[nodiscard]] const std::vector<SpreadConstraint>& specs_for(const PodShape& shape) const {
    return shape.spread.empty() ? defaults_ : shape.spread;
  }
  [[nodiscard]] bool may_have(const PodShape& shape, bool hard) const {
    return std::ranges::count(specs_for(shape), hard, &SpreadConstraint::hard) != 0;
  }

  std::shared_ptr<const Constraints> make_constraints(const PodShape& shape, bool hard) {
    const LabelSelector by_default = shape.spread.empty() ? selectors_.of(shape) : LabelSelector();
    if (shape.spread.empty() && by_default.requirements.empty()) return nullptr;
    auto made = std::make_shared<Constraints>();
    made->needs_every_key = !shape.spread.empty() || !system_defaults_;
    for (const SpreadConstraint& spec : specs_for(shape)) {
      if (spec.hard != hard) continue;
      Constraint& each =
          made->list.emplace_back(Constraint{.spec = spec, .domains = index_.domains(spec.topology_key)});
      if (shape.spread.empty()) each.spec.selector = by_default;
      each.selected = count_for(each.spec, shape, made->needs_every_key);
      each.self = each.spec.selector.matches(shape.labels) ? 1 : 0;
    }
    return made;
  }

  std::shared_ptr<const TopologyIndex::Selected> count_for(const SpreadConstraint& spec, const PodShape& shape,
                                                           bool needs_every_key) {
    TopologyIndex::PodFilter filter{.skips_terminating = true};
    filter.terms.push_back({spec.selector.matches_everything() ? LabelSelector::nothing() : spec.selector, {shape.ns}});
    if (!spec.hard && spec.topology_key == kHostnameLabel) return index_.count("", std::move(filter));
    NodeEligibility rule;
    for (const SpreadConstraint& other : specs_for(shape)) {
      if (other.hard == spec.hard && needs_every_key) rule.required_keys.push_back(other.topology_key);
    }
    if (spec.honor_node_affinity)
      std::tie(rule.node_selector, rule.node_affinity) = std::tie(shape.node_selector, shape.node_affinity.required);
    if (spec.honor_taints) rule.tolerations = shape.tolerations;
    return index_.count(spec.topology_key, std::move(filter), std::move(rule));
  }

  const Cluster& cluster_;
  TopologyIndex& index_;
  const DefaultSelectors& selectors_;
  ShapeMemo<const Constraints> hard_;
  ShapeMemo<const Constraints> soft_;
  bool system_defaults_;
  std::vector<SpreadConstraint> defaults_;
  const Status skewed_ = Status::unschedulable("node(s) didn't match pod topology spread constraints");
  const Status unlabelled_ =
      Status::unresolvable("node(s) didn't match pod topology spread constraints (missing required label)");
};

}  // namespace

void add_pod_topology_spread(Registry& registry) {
  registry.add(default_entry<PodTopologySpread>("PodTopologySpread", 2));
}

}  // namespace berth
