#include <algorithm>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "framework/model/cache_key.h"
#include "framework/model/matching.h"
#include "framework/plugin/planner.h"
#include "plugins/advice.h"
#include "plugins/entries.h"
#include "plugins/normalize.h"

namespace berth {
namespace {

constexpr std::string_view kRequiredNodeKernel = "NodeAffinity/Filter";
constexpr std::string_view kPreferredNodeKernel = "NodeAffinity/Score";

bool is_name_list(const Requirement& field) { return field.op == Operator::kIn; }

// The only nodes that can match, if every term lists node names.
std::optional<std::vector<std::string>> named_nodes(const std::optional<NodeSelector>& required) {
  if (!required || required->terms.empty()) return std::nullopt;
  std::vector<std::string> names;
  for (const NodeSelectorTerm& term : required->terms) {
    const auto first = std::ranges::find_if(term.fields, is_name_list);
    if (first == term.fields.end()) return std::nullopt;
    for (const std::string& name : first->values) {
      const auto allows = [&](const Requirement& field) { return !is_name_list(field) || field.accepts(&name); };
      if (std::ranges::all_of(term.fields, allows)) names.push_back(name);
    }
  }
  return names;
}

std::int64_t preference_for(const std::vector<PreferredNodeTerm>& terms, const Node& node) {
  std::int64_t sum = 0;
  for (const auto& [weight, term] : terms) sum += term.matches(node.name, node.labels) ? weight : 0;
  return sum;
}

class NodeAffinityPlugin final : public PreFilterPlugin,
                                 public FilterPlugin,
                                 public PreScorePlugin,
                                 public ScorePlugin,
                                 public ExplainPlugin {
 public:
  explicit NodeAffinityPlugin(const PluginContext& context)
      : cluster_(context.handle.cluster()), added_(context.args["addedAffinity"].node_affinity()) {
    context.args.allow_only({"addedAffinity"});
  }

  [[nodiscard]] Reads reads() const override { return Reads::kNode; }
  [[nodiscard]] EventMask wake_events(const Pod& /*pod*/) const override { return kNodeAdded | kNodeLabelsChanged; }
  [[nodiscard]] bool may_help(const Pod& pod, const ClusterEvent& event) const override {
    return event.node != nullptr && judge(*pod.shape, *event.node->node).ok();
  }

  PreFilterResult pre_filter(CycleState& /*state*/, const Pod& pod) override {
    if (!has_requirements(*pod.shape)) return Status::skip();
    PreFilterResult result;
    result.node_names = named_nodes(pod.shape->node_affinity.required);
    if (result.node_names && result.node_names->empty()) return Status::unresolvable("pod affinity terms conflict");
    return result;
  }

  Status filter(const CycleState& /*state*/, const Pod& pod, const NodeInfo& node) override {
    return judge(*pod.shape, *node.node);
  }

  void plan_filter(const Pod& pod, Planner& planner) override {
    const PodShape& shape = *pod.shape;
    if (named_nodes(shape.node_affinity.required)) return planner.give_up();
    if (added_.required)
      planner.run_in_shards("added", kRequiredNodeKernel, [&] { return NodeRules{.affinity = added_}; });
    if (shape.node_selector.empty() && !shape.node_affinity.required) return;
    planner.run_in_shards(
        CacheKey::of('p', shape.node_selector, shape.node_affinity.required), kRequiredNodeKernel,
        [&] { return NodeRules{.node_selector = shape.node_selector, .affinity = {shape.node_affinity.required}}; });
  }

  Status pre_score(CycleState& /*state*/, const Pod& pod, std::span<const Candidate> /*candidates*/) override {
    return has_preferences(*pod.shape) ? Status::success() : Status::skip();
  }

  std::int64_t score(const CycleState& /*state*/, const Pod& pod, const NodeInfo& node) override {
    return preference_for(added_.preferred, *node.node) +
           preference_for(pod.shape->node_affinity.preferred, *node.node);
  }

  Status normalize(const CycleState& /*state*/, const Pod& /*pod*/, std::span<const Candidate> /*candidates*/,
                   std::span<std::int64_t> scores) override {
    scale_to_highest(scores, false);
    return Status::success();
  }

  void plan_score(const Pod& pod, Planner& planner) override {
    if (!has_preferences(*pod.shape)) return;
    const std::vector<PreferredNodeTerm>& own = pod.shape->node_affinity.preferred;
    planner.run_in_shards(CacheKey::of(own), kPreferredNodeKernel, [&] {
      NodeRules rules{.affinity = {.preferred = added_.preferred}};
      rules.affinity.preferred.insert(rules.affinity.preferred.end(), own.begin(), own.end());
      return rules;
    });
  }

  std::vector<Obstacle> obstacles(const CycleState& /*state*/, const Pod& pod, const NodeInfo& node) override {
    std::vector<Obstacle> found;
    for_each_selector(*pod.shape, [&](const NodeSelector& selector, const std::string& who) {
      for (const Requirement& unmet : unmet_requirements(selector, *node.node))
        found.push_back(
            {mismatch_text(unmet, *node.node, who), "relax " + who + "'s need for " + selector_text(unmet)});
    });
    return found;
  }

  void add_remarks(const CycleState& /*state*/, const Pod& pod, const Explanation& explanation,
                   Remarks& remarks) override {
    if (!explanation.feasible.empty()) return;
    const auto check = [&](const Requirement& requirement) {
      const std::optional<std::string> advice = unmet_everywhere(cluster_, requirement);
      if (advice && std::ranges::count(remarks.advice, *advice) == 0) remarks.advice.push_back(*advice);
    };
    for_each_selector(*pod.shape, [&](const NodeSelector& selector, const std::string& /*who*/) {
      for (const NodeSelectorTerm& term : selector.terms) {
        std::ranges::for_each(term.expressions, check);
        std::ranges::for_each(term.fields, check);
      }
    });
  }

 private:
  // Visits each selector that a node must match, and says whose it is.
  template <class Visit>
  void for_each_selector(const PodShape& shape, Visit&& visit) const {
    if (added_.required) visit(*added_.required, "the profile");
    if (!shape.node_selector.empty())
      visit(NodeSelector{{NodeSelectorTerm{LabelSelector::equal_to(shape.node_selector).requirements}}}, "the pod");
    if (shape.node_affinity.required) visit(*shape.node_affinity.required, "the pod");
  }
  [[nodiscard]] bool has_requirements(const PodShape& shape) const {
    return added_.required || shape.node_affinity.required || !shape.node_selector.empty();
  }
  [[nodiscard]] bool has_preferences(const PodShape& shape) const {
    return !added_.preferred.empty() || !shape.node_affinity.preferred.empty();
  }
  [[nodiscard]] Status judge(const PodShape& shape, const Node& node) const {
    if (added_.required && !added_.required->matches(node.name, node.labels)) return enforced_;
    return selects_node(shape.node_selector, shape.node_affinity.required, node) ? Status::success() : mismatch_;
  }

  const Cluster& cluster_;
  NodeAffinity added_;
  const Status enforced_ = Status::unresolvable("node(s) didn't match scheduler-enforced node affinity");
  const Status mismatch_ = Status::unresolvable("node(s) didn't match Pod's node affinity/selector");
};

}  // namespace

void add_node_affinity(Registry& registry) {
  registry.add(default_entry<NodeAffinityPlugin>("NodeAffinity", 2));
  registry.add_kernel(Kernel::for_nodes(std::string(kRequiredNodeKernel), [](const NodeRules& rules, const Node& node) {
    return selects_node(rules.node_selector, rules.affinity.required, node) ? 0 : 1;
  }));
  // Weights are at most 100, and no object is large enough to hold the 20 million terms that would overflow the sum.
  registry.add_kernel(
      Kernel::for_nodes(std::string(kPreferredNodeKernel), [](const NodeRules& rules, const Node& node) {
        return static_cast<std::int32_t>(preference_for(rules.affinity.preferred, node));
      }));
}

}  // namespace berth
