#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "framework/scan/shard_messages.h"

namespace berth {

// A node's pods, least important first, for finding the least that a preemptor would have to evict there. A node
// actor makes it, and its shard keeps it until the node's pods change.
class EvictionOrder {
 public:
  // A resource's name, looked up once for many nodes.
  struct Resource {
    enum class Type : std::uint8_t { kCpu, kMemory, kPods, kOther };

    static Resource named(std::string_view name);

    Type type = Type::kOther;
    std::string_view name;
  };
  // How much more of a resource a preemptor needs than the node has left. The amount is above 0.
  struct Shortfall {
    Resource resource;
    double amount = 0;
  };

  // What evicting some first pods can free of one resource, in a few numbers. It bounds the harm less closely than
  // least_harm does, but for any amount and without a look at the pods.
  struct Yield {
    // Sums up the pods of the lowest priority among some pods.
    struct LowestLevel {
      double total = 0;
      double largest = 0;
      Time last_start;
      std::int32_t priority = 0;
      bool exists = false;

      void add(std::int32_t pod_priority, Time started, double request);
    };

    // No victims that free `amount` do less harm. The amount is above 0 and at most `total`.
    [[nodiscard]] Harm least_harm(double amount) const;

    double total = 0;
    double unprotected = 0;  // From the pods whose eviction may break no budget.
    double largest_protected = 0;
    LowestLevel lowest;
    LowestLevel lowest_unprotected;
  };

  explicit EvictionOrder(std::span<const PodRecord> pods);

  // The number of pods whose priority is lower. They are the first ones.
  [[nodiscard]] std::size_t count_below(std::int32_t priority) const;
  [[nodiscard]] Yield yield_of_first(std::size_t pods, const Resource& resource,
                                     std::span<const std::uint8_t> exhausted_budgets) const;
  // Has budget_bit() of each pod's budget.
  [[nodiscard]] std::uint64_t budget_bits() const;
  static std::uint64_t budget_bit(BudgetId budget) { return std::uint64_t{1} << (budget % 64); }
  // A lower bound on the harm of any victims that cover the shortfalls. There is at least one victim, and they are
  // among the first `pods`, which together must cover the shortfalls.
  [[nodiscard]] Harm least_harm(std::size_t pods, std::span<const Shortfall> shortfalls,
                                std::span<const std::uint8_t> exhausted_budgets) const;

 private:
  struct Entry {
    std::int32_t priority = 0;
    BudgetId budget = kNoBudget;
    Time started;
    double cpu_millis = 0;
    double memory_bytes = 0;
  };
  class Bound;

  // How many pods of at most `largest` each it takes to free `amount`.
  static std::int64_t pods_to_free(double amount, double largest) {
    constexpr double kMost = 1 << 20;  // More than a row can have.
    if (largest <= 0 || amount <= largest) return 1;
    const double ratio = std::min(amount / largest, kMost);
    const auto whole = static_cast<std::int64_t>(ratio);
    return whole + (static_cast<double>(whole) < ratio ? 1 : 0);
  }
  [[nodiscard]] double request(std::size_t pod, const Resource& resource) const {
    if (resource.type == Resource::Type::kCpu) return pods_[pod].cpu_millis;
    if (resource.type == Resource::Type::kMemory) return pods_[pod].memory_bytes;
    return resource.type == Resource::Type::kPods ? 1 : other_request(pod, resource.name);
  }
  [[nodiscard]] bool is_protected(std::size_t pod, std::span<const std::uint8_t> exhausted_budgets) const {
    return pods_[pod].budget < exhausted_budgets.size() && exhausted_budgets[pods_[pod].budget] != 0;
  }
  [[nodiscard]] double other_request(std::size_t pod, std::string_view name) const;
  void set_other_request(std::size_t pod, std::string_view name, double amount);

  std::vector<Entry> pods_;
  std::vector<std::pair<std::string, std::vector<double>>> other_requests_;  // By resource, then by pod.
};

inline Harm EvictionOrder::Yield::least_harm(double amount) const {
  const std::int64_t violations = amount > unprotected ? pods_to_free(amount - unprotected, largest_protected) : 0;
  const LowestLevel& level = violations == 0 ? lowest_unprotected : lowest;
  if (amount > level.total) return {violations, level.priority + 1};
  Harm harm = Harm::of_one(level.priority, level.last_start);
  const std::int64_t victims = std::max(violations, pods_to_free(amount, level.largest));
  harm.budget_violations = violations;
  harm.victims = victims;
  harm.priority_sum *= victims;
  return harm;
}

}  // namespace berth
