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
#include "plugins/devices/selector_reads.h"

namespace berth::devices {

// What selectors can see of a device. All devices that look the same share one.
class Description {
 public:
  Description(Ptr<Facts> facts, std::uint32_t slot) : facts_(std::move(facts)), slot_(slot) {}

  [[nodiscard]] const Facts& facts() const { return *facts_; }
  // Small, and unique among the descriptions that are alive.
  [[nodiscard]] std::uint32_t slot() const { return slot_; }
  // `name` is "domain/name". Null if the device lacks the attribute.
  [[nodiscard]] const cel::Value* attribute(std::string_view name) const;
  // Equal for attributes of equal types and texts, so versions that differ in build metadata differ.
  [[nodiscard]] std::string attribute_key(std::string_view name) const;
  // The value of `device` in a selector. It is made at its first use, which for most descriptions never comes.
  [[nodiscard]] const cel::Value& value() const;

 private:
  Ptr<Facts> facts_;
  std::uint32_t slot_;
  mutable cel::Value value_;
};

// An evaluation up to this cost is cheap. Selectors in real use cost 5 to 100.
inline constexpr std::uint64_t kCheapCost = 200;

enum class Match : std::uint8_t { kUnknown, kYes, kNo, kError };

// An expression, with its result for each description that it has been asked about. It is compiled at its first use.
// Descriptions that differ only in what it does not read, such as a UUID, share a cheap evaluation.
class Selector {
 public:
  explicit Selector(std::string expression) : expression_(std::move(expression)) {}

  [[nodiscard]] Match known(const Description& description) const {
    return description.slot() < results_.size() ? results_[description.slot()] : Match::kUnknown;
  }
  // The same, but it also takes the result for another description that agrees in all that the expression reads.
  Match recall(const Description& description);
  [[nodiscard]] bool is_compiled() const { return program_ != nullptr; }
  // Compiles the expression unless that is done, and returns the cost.
  std::uint64_t compile();
  // Remembers the result and returns the cost. If a lower limit than CEL's own cuts it short, the result stays unknown.
  std::uint64_t evaluate(const Description& description, std::uint64_t max_cost = cel::kMaxCost);
  // The highest cost of an evaluation so far.
  [[nodiscard]] std::uint64_t worst_cost() const { return worst_cost_; }
  // For a description whose result is kError, in kube-scheduler's words: "CEL runtime error: no such key: model".
  [[nodiscard]] const std::string& error_for(const Description& description);
  // Empty until it is compiled.
  [[nodiscard]] const std::vector<Pin>& pins() const { return pins_; }
  void forget(std::uint32_t slot);

 private:
  using Serials = absl::InlinedVector<std::uint64_t, 4>;

  [[nodiscard]] Serials facts_read_in(const Description& description) const;
  void remember(const Description& description, Match match);

  std::string expression_;
  std::unique_ptr<const cel::Program> program_;
  std::vector<Match> results_;                           // By Description::slot.
  std::optional<std::vector<std::size_t>> name_hashes_;  // Sorted. Nothing if it may read any name.
  absl::flat_hash_map<Serials, Match> by_facts_;
  std::vector<Pin> pins_;
  std::uint64_t worst_cost_ = 0;
  std::string error_;  // The latest that was asked for.
  std::uint32_t error_slot_ = 0;
};

// Shares equal descriptions and selectors, for as long as someone holds them. For one thread.
class Catalog {
 public:
  Ptr<Description> description(const Ptr<Facts>& facts);
  std::shared_ptr<Selector> selector(const std::string& expression);

 private:
  WeakTable<const Description> descriptions_;
  WeakTable<Selector> selectors_;
  std::uint32_t slots_ = 0;
  // Descriptions may outlive the catalog, and give their slots back when they go.
  std::shared_ptr<std::vector<std::uint32_t>> free_slots_ = std::make_shared<std::vector<std::uint32_t>>();
};

}  // namespace berth::devices
