#include "plugins/devices/counters.h"

#include <absl/container/flat_hash_set.h>

#include <algorithm>

namespace berth::devices {

CounterTable::CounterTable(std::span<const ResourceSlice* const> slices) {
  absl::flat_hash_map<std::string, std::size_t> numbers;  // By "set/counter".
  absl::flat_hash_set<std::string_view> set_names;
  for (const ResourceSlice* slice : slices) {
    if (!slice->counter_sets) continue;
    for (const CounterSet& set : *lists_.emplace_back(slice->counter_sets)) {
      if (!set_names.insert(set.name).second) fault_ = "two counter sets are named " + set.name;
      for (const NamedAmount& each : set.counters) {
        numbers.emplace(set.name + '/' + each.name, counters_.size());
        counters_.push_back({&set.name, &each});
      }
    }
  }
  for (const ResourceSlice* slice : slices) {
    for (const Device& device : slice->devices) {
      if (!device.consumes || draws_.contains(device.consumes.get())) continue;
      add_draws(*lists_.emplace_back(device.consumes), numbers);
      for (const CounterSet& set : *device.consumes) {
        if (!set_names.contains(set.name)) fault_ = "counter set " + set.name + " does not exist";
      }
    }
  }
  if (!fault_.empty()) draws_.clear();
}

void CounterTable::add_draws(const CounterSets& consumes,
                             const absl::flat_hash_map<std::string, std::size_t>& numbers) {
  std::vector<Draw>& draws = draws_[&consumes];
  for (const CounterSet& set : consumes) {
    for (const auto& [name, amount] : set.counters) {
      const auto number = numbers.find(set.name + '/' + name);
      if (number == numbers.end()) {
        fault_ = "counter set " + set.name + " has no counter " + name;
        return;
      }
      auto draw = std::ranges::find(draws, number->second, &Draw::counter);
      if (draw == draws.end()) draw = draws.insert(draw, {0, number->second});
      draw->amount += amount.nanos;
    }
  }
}

std::string CounterTable::key_of(std::span<const ResourceSlice* const> slices) {
  std::string key;
  const auto add = [&](const Ptr<CounterSets>& list) {
    const auto address = reinterpret_cast<std::uintptr_t>(list.get());
    if (list) key.append(reinterpret_cast<const char*>(&address), sizeof address);
  };
  for (const ResourceSlice* slice : slices) {
    add(slice->counter_sets);
    for (const Device& device : slice->devices) add(device.consumes);
  }
  return key;
}

std::span<const CounterTable::Draw> CounterTable::draws_of(const Device& device) const {
  const auto found = device.consumes ? draws_.find(device.consumes.get()) : draws_.end();
  return found != draws_.end() ? std::span(found->second) : std::span<const Draw>();
}

PoolCounters::PoolCounters(Ptr<CounterTable> table) : table_(std::move(table)) {
  left_.reserve(table_->counters().size());
  for (const CounterTable::Counter& each : table_->counters()) left_.push_back(each.total->amount.nanos);
}

void PoolCounters::count(const Device& device, int change) {
  in_use_ += change;
  for (const auto& [amount, counter] : table_->draws_of(device)) {
    overdrawn_ -= left_[counter] < 0 ? 1 : 0;
    left_[counter] -= change * amount;
    overdrawn_ += left_[counter] < 0 ? 1 : 0;
  }
}

}  // namespace berth::devices
