#include <algorithm>

#include "tests/support/objects.h"
#include "tests/unit/simulation/tenant.h"

namespace berth {
namespace {

// A PodDisruptionBudget that wants some guarded pods running for as long as there are faults, and its controller,
// whose status lags meanwhile.
class Budget final : public Tenant {
 public:
  explicit Budget(World& world) : world_(world) {
    world.budget_allows = [this](const Pod& pod) { return !pod.labels().contains(kGuardedLabel) || allowed() > 0; };
  }

  void change() override {
    if (world_.random.chance(5)) wanted_ = world_.random.pick({2, 2, 100});
  }

  void control() override {
    if (world_.faults && published_ >= 0 && !world_.random.chance(5)) return;
    if (std::exchange(published_, allowed()) == allowed()) return;
    world_.put(std::make_shared<const DisruptionBudget>(
        DisruptionBudget{{"default", "budget"}, LabelSelector::equal_to({{kGuardedLabel, "yes"}}), published_}));
  }

 private:
  [[nodiscard]] std::int32_t allowed() const {
    const auto running = std::ranges::count_if(world_.pods, [](const auto& each) {
      return is_staying(*each.second) && each.second->labels().contains(kGuardedLabel);
    });
    return std::max(0, static_cast<std::int32_t>(running) - (world_.faults ? wanted_ : 0));
  }

  World& world_;
  std::int32_t wanted_ = 2;
  std::int32_t published_ = -1;
};

}  // namespace

std::unique_ptr<Tenant> make_budget(World& world) { return std::make_unique<Budget>(world); }

}  // namespace berth
