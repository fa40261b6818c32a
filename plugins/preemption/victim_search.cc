#include "plugins/preemption/victim_search.h"

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include <algorithm>
#include <iterator>
#include <limits>
#include <optional>
#include <tuple>

namespace berth {
namespace {

// A node with more groups than this allows for has its cheaper ones tried.
constexpr int kMostTriesOnANode = 64;

// What evicting from one node would achieve, with no regard to groups.
struct NodeOutcome {
  std::uint64_t version = 0;  // The node's version when it was tried. No node has version 0.
  Verdict refusal;
  Victims victims;
};

// Kept between pods of one shape while their filters read only the node and its pods.
struct KeptOutcomes {
  std::uint64_t revision = 0;
  absl::flat_hash_map<NodeId, NodeOutcome> by_node;
};

bool preemption_may_help(const Verdict& verdict) { return verdict.status.code() == Status::Code::kUnschedulable; }

}  // namespace

// The search for one pod.
class VictimSearch::Run {
 public:
  Run(VictimSearch& search, const VictimPricer& pricer, const CycleState& state, const Pod& pod,
      const Diagnosis& diagnosis, bool lists_choices)
      : search_(search),
        pricer_(pricer),
        cluster_(search.cluster_),
        state_(state),
        pod_(pod),
        diagnosis_(diagnosis),
        lists_choices_(lists_choices) {
    if (!diagnosis.is_node_local()) return;
    kept_ = diagnosis.memo.find<KeptOutcomes>();
    const std::uint64_t revision =
        search.budgets_.revision() + (search.profile_.shielded_from(pod) ? cluster_.epoch() : 0);
    if (kept_ == nullptr || kept_->revision != revision) kept_ = &diagnosis.memo.put(KeptOutcomes{revision});
  }

  void try_entries(const std::vector<Diagnosis::Entry>& entries) {
    for (const auto& [id, verdict] : entries) {
      if (id == kNoNode || !preemption_may_help(verdict)) continue;
      const NodeInfo& node = cluster_.node(id);
      const Harm& least = least_harm_of_one(node);
      if (least.top_priority >= pod_.priority()) {
        count(search_.no_victims_, 1);
      } else if (const Tier tier = tier_of(id); found_.best.is_beaten_by(tier, least, node)) {
        try_node(id, tier);
      }
    }
  }

  // False if the classes do not settle the matter, so that the nodes have to be tried singly.
  bool try_classes() {
    while (!try_offers()) {
      if (!diagnosis_.ask_for_more_offers()) return false;
    }
    return !found_.best.empty() || count_untried_classes();
  }

  Found finish() {
    found_.reasons.add(search_.unhelpful_, cluster_.node_count() - counted_);
    return std::move(found_);
  }

 private:
  [[nodiscard]] Tier tier_of(NodeId node) const { return search_.profile_.tier(state_, pod_, cluster_.node(node)); }

  void count(const Verdict& refusal, std::size_t nodes) {
    const Status& reason = refusal.status;
    found_.after_evictions.rejecters |= refusal.plugins;
    found_.after_evictions.retry_at = std::min(found_.after_evictions.retry_at, reason.retry_at());
    if (found_.best.empty()) found_.reasons.add(reason, nodes);
    if (reason.failed() && found_.error.ok()) found_.error = reason;
    counted_ += nodes;
  }

  // False if a node that is not among the offers could beat the best so far.
  bool try_offers() {
    std::vector<std::pair<Tier, const NodeClass*>> classes;
    for (std::size_t i = 0; i < diagnosis_.classes().size(); ++i) {
      const NodeClass& each = diagnosis_.classes()[i];
      if (each.offers.empty() || !preemption_may_help(diagnosis_.class_verdict(i))) continue;
      if (!diagnosis_.lasting_refusal(i)) classes.emplace_back(tier_of(each.sample), &each);
    }
    std::ranges::sort(classes, [](const auto& a, const auto& b) {
      return std::tie(b.first, a.second->offers.front().least) < std::tie(a.first, b.second->offers.front().least);
    });
    const auto could_win = [&](const Tier& tier, const PreemptionOffer& offer) {
      return found_.best.is_beaten_by(tier, offer.least, cluster_.node(offer.node));
    };
    for (const auto& [tier, nodes] : classes) {
      for (const PreemptionOffer& offer : nodes->offers) {
        if (!could_win(tier, offer)) break;
        if (offers_tried_.insert(offer.node).second) try_node(offer.node, tier);
      }
    }
    return std::ranges::none_of(classes, [&](const auto& each) {
      return each.second->offers.size() < each.second->count && could_win(each.first, each.second->offers.back());
    });
  }

  bool count_untried_classes() {
    for (std::size_t i = 0; i < diagnosis_.classes().size(); ++i) {
      const NodeClass& each = diagnosis_.classes()[i];
      if (!preemption_may_help(diagnosis_.class_verdict(i))) continue;
      if (!each.offers.empty()) {
        const std::optional<Diagnosis::LastingRefusal> refusal = diagnosis_.lasting_refusal(i);
        if (refusal && !refusal->comes_first) return false;
        if (refusal) count(refusal->verdict, each.count);
      } else if (each.outlook == NodeClass::Outlook::kNoLowerPods) {
        count(search_.no_victims_, each.count);
      } else if (diagnosis_.do_emptied_nodes_agree()) {
        count(find_victims(each.sample).refusal, each.count);
      } else {
        return false;
      }
    }
    return true;
  }

  void try_node(NodeId id, const Tier& tier) {
    const NodeInfo& node = cluster_.node(id);
    NodeOutcome fresh;
    NodeOutcome& outcome = kept_ != nullptr ? kept_->by_node[id] : fresh;
    if (outcome.version != node.version) outcome = find_victims(id);
    if (!outcome.refusal.status.ok()) return count(outcome.refusal, 1);
    std::optional<PricedVictims> victims = with_groups_in_mind(id, outcome.victims);
    if (!victims) {
      found_.spared_a_group = true;
      count(search_.unbreakable_, 1);
    } else if (lists_choices_) {
      victims->pods.resize(victims->chosen);
      found_.choices.push_back({&node, std::move(victims->pods), victims->harm.budget_violations});
    } else {
      found_.best.consider(tier, node, std::move(*victims));
    }
  }

  [[nodiscard]] std::optional<PricedVictims> with_groups_in_mind(NodeId node, const Victims& plain) const {
    std::optional<PricedVictims> priced = pricer_.price(plain.pods);
    if (priced && priced->dependants().empty()) {
      priced->harm.budget_violations = plain.budget_violations;
      return priced;
    }
    Trial trial(cluster_, search_.profile_, pod_, state_);
    std::vector<const Pod*> lower = take_off_lower_pods(trial, node);
    order_for_reprieve(search_.budgets_, lower);
    return pricer_.cheapest(trial, {node}, lower, kMostTriesOnANode);
  }

  // No victims on the node do less harm than its least important pod alone.
  const Harm& least_harm_of_one(const NodeInfo& node) {
    if (node.id >= search_.least_harms_.size()) search_.least_harms_.resize(cluster_.slots().size());
    auto& [version, harm] = search_.least_harms_[node.id];
    if (std::exchange(version, node.version) == node.version) return harm;
    harm = {.top_priority = std::numeric_limits<std::int32_t>::max()};
    for (const Pod* pod : node.pods) harm = std::min(harm, Harm::of_one(pod->priority(), pod->started));
    return harm;
  }

  std::vector<const Pod*> take_off_lower_pods(Trial& trial, NodeId node) const {
    std::vector<const Pod*> lower;
    std::ranges::copy_if(trial.node(node).pods, std::back_inserter(lower),
                         [&](const Pod* other) { return pricer_.may_take(*other); });
    for (const Pod* other : lower) trial.remove(*other, node);
    return lower;
  }

  [[nodiscard]] NodeOutcome find_victims(NodeId node) const {
    Trial trial(cluster_, search_.profile_, pod_, state_);
    NodeOutcome outcome{cluster_.node(node).version};
    std::vector<const Pod*> lower = take_off_lower_pods(trial, node);
    outcome.refusal = lower.empty() ? search_.no_victims_ : trial.fits(node);
    if (!outcome.refusal.status.ok()) return outcome;
    const std::span breaking = std::span(lower).first(order_for_reprieve(search_.budgets_, lower));
    outcome.victims.pods = reprieve(cluster_, trial, {node}, lower);
    // kube-scheduler counts the victims that would break a budget if all of the lower pods went.
    for (const Pod* pod : outcome.victims.pods) outcome.victims.budget_violations += std::ranges::count(breaking, pod);
    if (outcome.victims.pods.empty()) outcome.refusal = search_.no_victims_;  // Only an extender refused the node.
    return outcome;
  }

  VictimSearch& search_;
  const VictimPricer& pricer_;
  const Cluster& cluster_;
  const CycleState& state_;
  const Pod& pod_;
  const Diagnosis& diagnosis_;
  bool lists_choices_;
  KeptOutcomes* kept_ = nullptr;
  absl::flat_hash_set<NodeId> offers_tried_;
  std::size_t counted_ = 0;  // The nodes that have a reason in found_.
  Found found_;
};

VictimSearch::Found VictimSearch::find_best(const VictimPricer& pricer, const CycleState& state, const Pod& pod,
                                            const Diagnosis& diagnosis) {
  Run by_class(*this, pricer, state, pod, diagnosis, false);
  by_class.try_entries(diagnosis.single_entries());
  if (by_class.try_classes()) return by_class.finish();
  Run singly(*this, pricer, state, pod, diagnosis, false);
  singly.try_entries(diagnosis.entries());
  return singly.finish();
}

VictimSearch::Found VictimSearch::find_all(const VictimPricer& pricer, const CycleState& state, const Pod& pod,
                                           const Diagnosis& diagnosis) {
  Run run(*this, pricer, state, pod, diagnosis, true);
  run.try_entries(diagnosis.entries());
  return run.finish();
}

}  // namespace berth
