#include "framework/model/labels.h"

#include <algorithm>
#include <charconv>
#include <optional>

namespace berth {
namespace {

std::optional<std::int64_t> parse_integer(std::string_view text) {
  std::int64_t value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || end != text.data() + text.size()) return std::nullopt;
  return value;
}

bool all_accept(const std::vector<Requirement>& requirements, const Labels& labels) {
  return std::ranges::all_of(requirements, [&](const Requirement& r) { return r.accepts(labels.find(r.key)); });
}

}  // namespace

Labels::Labels(std::initializer_list<Entry> entries) {
  for (const auto& [key, value] : entries) set(key, value);
}

void Labels::set(std::string_view key, std::string_view value) {
  const auto place = std::ranges::lower_bound(entries_, key, std::less<>(), &Entry::first);
  if (place != entries_.end() && place->first == key) {
    place->second = value;
  } else {
    entries_.emplace(place, key, value);
  }
}

void Labels::erase(std::string_view key) {
  std::erase_if(entries_, [&](const Entry& entry) { return entry.first == key; });
}

bool Requirement::accepts(const std::string* value) const {
  switch (op) {
    case Operator::kIn:
      return value != nullptr && std::ranges::find(values, *value) != values.end();
    case Operator::kNotIn:
      return value == nullptr || std::ranges::find(values, *value) == values.end();
    case Operator::kExists:
      return value != nullptr;
    case Operator::kDoesNotExist:
      return value == nullptr;
    case Operator::kGt:
    case Operator::kLt: {
      if (value == nullptr || values.size() != 1) return false;
      const auto actual = parse_integer(*value);
      const auto limit = parse_integer(values.front());
      return actual && limit && (op == Operator::kGt ? *actual > *limit : *actual < *limit);
    }
    case Operator::kInvalid:
      break;
  }
  return false;
}

bool Requirement::is_well_formed() const {
  if (op == Operator::kIn || op == Operator::kNotIn) return !values.empty();
  if (op == Operator::kGt || op == Operator::kLt) return values.size() == 1 && parse_integer(values.front());
  return op != Operator::kInvalid && values.empty();
}

LabelSelector LabelSelector::equal_to(const Labels& labels) {
  LabelSelector selector;
  for (const auto& [key, value] : labels) selector.requirements.push_back({key, Operator::kIn, {value}});
  return selector;
}

bool LabelSelector::matches(const Labels& labels) const { return !absent && all_accept(requirements, labels); }

bool NodeSelectorTerm::matches(const std::string& node_name, const Labels& labels) const {
  if (expressions.empty() && fields.empty()) return false;
  return all_accept(expressions, labels) &&
         std::ranges::all_of(fields, [&](const Requirement& r) { return r.accepts(&node_name); });
}

bool NodeSelector::matches(const std::string& node_name, const Labels& labels) const {
  return std::ranges::any_of(terms, [&](const NodeSelectorTerm& term) { return term.matches(node_name, labels); });
}

}  // namespace berth
