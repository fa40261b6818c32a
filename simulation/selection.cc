#include "simulation/selection.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>
#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <optional>
#include <set>

#include "framework/support/input_error.h"

namespace berth::simulation {
namespace {

constexpr std::size_t kMaxValuesNamed = 8;

class SelectorParser {
 public:
  explicit SelectorParser(std::string_view text) : rest_(text) {}

  std::optional<LabelSelector> parse() {
    LabelSelector selector;
    do {
      if (!read(selector.requirements.emplace_back())) return std::nullopt;
    } while (take(","));
    return take("") && rest_.empty() ? std::optional(selector) : std::nullopt;
  }

 private:
  bool take(std::string_view token) {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(' '), rest_.size()));
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  std::string word() {
    take("");
    const std::string_view found = rest_.substr(0, rest_.find_first_of(" ,=!()<>"));
    rest_.remove_prefix(found.size());
    return std::string(found);
  }

  bool read(Requirement& requirement) {
    const bool is_negated = take("!");
    requirement = {word(), is_negated ? Operator::kDoesNotExist : Operator::kExists};
    if (requirement.key.empty() || is_negated) return !requirement.key.empty();
    for (const auto& [token, op] :
         {std::pair("!=", Operator::kNotIn), std::pair("==", Operator::kIn), std::pair("=", Operator::kIn),
          std::pair(">", Operator::kGt), std::pair("<", Operator::kLt)}) {
      if (!take(token)) continue;
      requirement = {requirement.key, op, {word()}};
      return requirement.is_well_formed();
    }
    const std::string name = word();
    if (name != "in" && name != "notin") return name.empty();
    requirement.op = name == "in" ? Operator::kIn : Operator::kNotIn;
    if (!take("(")) return false;
    do {
      requirement.values.push_back(word());
    } while (take(","));
    return take(")");
  }

  std::string_view rest_;
};

// What the nodes do have, for a selector that matches none.
std::string hint_for(const World& world, const LabelSelector& selector) {
  for (const Requirement& requirement : selector.requirements) {
    std::set<std::string> values;
    bool is_met = false;
    for (const ObjectId node : world.index().nodes()) {
      const std::string* value = world.store()[node].node()->labels.find(requirement.key);
      is_met |= requirement.accepts(value);
      if (value != nullptr && values.size() <= kMaxValuesNamed) values.insert(*value);
    }
    if (is_met) continue;
    if (values.empty()) return "; no node has the label " + requirement.key;
    return fmt::format("; values of {}: {}{}", requirement.key, absl::StrJoin(values, ", "),
                       values.size() > kMaxValuesNamed ? ", ..." : "");
  }
  return "";
}

// Whether `word` is one of kubectl's spellings of the kind.
bool spells(const std::string& word, const std::string& kind) {
  static const std::map<std::string, std::string> short_names = {{"deploy", "deployment"},
                                                                 {"po", "pod"},
                                                                 {"rc", "replicationcontroller"},
                                                                 {"rs", "replicaset"},
                                                                 {"sts", "statefulset"}};
  const auto bare = [](const std::string& text) { return absl::AsciiStrToLower(text.substr(0, text.find('.'))); };
  const auto known = short_names.find(bare(word));
  return bare(word) == bare(kind) + 's' || (known != short_names.end() ? known->second : bare(word)) == bare(kind);
}

}  // namespace

std::vector<ObjectId> select_nodes(const World& world, const std::string& flag, const std::string& selector) {
  if (const ObjectId named = world.store().find("Node", "", selector); world.store()[named].exists()) return {named};
  const std::optional<LabelSelector> parsed = SelectorParser(selector).parse();
  if (!parsed)
    throw InputError(fmt::format("{} {}: expected a label selector such as zone=a or 'pool in (a,b)'", flag, selector));
  std::vector<ObjectId> nodes;
  std::ranges::copy_if(world.index().nodes(), std::back_inserter(nodes),
                       [&](ObjectId node) { return parsed->matches(world.store()[node].node()->labels); });
  if (nodes.empty())
    throw InputError(fmt::format("{} {}: no node matches{}", flag, selector, hint_for(world, *parsed)));
  return nodes;
}

ObjectId select_node(const World& world, const std::string& flag, const std::string& name) {
  const ObjectId node = world.store().find("Node", "", name.starts_with("node/") ? name.substr(5) : name);
  if (!world.store()[node].exists()) throw InputError(fmt::format("{} {}: there is no such node", flag, name));
  return node;
}

ObjectId select_workload(const World& world, const std::string& flag, const std::string& name, const std::string& ns) {
  const auto error = [&](const std::string& cause) { return InputError(fmt::format("{} {}: {}", flag, name, cause)); };
  const std::vector<std::string> parts = absl::StrSplit(name, '/');
  if (parts.size() != 2 && parts.size() != 3) throw error("expected KIND/NAME, such as deployment/web or pod/web-0");
  const std::string wanted = parts.size() == 3 ? parts[1] : ns;
  const Store& store = world.store();
  std::map<std::string, ObjectId> found;  // By namespace.
  for (const ObjectId id : world.index().workloads()) {
    const Workload& each = *store[id].as<Workload>();
    if (each.name != parts.back() || !spells(parts.front(), each.kind)) continue;
    if (each.type == Workload::Type::kDaemonSet) throw error("a DaemonSet has no replicas to add");
    found[each.ns] = id;
  }
  for (ObjectId id = 0, end = spells(parts.front(), "Pod") ? store.size() : 0; id < end; ++id) {
    if (const Pod* pod = store[id].pod(); pod != nullptr && pod->name == parts.back()) found[pod->ns()] = id;
  }
  if (const auto exact = found.find(wanted.empty() ? "default" : wanted); exact != found.end()) return exact->second;
  if (wanted.empty() && found.size() == 1) return found.begin()->second;
  if (found.empty()) throw error(fmt::format("there is no {} of this name", parts.front()));
  const auto first = [](std::string* out, const auto& entry) { *out += entry.first; };
  throw error(fmt::format("choose its namespace with -n: {}", absl::StrJoin(found, ", ", first)));
}

}  // namespace berth::simulation
