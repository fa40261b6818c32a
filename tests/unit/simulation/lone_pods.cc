#include <fmt/core.h>

#include "tests/support/objects.h"
#include "tests/unit/simulation/process.h"
#include "tests/unit/simulation/tenant.h"

namespace berth {
namespace {

// Pods without a controller, of two priorities. The policy caps some, and some have claims or need the extender.
class LonePods final : public Tenant {
 public:
  LonePods(World& world, Claims* claims, bool uses_second_profile)
      : world_(world), claims_(claims), uses_second_profile_(uses_second_profile) {}

  void change() override {
    Generator& random = world_.random;
    const std::vector<PodPtr> pods = world_.pods_named("lone-");
    if (pods.size() < most_ && random.chance(70)) add_pod();
    if (pods.empty() || !random.chance(50)) return;
    const PodPtr& pod = pods[random.below(pods.size())];
    // A poisoned pod stays as it is, or it would need no fence.
    if (!world_.poisoned.contains(pod->uid)) world_.store(pod, random.chance(85));
  }

  [[nodiscard]] std::string unsettled() const override {
    for (const PodPtr& pod : world_.pods_named("lone-")) {
      if (!pod->node_name.empty() || pod->shape->scheduler_name == kSecondProfile) continue;
      for (const NodePtr& node : world_.work_nodes()) {
        if (!world_.is_under_cap(*pod, *node) ||
            (pod->shape->has_resource_claims && claims_->served_on(*node, {pod}) == 0))
          continue;
        if (world_.free_cpu(*node, pod->priority()) >= pod->requests().cpu_millis)
          return fmt::format("{} is pending, and fits {} at least once lower priorities have gone", pod->name,
                             node->name);
      }
    }
    return "";
  }

 private:
  void add_pod() {
    Generator& random = world_.random;
    const std::int64_t cpu_millis = random.pick({500, 1000});
    const char* app = random.pick({"web", "web", "batch"});
    PodShape shape = work_shape(cpu_millis, app, random.pick({0, 0, 0, 5}));
    if (uses_second_profile_ && random.chance(30)) shape.scheduler_name = kSecondProfile;
    if (random.chance(15)) shape.extended_resources = {kExtendedResource};
    if (random.chance(30)) shape.labels.set(kGuardedLabel, "yes");
    const std::string name = world_.new_name("lone-");
    const bool has_claim = claims_ != nullptr && random.chance(40);
    world_.create(has_claim ? claims_->pod_with_claim(name, std::move(shape), true) : make_pod(name, std::move(shape)));
  }

  World& world_;
  Claims* claims_;
  bool uses_second_profile_;
  std::size_t most_ = world_.random.pick<std::size_t>({3, 8, 16});
};

}  // namespace

PodShape work_shape(std::int64_t cpu_millis, const std::string& app, std::int32_t priority) {
  PodShape shape = make_shape(cpu_millis, app, priority);
  shape.node_selector = {{"use", "work"}};
  return shape;
}

std::unique_ptr<Tenant> make_lone_pods(World& world, Claims* claims, bool uses_second_profile) {
  return std::make_unique<LonePods>(world, claims, uses_second_profile);
}

}  // namespace berth
