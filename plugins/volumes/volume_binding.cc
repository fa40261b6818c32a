#include <absl/status/status.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdint>
#include <limits>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "plugins/entries.h"
#include "plugins/volumes/claims.h"
#include "plugins/volumes/volume_matcher.h"

namespace berth {
namespace {

class VolumeBinding final : public VolumeFilter,
                            public ReservePlugin,
                            public PreBindPlugin,
                            public PostBindPlugin,
                            public ScorePlugin {
 public:
  explicit VolumeBinding(const PluginContext& context)
      : VolumeFilter(context),
        handle_(context.handle),
        promises_(cluster_.index<VolumePromises>()),
        timeout_(std::chrono::seconds(
            context.args["bindTimeoutSeconds"].integer(600, 0, std::numeric_limits<std::int32_t>::max()))) {
    if (context.args["shape"].present())
      context.args["shape"].reject("needs StorageCapacityScoring, which Berth does not have");
    context.args.allow_only({"bindTimeoutSeconds", "shape"});
    constexpr std::array kReasons = {"node(s) didn't match PersistentVolume's node affinity",
                                     "node(s) didn't find available persistent volumes to bind",
                                     "node(s) did not have enough free storage",
                                     "node(s) unavailable due to one or more pvc(s) bound to non-existent pv(s)"};
    for (unsigned problems = 1; problems < refusals_.size(); ++problems) {
      std::vector<std::string> reasons;
      for (unsigned bit = 0; bit < kReasons.size(); ++bit) {
        if ((problems >> bit & 1U) != 0) reasons.emplace_back(kReasons[bit]);
      }
      refusals_[problems] = Status(Status::Code::kUnresolvable, std::move(reasons));
    }
  }

  [[nodiscard]] EventMask wake_events(const Pod& /*pod*/) const override {
    return kNodeAdded | kNodeLabelsChanged | kStorageChanged | kPodRemoved;
  }
  // A released reservation gives its promises back.
  [[nodiscard]] bool may_help(const Pod& /*pod*/, const ClusterEvent& event) const override {
    return !event.is(kPodRemoved) || (event.old_value<Pod>()->node_name.empty() && has_claims(*event.old_value<Pod>()));
  }

  PreFilterResult pre_filter(CycleState& state, const Pod& pod) override {
    if (!has_claims(pod)) return Status::skip();
    std::vector<Ptr<PersistentVolumeClaim>> claims;
    for (const PodVolume& volume : pod.shape->volumes) {
      if (!is_claim(volume)) continue;
      const auto claim = claim_of(pod, volume);
      if (Status status = check_claim(pod, volume, claim.get()); !status.ok()) return status;
      if (std::ranges::count(claims, claim) == 0) claims.push_back(claim);
    }
    for (const Ptr<PersistentVolumeClaim>& claim : claims) {
      const auto storage_class = cluster_.get<StorageClass>("", claim->storage_class);
      if (is_bound(*claim) || (claim->volume_name.empty() && storage_class && storage_class->waits_for_first_consumer))
        continue;
      return Status::unresolvable("pod has unbound immediate PersistentVolumeClaims");
    }
    state.put(std::make_shared<const VolumeMatcher>(cluster_, promises_, claims));
    return Status::success();
  }

  Status filter(const CycleState& state, const Pod& /*pod*/, const NodeInfo& node) override {
    return refusals_[state.get<MatcherPtr>()->on(node).problems];
  }

  // A configuration may list this plugin under `score`, where it gives nothing by default.
  std::int64_t score(const CycleState& /*state*/, const Pod& /*pod*/, const NodeInfo& /*node*/) override { return 0; }
  void plan_score(const Pod& /*pod*/, Planner& /*planner*/) override {}

  Status reserve(CycleState& state, const Pod& pod, const NodeInfo& node) override {
    const auto* matcher = state.find<MatcherPtr>();
    if (matcher == nullptr) return Status::success();
    VolumeMatcher::Outcome outcome = (*matcher)->on(node);
    if (outcome.problems == 0 && !outcome.promises.empty()) promises_.by_pod[pod.uid] = std::move(outcome.promises);
    return refusals_[outcome.problems];
  }

  void unreserve(CycleState& /*state*/, const Pod& pod, const std::string& /*node_name*/) override { release(pod.uid); }
  void post_bind(CycleState& /*state*/, const Pod& pod, const std::string& /*node_name*/) override { release(pod.uid); }

  void pre_bind(CycleState& /*state*/, const PodPtr& pod, const std::string& /*node_name*/, Done done) override {
    const auto made = promises_.by_pod.find(pod->uid);
    if (made == promises_.by_pod.end()) return done(Status::success());
    const auto wait = std::make_shared<Wait>(Wait{made->second, std::move(done)});
    promises_.watchers[pod->uid] = [this, wait] { check(*wait); };
    const auto fail = [weak = std::weak_ptr(wait)](std::string_view why) {
      if (const auto held = weak.lock()) held->finish(Status::error("binding volumes: " + std::string(why)));
    };
    const auto written = [fail](const absl::Status& outcome) {
      if (!outcome.ok()) fail(std::string(outcome.message()));
    };
    for (const auto& [claim, volume, node] : wait->promises) {
      if (volume && !volume->claim) handle_.outbox().send(BindVolume{volume, claim}, written);
      if (!volume && !claim->annotations.contains(kSelectedNodeAnnotation))
        handle_.outbox().send(SelectClaimNode{claim, node}, written);
    }
    handle_.at(handle_.now() + timeout_, [fail] { fail("timed out waiting for the claims to be bound"); });
    check(*wait);
  }

 private:
  using MatcherPtr = std::shared_ptr<const VolumeMatcher>;

  struct Wait {
    std::vector<VolumePromises::Promise> promises;
    Done done;

    void finish(Status status) {
      if (done) std::exchange(done, nullptr)(std::move(status));
    }
  };

  static Status check_claim(const Pod& pod, const PodVolume& volume, const PersistentVolumeClaim* claim) {
    const bool ephemeral = volume.type == PodVolume::Type::kEphemeral;
    const std::string name = claim_name(pod, volume);
    const std::string quoted = "persistentvolumeclaim \"" + name + "\"";
    if (claim == nullptr)
      return ephemeral ? Status::unresolvable("waiting for ephemeral volume controller to create the " + quoted)
                       : not_found("persistentvolumeclaim", name);
    if (claim->phase == "Lost")
      return Status::unresolvable(quoted + " bound to non-existent persistentvolume \"" + claim->volume_name + "\"");
    if (claim->terminating) return Status::unresolvable(quoted + " is being deleted");
    if (ephemeral && claim->controller_uid != pod.uid)
      return Status::unresolvable("PVC " + claim->key() + " was not created for pod " + pod.key() +
                                  " (pod is not owner)");
    return Status::success();
  }

  void release(const std::string& uid) {
    if (promises_.by_pod.erase(uid) != 0) promises_.watchers.erase(uid);
  }

  // Wait until the promise is kept, or an error once it cannot be.
  [[nodiscard]] Status progress_of(const VolumePromises::Promise& promise) const {
    const auto claim = cluster_.get<PersistentVolumeClaim>(promise.claim->ns, promise.claim->name);
    const NodeInfo* node = cluster_.find_node(promise.node);
    if (!claim || node == nullptr) return Status::error("the node or claim " + promise.claim->key() + " is gone");
    if (is_bound(*claim)) {
      const auto volume = cluster_.get<PersistentVolume>("", claim->volume_name);
      if (!volume) return Status::wait();
      return is_reachable(*volume, *node->node)
                 ? Status::success()
                 : Status::error("volume " + volume->name + " is out of the node's reach");
    }
    if (promise.volume) {
      const auto volume = cluster_.get<PersistentVolume>("", promise.volume->name);
      const bool taken =
          !volume || (volume->claim && (volume->claim->ns != claim->ns || volume->claim->name != claim->name));
      return taken ? Status::error("volume " + promise.volume->name + " is no longer available") : Status::wait();
    }
    const std::string* selected = claim->annotations.find(kSelectedNodeAnnotation);
    if (claim->resource_version == promise.claim->resource_version ||
        (selected != nullptr && *selected == promise.node))
      return Status::wait();
    return Status::error("provisioning failed for PVC \"" + claim->name + "\"");
  }

  void check(Wait& wait) const {
    bool kept = true;
    for (const VolumePromises::Promise& promise : wait.promises) {
      const Status status = progress_of(promise);
      if (status.failed()) return wait.finish(Status::error("binding volumes: " + status.message()));
      kept &= status.ok();
    }
    if (kept) wait.finish(Status::success());
  }

  Handle& handle_;
  VolumePromises& promises_;
  Duration timeout_;
  std::array<Status, 16> refusals_;  // By VolumeMatcher::Problem bits.
};

}  // namespace

void add_volume_binding(Registry& registry) { registry.add(default_entry<VolumeBinding>("VolumeBinding")); }

}  // namespace berth
