#include <absl/container/flat_hash_map.h>

#include <algorithm>
#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "framework/plugin/rank.h"
#include "framework/profile/diagnosis.h"
#include "framework/profile/trial.h"
#include "plugins/entries.h"
#include "plugins/preemption/best_choice.h"
#include "plugins/topology/topology_index.h"
#include "plugins/volumes/storage.h"

namespace berth {
namespace {

// Sparing pods costs a pass over the cluster for each try on each node.
constexpr std::size_t kMaxNodesTried = 16;
constexpr int kMostTriesForANode = 8;

bool is_critical(const Pod& pod) { return pod.priority() >= kClusterCriticalPriority; }

bool share_exclusive_claim(const Cluster& cluster, const PodShape& a, const PodShape& b) {
  return a.ns == b.ns && std::ranges::any_of(a.volumes, [&](const PodVolume& volume) {
           if (volume.type != PodVolume::Type::kClaim || std::ranges::count(b.volumes, volume) == 0) return false;
           const auto claim = cluster.get<PersistentVolumeClaim>(a.ns, volume.name);
           return claim && (claim->access_modes & kReadWriteOncePod) != 0;
         });
}

class CriticalNominees final : public ClusterIndex {
 public:
  explicit CriticalNominees(const Cluster& /*cluster*/) {}

  void nominee_added(const Pod& pod, const NodeInfo& node) override {
    if (is_critical(pod) && nodes_.emplace(&pod, node.id).second) ++revision_;
  }
  void nominee_removed(const Pod& pod, const NodeInfo& /*node*/) override {
    if (nodes_.erase(&pod) != 0) ++revision_;
  }
  [[nodiscard]] const absl::flat_hash_map<const Pod*, NodeId>& nodes() const { return nodes_; }
  [[nodiscard]] const std::uint64_t& revision() const { return revision_; }

 private:
  std::uint64_t revision_ = 0;
  absl::flat_hash_map<const Pod*, NodeId> nodes_;
};

// Where a pod would undo the room that is being made for a critical one.
struct KeepOut {
  bool everywhere = false;
  std::vector<Labels::Entry> domains;

  [[nodiscard]] bool empty() const { return !everywhere && domains.empty(); }
};

// Makes room for a critical pod that evictions from one node cannot help. Its PostFilter finds victims on any nodes,
// and its Filter keeps their replacements from taking the same places before the last victim has gone.
class CriticalPodGuarantee final : public PreFilterPlugin, public FilterPlugin, public PostFilterPlugin {
 public:
  explicit CriticalPodGuarantee(const PluginContext& context)
      : handle_(context.handle),
        cluster_(context.handle.cluster()),
        nominees_(context.handle.cluster().index<CriticalNominees>()),
        budgets_(context.handle.cluster().index<BudgetIndex>()),
        profile_(context.profile) {
    context.args.allow_only({});
  }

  [[nodiscard]] Reads reads() const override { return Reads::kCluster; }
  [[nodiscard]] EventMask wake_events(const Pod& /*pod*/) const override {
    return kPodPlaced | kPodRemoved | kNodeAdded | kNodeRemoved | kNodeLabelsChanged;
  }

  PreFilterResult pre_filter(CycleState& state, const Pod& pod) override {
    KeepOut places = keep_out(pod);
    if (places.empty()) return Status::skip();
    state.put(std::move(places));
    return Status::success();
  }

  [[nodiscard]] EvictionEffect effect_of_evictions(const CycleState& /*state*/, const Pod& /*pod*/) const override {
    return EvictionEffect::kNone;
  }

  Status filter(const CycleState& state, const Pod& /*pod*/, const NodeInfo& node) override {
    const auto& [everywhere, domains] = state.get<KeepOut>();
    return everywhere || std::ranges::find_first_of(node.labels(), domains) != node.labels().end() ? held_
                                                                                                   : Status::success();
  }

  void plan_filter(const Pod& pod, Planner& planner) override {
    // While there are critical nominees, the answer also depends on namespaces and claims.
    planner.depends_on({&nominees_.revision()});
    if (!nominees_.nodes().empty()) planner.plan_each_pod();
    if (!keep_out(pod).empty()) planner.give_up();
  }

  PostFilterResult post_filter(const CycleState& state, const Pod& pod, const Diagnosis& diagnosis) override {
    PostFilterResult nothing{Status(Status::Code::kUnschedulable, {})};
    if (!is_critical(pod) || pod.shape->never_preempts || diagnosis.entries().empty()) return nothing;
    const Cluster::Placement* nomination = cluster_.find_nominee(pod.uid);
    Trial emptied(cluster_, profile_, pod, state);
    const VictimPricer pricer(handle_.cluster(), profile_, &pod, reach_below(cluster_, kClusterCriticalPriority));
    const std::vector<const Pod*> others = in_order_of_reprieve(pricer, emptied);
    for (const Pod* other : others) emptied.remove(*other);

    std::vector<std::pair<Tier, const NodeInfo*>> nodes;
    for (const Diagnosis::Entry& entry : diagnosis.entries()) {
      if (entry.node == kNoNode || entry.verdict.plugins == 0 || !emptied.fits(entry.node).status.ok()) continue;
      nodes.emplace_back(profile_.tier(state, pod, cluster_.node(entry.node)), &cluster_.node(entry.node));
      // Evictions for that node are under way: starting on another would take more victims.
      if (nomination != nullptr && nomination->node == entry.node) {
        nodes = {nodes.back()};
        break;
      }
    }
    std::ranges::sort(nodes, [](const auto& a, const auto& b) {
      return a.first != b.first ? a.first > b.first : wins_tie(*a.second, *b.second);
    });
    BestChoice best;
    for (std::size_t i = 0; i < nodes.size() && i < kMaxNodesTried; ++i) {
      const auto& [tier, node] = nodes[i];
      std::optional<PricedVictims> victims = pricer.cheapest(emptied, {node->id, true}, others, kMostTriesForANode);
      if (victims && victims->chosen != 0) best.consider(tier, *node, std::move(*victims));
    }
    return best.empty() ? nothing : best.result(cluster_);
  }

 private:
  // All pods that may be taken. Those that are leaving anyway come last.
  [[nodiscard]] std::vector<const Pod*> in_order_of_reprieve(const VictimPricer& pricer, const Trial& trial) const {
    std::vector<const Pod*> pods;
    cluster_.for_each_node([&](const NodeInfo& node) {
      std::ranges::copy_if(trial.node(node.id).pods, std::back_inserter(pods),
                           [&](const Pod* pod) { return pricer.may_take(*pod); });
    });
    order_for_reprieve(budgets_, pods);
    std::ranges::stable_partition(
        pods, [&](const Pod* pod) { return !pod->terminating && !handle_.is_being_evicted(pod->uid); });
    return pods;
  }

  [[nodiscard]] KeepOut keep_out(const Pod& pod) const {
    KeepOut places;
    if (is_critical(pod)) return places;
    for (const auto& entry : nominees_.nodes()) {
      const PodShape& critical = *entry.first->shape;
      const auto bar = [&](const std::string& key) {
        if (const std::string* value = cluster_.node(entry.second).labels().find(key))
          places.domains.emplace_back(key, *value);
      };
      for (const PodAffinityTerm& term : critical.anti_affinity.required) {
        if (term_selects(cluster_, term, *pod.shape)) bar(term.topology_key);
      }
      for (const PodAffinityTerm& term : pod.shape->anti_affinity.required) {
        if (term_selects(cluster_, term, critical)) bar(term.topology_key);
      }
      for (const SpreadConstraint& each : critical.spread) {
        if (each.hard && critical.ns == pod.ns() && each.selector.matches(pod.labels())) bar(each.topology_key);
      }
      places.everywhere |= share_exclusive_claim(cluster_, critical, *pod.shape);
    }
    return places;
  }

  Handle& handle_;
  const Cluster& cluster_;
  const CriticalNominees& nominees_;
  BudgetIndex& budgets_;
  const Profile& profile_;
  const Status held_ = Status::unresolvable("node(s) are being cleared for a critical pod");
};

}  // namespace

void add_critical_pod_guarantee(Registry& registry) { registry.add<CriticalPodGuarantee>("CriticalPodGuarantee"); }

}  // namespace berth
