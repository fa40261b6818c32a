#include <algorithm>
#include <array>
#include <chrono>
#include <cstdint>
#include <limits>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "plugins/advice.h"
#include "plugins/entries.h"
#include "plugins/volumes/capacity_score.h"
#include "plugins/volumes/claim_binder.h"
#include "plugins/volumes/claims.h"
#include "plugins/volumes/volume_matcher.h"

namespace berth {
namespace {

constexpr std::string_view kReachKernel = "VolumeReach";

using MatcherPtr = std::shared_ptr<const VolumeMatcher>;

// Indexed by VolumeMatcher::Problem bits.
std::array<Status, 16> make_binding_refusals() {
  constexpr std::array kReasons = {"node(s) didn't match PersistentVolume's node affinity",
                                   "node(s) didn't find available persistent volumes to bind",
                                   "node(s) did not have enough free storage",
                                   "node(s) unavailable due to one or more pvc(s) bound to non-existent pv(s)"};
  std::array<Status, 16> refusals;
  for (unsigned problems = 1; problems < refusals.size(); ++problems) {
    std::vector<std::string> reasons;
    for (unsigned bit = 0; bit < kReasons.size(); ++bit) {
      if ((problems >> bit & 1U) != 0) reasons.emplace_back(kReasons[bit]);
    }
    refusals[problems] = Status(Status::Code::kUnresolvable, std::move(reasons));
  }
  return refusals;
}

Status check_claim(const Pod& pod, const PodVolume& volume, const PersistentVolumeClaim* claim) {
  const bool ephemeral = volume.type == PodVolume::Type::kEphemeral;
  const auto quoted = [&] { return "persistentvolumeclaim \"" + claim_name(pod, volume) + "\""; };
  if (claim == nullptr)
    return Status::unresolvable(ephemeral ? "waiting for ephemeral volume controller to create the " + quoted()
                                          : quoted() + " not found");
  if (claim->phase == "Lost")
    return Status::unresolvable(quoted() + " bound to non-existent persistentvolume \"" + claim->volume_name + "\"");
  if (claim->terminating) return Status::unresolvable(quoted() + " is being deleted");
  if (!claim->unreadable.empty()) return check_readable("persistentvolumeclaim", claim);
  if (ephemeral && claim->controller_uid != pod.uid)
    return Status::unresolvable("PVC " + claim->key() + " was not created for pod " + pod.key() +
                                " (pod is not owner)");
  return Status::success();
}

// Passes a claim that is bound, or that waits for a pod to say where its volume should be.
Status check_binding_mode(const Cluster& cluster, const PersistentVolumeClaim& claim) {
  if (is_bound(claim))
    return check_readable("persistentvolume", cluster.get<PersistentVolume>("", claim.volume_name).get());
  const auto storage_class = cluster.get<StorageClass>("", claim.storage_class);
  if (Status status = check_readable("storageclass", storage_class.get()); !status.ok()) return status;
  if (!claim.volume_name.empty() || !storage_class || !storage_class->waits_for_first_consumer)
    return Status::unresolvable("pod has unbound immediate PersistentVolumeClaims");
  return check_readable("csidriver", cluster.get<CsiDriver>("", storage_class->provisioner).get());
}

class VolumeBinding final : public VolumeFilter,
                            public ReservePlugin,
                            public PreBindPlugin,
                            public PostBindPlugin,
                            public ScorePlugin,
                            public ExplainPlugin {
 public:
  explicit VolumeBinding(const PluginContext& context)
      : VolumeFilter(context),
        handle_(context.handle),
        node_volumes_(cluster_.index<NodeVolumes>()),
        supply_(cluster_.index<VolumeSupply>()),
        binder_(cluster_.index<ClaimBinder>()),
        timeout_(std::chrono::seconds(
            context.args["bindTimeoutSeconds"].integer(600, 0, std::numeric_limits<std::int32_t>::max()))) {
    context.args.allow_only({"bindTimeoutSeconds", "shape"});
    // kube-scheduler accepts a shape only with the feature, so a configuration that has one is taken to mean it.
    if (handle_.release().has_feature("StorageCapacityScoring", context.args["shape"].present() ? 0 : 37))
      capacity_score_.emplace(context.args["shape"]);
  }

  [[nodiscard]] EventMask wake_events(const Pod& /*pod*/) const override {
    return kNodeAdded | kNodeLabelsChanged | kStorageChanged | kPodRemoved;
  }
  [[nodiscard]] bool may_help(const Pod& pod, const ClusterEvent& event) const override {
    // A released reservation gives its promises back.
    if (event.is(kPodRemoved)) return event.old_value<Pod>()->node_name.empty() && has_claims(*event.old_value<Pod>());
    if (const auto* volume = event.new_value<PersistentVolume>())
      return !volume->claim || is_about_own_volume(pod, event);
    if (event.new_value<PersistentVolumeClaim>() != nullptr) return is_about_own_volume(pod, event);
    return event.new_value<VolumeAttachment>() == nullptr && event.old_value<VolumeAttachment>() == nullptr;
  }

  PreFilterResult pre_filter(CycleState& state, const Pod& pod) override {
    if (!has_claims(pod)) return Status::skip();
    MatcherPtr matcher;
    Status status = make_matcher(pod, matcher);
    if (status.ok()) state.put(std::move(matcher));
    return status;
  }

  [[nodiscard]] EvictionEffect effect_of_evictions(const CycleState& /*state*/, const Pod& /*pod*/) const override {
    return EvictionEffect::kNone;
  }

  Status filter(const CycleState& state, const Pod& /*pod*/, const NodeInfo& node) override {
    return refusals_[state.get<MatcherPtr>()->on(node).problems];
  }

  std::int64_t score(const CycleState& state, const Pod& /*pod*/, const NodeInfo& node) override {
    const auto* matcher = capacity_score_ ? state.find<MatcherPtr>() : nullptr;
    return matcher != nullptr ? score_on(**matcher, node) : 0;
  }

  void plan_score(const Pod& pod, Planner& planner) override {
    if (!capacity_score_ || !has_claims(pod)) return planner.depends_on({});
    planner.plan_each_pod();
    MatcherPtr matcher;
    if (!make_matcher(pod, matcher).ok() || matcher->unbound_count() == 0) return;
    if (matcher->unbound_count() > VolumeSupply::kMaxClaimsPerColumn) return planner.give_up();
    planner.score_by(matcher->key(), [&] {
      return Column{[this, matcher](const NodeInfo& node) { return score_on(*matcher, node); },
                    &cluster_.change_journal(), [matcher] { return matcher->revision(); }};
    });
  }

  Status reserve(CycleState& state, const Pod& pod, const NodeInfo& node) override {
    const auto* matcher = state.find<MatcherPtr>();
    if (matcher == nullptr) return Status::success();
    const VolumeMatcher::Outcome outcome = (*matcher)->on(node);
    if (outcome.problems != 0 || outcome.choices.empty()) return refusals_[outcome.problems];
    std::vector<VolumePromise> promises;
    promises.reserve(outcome.choices.size());
    for (const VolumeMatcher::Choice& choice : outcome.choices)
      promises.push_back({*choice.claim, choice.volume != nullptr ? *choice.volume : nullptr, node.name()});
    supply_.promise(pod.uid, std::move(promises));
    return Status::success();
  }

  void unreserve(CycleState& /*state*/, const Pod& pod, const std::string& /*node_name*/) override { release(pod.uid); }
  void post_bind(CycleState& /*state*/, const Pod& pod, const std::string& /*node_name*/) override { release(pod.uid); }

  void pre_bind(CycleState& /*state*/, const PodPtr& pod, const std::string& /*node_name*/, Done done) override {
    const std::vector<VolumePromise>* promises = supply_.promises_of(pod->uid);
    if (promises == nullptr) return done(Status::success());
    binder_.bind(handle_, pod->uid, *promises, timeout_, std::move(done));
  }

  std::vector<Obstacle> obstacles(const CycleState& state, const Pod& pod, const NodeInfo& node) override {
    std::vector<Obstacle> found;
    std::vector<std::string> unbound;
    for (const PodVolume& each : pod.shape->volumes) {
      const auto claim = is_claim(each) ? claim_of(pod, each) : nullptr;
      if (claim && claim->volume_name.empty())
        unbound.push_back(claim->key() + " (class " + claim->storage_class + ")");
      if (claim && !claim->volume_name.empty()) add_bound_obstacles(*claim, node, found);
    }
    const unsigned problems = state.get<MatcherPtr>()->on(node).problems;
    if ((problems & VolumeMatcher::kNoVolume) != 0)
      found.push_back({"no volume can be had here for " + first_few(unbound)});
    if ((problems & VolumeMatcher::kNoSpace) != 0)
      found.push_back({"too little free storage for " + first_few(unbound), "ask for less storage"});
    return found;
  }

 private:
  void add_bound_obstacles(const PersistentVolumeClaim& claim, const NodeInfo& node,
                           std::vector<Obstacle>& found) const {
    const std::string name = "volume " + claim.volume_name + " of claim " + claim.key();
    const auto volume = cluster_.get<PersistentVolume>("", claim.volume_name);
    if (!volume) return found.push_back({name + " does not exist"});
    if (BoundVolume(volume.get()).is_usable_on(node, node_volumes_)) return;
    const std::size_t known = found.size();
    if (volume->node_affinity) {
      for (const Requirement& unmet : unmet_requirements(*volume->node_affinity, *node.node))
        found.push_back({mismatch_text(unmet, *node.node, name)});
    }
    if (found.size() == known) found.push_back({name + " cannot be reached from here"});
  }

  // Sets `matcher`, or returns why no node can take the pod.
  Status make_matcher(const Pod& pod, MatcherPtr& matcher) const {
    std::vector<Ptr<PersistentVolumeClaim>> claims;
    for (const PodVolume& volume : pod.shape->volumes) {
      if (!is_claim(volume)) continue;
      const auto claim = claim_of(pod, volume);
      if (Status status = check_claim(pod, volume, claim.get()); !status.ok()) return status;
      if (std::ranges::count(claims, claim) == 0) claims.push_back(claim);
    }
    for (const Ptr<PersistentVolumeClaim>& claim : claims) {
      if (Status status = check_binding_mode(cluster_, *claim); !status.ok()) return status;
    }
    matcher = std::make_shared<const VolumeMatcher>(cluster_, supply_, node_volumes_, claims);
    return Status::success();
  }

  void plan_volumes(const Pod& pod, Planner& planner) override {
    if (!has_claims(pod)) return;
    MatcherPtr matcher;
    if (!make_matcher(pod, matcher).ok() || matcher->unbound_count() > VolumeSupply::kMaxClaimsPerColumn)
      return planner.give_up();
    const auto problems = [matcher](const NodeInfo& node) {
      return static_cast<std::int32_t>(matcher->on(node).problems);
    };
    if (matcher->unbound_count() != 0 || std::ranges::any_of(matcher->bound(), &BoundVolume::is_migrated)) {
      planner.reject_by(matcher->key(), [&] {
        return Column{problems, &cluster_.change_journal(), [matcher] { return matcher->revision(); }};
      });
    } else if (std::ranges::any_of(matcher->bound(), &BoundVolume::is_missing)) {
      planner.reject_by(matcher->key(), [&] { return Column{problems}; });
    } else if (!plan_local_volume(matcher, planner)) {
      planner.run_in_shards(matcher->key(), kReachKernel, [&] {
        NodeRules rules;
        for (const BoundVolume& volume : matcher->bound()) rules.selector_lists.push_back(volume.reach());
        return rules;
      });
    }
  }

  // A bound local volume gives nearly every pod a column of its own. This one marks the few nodes that pass, and not
  // all the others, so that filling it takes no pass over the cluster.
  bool plan_local_volume(const MatcherPtr& matcher, Planner& planner) {
    const Reach& reach = matcher->bound().front().reach();
    if (!supply_.few_nodes_in(reach)) return false;
    planner.group_by(matcher->key(), [&] {
      const auto support = [this, matcher, &reach] {
        if (std::optional<std::vector<NodeId>> few = supply_.few_nodes_in(reach)) return std::move(*few);
        std::vector<NodeId> all;
        cluster_.for_each_node([&](const NodeInfo& node) { all.push_back(node.id); });
        return all;
      };
      return Column{.value = [matcher](const NodeInfo& node) { return matcher->on(node).problems == 0 ? 1 : 0; },
                    .support = support};
    });
    return true;
  }

  [[nodiscard]] std::int32_t score_on(const VolumeMatcher& matcher, const NodeInfo& node) const {
    const VolumeMatcher::Outcome outcome = matcher.on(node);
    return capacity_score_->of({outcome.choices.data(), outcome.choices.size()});
  }

  void release(const std::string& pod_uid) {
    binder_.forget(pod_uid);
    supply_.release(pod_uid);
  }

  Handle& handle_;
  const NodeVolumes& node_volumes_;
  VolumeSupply& supply_;
  ClaimBinder& binder_;
  Duration timeout_;
  std::optional<CapacityScore> capacity_score_;
  const std::array<Status, 16> refusals_ = make_binding_refusals();
};

}  // namespace

void add_volume_binding(Registry& registry) {
  registry.add(default_entry<VolumeBinding>("VolumeBinding"));
  registry.add_kernel(Kernel::for_nodes(std::string(kReachKernel), [](const NodeRules& rules, const Node& node) {
    const auto reaches_node = [&](const Reach& reach) { return reaches(reach, node.labels); };
    return std::ranges::all_of(rules.selector_lists, reaches_node) ? 0 : 1;
  }));
}

}  // namespace berth
