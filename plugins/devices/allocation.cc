#include "plugins/devices/allocation.h"

#include <algorithm>
#include <array>

#include "framework/json/json_text.h"

namespace berth::devices {
namespace {

// Starts the next item of a JSON array, or the next member of an object.
std::string& next_item(std::string& json) { return json.back() == '[' || json.back() == '{' ? json : json += ','; }

void add_requirements(std::string& json, std::string_view member, const std::vector<Requirement>& requirements) {
  constexpr std::array kOperators = {"In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"};
  if (requirements.empty()) return;
  next_item(json).append(json_string(member)).append(":[");
  for (const Requirement& each : requirements) {
    next_item(json).append(R"({"key":)").append(json_string(each.key)).append(R"(,"operator":")");
    json.append(kOperators.at(static_cast<std::size_t>(each.op))).append(R"(","values":)");
    json.append(json_strings(each.values)).append("}");
  }
  json += ']';
}

void add_distinct(std::vector<Requirement>& joined, const std::vector<Requirement>& more) {
  for (const Requirement& added : more) {
    const bool is_known = std::ranges::any_of(joined, [&](const Requirement& known) {
      return known.key == added.key && known.op == added.op && std::ranges::is_permutation(known.values, added.values);
    });
    if (!is_known) joined.push_back(added);
  }
}

std::optional<NodeSelector> nodes_for(const Supply& supply, std::span<const Pick> picks) {
  NodeSelectorTerm joined;
  for (const Pick& pick : picks) {
    const Offer& offer = supply.offers[pick.offer];
    const Reach& reach = offer.device->reach ? *offer.device->reach : offer.slice->reach;
    if (!reach.node_name.empty() || offer.device->binds_to_node) {
      NodeSelector local;
      local.terms.emplace_back().fields.push_back({"metadata.name", Operator::kIn, {supply.node->name}});
      return local;
    }
    if (!reach.selector) continue;
    add_distinct(joined.expressions, reach.selector->terms.front().expressions);
    add_distinct(joined.fields, reach.selector->terms.front().fields);
  }
  if (joined.expressions.empty() && joined.fields.empty()) return std::nullopt;
  return NodeSelector{{std::move(joined)}};
}

std::string config_json(const Need& need, const ClaimSpec& spec, std::span<const Pick> picks) {
  const auto has_config = [&](const Pick& each) { return !need.choices[each.choice].device_class->config.empty(); };
  if (spec.config.empty() && std::ranges::none_of(picks, has_config)) return "";
  std::string json = "[";
  const auto add = [&](std::string_view source, std::span<const std::string> requests, const std::string& opaque) {
    next_item(json).append(R"({"source":")").append(source).append(R"(","requests":)").append(json_strings(requests));
    json.append(R"(,"opaque":)").append(opaque).append("}");
  };
  std::vector<const Pick*> chosen;  // The first pick of each request.
  std::vector<std::pair<const DeviceClass*, std::vector<std::string>>> classes;
  for (const Pick& pick : picks) {
    if (!chosen.empty() && chosen.back()->step == pick.step) continue;
    chosen.push_back(&pick);
    const Need::Choice& choice = need.choices[pick.choice];
    auto known =
        std::ranges::find_if(classes, [&](const auto& each) { return each.first == choice.device_class.get(); });
    if (known == classes.end()) known = classes.insert(known, {choice.device_class.get(), {}});
    known->second.push_back(choice.option->name);
  }
  for (const auto& [device_class, requests] : classes) {
    for (const std::string& opaque : device_class->config) add("FromClass", requests, opaque);
  }
  for (const ClaimConfig& config : spec.config) {
    if (config.requests.empty()) add("FromClaim", {}, config.opaque);
    for (const Pick* pick : chosen) {
      if (std::ranges::count(config.requests, need.steps[pick->step].request->name) != 0 ||
          std::ranges::count(config.requests, need.choices[pick->choice].option->name) != 0)
        add("FromClaim", config.requests, config.opaque);
    }
  }
  return json + ']';
}

Ptr<NewAllocation> make_allocation(const Need& need, const ClaimSpec& spec, const Supply& supply,
                                   std::span<const Pick> picks) {
  auto made = std::make_shared<NewAllocation>();
  made->devices.reserve(picks.size());
  for (const Pick& pick : picks) {
    const Option& option = *need.choices[pick.choice].option;
    const Offer& offer = supply.offers[pick.offer];
    made->devices.push_back(
        {option.name, offer.slice->driver, offer.slice->pool, offer.device->name, option.admin_access});
    if (option.tolerations_json.empty()) continue;
    made->tolerations.resize(made->devices.size());
    made->tolerations.back() = option.tolerations_json;
  }
  made->config = config_json(need, spec, picks);
  made->nodes = nodes_for(supply, picks);
  return made;
}

}  // namespace

std::string NewAllocation::json() const {
  std::string text = R"({"devices":{"results":[)";
  for (std::size_t i = 0; i < devices.size(); ++i) {
    append_json_string(next_item(text).append(R"({"request":)"), devices[i].request);
    append_json_string(text.append(R"(,"driver":)"), devices[i].driver);
    append_json_string(text.append(R"(,"pool":)"), devices[i].pool);
    append_json_string(text.append(R"(,"device":)"), devices[i].device);
    if (devices[i].admin_access) text.append(R"(,"adminAccess":true)");
    if (i < tolerations.size() && !tolerations[i].empty()) text.append(R"(,"tolerations":)").append(tolerations[i]);
    text += '}';
  }
  text.append(R"(],"config":)").append(config.empty() ? "[]" : config).append("}");
  if (nodes) {
    text.append(R"(,"nodeSelector":{"nodeSelectorTerms":[{)");
    add_requirements(text, "matchExpressions", nodes->terms.front().expressions);
    add_requirements(text, "matchFields", nodes->terms.front().fields);
    text.append("}]}");
  }
  return text + '}';
}

std::string json_strings(std::span<const std::string> texts) {
  std::string json = "[";
  for (const std::string& text : texts) append_json_string(next_item(json), text);
  return json + ']';
}

std::vector<Ptr<NewAllocation>> make_allocations(const Need& need, std::span<const Ptr<ClaimSpec>> specs,
                                                 const Supply& supply, std::span<const Pick> picks) {
  std::vector<Ptr<NewAllocation>> allocations;
  for (std::size_t claim = 0; claim < specs.size(); ++claim) {
    const auto count = std::ranges::count(picks, claim, [&](const Pick& each) { return need.steps[each.step].claim; });
    allocations.push_back(make_allocation(need, *specs[claim], supply, picks.first(count)));
    picks = picks.subspan(count);
  }
  return allocations;
}

}  // namespace berth::devices
