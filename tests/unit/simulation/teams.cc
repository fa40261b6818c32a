#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <utility>

#include "plugins/queues/membership.h"
#include "tests/unit/queues/queue_rig.h"
#include "tests/unit/simulation/process.h"
#include "tests/unit/simulation/tenant.h"

namespace berth {
namespace {

// Two teams with guarantees and limits of the shared nodes, under one parent with a limit of its own, and the
// controller that replaces their evicted pods. The jobs are in a third queue, which has no guarantee.
class Teams final : public Tenant {
 public:
  Teams(World& world, Omission omission) : world_(world) {
    const Labels pool = {{"use", "work"}};
    const bool has_limits = omission != Omission::kLimitsOfQueues;
    const auto add = [&](const std::string& name, const queues::Terms& terms) {
      world.put(world.queues.emplace_back(edited(queues::make_queue(name, terms), [&](queues::BerthQueue& queue) {
        queue.spec.namespaces = {};
        queue.spec.is_reclaimable = omission != Omission::kReclaim;
      })));
    };
    add("both", {.limit = has_limits ? kLimitOfBoth : 0, .pool = pool});
    for (const Team& team : teams_) add(team.name, {kGuaranteed, has_limits ? kLimit : 0, 0, "both", 1, 0, pool});
    add(kQueueOfJobs, {});
    world.apply_api_write = [others = std::move(world.apply_api_write)](const ApiWrite& write) {
      return write.target.resource == "queues" ? absl::OkStatus() : others(write);
    };
    world.on_binding.emplace_back([this](const Pod& pod) {
      if (pod.name.starts_with("team-")) check_limits();
    });
    world.on_eviction.emplace_back([this](const Pod& victim, const Pod* preemptor) {
      if (preemptor == nullptr && world_.claimed.contains(victim.uid) && victim.name.starts_with("team-"))
        ++world_.seen["evictions for queues"];
    });
  }

  void change() override {
    for (Team& team : teams_) {
      if (world_.random.chance(3)) team.replicas = world_.random.pick({0, 1, 4, 8});
    }
  }

  void control() override {
    for (const Team& team : teams_) {
      std::vector<PodPtr> pods = world_.pods_named(team.name);
      std::erase_if(pods, [](const PodPtr& pod) { return pod->terminating; });
      for (; std::ssize(pods) > team.replicas; pods.pop_back()) world_.store(pods.back(), true);
      for (auto count = std::ssize(pods); count < team.replicas; ++count) {
        PodShape shape = work_shape(team.cpu_millis, team.name, team.priority);
        shape.labels.set(queues::kQueueLabel, team.name);
        if (team.is_guarded) shape.labels.set(kGuardedLabel, "yes");
        world_.create(make_pod(world_.new_name(team.name + '-'), shape));
      }
    }
  }

  [[nodiscard]] std::string unsettled() const override {
    // An eviction that the faults have stopped may land for 90 s, and its victim is then passed over for three minutes.
    if (world_.now < world_.calm_from + std::chrono::seconds(215)) return "a victim may still be passed over";
    std::int64_t left = 0;  // By the pods that are in no queue.
    for (const NodePtr& node : world_.work_nodes()) left += node->allocatable.cpu_millis;
    for (const PodPtr& pod : world_.pods_named("")) {
      if (!pod->node_name.empty() && pod->node_name != "spare" && !pod->labels().contains(queues::kQueueLabel))
        left -= pod->requests().cpu_millis;
    }
    for (const auto& [team, other] : {std::pair(&teams_[0], &teams_[1]), std::pair(&teams_[1], &teams_[0])}) {
      const std::int64_t wanted = used_by(team->name) + team->cpu_millis;
      if (wanted > team->replicas * team->cpu_millis || wanted > kLimit * 1000) continue;
      const bool is_below_share = wanted <= std::min(kGuaranteed * 1000, left / 2);
      // Above its share, a team is rightly kept from borrowing what has been taken back from it in a circle.
      const auto meets_ceiling = [](const PodPtr& pod) {
        return pod->node_name.empty() && pod->pending &&
               pod->pending->message.find("taken back from queue") != std::string::npos;
      };
      if (!is_below_share && std::ranges::any_of(world_.pods_named(team->name), meets_ceiling)) continue;
      const bool may_claim = is_below_share && used_by(other->name) > kGuaranteed * 1000;
      const std::vector<PodPtr> others = world_.pods_named(other->name);
      for (const NodePtr& node : world_.work_nodes()) {
        const std::int64_t freed =
            may_claim && std::ranges::count(others, node->name, &Pod::node_name) != 0 ? other->cpu_millis : 0;
        if (world_.free_cpu(*node) + freed >= team->cpu_millis &&
            wanted + used_by(other->name) - freed <= kLimitOfBoth * 1000)
          return fmt::format("{} could have a pod on {}{}", team->name, node->name,
                             freed != 0 ? " by taking back its share" : "");
      }
    }
    return "";
  }

  void leave() override {
    for (Team& team : teams_) team.replicas = 0;
  }

 private:
  // In cores.
  static constexpr std::int64_t kGuaranteed = 2;
  static constexpr std::int64_t kLimit = 4;
  static constexpr std::int64_t kLimitOfBoth = 5;

  struct Team {
    std::string name;
    std::int64_t cpu_millis = 0;
    std::int32_t priority = 0;
    bool is_guarded = false;
    int replicas = 0;
  };

  Team random_team(std::string name, int replicas) {
    Generator& random = world_.random;
    return {std::move(name), random.pick({500, 1000}), random.pick({0, 5}), random.chance(30), replicas};
  }

  // Terminating pods count.
  [[nodiscard]] std::int64_t used_by(const std::string& prefix) const {
    std::int64_t used = 0;
    for (const PodPtr& pod : world_.pods_named(prefix)) used += pod->node_name.empty() ? 0 : pod->requests().cpu_millis;
    return used;
  }

  void check_limits() {
    if (used_by("team-") == kLimitOfBoth * 1000) ++world_.seen["Bindings up to a parent's limit"];
    if (used_by("team-") > kLimitOfBoth * 1000) world_.fail("limit: the teams pass their parent's");
    for (const Team& team : teams_) {
      if (used_by(team.name) > kLimit * 1000) world_.fail("limit: " + team.name + " passes its own");
    }
  }

  World& world_;
  std::array<Team, 2> teams_ = {random_team("team-a", 8), random_team("team-b", 0)};
};

}  // namespace

std::unique_ptr<Tenant> make_teams(World& world, Omission omission) { return std::make_unique<Teams>(world, omission); }

}  // namespace berth
