#include "plugins/advice.h"

#include <absl/strings/str_join.h>
#include <fmt/core.h>

#include <algorithm>
#include <set>
#include <utility>

namespace berth {
namespace {

constexpr std::size_t kMostListed = 8;
constexpr const char* kNodeNameField = "metadata.name";

const std::string* value_for(const Requirement& requirement, const Node& node) {
  return requirement.key == kNodeNameField ? &node.name : node.labels.find(requirement.key);
}

}  // namespace

std::string selector_text(const Requirement& requirement) {
  const auto& [key, op, values] = requirement;
  const bool single = values.size() == 1;
  const std::string list = first_few(values);
  switch (op) {
    case Operator::kIn:
      return single ? key + "=" + list : key + " in (" + list + ")";
    case Operator::kNotIn:
      return single ? key + "!=" + list : key + " notin (" + list + ")";
    case Operator::kExists:
      return key;
    case Operator::kDoesNotExist:
      return "!" + key;
    case Operator::kGt:
      return key + ">" + list;
    case Operator::kLt:
      return key + "<" + list;
    case Operator::kInvalid:
      break;
  }
  return key + " (a requirement that cannot be parsed)";
}

std::string selector_text(const LabelSelector& selector) {
  if (selector.requirements.empty()) return selector.absent ? "an absent selector" : "any labels";
  return absl::StrJoin(selector.requirements, ",",
                       [](std::string* out, const Requirement& each) { *out += selector_text(each); });
}

std::string first_few(const std::vector<std::string>& items) {
  const std::size_t shown = std::min(items.size(), kMostListed);
  const std::string text = absl::StrJoin(items.begin(), items.begin() + static_cast<std::ptrdiff_t>(shown), ", ");
  return shown == items.size() ? text : fmt::format("{} and {} more", text, items.size() - shown);
}

std::string label_text(const Node& node, const std::string& key) {
  const std::string* value = node.labels.find(key);
  return value != nullptr ? key + "=" + *value : "no label " + key;
}

std::vector<Requirement> unmet_requirements(const NodeSelector& selector, const Node& node) {
  std::vector<Requirement> fewest;
  if (selector.matches(node.name, node.labels)) return fewest;
  const auto fails = [&](const Requirement& each) { return !each.accepts(value_for(each, node)); };
  for (const NodeSelectorTerm& term : selector.terms) {
    std::vector<Requirement> unmet;
    std::ranges::copy_if(term.expressions, std::back_inserter(unmet), fails);
    std::ranges::copy_if(term.fields, std::back_inserter(unmet), fails);
    if (!unmet.empty() && (fewest.empty() || unmet.size() < fewest.size())) fewest = std::move(unmet);
  }
  return fewest;
}

std::string mismatch_text(const Requirement& requirement, const Node& node, const std::string& who) {
  const std::string actual = requirement.key == kNodeNameField ? "another name" : label_text(node, requirement.key);
  return fmt::format("has {}, but {} needs {}", actual, who, selector_text(requirement));
}

std::optional<std::string> unmet_everywhere(const Cluster& cluster, const Requirement& requirement) {
  bool met = false;
  std::set<std::string> values;
  cluster.for_each_node([&](const NodeInfo& node) {
    const std::string* value = value_for(requirement, *node.node);
    met = met || requirement.accepts(value);
    if (value != nullptr && !met) values.insert(*value);
  });
  if (met) return std::nullopt;
  if (values.empty()) return fmt::format("no node has {}; none has that label at all", selector_text(requirement));
  return fmt::format("no node has {}; values: {}", selector_text(requirement),
                     first_few({values.begin(), values.end()}));
}

}  // namespace berth
