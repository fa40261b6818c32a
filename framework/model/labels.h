#pragma once

#include <cstdint>
#include <initializer_list>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace berth {

inline constexpr std::string_view kHostnameLabel = "kubernetes.io/hostname";
inline constexpr std::string_view kZoneLabel = "topology.kubernetes.io/zone";

// A small string map, sorted by key: labels or annotations.
class Labels {
 public:
  using Entry = std::pair<std::string, std::string>;

  Labels() = default;
  Labels(std::initializer_list<Entry> entries);

  [[nodiscard]] const std::string* find(std::string_view key) const {
    for (const Entry& entry : entries_) {
      if (entry.first == key) return &entry.second;
    }
    return nullptr;
  }
  [[nodiscard]] bool contains(std::string_view key) const { return find(key) != nullptr; }
  void set(std::string_view key, std::string_view value);
  void erase(std::string_view key);
  void reserve(std::size_t count) { entries_.reserve(count); }

  [[nodiscard]] bool empty() const { return entries_.empty(); }
  [[nodiscard]] std::size_t size() const { return entries_.size(); }
  [[nodiscard]] auto begin() const { return entries_.begin(); }
  [[nodiscard]] auto end() const { return entries_.end(); }
  bool operator==(const Labels&) const = default;

 private:
  std::vector<Entry> entries_;
};

// kInvalid stands for a stored requirement that upstream cannot parse; it matches nothing.
enum class Operator : std::uint8_t { kIn, kNotIn, kExists, kDoesNotExist, kGt, kLt, kInvalid };

struct Requirement {
  std::string key;
  Operator op = Operator::kIn;
  std::vector<std::string> values;

  // `value` is null when the label is absent.
  [[nodiscard]] bool accepts(const std::string* value) const;
  // Whether the values suit the operator.
  [[nodiscard]] bool is_well_formed() const;
  bool operator==(const Requirement&) const = default;
};

// matchLabels entries are kIn requirements with one value.
struct LabelSelector {
  std::vector<Requirement> requirements;
  bool absent = false;  // An absent selector matches nothing; an empty one matches everything.

  static LabelSelector nothing() { return {.absent = true}; }
  static LabelSelector equal_to(const Labels& labels);

  [[nodiscard]] bool matches(const Labels& labels) const;
  [[nodiscard]] bool matches_everything() const { return !absent && requirements.empty(); }
  bool operator==(const LabelSelector&) const = default;
};

struct NodeSelectorTerm {
  std::vector<Requirement> expressions;
  std::vector<Requirement> fields;  // On metadata.name.

  // A selector term without requirements matches nothing.
  [[nodiscard]] bool matches(const std::string& node_name, const Labels& labels) const;
  bool operator==(const NodeSelectorTerm&) const = default;
};

// Matches when any one of its selector terms does.
struct NodeSelector {
  std::vector<NodeSelectorTerm> terms;

  [[nodiscard]] bool matches(const std::string& node_name, const Labels& labels) const;
  bool operator==(const NodeSelector&) const = default;
};

}  // namespace berth
