#include <algorithm>
#include <chrono>
#include <set>

#include "tests/support/objects.h"
#include "tests/unit/simulation/tenant.h"

namespace berth {
namespace {

// A ReplicaSet under the policy, which moves its pods to the better unit one at a time, with its controller and the
// kubelets that make its pods ready.
class WebReplicas final : public Tenant {
 public:
  explicit WebReplicas(World& world) : world_(world) {
    resize(4);
    world.on_eviction.emplace_back([this](const Pod& victim, const Pod* preemptor) {
      if (preemptor != nullptr || world_.claimed.contains(victim.uid) || !victim.name.starts_with("web-")) return;
      ++world_.seen["moves"];
      if (std::exchange(is_moving_, true) && world_.restores == 0) world_.fail("moves: two pods are being moved");
    });
  }

  void control() override {
    std::vector<PodPtr> pods = replicas();
    for (; std::ssize(pods) > wanted_; pods.pop_back()) world_.store(pods.back(), true);
    for (auto count = std::ssize(pods); count < wanted_; ++count) {
      PodShape shape = work_shape(kCpuMillis, "web", 0);
      shape.controller = {"apps/v1", "ReplicaSet", "web", "set"};
      shape.labels.set(kGuardedLabel, "yes");
      world_.create(make_pod(world_.new_name("web-"), shape));
    }
    for (const PodPtr& pod : pods) {
      if (is_staying(*pod) && !pod->ready && world_.now >= pod->started + std::chrono::seconds(2))
        world_.store(edited(pod, [](Pod& each) { each.ready = true; }));
    }
    is_moving_ &= !are_all_ready();
  }

  [[nodiscard]] std::string unsettled() const override {
    for (const PodPtr& pod : replicas()) {
      const bool is_pending = pod->node_name.empty();
      if (!is_pending && (!are_all_ready() || world_.pool_of(*pod) == "od")) continue;
      for (const NodePtr& node : world_.work_nodes()) {
        if (world_.free_cpu(*node) < kCpuMillis || !world_.is_under_cap(*pod, *node)) continue;
        if (is_pending || *node->labels.find("pool") == "od") return pod->name + " could be on " + node->name;
      }
    }
    return "";
  }

  void leave() override { resize(0); }

 private:
  static constexpr std::int64_t kCpuMillis = 250;

  void resize(std::int32_t replicas) {
    wanted_ = replicas;
    world_.put(std::make_shared<const ReplicaSet>(ReplicaSet{{"default", "web"}, LabelSelector::nothing(), wanted_}));
  }

  [[nodiscard]] std::vector<PodPtr> replicas() const {
    std::vector<PodPtr> pods = world_.pods_named("web-");
    std::erase_if(pods, [](const PodPtr& pod) { return pod->terminating; });
    return pods;
  }
  [[nodiscard]] bool are_all_ready() const { return std::ranges::count(replicas(), true, &Pod::ready) >= wanted_; }

  World& world_;
  std::int32_t wanted_ = 0;
  bool is_moving_ = false;  // A pod has been moved, and not all have been ready since.
};

}  // namespace

std::unique_ptr<Tenant> make_replica_set(World& world) { return std::make_unique<WebReplicas>(world); }

}  // namespace berth
