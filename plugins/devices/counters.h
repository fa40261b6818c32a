#pragma once

#include <absl/container/flat_hash_map.h>

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "plugins/devices/model.h"

namespace berth::devices {

// The counters of one generation of a pool, numbered, and what each device draws from them. Pools whose slices have the
// same lists, as those of like nodes do, share one.
class CounterTable {
 public:
  struct Counter {
    const std::string* set = nullptr;
    const NamedAmount* total = nullptr;
  };
  struct Draw {
    Nanos amount = 0;
    std::size_t counter = 0;
  };

  explicit CounterTable(std::span<const ResourceSlice* const> slices);
  // Equal for slices that give equal tables, as long as one of those tables is alive.
  static std::string key_of(std::span<const ResourceSlice* const> slices);

  // If not empty, why the pool is invalid. Its devices then draw nothing.
  [[nodiscard]] const std::string& fault() const { return fault_; }
  [[nodiscard]] const std::vector<Counter>& counters() const { return counters_; }
  // Each counter at most once.
  [[nodiscard]] std::span<const Draw> draws_of(const Device& device) const;

 private:
  void add_draws(const CounterSets& consumes, const absl::flat_hash_map<std::string, std::size_t>& numbers);

  std::vector<Ptr<CounterSets>> lists_;  // Keeps alive all that the rest points to.
  std::vector<Counter> counters_;
  absl::flat_hash_map<const CounterSets*, std::vector<Draw>> draws_;
  std::string fault_;
};

// What is left of one pool's counters.
class PoolCounters {
 public:
  explicit PoolCounters(Ptr<CounterTable> table);

  // One of the pool's devices has come into use (1) or out of it (-1).
  void count(const Device& device, int change);

  [[nodiscard]] const CounterTable& table() const { return *table_; }
  [[nodiscard]] Nanos left(std::size_t counter) const { return left_[counter]; }
  [[nodiscard]] bool is_overdrawn() const { return overdrawn_ > 0; }
  // How many of the devices have been counted as in use.
  [[nodiscard]] std::int64_t in_use() const { return in_use_; }

 private:
  Ptr<CounterTable> table_;
  std::vector<Nanos> left_;
  std::int64_t overdrawn_ = 0;
  std::int64_t in_use_ = 0;
};

}  // namespace berth::devices
