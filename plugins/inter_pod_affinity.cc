#include <absl/container/flat_hash_map.h>

#include <algorithm>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "framework/model/cache_key.h"
#include "framework/plugin/shape_memo.h"
#include "framework/plugin/trial_changes.h"
#include "plugins/entries.h"
#include "plugins/topology/topology_advice.h"
#include "plugins/topology/topology_index.h"

namespace berth {
namespace {

using OwnedPtr = std::shared_ptr<const OwnedTerms>;
using SelectedPtr = std::shared_ptr<const TopologyIndex::Selected>;

struct WeightedCounts {
  std::shared_ptr<const DomainCounts> counts;
  std::int64_t weight = 0;
  std::uint64_t lone_version = 0;  // For another pod's lone terms, their OwnedTerms::version. Otherwise 0.
};

bool any_has_pods(const std::vector<WeightedCounts>& all) {
  return std::ranges::any_of(all, [](const WeightedCounts& each) { return each.counts->total() > 0; });
}

std::int64_t weighted_sum(const std::vector<WeightedCounts>& all, NodeId node) {
  std::int64_t sum = 0;
  for (const WeightedCounts& each : all) sum += each.weight * each.counts->in(each.counts->domains().of(node));
  return sum;
}

// Groups nodes by the counts. Lone terms share one column, which holds their weighted sum. It never changes, since any
// change to a lone term gives the column another key.
void plan_counts(const std::vector<WeightedCounts>& all, Planner& planner) {
  std::vector<WeightedCounts> lone;
  std::string key;
  for (const WeightedCounts& each : all) {
    if (each.lone_version == 0) {
      each.counts->plan(planner, each.counts);
    } else {
      lone.push_back(each);
      key += CacheKey::of(each.lone_version, each.weight);
    }
  }
  if (lone.empty()) return;
  planner.group_by("l" + key, [&] {
    return Column{[lone](const NodeInfo& node) { return static_cast<std::int32_t>(weighted_sum(lone, node.id)); }};
  });
}

WeightedCounts weighted(const OwnedPtr& owned, std::int64_t weight) {
  return {{owned, owned->counts.get()}, weight, owned->is_lone() ? owned->version : 0};
}

struct Terms {
  std::vector<SelectedPtr> affinity;  // For each term's key, the pods that match all terms.
  std::vector<SelectedPtr> anti_affinity;
  std::vector<WeightedCounts> repelling;  // Other pods' required anti-affinity.
  bool attracts_itself = false;
};

// Made apart from the Terms, since a pod that fits nowhere does not need them.
using ScoredCounts = std::vector<WeightedCounts>;

// The pod's terms, and how a what-if has changed their counts.
struct FilterState {
  std::shared_ptr<const Terms> terms;
  absl::flat_hash_map<std::pair<const DomainCounts*, DomainId>, std::int32_t> deltas;
  std::int64_t attracting_delta = 0;
  std::vector<Labels::Entry> repelled_from;  // Domains closed by terms that only a trial's pods or nominees have.

  [[nodiscard]] bool has_pods(const DomainCounts& counts, NodeId node) const {
    const DomainId domain = counts.domains().of(node);
    if (domain == kNoDomain) return false;
    const auto delta = deltas.empty() ? deltas.end() : deltas.find(std::pair(&counts, domain));
    return counts.in(domain) + (delta != deltas.end() ? delta->second : 0) > 0;
  }

  bool add(const DomainCounts& counts, NodeId node, std::int32_t pods) {
    if (counts.covers(node)) deltas[{&counts, counts.domains().of(node)}] += pods;
    return counts.covers(node);
  }

  [[nodiscard]] bool is_attracted_to(NodeId node) const {
    bool everywhere = true;
    std::int64_t anywhere = attracting_delta;
    for (const SelectedPtr& term : terms->affinity) {
      if (!term->counts->covers(node)) return false;
      everywhere &= has_pods(*term->counts, node);
      anywhere += term->counts->total();
    }
    // The first pod of a group that keeps together has to start somewhere.
    return everywhere || (anywhere == 0 && terms->attracts_itself);
  }
};

struct ScoreState {
  std::shared_ptr<const ScoredCounts> scored;
  absl::flat_hash_map<Labels::Entry, std::int64_t> tried;  // What a trial's changes add to each domain's score.
};

class InterPodAffinity final : public PreFilterPlugin,
                               public FilterPlugin,
                               public PreScorePlugin,
                               public ScorePlugin,
                               public ExplainPlugin {
 public:
  explicit InterPodAffinity(const PluginContext& context)
      : cluster_(context.handle.cluster()),
        index_(context.handle.cluster().index<TopologyIndex>()),
        terms_(cluster_, &index_.revision()),
        scored_(cluster_, &index_.revision()),
        hard_weight_(context.args["hardPodAffinityWeight"].integer(1, 0, 100)),
        ignores_others_preferences_(context.args["ignorePreferredTermsOfExistingPods"].boolean(false)) {
    context.args.allow_only({"hardPodAffinityWeight", "ignorePreferredTermsOfExistingPods"});
  }

  [[nodiscard]] Reads reads() const override { return Reads::kCluster; }
  [[nodiscard]] EventMask wake_events(const Pod& /*pod*/) const override {
    return kPodEvents | kNodeAdded | kNodeRemoved | kNodeLabelsChanged | kNamespaceChanged;
  }
  [[nodiscard]] bool may_help(const Pod& pod, const ClusterEvent& event) const override {
    if (!event.is(kPodEvents)) return true;
    const auto any_selects = [&](const std::vector<PodAffinityTerm>& terms, const Pod* other) {
      return other != nullptr && std::ranges::any_of(terms, [&](const PodAffinityTerm& term) {
               return term_selects(cluster_, term, *other->shape);
             });
    };
    const Pod* before = event.old_value<Pod>();
    return any_selects(pod.shape->affinity.required, event.new_value<Pod>()) ||
           any_selects(pod.shape->affinity.required, before) ||
           any_selects(pod.shape->anti_affinity.required, before) ||
           (before != nullptr && any_selects(before->shape->anti_affinity.required, &pod));
  }
  [[nodiscard]] AwaitedPods awaited_pods(const Pod& pod) const override {
    AwaitedPods awaited{kPodPlaced};
    for (const PodAffinityTerm& term : pod.shape->affinity.required) {
      const std::span<const std::string> namespaces = namespaces_of(term);
      awaited.selectors.push_back({{namespaces.begin(), namespaces.end()}, term.selector});
    }
    return awaited;
  }

  PreFilterResult pre_filter(CycleState& state, const Pod& pod) override {
    std::shared_ptr<const Terms> terms = terms_of(pod);
    const bool may_be_repelled = !trial_changes(state).empty() || any_has_pods(terms->repelling);
    if (!may_be_repelled && terms->affinity.empty() && terms->anti_affinity.empty()) return Status::skip();
    state.put(FilterState{std::move(terms)});
    return Status::success();
  }

  void add_pod(CycleState& state, const Pod& pod, const Pod& other, const NodeInfo& node) override {
    adjust(state.get<FilterState>(), pod, other, node, 1);
  }
  void remove_pod(CycleState& state, const Pod& pod, const Pod& other, const NodeInfo& node) override {
    adjust(state.get<FilterState>(), pod, other, node, -1);
  }

  Status filter(const CycleState& state, const Pod& /*pod*/, const NodeInfo& node) override {
    const auto& prepared = state.get<FilterState>();
    const auto has_pods = [&](const auto& term) { return prepared.has_pods(*term->counts, node.id); };
    const auto repels = [&](const WeightedCounts& each) { return prepared.has_pods(*each.counts, node.id); };
    const auto is_here = [&](const Labels::Entry& label) { return std::ranges::count(node.labels(), label) != 0; };
    if (!prepared.is_attracted_to(node.id)) return unattracted_;
    if (std::ranges::any_of(prepared.terms->anti_affinity, has_pods)) return averse_;
    if (std::ranges::any_of(prepared.terms->repelling, repels) || std::ranges::any_of(prepared.repelled_from, is_here))
      return repelled_;
    return Status::success();
  }

  [[nodiscard]] EvictionEffect effect_of_evictions(const CycleState& state, const Pod& pod) const override {
    const Terms& terms = *state.get<FilterState>().terms;
    const auto of_term = [&](const SelectedPtr& term) { return term->counts->may_concern_pods_below(pod.priority()); };
    const auto of_owners = [&](const WeightedCounts& each) {
      return each.counts->may_concern_pods_below(pod.priority());
    };
    if (std::ranges::any_of(terms.affinity, of_term)) return EvictionEffect::kAny;
    return std::ranges::any_of(terms.anti_affinity, of_term) || std::ranges::any_of(terms.repelling, of_owners)
               ? EvictionEffect::kMayHelp
               : EvictionEffect::kNone;
  }

  void plan_filter(const Pod& pod, Planner& planner) override {
    planner.depends_on({&index_.revision()});
    const std::shared_ptr<const Terms> terms = terms_of(pod);
    for (const SelectedPtr& term : terms->affinity) term->counts->plan(planner, term);
    for (const SelectedPtr& term : terms->anti_affinity) term->counts->plan(planner, term);
    plan_counts(terms->repelling, planner);
  }

  Status pre_score(CycleState& state, const Pod& pod, std::span<const Candidate> /*candidates*/) override {
    ScoreState prepared{scored_for(pod)};
    for (const TrialChange& change : trial_changes(state)) weigh_change(*pod.shape, change, prepared);
    if (prepared.tried.empty() && !any_has_pods(*prepared.scored)) return Status::skip();
    state.put(std::move(prepared));
    return Status::success();
  }

  std::int64_t score(const CycleState& state, const Pod& /*pod*/, const NodeInfo& node) override {
    const auto& [scored, tried] = state.get<ScoreState>();
    std::int64_t sum = weighted_sum(*scored, node.id);
    if (tried.empty()) return sum;
    for (const Labels::Entry& label : node.labels()) {
      if (const auto found = tried.find(label); found != tried.end()) sum += found->second;
    }
    return sum;
  }

  Status normalize(const CycleState& /*state*/, const Pod& /*pod*/, std::span<const Candidate> /*candidates*/,
                   std::span<std::int64_t> scores) override {
    const auto [least, most] = std::ranges::minmax(scores);
    for (std::int64_t& score : scores) {
      score = most == least ? 0
                            : static_cast<std::int64_t>(
                                  100 * (static_cast<double>(score - least) / static_cast<double>(most - least)));
    }
    return Status::success();
  }

  void plan_score(const Pod& pod, Planner& planner) override {
    planner.depends_on({&index_.revision()});
    plan_counts(*scored_for(pod), planner);
  }

  std::vector<Obstacle> obstacles(const CycleState& /*state*/, const Pod& pod, const NodeInfo& node) override {
    return advice_for(pod).obstacles(*node.node);
  }
  void add_remarks(const CycleState& /*state*/, const Pod& pod, const Explanation& explanation,
                   Remarks& remarks) override {
    if (explanation.feasible.empty() && !pod.shape->affinity.required.empty()) advice_for(pod).add_remarks(remarks);
  }

 private:
  static constexpr EventMask kPodEvents = kPodPlaced | kPodRemoved | kPodLabelsChanged;

  const AffinityAdvice& advice_for(const Pod& pod) {
    if (!advice_ || !advice_->is_about(cluster_, pod)) advice_.emplace(cluster_, pod);
    return *advice_;
  }

  void adjust(FilterState& state, const Pod& pod, const Pod& other, const NodeInfo& node, std::int32_t pods) const {
    const Terms& terms = *state.terms;
    for (const SelectedPtr& term : terms.affinity) {
      if (index_.matches(term->filter, *other.shape) && state.add(*term->counts, node.id, pods))
        state.attracting_delta += pods;
    }
    for (const SelectedPtr& term : terms.anti_affinity) {
      if (index_.matches(term->filter, *other.shape)) state.add(*term->counts, node.id, pods);
    }
    if (other.shape->anti_affinity.required.empty()) return;
    for (const std::shared_ptr<OwnedTerms>& owned : index_.terms_of(other.shape)) {
      const std::string* value = node.labels().find(owned->key());
      if (value == nullptr || !index_.effect_on(*owned, *pod.shape).repels) continue;
      const auto is_counted = [&](const WeightedCounts& each) { return each.counts == owned->counts; };
      if (std::ranges::any_of(terms.repelling, is_counted)) {
        state.add(*owned->counts, node.id, pods);
      } else if (pods > 0) {
        state.repelled_from.emplace_back(owned->key(), *value);
      } else if (const auto added = std::ranges::find(state.repelled_from, Labels::Entry(owned->key(), *value));
                 added != state.repelled_from.end()) {
        state.repelled_from.erase(added);
      }
    }
  }

  // Whether other pods' terms count towards the pod's score. If not, it has no preferred terms of its own either.
  [[nodiscard]] bool heeds_others(const PodShape& shape) const {
    return !ignores_others_preferences_ || !shape.affinity.preferred.empty() || !shape.anti_affinity.preferred.empty();
  }

  void weigh_change(const PodShape& shape, const TrialChange& change, ScoreState& state) const {
    const auto weigh = [&](const PodAffinityTerm& term, const PodShape& selected, std::int64_t weight) {
      const std::string* value = change.node->labels().find(term.topology_key);
      if (value != nullptr && weight != 0 && term_selects(cluster_, term, selected))
        state.tried[{term.topology_key, *value}] += weight * change.count;
    };
    const PodShape& other = *change.pod->shape;
    for (const PodAffinityTerm& term : shape.affinity.preferred) weigh(term, other, term.weight);
    for (const PodAffinityTerm& term : shape.anti_affinity.preferred) weigh(term, other, -term.weight);
    if (!heeds_others(shape)) return;
    for (const PodAffinityTerm& term : other.affinity.required) weigh(term, shape, hard_weight_);
    for (const PodAffinityTerm& term : other.affinity.preferred) weigh(term, shape, term.weight);
    for (const PodAffinityTerm& term : other.anti_affinity.preferred) weigh(term, shape, -term.weight);
  }

  std::shared_ptr<const Terms> terms_of(const Pod& pod) {
    return terms_.get(pod.shape, [&] { return std::make_shared<const Terms>(make_terms(*pod.shape)); });
  }
  std::shared_ptr<const ScoredCounts> scored_for(const Pod& pod) {
    return scored_.get(pod.shape, [&] { return std::make_shared<const ScoredCounts>(make_scored(*pod.shape)); });
  }

  // Terms that share their counts appear once, so that a what-if changes them once.
  static void add_once(std::vector<SelectedPtr>& terms, SelectedPtr term) {
    if (std::ranges::count(terms, term) == 0) terms.push_back(std::move(term));
  }

  Terms make_terms(const PodShape& shape) {
    Terms made;
    for (const PodAffinityTerm& term : shape.affinity.required)
      add_once(made.affinity, index_.count(term.topology_key, {shape.affinity.required}));
    for (const PodAffinityTerm& term : shape.anti_affinity.required)
      add_once(made.anti_affinity, index_.count(term.topology_key, {{term}}));
    made.attracts_itself = !made.affinity.empty() && index_.matches(made.affinity.front()->filter, shape);
    for (const auto& [owned, effect] : index_.terms_selecting(shape)) {
      if (effect.repels) made.repelling.push_back(weighted(owned, 1));
    }
    return made;
  }

  ScoredCounts make_scored(const PodShape& shape) {
    if (!heeds_others(shape)) return {};
    ScoredCounts made;
    const auto weigh = [&](const PodAffinityTerm& term, std::int64_t weight) {
      if (weight == 0) return;
      const SelectedPtr selected = index_.count(term.topology_key, {{term}});
      made.push_back({{selected, selected->counts.get()}, weight});
    };
    for (const PodAffinityTerm& term : shape.affinity.preferred) weigh(term, term.weight);
    for (const PodAffinityTerm& term : shape.anti_affinity.preferred) weigh(term, -term.weight);
    for (const auto& [owned, effect] : index_.terms_selecting(shape)) {
      const std::int64_t weight = effect.required_affinities * hard_weight_ + effect.preference;
      if (weight != 0) made.push_back(weighted(owned, weight));
    }
    return made;
  }

  const Cluster& cluster_;
  TopologyIndex& index_;
  ShapeMemo<const Terms> terms_;
  ShapeMemo<const ScoredCounts> scored_;
  std::optional<AffinityAdvice> advice_;
  std::int64_t hard_weight_;
  bool ignores_others_preferences_;
  const Status unattracted_ = Status::unresolvable("node(s) didn't match pod affinity rules");
  const Status averse_ = Status::unschedulable("node(s) didn't match pod anti-affinity rules");
  const Status repelled_ = Status::unschedulable("node(s) didn't satisfy existing pods anti-affinity rules");
};

}  // namespace

void add_inter_pod_affinity(Registry& registry) {
  registry.add(default_entry<InterPodAffinity>("InterPodAffinity", 2));
}

}  // namespace berth
