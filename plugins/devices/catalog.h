#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/container/inlined_vector.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "framework/support/weak_table.h"
#include "plugins/devices/cel/program.h"
#include "plugins/devices/model.h"

namespace berth::devices {

// What selectors can see of a device. All devices that look the same share one.
struct Description {
  // One attribute or capacity with its value, or else all other fields together.
  struct Fact {
    std::size_t name_hash = 0;  // Of the name without its domain. 0 for the other fields.
    std::uint64_t serial = 0;   // Equal only for equal facts, and never used again.
  };

  cel::Value value;
  std::uint32_t slot = 0;  // Small, and unique among the descriptions that are alive.
  std::vector<Fact> facts;
  // Keeps the serials alive, so that a later description with the same fact gets the same serial.
  std::vector<Ptr<std::uint64_t>> held_serials;

  // `name` is "domain/name". Null if the device lacks the attribute.
  [[nodiscard]] const cel::Value* attribute(std::string_view name) const;
};

enum class Match : std::uint8_t { kUnknown, kYes, kNo, kError };

// An expression, with its result for each description that it has been asked about. It is compiled at its first use.
// Descriptions that differ only in what it does not read, such as a UUID, share a cheap evaluation.
class Selector {
 public:
  explicit Selector(std::string expression) : expression_(std::move(expression)) {}

  [[nodiscard]] Match known(const Description& description) const {
    return description.slot < results_.size() ? results_[description.slot] : Match::kUnknown;
  }
  [[nodiscard]] bool is_compiled() const { return program_ != nullptr; }
  // Compiles the expression unless that is done, and returns the cost.
  std::uint64_t compile();
  // Remembers the result and returns the cost. If a lower limit than CEL's own cuts it short, the result stays unknown.
  std::uint64_t evaluate(const Description& description, std::uint64_t max_cost = cel::kMaxCost);
  // The highest cost of an evaluation so far.
  [[nodiscard]] std::uint64_t worst_cost() const { return worst_cost_; }
  // For a description whose result is kError, in kube-scheduler's words: "CEL runtime error: no such key: model".
  [[nodiscard]] const std::string& error_for(const Description& description);
  void forget(std::uint32_t slot);

 private:
  using Facts = absl::InlinedVector<std::uint64_t, 4>;

  [[nodiscard]] Facts facts_read_in(const Description& description) const;
  void remember(const Description& description, Match match);

  std::string expression_;
  std::unique_ptr<const cel::Program> program_;
  std::vector<Match> results_;                           // By Description::slot.
  std::optional<std::vector<std::size_t>> name_hashes_;  // Sorted. Nothing if it may read any name.
  absl::flat_hash_map<Facts, Match> by_facts_;
  std::uint64_t worst_cost_ = 0;
  std::string error_;  // The latest that was asked for.
  std::uint32_t error_slot_ = 0;
};

// Shares descriptions and selectors by their text, for as long as someone holds them. For one thread.
class Catalog {
 public:
  Ptr<Description> description(const std::string& text);
  std::shared_ptr<Selector> selector(const std::string& expression);

 private:
  void add_facts(const std::string& text, Description& description);

  WeakTable<const std::uint64_t> fact_serials_;
  std::uint64_t last_fact_serial_ = 0;
  WeakTable<const Description> descriptions_;
  WeakTable<Selector> selectors_;
  std::uint32_t slots_ = 0;
  // Descriptions may outlive the catalog, and give their slots back when they go.
  std::shared_ptr<std::vector<std::uint32_t>> free_slots_ = std::make_shared<std::vector<std::uint32_t>>();
};

}  // namespace berth::devices
