#include <fmt/core.h>

#include <algorithm>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "framework/plugin/explain.h"
#include "framework/plugin/extender_calls.h"
#include "framework/plugin/group.h"
#include "framework/plugin/planner.h"
#include "framework/plugin/trial_changes.h"
#include "plugins/entries.h"
#include "plugins/gangs/gang_index.h"
#include "plugins/preemption/best_choice.h"
#include "plugins/queues/queue_controller.h"
#include "plugins/queues/reclaimer.h"
#include "plugins/queues/report.h"

namespace berth {
namespace queues {
namespace {

constexpr const char* kCapacityScheduling = "CapacityScheduling";
// Autoscalers add nodes only for the reason Unschedulable.
constexpr const char* kWaitingForQuota = "WaitingForQuota";

// Keeps pods within their queues' limits, and takes room back for those of queues below their shares.
class QueuesPlugin final : public PreFilterPlugin,
                           public FilterPlugin,
                           public PostFilterPlugin,
                           public VictimPlugin,
                           public ExplainPlugin {
 public:
  explicit QueuesPlugin(const PluginContext& context)
      : handle_(context.handle),
        cluster_(context.handle.cluster()),
        profile_(context.profile),
        index_(QueueIndex::of(context.handle)),
        gangs_(cluster_.index<gangs::GangIndex>()),
        reclaimer_(handle_, profile_, index_) {
    context.args.allow_only({"usageHalfLife"});
    index_.usage_half_life = context.args["usageHalfLife"].duration(index_.usage_half_life);
  }

  [[nodiscard]] Reads reads() const override { return Reads::kCluster; }
  // The controller wakes pods when a queue or a share changes.
  [[nodiscard]] EventMask wake_events(const Pod& /*pod*/) const override {
    return (kAnyPodEvent & ~kPodPlaced) | (kAnyNodeEvent & ~kNodeAnnotationsChanged);
  }
  [[nodiscard]] bool may_help(const Pod& pod, const ClusterEvent& event) const override {
    if (!event.is(kAnyPodEvent) || index_.is_idle()) return true;
    const Membership::Home home = index_.membership().home_of(pod);
    if (!obstacle_before(pod, home).empty()) return false;
    // Like pods are asked about as one, and any of them may be the nominee.
    const Books& books = index_.books();
    const std::optional<Wall> wall =
        books.usage().wall_before(home.leaf, books.least_charge(*pod.shape, pod.requests()));
    return !wall || books.has_nominees_in(home.leaf) || !heeds_never_lent(pod);
  }

  PreFilterResult pre_filter(CycleState& state, const Pod& pod) override {
    if (index_.is_idle()) return Status::skip();
    const Books& books = index_.books();
    const Membership::Home home = books.membership().home_of(pod);
    if (std::string obstacle = obstacle_before(pod, home); !obstacle.empty()) {
      state.pending_reason = kWaitingForQuota;
      return Status::unresolvable(std::move(obstacle));
    }
    if (!may_meet_wall(books, home.leaf)) return Status::skip();
    Attempt attempt{home.leaf, need_for_walls(books, pod), books.usage_beside(pod)};
    if (trial_changes(state).empty()) {
      if (index_.backlog.hides(books, pod, home.leaf)) state.pending_reason = kWaitingForQuota;
      const Charge& least = attempt.need.least;
      if (const std::optional<Wall> wall = attempt.usage.wall_before(home.leaf, least, heeds_never_lent(pod))) {
        // More nodes would leave more room beside what is never lent, and would lift a ceiling.
        if (wall->queue != kRoot && wall->cause != Wall::Cause::kCeiling) state.pending_reason = kWaitingForQuota;
        return Status::unresolvable(attempt.describe(books.tree(), *wall));
      }
      if (const HeldQuota::Hold* hold = index_.held_quota.in_the_way_of(books, pod, home.leaf, least)) {
        state.pending_reason = kWaitingForQuota;
        return Status::unresolvable(
            fmt::format("queue {} holds the rest of its limit for {}", books.tree()[home.leaf].name, hold->title));
      }
      if (attempt.need.is_of_gang) let_in_ = pod.uid;
      // Preemption must see that it gains nothing by a victim whose room is never lent.
      if (!books.tree().has_pools() && !books.tree().has_never_lent()) return Status::skip();
    }
    state.is_pod_specific |= attempt.need.is_of_gang || pod.shape->has_resource_claims;
    state.put(std::move(attempt));
    return Status::success();
  }

  // Nominees are counted already, wherever they are.
  void add_pod(CycleState& state, const Pod& /*pod*/, const Pod& other, const NodeInfo& node) override {
    if (cluster_.find_nominee(other.uid) == nullptr) suppose(state, other, node, 1);
  }
  void remove_pod(CycleState& state, const Pod& /*pod*/, const Pod& other, const NodeInfo& node) override {
    if (cluster_.find_nominee(other.uid) == nullptr) suppose(state, other, node, -1);
  }

  Status filter(const CycleState& state, const Pod& pod, const NodeInfo& node) override {
    const auto& attempt = state.get<Attempt>();
    const Books& books = index_.books();
    const std::optional<Wall> wall =
        attempt.usage.wall_before(attempt.leaf, attempt.need.on(books, node.labels()), heeds_never_lent(pod));
    return wall ? Status::unresolvable(attempt.describe(books.tree(), *wall)) : Status::success();
  }

  void plan_filter(const Pod& /*pod*/, Planner& planner) override {
    planner.depends_on({&index_.generation()});
    if (index_.is_idle()) return;
    std::vector<std::string> pools;
    for (const Dimension& each : index_.tree().dimensions()) {
      if (each.nodes.empty() || std::ranges::count(pools, each.pool()) != 0) continue;
      planner.group_by(pools.emplace_back(each.pool()), [&] {
        return Column{[each](const NodeInfo& node) { return each.includes(node.labels()) ? 1 : 0; }};
      });
    }
  }

  PostFilterResult post_filter(const CycleState& state, const Pod& pod, const Diagnosis& diagnosis) override {
    if (index_.is_idle() || !trial_changes(state).empty()) return {no_comment_};
    const Books& books = index_.books();
    const Membership::Home home = books.membership().home_of(pod);
    // No later plugin can help a pod that this one's PreFilter refuses.
    const bool is_refused = diagnosis.rest().plugins != 0 && profile_.name_of(diagnosis.rest().plugins) == kPluginName;
    PostFilterResult nothing =
        is_refused ? PostFilterResult{Status(Status::Code::kUnresolvable, {}), ""} : PostFilterResult{no_comment_};
    if (!obstacle_before(pod, home).empty()) return nothing;
    if (home.leaf == kOutside && !books.tree().has_never_lent()) return nothing;
    if (awaits_victims(books, pod, home.leaf)) return {Status::unresolvable("Its victims are leaving.")};
    const Need need = need_of(cluster_, books, pod);
    if (!is_refused && home.leaf != kOutside) {
      const Tree::Queue& queue = books.tree()[home.leaf];
      const bool is_hidden = state.pending_reason == std::string_view(kWaitingForQuota);
      nothing.status =
          Status::unschedulable(fmt::format("{}{}reclaim: {}", is_hidden ? Backlog::describe_hiding(queue) : "",
                                            is_hidden ? " " : "", why_no_claim(books, pod, home.leaf, need)));
    }
    if (pod.shape->never_preempts) return nothing;

    const auto may_veto = [&](const std::shared_ptr<Extender>& each) {
      return !each->config().preempt_verb.empty() && each->is_interested(pod);
    };
    Reclaimer::Found found =
        reclaimer_.find(state, pod, diagnosis, home.leaf, need, std::ranges::any_of(handle_.extenders(), may_veto));
    if (found.choices.empty()) {
      nothing.follow_up = [&index = index_, uid = pod.uid, at = found.retry_at] { index.note_claimant(uid, at); };
      return nothing;
    }
    for (const std::shared_ptr<Extender>& extender : handle_.extenders()) {
      const Status status = may_veto(extender) ? ask(*extender, state, pod, found.choices) : Status::success();
      if (!status.ok()) return {status, ""};
    }
    BestChoice best;
    for (Reclaimer::Choice& each : found.choices) best.consider(each.tier, *each.node, std::move(each.victims));
    PostFilterResult result = best.result(cluster_);
    for (const PodPtr& victim : result.victims) {
      const Books::Placed* placed = books.find_placed(victim->uid);
      if (placed->leaf != home.leaf && placed->leaf != kOutside) index_.loop_breaker()->note_proposal(*victim, pod);
    }
    result.honours_budgets = true;
    result.eviction_reason =
        home.leaf == kOutside
            ? fmt::format("Its room is for pod {}, which has a higher priority.", pod.key())
            : fmt::format("Its room is for pod {} of queue {}.", pod.key(), books.tree()[home.leaf].name);
    return result;
  }

  // Between queues, shares decide and priorities do not, or the two would undo each other.
  [[nodiscard]] PodTest shielded_from(const Pod& preemptor) const override {
    if (index_.is_idle() || preemptor.priority() >= kClusterCriticalPriority) return nullptr;
    const Membership& membership = index_.membership();
    const QueueId own = membership.home_of(preemptor).leaf;
    if (own == kOutside) return nullptr;
    return [&membership, own](const Pod& other) {
      const QueueId leaf = membership.home_of(other).leaf;
      return leaf != own && leaf != kOutside;
    };
  }

  [[nodiscard]] PodTest claimable_by(const Pod& claimant) const override {
    if (index_.is_idle() || claimant.shape->never_preempts) return nullptr;
    const Books& books = index_.books();
    const QueueId leaf = books.membership().home_of(claimant).leaf;
    if (leaf == kOutside) return nullptr;
    index_.note_claimant(claimant.uid, kNever);
    const Claim claim = claim_of(books, claimant, leaf, need_of(cluster_, books, claimant));
    if (!claim.is_within_share()) return nullptr;
    return [this, &books, claim](const Pod& other) {
      if (const Books::Placed* placed = books.find_placed(other.uid))
        return placed->is_leaving || claim.may_reach(books.usage(), *placed);
      const QueueId others = books.membership().home_of(other).leaf;
      return others != claim.leaf() && others != kOutside &&
             !claim_of(books, other, others, need_of(cluster_, books, other)).is_within_share();
    };
  }

  void add_remarks(const CycleState& state, const Pod& pod, const Explanation& explanation, Remarks& remarks) override {
    if (index_.is_idle()) return;
    const Books& books = index_.books();
    const QueueId leaf = books.membership().home_of(pod).leaf;
    if (leaf == kOutside) return;
    add_queue_remarks(books, leaf, remarks);
    const Decision& decision = explanation.decision;
    const bool waits_for_quota = state.pending_reason == std::string_view(kWaitingForQuota);
    if (!decision.node.empty() || waits_for_quota || cluster_.find_nominee(pod.uid) != nullptr) return;
    const Need need = need_of(cluster_, books, pod);
    const Claim claim = claim_of(books, pod, leaf, need);
    std::string advice = why_no_claim(books, pod, leaf, need);
    if (!claim.is_within_share()) {
      advice += ", which therefore gets only idle room";
    } else if (!pod.shape->never_preempts) {
      advice += claim.has_lenders(books.usage())
                    ? "; budgets, minimum runtimes and the other queues' shares bound what may be evicted"
                    : "; no queue that can be reclaimed from is above its own share";
    }
    remarks.advice.push_back(std::move(advice));
  }

  void describe_choice(const CycleState& /*state*/, const Pod& pod, const NodeInfo& /*node*/, Labels& facts) override {
    if (index_.is_idle()) return;
    const QueueId leaf = index_.membership().home_of(pod).leaf;
    if (leaf != kOutside) facts.set("queue", index_.tree()[leaf].name);
  }

 private:
  struct Attempt {
    [[nodiscard]] std::string describe(const Tree& tree, const Wall& wall) const {
      return wall.describe(tree, need.is_of_gang ? "its gang" : "the pod");
    }

    QueueId leaf = kOutside;
    Need need;
    Usage usage;
  };

  // A faulty queue does not stop the pods that nodes need before any team can use them.
  [[nodiscard]] std::string obstacle_before(const Pod& pod, const Membership::Home& home) const {
    std::string obstacle = index_.membership().obstacle_at(home);
    return obstacle.empty() || heeds_never_lent(pod) ? obstacle : "";
  }

  static bool may_meet_wall(const Books& books, QueueId leaf) {
    return books.tree()[leaf].is_limited || books.tree().has_never_lent() || books.usage().has_ceilings(leaf);
  }

  // In the pools that the pod must go to.
  [[nodiscard]] static Claim claim_of(const Books& books, const Pod& pod, QueueId leaf, const Need& need) {
    return {books, books.usage_beside(pod), leaf, need.least};
  }

  // For a pod that has found no victims.
  [[nodiscard]] static std::string why_no_claim(const Books& books, const Pod& pod, QueueId leaf, const Need& need) {
    const std::string& name = books.tree()[leaf].name;
    if (!claim_of(books, pod, leaf, need).is_within_share())
      return fmt::format("queue {} would be above its share with {}", name, need.is_of_gang ? "this gang" : "this pod");
    return fmt::format("queue {} is below its share, but {}", name,
                       pod.shape->never_preempts ? "the pod has preemptionPolicy Never"
                                                 : "no eviction that is allowed would let the pod start");
  }

  // A gang is judged whole for the first member of a draft, which is asked about many nodes in turn. The others then
  // need only be judged singly.
  const Need& need_for_walls(const Books& books, const Pod& pod) {
    const gangs::Gang* gang = gangs_.find(pod);
    if (gang == nullptr || (gang->pending.contains(let_in_) && cluster_.find_placed(let_in_) != nullptr)) {
      need_is_for_ = {};
      return need_ = own_need_of(cluster_, books, pod);
    }
    const std::tuple key{pod.uid, index_.generation(), books.revision(), cluster_.epoch()};
    if (std::exchange(need_is_for_, key) != key) need_ = need_of(cluster_, books, pod);
    return need_;
  }

  void suppose(CycleState& state, const Pod& other, const NodeInfo& node, int times) {
    const Books& books = index_.books();
    Usage& usage = state.get<Attempt>().usage;
    if (const Books::Placed* placed = books.find_placed(other.uid); placed != nullptr && placed->node == node.id)
      return usage.add(placed->leaf, placed->charge, {times, placed->is_leaving ? 0 : times});
    usage.add(books.membership().home_of(other).leaf, books.charge_of(other, &node), {times, times});
  }

  // Whether the pod will start on its nominated node once the pods that are leaving have gone.
  [[nodiscard]] bool awaits_victims(const Books& books, const Pod& pod, QueueId leaf) const {
    const Cluster::Placement* nomination = cluster_.find_nominee(pod.uid);
    if (nomination == nullptr || !cluster_.node(nomination->node).node) return false;
    const NodeInfo& node = cluster_.node(nomination->node);
    const std::optional<Wall> wall =
        books.usage_beside(pod).wall_before(leaf, books.charge_of(pod, &node), heeds_never_lent(pod));
    if (wall) return wall->cause == Wall::Cause::kLeavingPods;
    Trial trial(cluster_);
    bool has_leavers = false;
    for (const Pod* other : node.pods) {
      if (!books.find_placed(other->uid)->is_leaving) continue;
      trial.remove(*other, node.id);
      has_leavers = true;
    }
    if (!has_leavers) return false;
    trial.ask_about(profile_, pod, handle_.now());
    return trial.fits(node.id).status.ok();
  }

  // Drops the choices that the extender refuses or would change.
  static Status ask(Extender& extender, const CycleState& state, const Pod& pod,
                    std::vector<Reclaimer::Choice>& choices) {
    std::vector<Victims> offered;
    for (const Reclaimer::Choice& each : choices) {
      offered.push_back({each.node, each.victims.pods});
      offered.back().pods.resize(each.victims.chosen);
    }
    const absl::StatusOr<std::vector<Victims>> accepted = ExtenderCalls::preempt(state, extender, pod, offered);
    if (ExtenderCalls::is_suspended(state)) return Status::wait();
    if (!accepted.ok())
      return extender.config().ignorable ? Status::success()
                                         : Status::error("reclaim: " + std::string(accepted.status().message()));
    std::erase_if(choices, [&](const Reclaimer::Choice& choice) {
      return std::ranges::none_of(*accepted, [&](const Victims& each) {
        return each.node == choice.node &&
               std::ranges::is_permutation(each.pods, std::span(choice.victims.pods).first(choice.victims.chosen));
      });
    });
    return choices.empty() ? Status::unresolvable("reclaim: an extender refuses the victims") : Status::success();
  }

  Handle& handle_;
  Cluster& cluster_;
  const Profile& profile_;
  QueueIndex& index_;
  gangs::GangIndex& gangs_;
  Reclaimer reclaimer_;
  Need need_;
  std::tuple<std::string, std::uint64_t, std::uint64_t, std::uint64_t> need_is_for_;
  std::string let_in_;  // The UID of the last member whose whole gang was found to be within the limits.
  const Status no_comment_{Status::Code::kUnschedulable, {}};
};

// PreFilter sees only this process's view. The ledger also counts the Bindings that a former leader may still land.
class QueueHolds final : public HoldSource {
 public:
  explicit QueueHolds(Handle& handle) : index_(QueueIndex::of(handle)), room_(handle.cluster().index<Room>()) {
    index_.holds = this;
  }

  [[nodiscard]] bool is_idle() const override { return index_.is_idle() || !index_.tree().has_limits(); }

  std::span<const Hold> holds_of(const Pod& pod, const NodeInfo& node) override {
    holds_.clear();
    const Tree& tree = index_.tree();
    const QueueId leaf = index_.membership().home_of(pod).leaf;
    if (!tree[leaf].is_limited) return {};
    const Resources taken = room_.taken_by(pod, &node);
    for (DimensionId id = 0; id < tree.dimensions().size(); ++id) {
      const Dimension& what = tree.dimensions()[id];
      const std::int64_t amount = taken.get(what.resource);
      if (amount == 0 || !what.includes(node.labels())) continue;
      for (QueueId queue = leaf; tree[queue].is_limited; queue = tree[queue].parent) {
        if (tree[queue].limit[id] != kNoLimit)
          holds_.push_back({tree[queue].name + ' ' + what.title(), amount, tree[queue].limit[id]});
      }
    }
    return holds_;
  }

 private:
  QueueIndex& index_;
  const Room& room_;
  Holds holds_;
};

// That plugin is named at extension points of its own, and takes the place of preemption, which it includes.
void accept_capacity_scheduling(ProfileConfig& config) {
  const auto is_named = [](const PluginRef& plugin) { return plugin.name == kCapacityScheduling; };
  bool is_enabled = std::erase_if(config.multi_point.enabled, is_named) != 0;
  for (PluginSet& point : config.points) is_enabled |= std::erase_if(point.enabled, is_named) != 0;
  if (!is_enabled) return;
  config.multi_point.enabled.push_back({kCapacityScheduling});
  const auto is_preemption = [](const PluginRef& plugin) { return plugin.name == "DefaultPreemption"; };
  std::erase_if(config.multi_point.disabled, is_preemption);
  PluginSet& post_filter = config.points[static_cast<std::size_t>(Point::kPostFilter)];
  std::erase_if(post_filter.disabled,
                [&](const PluginRef& plugin) { return plugin.name == "*" || is_preemption(plugin); });
}

}  // namespace
}  // namespace queues

void add_queues(Registry& registry) {
  Registry::Entry entry = default_entry<queues::QueuesPlugin>(queues::kPluginName);
  entry.aliases = {queues::kCapacityScheduling};
  registry.add(std::move(entry));
  registry.add_rewrite(queues::accept_capacity_scheduling);
  queues::add_queue_kinds(registry);
  queues::add_membership_fields(registry);
  registry.add_holds(queues::kPluginName, [](Handle& handle) { return std::make_unique<queues::QueueHolds>(handle); });
  registry.add_controller<queues::QueueController>(queues::kPluginName);
  registry.add_rights(queues::kPluginName, {"", "pods/eviction", {"create"}});
  registry.add_stand_in(queues::kPluginName, queues::make_queue_report);
}

}  // namespace berth
