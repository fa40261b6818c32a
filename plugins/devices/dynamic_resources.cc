// The DynamicResources plugin: its extension points, and its registration.
#include <algorithm>
#include <array>

#include "framework/model/cache_key.h"
#include "framework/plugin/explain.h"
#include "framework/plugin/group.h"
#include "framework/plugin/planner.h"
#include "framework/plugin/trial_changes.h"
#include "framework/profile/diagnosis.h"
#include "framework/profile/profile.h"
#include "plugins/devices/api_objects.h"
#include "plugins/devices/claim_controller.h"
#include "plugins/devices/claim_resolver.h"
#include "plugins/devices/claim_writer.h"
#include "plugins/devices/device_room.h"
#include "plugins/devices/explanation.h"
#include "plugins/devices/extended_status.h"
#include "plugins/devices/group_devices.h"
#include "plugins/devices/pod_claims.h"
#include "plugins/devices/pod_devices.h"
#include "plugins/entries.h"
#include "plugins/normalize.h"

namespace berth::devices {
namespace {

// By LeftOut.
std::array<Status, 3> refusals_with(Status::Code code) {
  std::array<Status, 3> refusals;
  for (std::size_t i = 0; i < refusals.size(); ++i) {
    std::vector<std::string> reasons = {"cannot allocate all claims"};
    if (i != 0)
      reasons.push_back("node(s) had matching devices that " + std::string(describe(static_cast<LeftOut>(i))));
    refusals.at(i) = Status(code, std::move(reasons));
  }
  return refusals;
}

class DynamicResources final : public PreEnqueuePlugin,
                               public PreFilterPlugin,
                               public FilterPlugin,
                               public PostFilterPlugin,
                               public PreScorePlugin,
                               public ScorePlugin,
                               public ReservePlugin,
                               public PreBindPlugin,
                               public ExplainPlugin {
 public:
  explicit DynamicResources(const PluginContext& context)
      : handle_(context.handle),
        profile_(context.profile),
        cluster_(handle_.cluster()),
        inventory_(cluster_.index<Inventory>()),
        classes_(cluster_.index<ClassIndex>()),
        writer_(cluster_.index<ClaimWriter>()),
        extended_status_(cluster_.index<ExtendedStatusWriter>()),
        users_(cluster_.index<ClaimUsers>()),
        resolver_(handle_, context.args),
        lone_pods_preempt_(context.args["preemptForDevices"].boolean(false)),
        scores_alternatives_(handle_.release().at_least(35)) {
    context.args.allow_only({"filterTimeout", "bindingTimeout", "preemptForDevices"});
    writer_.connect(handle_, context.profile.name());
    users_.connect(handle_);
    classes_.follow(handle_.release());
    cluster_.index<DeviceRoom>().serve_profile(context.profile.name());
    cluster_.index<GroupDevices>().connect(resolver_);
  }

  [[nodiscard]] Reads reads() const override { return Reads::kCluster; }

  [[nodiscard]] EventMask wake_events(const Pod& /*pod*/) const override {
    return kNodeAdded | kNodeLabelsChanged | kNodeAllocatableChanged | kObjectChanged | kPodRemoved;
  }

  [[nodiscard]] bool may_help(const Pod& pod, const ClusterEvent& event) const override {
    // A pod that was only reserved has given its devices back.
    if (const Pod* other = event.old_value<Pod>()) return other->node_name.empty() && wants_devices(*other);
    if (!event.is(kObjectChanged)) return true;
    const auto* before = event.old_value<ResourceClaim>();
    const auto* after = event.new_value<ResourceClaim>();
    if (before == nullptr && after == nullptr) {
      return event.new_value<DeviceClass>() != nullptr || event.new_value<ResourceSlice>() != nullptr ||
             event.old_value<ResourceSlice>() != nullptr || as_taint_rule(event.before);
    }
    const ResourceClaim& claim = after != nullptr ? *after : *before;
    if (may_name_claim(pod, claim)) return true;
    if (claim.ns == pod.ns() && claim.annotations.contains(kExtendedClaimAnnotation) && after == nullptr) return true;
    if (before == nullptr || (!before->allocation && !before->intent)) return false;
    return after == nullptr || (!after->allocation && !after->intent) || before->uses() != after->uses();
  }

  // Where the cluster shows no sign of the API, the pod goes on to PreFilter, which says so.
  Status pre_enqueue(const Pod& pod) override {
    if (!pod.shape->has_resource_claims) return Status::success();
    std::vector<Ptr<ResourceClaim>> claims;
    const Status status = find_claims(cluster_, pod, claims);
    return classes_.empty() ? Status::success() : status;
  }

  PreFilterResult pre_filter(CycleState& state, const Pod& pod) override {
    if (!wants_devices(pod)) {
      state.put(NoDevices());
      return Status::skip();
    }
    state.put(DevicesPtr());
    state.is_pod_specific = true;
    if (!is_wholly_enabled()) return partly_enabled_;
    const auto devices = std::make_shared<PodDevices>();
    if (Status status = resolver_.resolve(pod, *devices); !status.ok()) return status;
    if (devices->claims.empty()) return Status::skip();
    if (devices->feasibility) devices->feasibility->renew(state.now);
    resolver_.add_distant_nominees(pod, *devices);
    // kube-scheduler's way is kept only for the pods that it could have scheduled: those of no gang and no queue.
    devices->may_preempt =
        lone_pods_preempt_ || profile_.shielded_from(pod) ||
        std::ranges::any_of(profile_.points().group, [&](const auto& each) { return each->takes(pod); });
    state.put<DevicesPtr>(devices);
    latest_ = {&pod, cluster_version(), devices};
    return Status::success();
  }

  void add_pod(CycleState& state, const Pod& /*pod*/, const Pod& other, const NodeInfo& node) override {
    PodMoves* moves = moves_for(state, other);
    if (moves != nullptr && std::erase(moves->removed, &other) == 0 && other.node_name.empty())
      moves->added.emplace_back(&other, node.id);
  }

  // In kube-scheduler victims keep their devices. Pods that a trial took off before it asked about this one are no
  // victims.
  void remove_pod(CycleState& state, const Pod& /*pod*/, const Pod& other, const NodeInfo& node) override {
    PodMoves* moves = moves_for(state, other);
    if (moves == nullptr || std::erase(moves->added, std::pair(&other, node.id)) != 0) return;
    if (devices_in(state)->may_preempt || std::ranges::count(trial_changes(state), &other, &TrialChange::pod) != 0)
      moves->removed.push_back(&other);
  }

  [[nodiscard]] EvictionEffect effect_of_evictions(const CycleState& state, const Pod& /*pod*/) const override {
    const PodDevices* devices = devices_in(state);
    return devices != nullptr && devices->may_preempt ? EvictionEffect::kMayHelp : EvictionEffect::kNone;
  }

  Status filter(const CycleState& state, const Pod& pod, const NodeInfo& node) override {
    const auto* held = state.find<DevicesPtr>();
    if (held == nullptr && wants_devices(pod)) return Status::error("the plugin's preFilter is not enabled");
    if (held == nullptr || !*held) return Status::success();
    const PodDevices& devices = **held;
    if (!suits_extended_claim(devices, pod, *node.node)) return extended_claim_unsuited_;
    Status available = devices.is_available_on(*node.node) ? Status::success() : not_available_;
    if (!devices.feasibility) return available;
    const NodeFit fit = fit_on(state, node);
    const auto left_out = static_cast<std::size_t>(fit.left_out);
    switch (fit.kind) {
      case NodeFit::Kind::kFits:
        return available;
      case NodeFit::Kind::kTooFewLeft:
        return (devices.may_preempt ? cannot_allocate_yet_ : cannot_allocate_).at(left_out);
      case NodeFit::Kind::kTooFewMatch:
        return cannot_allocate_.at(left_out);
      case NodeFit::Kind::kInvalidPool:
        return invalid_pools_;
      case NodeFit::Kind::kTimedOut:
        return handle_.release().at_least(36) ? Status::error(timed_out_.message()) : timed_out_;
      case NodeFit::Kind::kPostponed:
        return {Status::Code::kUnresolvable, {timed_out_.message()}, devices.feasibility->next_renewal()};
      default:
        return Status::error(devices.feasibility->error_on(node, devices.keys()));
    }
  }

  // Another scheduler may have given the devices away while the pod waited for its gang or another plugin.
  [[nodiscard]] bool still_allows(const Pod& pod, const NodeInfo& /*node*/) const override {
    return writer_.is_simulated() || std::ranges::none_of(classes_.stored_claims_of(pod), [&](const auto& claim) {
             return claim->allocation && claim->reserved_for.size() == 1 &&
                    inventory_.find_overallocated(claim->uses(), true);
           });
  }

  void plan_filter(const Pod& pod, Planner& planner) override {
    const DevicesPtr planned = plan(pod, planner);
    if (!planned) return;
    const PodDevices& devices = *planned;
    if (stored_extended_claim(devices) != nullptr || !devices.kept_for_nominees.empty() ||
        std::ranges::any_of(devices.claims, &PodDevices::Claim::has_failed))
      return planner.give_up();
    if (devices.feasibility) group_by_fit(devices, planner);
    for (const PodDevices::Claim& claim : devices.claims) {
      if (!claim.allocation || !claim.allocation->nodes) continue;
      planner.group_by(CacheKey::of('a', claim.allocation->nodes), [&] {
        return Column{[allocation = claim.allocation](const NodeInfo& node) {
          return allocation->is_available_on(*node.node) ? 1 : 0;
        }};
      });
    }
  }

  // An allocation that keeps the pod from some node is given up, unless another pod relies on it.
  PostFilterResult post_filter(const CycleState& state, const Pod& pod, const Diagnosis& diagnosis) override {
    const auto* held = state.find<DevicesPtr>();
    // When an earlier PreFilter refused the pod, kube-scheduler's message ends in these words and it does not preempt.
    if (held == nullptr) return {state.find<NoDevices>() != nullptr ? no_comment_ : Status::error("not found")};
    if (!*held) return {nothing_to_deallocate_};
    for (const PodDevices::Claim& claim : (*held)->claims) {
      const bool is_shared =
          std::ranges::any_of(claim.object->reserved_for, [&](const Consumer& each) { return each.uid != pod.uid; });
      if (is_shared) continue;
      const bool is_known_obstacle = is_in_the_way(claim, diagnosis);
      if (!is_known_obstacle && !is_left_over(claim, pod)) continue;
      // This plugin has refused no node, so the claim's change would not wake the pod.
      if (!is_known_obstacle) diagnosis.after_evictions.retry_at = handle_.now() + std::chrono::seconds(2);
      const char* done =
          claim.is_extended ? "deletion of ResourceClaim completed" : "deallocation of ResourceClaim completed";
      return {.status = is_known_obstacle ? Status::unschedulable(done) : Status::unresolvable(done),
              .follow_up = [this, claim] { writer_.deallocate(claim.object, claim.is_extended); }};
    }
    return {awaits_release(**held, pod, diagnosis) ? being_released_ : still_not_schedulable_};
  }

  Status pre_score(CycleState& state, const Pod& /*pod*/, std::span<const Candidate> /*candidates*/) override {
    return is_scored(devices_in(state)) ? Status::success() : Status::skip();
  }

  std::int64_t score(const CycleState& state, const Pod& /*pod*/, const NodeInfo& node) override {
    return is_scored(devices_in(state)) ? fit_on(state, node).preference : 0;
  }

  Status normalize(const CycleState& /*state*/, const Pod& /*pod*/, std::span<const Candidate> /*candidates*/,
                   std::span<std::int64_t> scores) override {
    scale_to_highest(scores, false);
    return Status::success();
  }

  void plan_score(const Pod& pod, Planner& planner) override {
    if (!scores_alternatives_) return planner.depends_on({});
    if (const DevicesPtr devices = plan(pod, planner); is_scored(devices.get())) group_by_fit(*devices, planner);
  }

  Status reserve(CycleState& state, const Pod& pod, const NodeInfo& node) override {
    const auto* held = state.find<DevicesPtr>();
    if (held == nullptr && wants_devices(pod)) return partly_enabled_;
    if (held == nullptr || !*held) return Status::success();
    const DeviceChoice* choice = state.find<DeviceChoice>();
    std::optional<std::vector<PodDevices::Claim>> claims = beside_others(state, pod, node, [&] {
      return choice != nullptr ? (*held)->allocate_on(node, choice->spared) : (*held)->allocate_on(node);
    });
    if (!claims) return cannot_allocate_.front();
    if ((*held)->feasibility) (*held)->feasibility->reward();
    for (const PodDevices::Claim& claim : *claims) {
      if (claim.made) writer_.allocate(claim.object, claim.made);
      writer_.reserve(pod, claim.object, claim.allocation);
    }
    state.put(Reserved{std::move(*claims)});
    return Status::success();
  }

  void unreserve(CycleState& state, const Pod& pod, const std::string& /*node_name*/) override {
    auto* reserved = state.find<Reserved>();
    if (reserved == nullptr) return;
    for (const PodDevices::Claim& claim : std::exchange(reserved->claims, {}))
      writer_.unreserve(pod, claim.object, reserved->is_being_stored);
    if (reserved->is_being_stored) extended_status_.cancel(pod.uid);
  }

  void pre_bind(CycleState& state, const PodPtr& pod, const std::string& /*node_name*/, Done done) override {
    if (state.find<DevicesPtr>() == nullptr && wants_devices(*pod))
      return done(Status::error(partly_enabled_.message()));
    auto* reserved = state.find<Reserved>();
    if (reserved == nullptr || reserved->claims.empty()) return done(Status::success());
    reserved->is_being_stored = true;
    if (const PodDevices::Claim& last = reserved->claims.back(); last.is_extended && !writer_.is_simulated()) {
      std::vector<ClaimSpec::Mapping> mappings = classes_.extended_spec(*pod->shape)->mappings;
      std::erase_if(mappings, [&](const ClaimSpec::Mapping& each) { return !last.allocation->meets(each.request); });
      done = [this, uid = pod->uid, name = last.object->name, mappings, done = std::move(done)](Status status) {
        if (!status.ok()) return done(std::move(status));
        extended_status_.write(handle_, uid, name, mappings, done);
      };
    }
    // The first error ends the wait, or else the last success.
    const Done one_done = [left = std::make_shared<std::size_t>(reserved->claims.size()),
                           done = std::move(done)](Status status) {
      if (*left == 0) return;
      *left = status.ok() ? *left - 1 : 0;
      if (*left == 0) done(std::move(status));
    };
    for (const PodDevices::Claim& claim : reserved->claims)
      writer_.store(pod, *claim.object, resolver_.binding_timeout(), one_done);
  }

  std::vector<Obstacle> obstacles(const CycleState& state, const Pod& pod, const NodeInfo& node) override {
    const PodDevices* devices = devices_in(state);
    if (devices == nullptr) return {};
    if (std::vector<Obstacle> found = device_obstacles(*devices, node); !found.empty()) return found;
    if (beside_nominees(*devices, pod, node, [&] { return device_obstacles(*devices, node).empty(); })) return {};
    return {{"the free devices are kept for pods that are nominated for a node"}};
  }

  void add_remarks(const CycleState& state, const Pod& pod, const Explanation& explanation, Remarks& remarks) override {
    const PodDevices* devices = devices_in(state);
    if (devices == nullptr || explanation.decision.result != Decision::Result::kScheduled) return;
    if (const NodeInfo* node = cluster_.find_node(explanation.decision.node))
      beside_others(state, pod, *node, [&] { add_device_remarks(*devices, *node, remarks); });
  }

 private:
  // PreFilter leaves one of these two. The first costs ordinary pods no allocation.
  struct NoDevices {};
  using DevicesPtr = std::shared_ptr<const PodDevices>;  // Null if no claim is left, or PreFilter refused the pod.
  struct Reserved {
    std::vector<PodDevices::Claim> claims;
    bool is_being_stored = false;
  };

  // What the latest PreFilter found, which the plan for the same attempt need not look up again.
  struct Latest {
    const Pod* pod = nullptr;
    std::uint64_t cluster_version = 0;
    std::weak_ptr<const PodDevices> devices;  // Expires with the attempt, which keeps the pod alive.
  };

  [[nodiscard]] std::uint64_t cluster_version() const { return cluster_.epoch() + cluster_.change_journal().end(); }

  // Without any one of these, a pod could be bound without its devices.
  [[nodiscard]] bool is_wholly_enabled() const {
    const auto has_this = [this](const auto& point) {
      return std::ranges::any_of(point, [this](const auto& each) { return each.plugin == this; });
    };
    const Profile::Points& points = profile_.points();
    return has_this(points.filter) && has_this(points.reserve) && has_this(points.pre_bind);
  }

  [[nodiscard]] bool wants_devices(const Pod& pod) const { return resolver_.wants_devices(pod); }

  static const PodDevices* devices_in(const CycleState& state) {
    const auto* held = state.find<DevicesPtr>();
    return held != nullptr ? held->get() : nullptr;
  }

  // Null if moving `other` cannot bear on the subject's devices.
  PodMoves* moves_for(CycleState& state, const Pod& other) const {
    const PodDevices* devices = devices_in(state);
    if (devices == nullptr || !devices->feasibility || !wants_devices(other)) return nullptr;
    auto* moves = state.find<PodMoves>();
    return moves != nullptr ? moves : &state.put(PodMoves());
  }

  NodeFit fit_on(const CycleState& state, const NodeInfo& node) {
    static const PodMoves none;
    const auto* moves = state.find<PodMoves>();
    return resolver_.fit_on(node, moves != nullptr ? *moves : none, *devices_in(state));
  }

  // Asks with the devices kept that the filters have kept for nominees.
  template <class Ask>
  std::invoke_result_t<Ask> beside_nominees(const PodDevices& devices, const Pod& pod, const NodeInfo& node,
                                            Ask&& ask) {
    PodMoves moves;
    for (const Pod* each : node.nominees) {
      if (resolver_.competes(*each, pod)) moves.added.emplace_back(each, node.id);
    }
    Inventory::Supposition supposition(inventory_);
    resolver_.suppose(moves, devices, supposition);
    return ask();
  }

  // Also with those kept that the DeviceChoice names.
  template <class Ask>
  std::invoke_result_t<Ask> beside_others(const CycleState& state, const Pod& pod, const NodeInfo& node, Ask&& ask) {
    return beside_nominees(*devices_in(state), pod, node, [&] {
      Inventory::Supposition supposition(inventory_);
      if (const auto* choice = state.find<DeviceChoice>(); choice != nullptr && choice->kept_on)
        supposition.count(choice->kept_on(node), 1);
      return ask();
    });
  }

  // Whether the pod would fit some node if the claim controller had caught up. Preempting would then gain nothing.
  bool awaits_release(const PodDevices& devices, const Pod& pod, const Diagnosis& diagnosis) {
    if (!devices.may_preempt || !devices.feasibility) return false;
    return std::ranges::any_of(users_.nodes_just_left(), [&](NodeId id) {
      const std::span<const std::string> reasons = diagnosis.verdict_on(id).status.reasons();
      if (reasons.empty() || reasons.front() != cannot_allocate_.front().reasons().front()) return false;
      Inventory::Supposition supposition(inventory_);
      for (const Ptr<ResourceClaim>& claim : users_.being_released_on(id)) supposition.count(claim->uses(), -1);
      const NodeInfo& node = cluster_.node(id);
      return beside_nominees(devices, pod, node, [&] { return devices.feasibility->search_on(node); }).kind ==
             NodeFit::Kind::kFits;
    });
  }

  // Says what the plan depends on. Null if there is nothing to plan.
  DevicesPtr plan(const Pod& pod, Planner& planner) {
    if (wants_devices(pod)) {
      planner.plan_each_pod();
      if (latest_.pod == &pod && latest_.cluster_version == cluster_version() && !latest_.devices.expired())
        return latest_.devices.lock();
      const auto devices = std::make_shared<PodDevices>();
      if (!resolver_.resolve(pod, *devices).ok()) return nullptr;
      resolver_.add_distant_nominees(pod, *devices);
      return devices;
    }
    pod.shape->extended_requests.empty() ? planner.depends_on({}) : planner.depends_on({&classes_.revision()});
    return nullptr;
  }

  // Nodes are grouped and not rejected, because an error on one of them fails the attempt.
  void group_by_fit(const PodDevices& devices, Planner& planner) const {
    // The column keeps the Feasibility alive, so no other can get its address while the key is in use.
    planner.group_by(CacheKey::of('n', reinterpret_cast<std::uintptr_t>(devices.feasibility.get())), [&] {
      const std::shared_ptr<Feasibility> feasibility = devices.feasibility;
      return Column{[feasibility](const NodeInfo& node) { return feasibility->on(node).code(); },
                    &cluster_.change_journal(), [feasibility] { return feasibility->revision(); },
                    [feasibility] { return feasibility->nodes_to_ask(); }};
    });
  }

  [[nodiscard]] bool is_scored(const PodDevices* devices) const {
    return scores_alternatives_ && devices != nullptr && devices->feasibility &&
           std::ranges::any_of(devices->feasibility->need().steps,
                               [](const Need::Step& each) { return each.request->is_prioritized; });
  }

  // Only an earlier attempt leaves one.
  static const ResourceClaim* stored_extended_claim(const PodDevices& devices) {
    const bool has_one =
        !devices.claims.empty() && devices.claims.back().is_extended && devices.claims.back().object->is_stored;
    return has_one ? devices.claims.back().object.get() : nullptr;
  }

  // Such a claim must ask for exactly the resources that the node does not list itself.
  [[nodiscard]] bool suits_extended_claim(const PodDevices& devices, const Pod& pod, const Node& node) const {
    const ResourceClaim* claim = stored_extended_claim(devices);
    return claim == nullptr ||
           std::ranges::all_of(classes_.extended_spec(*pod.shape)->requests, [&](const Request& each) {
             return each.is_void_on(node) ==
                    (std::ranges::count(claim->spec->requests, each.name, &Request::name) == 0);
           });
  }

  // From an attempt of Berth's that bound no pod. On full nodes no filter blames it, yet it would confine preemption to
  // its own nodes. So it goes first, and preemption waits for that.
  [[nodiscard]] bool is_left_over(const PodDevices::Claim& claim, const Pod& pod) const {
    const ResourceClaim& stored = *claim.object;
    return stored.is_stored && stored.allocation && stored.allocation->nodes &&
           stored.annotations.contains(kIntentAnnotation) && cluster_.find_nominee(pod.uid) == nullptr;
  }

  [[nodiscard]] bool is_in_the_way(const PodDevices::Claim& claim, const Diagnosis& diagnosis) const {
    const Ptr<Allocation>& stored = claim.object->allocation;
    if (claim.has_failed) return true;
    if (!claim.object->is_stored || (!claim.is_extended && (!stored || !stored->nodes))) return false;
    const auto is = [](const Status& status, const Status& wanted) {
      return std::ranges::equal(status.reasons(), wanted.reasons());
    };
    return std::ranges::any_of(cluster_.slots(), [&](const NodeInfo& node) {
      if (!node.node) return false;
      const Status& status = diagnosis.verdict_on(node.id).status;
      return (claim.is_extended && is(status, extended_claim_unsuited_)) ||
             (stored && is(status, not_available_) && !stored->is_available_on(*node.node));
    });
  }

  Handle& handle_;
  const Profile& profile_;
  Cluster& cluster_;
  Inventory& inventory_;
  ClassIndex& classes_;
  ClaimWriter& writer_;
  ExtendedStatusWriter& extended_status_;
  ClaimUsers& users_;
  ClaimResolver resolver_;
  bool lone_pods_preempt_;
  bool scores_alternatives_;
  Latest latest_;
  std::array<Status, 3> cannot_allocate_ = refusals_with(Status::Code::kUnresolvable);
  std::array<Status, 3> cannot_allocate_yet_ = refusals_with(Status::Code::kUnschedulable);
  Status invalid_pools_ = Status::unresolvable("invalid resource pools were encountered");
  Status being_released_ = Status::unresolvable("the devices of pods that have ended are about to be released");
  Status partly_enabled_ = Status::unresolvable(
      "the pod needs devices, but its profile does not enable DynamicResources at all of preFilter, filter, reserve "
      "and preBind");
  Status not_available_ = Status::unresolvable("resourceclaim not available on the node");
  Status timed_out_ = Status::unresolvable("timed out trying to allocate devices");
  Status extended_claim_unsuited_ = Status::unresolvable("cannot schedule extended resource claim");
  Status no_comment_ = Status(Status::Code::kUnschedulable, {});
  Status nothing_to_deallocate_ = Status::unschedulable("no new claims to deallocate");
  Status still_not_schedulable_ = Status::unschedulable("still not schedulable");
};

// Follows unbound pods, and drives the two writers.
class DeviceWrites final : public Controller {
 public:
  explicit DeviceWrites(Handle& handle)
      : handle_(handle),
        classes_(handle.cluster().index<ClassIndex>()),
        claims_(handle.cluster().index<ClaimWriter>()),
        users_(handle.cluster().index<ClaimUsers>()),
        pods_(handle.cluster().index<ExtendedStatusWriter>()) {}

  void on_change(const Change& change) override {
    const Pod* pod = object_as<Pod>(&change.object);
    if (pod == nullptr) return;
    pods_.pod_changed(handle_, pod->uid);
    const bool is_pending = pod->node_name.empty() && !change.deleted && !pod->finished && !pod->terminating;
    users_.pod_changed(*pod, is_pending);
    const bool is_a_rivals = is_pending && (pod->shape->has_resource_claims || classes_.serves(*pod->shape)) &&
                             handle_.profile_for(*pod) == nullptr;
    claims_.rivals().pod_changed(*pod, is_a_rivals, handle_.now());
  }
  void reconcile() override { claims_.reconcile(); }

 private:
  Handle& handle_;
  const ClassIndex& classes_;
  ClaimWriter& claims_;
  ClaimUsers& users_;
  ExtendedStatusWriter& pods_;
};

}  // namespace
}  // namespace berth::devices

namespace berth {

void add_dynamic_resources(Registry& registry) {
  using namespace devices;
  const std::string name(kPluginName);
  registry.add(default_entry<DynamicResources>(name, 2));
  registry.add_controller<DeviceWrites>(name);
  registry.add_stand_in(name, make_claim_controller);
  add_api_objects(registry);
}

}  // namespace berth
