#include "framework/scan/eviction_order.h"

#include <absl/container/fixed_array.h>

#include <algorithm>

namespace berth {
namespace {

// Nodes with larger amounts are judged singly, so the limit only keeps nonsense from overflowing.
double column_amount(std::int64_t amount) {
  return static_cast<double>(std::clamp<std::int64_t>(amount, 0, kMaxColumnAmount));
}

}  // namespace

EvictionOrder::Resource EvictionOrder::Resource::named(std::string_view name) {
  if (name == berth::kCpu) return {Type::kCpu, name};
  if (name == berth::kMemory) return {Type::kMemory, name};
  return {name == berth::kPods ? Type::kPods : Type::kOther, name};
}

EvictionOrder::EvictionOrder(std::span<const PodRecord> pods) : pods_(pods.size()) {
  absl::FixedArray<const PodRecord*> sorted(pods.size());
  for (std::size_t i = 0; i < pods.size(); ++i) sorted[i] = &pods[i];
  std::ranges::sort(sorted, [](const PodRecord* a, const PodRecord* b) {
    return a->priority != b->priority ? a->priority < b->priority : a->started > b->started;
  });
  for (std::size_t i = 0; i < pods.size(); ++i) {
    const PodRecord& pod = *sorted[i];
    const Resources& requests = pod.demand->requests;
    pods_[i] = {pod.priority, pod.budget, pod.started, column_amount(requests.cpu_millis),
                column_amount(requests.memory_bytes)};
    if (requests.storage_bytes != 0) set_other_request(i, kEphemeralStorage, column_amount(requests.storage_bytes));
    for (const auto& [name, amount] : requests.scalars) set_other_request(i, name, column_amount(amount));
  }
}

void EvictionOrder::set_other_request(std::size_t pod, std::string_view name, double amount) {
  const auto known = std::ranges::find_if(other_requests_, [&](const auto& each) { return each.first == name; });
  auto& column = known != other_requests_.end() ? *known : other_requests_.emplace_back(name, pods_.size());
  column.second[pod] = amount;
}

double EvictionOrder::other_request(std::size_t pod, std::string_view name) const {
  for (const auto& [resource, amounts] : other_requests_) {
    if (resource == name) return amounts[pod];
  }
  return 0;
}

std::size_t EvictionOrder::count_below(std::int32_t priority) const {
  return std::ranges::lower_bound(pods_, priority, {}, &Entry::priority) - pods_.begin();
}

std::uint64_t EvictionOrder::budget_bits() const {
  std::uint64_t bits = 0;
  for (const Entry& pod : pods_) bits |= pod.budget != kNoBudget ? budget_bit(pod.budget) : 0;
  return bits;
}

// Pods come in order, so the first is of the lowest priority and started last.
void EvictionOrder::Yield::LowestLevel::add(std::int32_t pod_priority, Time started, double request) {
  if (!exists) *this = {.last_start = started, .priority = pod_priority, .exists = true};
  if (pod_priority != priority) return;
  total += request;
  largest = std::max(largest, request);
}

EvictionOrder::Yield EvictionOrder::yield_of_first(std::size_t pods, const Resource& resource,
                                                   std::span<const std::uint8_t> exhausted_budgets) const {
  Yield yield;
  for (std::size_t i = 0; i < pods; ++i) {
    const double amount = request(i, resource);
    yield.total += amount;
    yield.lowest.add(pods_[i].priority, pods_[i].started, amount);
    if (is_protected(i, exhausted_budgets)) {
      yield.largest_protected = std::max(yield.largest_protected, amount);
    } else {
      yield.unprotected += amount;
      yield.lowest_unprotected.add(pods_[i].priority, pods_[i].started, amount);
    }
  }
  return yield;
}

// Harm is compared field by field, so each field's bound may assume that the fields before it are at theirs.
class EvictionOrder::Bound {
 public:
  Bound(const EvictionOrder& order, std::size_t pods, std::span<const Shortfall> shortfalls,
        std::span<const std::uint8_t> exhausted_budgets)
      : order_(order), shortfalls_(shortfalls), exhausted_budgets_(exhausted_budgets), end_(pods) {}

  Harm compute() {
    violations_ = fewest_violations();
    const std::size_t first = next_eligible(0);
    std::size_t top = std::max(first, last_of_shortest_run());
    const std::int32_t top_priority = order_.pods_[top].priority;
    while (order_.pods_[end_ - 1].priority > top_priority) --end_;
    std::int64_t victims = std::max<std::int64_t>({1, violations_, fewest_victims()});
    if (victims == 1) {
      const std::size_t alone = first_sufficient(top);
      if (alone < end_) top = alone;
      if (alone == end_) victims = 2;
    }
    Harm harm = Harm::of_one(top_priority, order_.pods_[top].started);
    harm.budget_violations = violations_;
    harm.victims = victims;
    harm.priority_sum += (victims - 1) * Harm::weight_of(order_.pods_[first].priority);
    return harm;
  }

 private:
  [[nodiscard]] bool is_protected(std::size_t pod) const { return order_.is_protected(pod, exhausted_budgets_); }
  // Victims that break no budget include no protected pod.
  [[nodiscard]] bool is_eligible(std::size_t pod) const { return violations_ > 0 || !is_protected(pod); }
  [[nodiscard]] std::size_t next_eligible(std::size_t pod) const {
    while (pod < end_ && !is_eligible(pod)) ++pod;
    return pod;
  }

  [[nodiscard]] std::int64_t fewest_violations() const {
    std::int64_t fewest = next_eligible(0) == end_ ? 1 : 0;
    for (const auto& [resource, amount] : shortfalls_) {
      double left = amount;
      double largest = 0;
      for (std::size_t i = 0; i < end_ && left > 0; ++i) {
        const double request = order_.request(i, resource);
        if (is_protected(i)) largest = std::max(largest, request);
        if (!is_protected(i)) left -= request;
      }
      if (left > 0) fewest = std::max(fewest, pods_to_free(left, largest));
    }
    return fewest;
  }

  // The eligible pods before this one do not free enough, so some victim is at least as important as it.
  [[nodiscard]] std::size_t last_of_shortest_run() const {
    std::size_t last = 0;
    for (const auto& [resource, amount] : shortfalls_) {
      double left = amount;
      for (std::size_t i = 0; i < end_ && left > 0; ++i) {
        if (!is_eligible(i)) continue;
        left -= order_.request(i, resource);
        last = std::max(last, i);
      }
    }
    return last;
  }

  [[nodiscard]] std::int64_t fewest_victims() const {
    std::int64_t fewest = 0;
    for (const auto& [resource, amount] : shortfalls_) {
      double largest = 0;
      for (std::size_t i = 0; i < end_; ++i) {
        if (is_eligible(i)) largest = std::max(largest, order_.request(i, resource));
      }
      fewest = std::max(fewest, pods_to_free(amount, largest));
    }
    return fewest;
  }

  [[nodiscard]] std::size_t first_sufficient(std::size_t pod) const {
    const auto covers = [&](const Shortfall& each) { return order_.request(pod, each.resource) >= each.amount; };
    while (pod < end_ && !(is_eligible(pod) && std::ranges::all_of(shortfalls_, covers))) ++pod;
    return pod;
  }

  const EvictionOrder& order_;
  std::span<const Shortfall> shortfalls_;
  std::span<const std::uint8_t> exhausted_budgets_;
  std::size_t end_;  // The victims are among the pods before this one.
  std::int64_t violations_ = 0;
};

Harm EvictionOrder::least_harm(std::size_t pods, std::span<const Shortfall> shortfalls,
                               std::span<const std::uint8_t> exhausted_budgets) const {
  return Bound(*this, pods, shortfalls, exhausted_budgets).compute();
}

}  // namespace berth
