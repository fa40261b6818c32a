#include <algorithm>
#include <chrono>
#include <map>
#include <string>
#include <vector>

#include "tests/support/objects.h"
#include "tests/unit/simulation/tenant.h"

namespace berth {
namespace {

// ReplicaSets that grow and shrink, and so leave the gaps that Defragmentation and Consolidation move pods to close.
// The World keeps no annotations of Bindings, so only the goals' gains can bring the moves to an end.
class Services final : public Tenant {
 public:
  explicit Services(World& world) : world_(world) {
    world.packs = true;
    world.on_plan_ended = [this](const MovePlan& plan, const PlanResult& result) { check_gain(plan, result); };
    for (Service& each : services_) resize(each, 2 + world.random.below(2));
    // A Binding may make a plan possible, and a waiting pod's searches are up to eight intervals apart.
    world.on_binding.emplace_back([this](const Pod& /*pod*/) { allow_moves_for(std::chrono::seconds(20)); });
    world.on_eviction.emplace_back([this](const Pod& victim, const Pod* preemptor) {
      const auto service = std::ranges::find(services_, victim.shape->controller.name, &Service::name);
      if (preemptor != nullptr || world_.claimed.contains(victim.uid) || service == services_.end()) return;
      ++world_.seen[world_.faults ? "packing moves during faults" : "packing moves after faults"];
      if (std::exchange(service->is_moving, true) && world_.restores == 0)
        world_.fail("moves: two pods of " + service->name + " are being moved");
    });
  }

  void change() override {
    for (Service& each : services_) {
      if (world_.random.chance(2)) resize(each, 2 + world_.random.below(2));
    }
  }

  void control() override {
    // A leader without the ledger begins no move for 90 s.
    if (std::exchange(ledger_losses_, world_.ledger_losses) != world_.ledger_losses)
      allow_moves_for(std::chrono::seconds(95));
    for (Service& each : services_) {
      std::vector<PodPtr> pods = world_.pods_named(each.name);
      std::erase_if(pods, [](const PodPtr& pod) { return pod->terminating; });
      for (; std::ssize(pods) > each.wanted; pods.pop_back()) world_.store(pods.back(), true);
      for (auto count = std::ssize(pods); count < each.wanted; ++count) {
        PodShape shape = work_shape(each.cpu_millis, each.name, 0);
        shape.controller = {"apps/v1", "ReplicaSet", each.name, each.name};
        world_.create(make_pod(world_.new_name(each.name + '-'), shape));
      }
      for (const PodPtr& pod : pods) {
        if (is_staying(*pod) && !pod->ready && world_.now >= pod->started + std::chrono::seconds(1))
          world_.store(edited(pod, [](Pod& next) { next.ready = true; }));
      }
      const auto is_ready = [](const PodPtr& pod) { return pod->ready && !pod->terminating; };
      each.is_moving &= std::ranges::count_if(world_.pods_named(each.name), is_ready) < each.wanted;
    }
  }

  [[nodiscard]] std::string unsettled() const override {
    return world_.now < may_move_until_ ? "plans keep failing, or pods keep being bound" : "";
  }

  void leave() override {
    for (Service& each : services_) resize(each, 0);
  }

 private:
  struct Service {
    std::string name;
    std::int64_t cpu_millis = 0;
    std::int32_t wanted = 0;
    bool is_moving = false;  // A pod has been moved, and not all have been ready since.
  };

  void allow_moves_for(Duration time) { may_move_until_ = std::max(may_move_until_, world_.now + time); }

  void resize(Service& service, std::int32_t replicas) {
    // A scheduler that has yet to see a pod of the old size go may rightly take the service for whole.
    service.is_moving = false;
    service.wanted = replicas;
    world_.put(
        std::make_shared<const ReplicaSet>(ReplicaSet{{"default", service.name}, LabelSelector::nothing(), replicas}));
  }

  // What a scheduler calls a gain must be one in the World.
  void check_gain(const MovePlan& plan, const PlanResult& result) {
    ++world_.seen[plan.goal + " plans: " + result.name()];
    if (result.kind == PlanResult::Kind::kFailed) {
      // The goal pauses, and may have moves to make afterwards.
      MovePause& pause = pauses_[plan.goal];
      pause.fail(world_.now);
      allow_moves_for(pause.until - world_.now + std::chrono::seconds(10));
    }
    if (result.kind == PlanResult::Kind::kGained) pauses_.erase(plan.goal);
    if (result.kind != PlanResult::Kind::kGained || world_.restores != 0) return;
    for (const auto& [uid, pod] : world_.pods) {
      // While there are faults, the scheduler may not have seen a pod come.
      const bool is_known = !world_.faults && pod->started + std::chrono::seconds(25) < world_.now;
      if (is_staying(*pod) && (plan.moves_pod(uid) || (is_known && pod->node_name == plan.closed_node)))
        world_.fail("gain: it is said that " + plan.gain + ", but " + uid + " is still on " + pod->node_name);
    }
    if (!world_.is_calm()) return;
    world_.after(std::chrono::seconds(5), [this, plan] {
      for (const MovePlan::Waiting& each : plan.waiting) {
        const auto pod = world_.pods.find(each.pod_uid);
        if (pod != world_.pods.end() && pod->second->node_name.empty())
          world_.fail("gain: it is said that " + plan.gain + ", but " + each.pod_uid + " is pending");
      }
    });
  }

  World& world_;
  std::map<std::string, MovePause> pauses_;  // By goal.
  Time may_move_until_{};                    // The cluster is not settled before then.
  int ledger_losses_ = 0;
  std::vector<Service> services_ = {{"cache", 500}, {"search", 250}};
};

}  // namespace

std::unique_ptr<Tenant> make_services(World& world) { return std::make_unique<Services>(world); }

}  // namespace berth
