#include "simulation/input/pod_facts.h"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <memory>

#include "framework/json/selectors.h"
#include "framework/model/matching.h"
#include "kube/manifest/demand.h"

namespace berth::simulation {
namespace {

using Role = ContainerResources::Role;

// A text that differs whenever the values do. It is much cheaper to make than JSON.
void append_value(simdjson::dom::element value, std::string& key) {
  if (std::string_view text; value.get(text) == simdjson::SUCCESS) {
    key.append(text) += '\0';
  } else if (simdjson::dom::object members; value.get(members) == simdjson::SUCCESS) {
    key += '\1';
    for (const auto [name, member] : members) append_value(member, key.append(name) += '\2');
    key += '\3';
  } else if (simdjson::dom::array items; value.get(items) == simdjson::SUCCESS) {
    for (const simdjson::dom::element item : items) append_value(item, key);
  } else {
    key.append(simdjson::minify(value)) += '\0';
  }
}

// Covers every field that decode_facts reads.
void append_facts_key(const Field& spec, std::string& key) {
  const auto append = [&](const Field& field) {
    if (field.present()) append_value(field.raw(), key);
    key += '\4';
  };
  spec.for_each_member([&](std::string_view name, const Field& value) {
    if (name == "containers" || name == "initContainers") {
      key += name.front();
      value.for_each([&](const Field& container) {
        append(container["resources"]);
        if (name.front() == 'i') append(container["restartPolicy"]);
      });
    } else if (name == "volumes") {
      value.for_each([&](const Field& volume) {
        if (volume["ephemeral"].present()) append(volume);
      });
    } else if (name == "tolerations" || name == "priority" || name == "priorityClassName" || name == "resources" ||
               name == "runtimeClassName" || name == "overhead" || name == "activeDeadlineSeconds") {
      key.append(name);
      append(value);
    }
  });
}

ContainerResources decode_container_resources(const Field& resources, Role role) {
  return {role, decode_quantities(resources["requests"]), decode_quantities(resources["limits"])};
}

std::string request_above_limit(const ContainerResources& resources) {
  for (const auto& [name, limit] : resources.limits) {
    const auto request = resources.requests.find(name);
    if (request == resources.requests.end() || request->second <= limit) continue;
    return fmt::format("a request of {} {} is above its limit of {}", quantity_text(name, request->second), name,
                       quantity_text(name, limit));
  }
  return "";
}

Ptr<PodFacts> decode_facts(const Field& spec, bool is_stored) {
  auto facts = std::make_shared<PodFacts>();
  facts->is_stored = is_stored;
  facts->states_priority = spec["priority"].present();
  facts->has_deadline = spec["activeDeadlineSeconds"].present();
  facts->priority_class = spec["priorityClassName"].text();
  facts->runtime_class = spec["runtimeClassName"].text();
  spec["containers"].for_each([&](const Field& each) {
    facts->containers.push_back(decode_container_resources(each["resources"], Role::kRegular));
  });
  spec["initContainers"].for_each([&](const Field& each) {
    const Role role = each["restartPolicy"].view() == "Always" ? Role::kSidecar : Role::kInit;
    facts->containers.push_back(decode_container_resources(each["resources"], role));
  });
  for (ContainerResources& each : facts->containers) each.requests.insert(each.limits.begin(), each.limits.end());
  facts->pod_level = decode_container_resources(spec["resources"], Role::kRegular);
  if (!is_stored) facts->fault = request_above_limit(facts->pod_level);
  for (const ContainerResources& each : facts->containers) {
    if (!is_stored && facts->fault.empty()) facts->fault = request_above_limit(each);
  }
  facts->overhead = decode_quantities(spec["overhead"]);
  spec["tolerations"].for_each([&](const Field& each) {
    facts->tolerations.emplace_back(decode_toleration(each), each["tolerationSeconds"].present());
  });
  spec["volumes"].for_each([&](const Field& volume) {
    const Field source = volume["ephemeral"];
    if (const Field claim = source["volumeClaimTemplate"]; claim.present())
      facts->ephemeral_claims.push_back({volume["name"].text(), claim.json()});
  });
  return facts;
}

nlohmann::json quantities_json(const Quantities& quantities) {
  nlohmann::json list = nlohmann::json::object();
  for (const auto& [name, amount] : quantities) list[name] = fmt::format("{}m", amount);
  return list;
}

nlohmann::json resources_json(const ContainerResources& resources) {
  return {{"requests", quantities_json(resources.requests)}, {"limits", quantities_json(resources.limits)}};
}

}  // namespace

Quantities decode_quantities(const Field& list) {
  Quantities quantities;
  list.for_each_member([&](std::string_view name, const Field& value) { quantities.emplace(name, value.quantity()); });
  return quantities;
}

std::string quantity_text(const std::string& resource, Millis amount) {
  return format_amount(resource, to_amount(resource, amount));
}

Quantities PodFacts::total(Quantities ContainerResources::*side) const {
  Quantities running;
  Quantities sidecars;
  Quantities starting;
  for (const ContainerResources& container : containers) {
    for (const auto& [resource, amount] : container.*side) {
      if (container.role == Role::kInit) starting[resource] = std::max(starting[resource], sidecars[resource] + amount);
      if (container.role == Role::kSidecar) sidecars[resource] += amount;
      if (container.role != Role::kInit) running[resource] += amount;
    }
  }
  for (const auto& [resource, amount] : starting) running[resource] = std::max(running[resource], amount);
  for (const auto& [resource, amount] : pod_level.*side) running[resource] = amount;
  return running;
}

bool PodFacts::is_best_effort() const {
  const auto asks = [](const ContainerResources& each) {
    const auto counts = [](const auto& entry) {
      return (entry.first == kCpu || entry.first == kMemory) && entry.second != 0;
    };
    return std::ranges::any_of(each.requests, counts) || std::ranges::any_of(each.limits, counts);
  };
  return !asks(pod_level) && std::ranges::none_of(containers, asks);
}

bool PodFacts::outlasts(const Taint& taint) const {
  const auto first = std::ranges::find_if(tolerations, [&](const auto& each) { return each.first.tolerates(taint); });
  return first != tolerations.end() && !first->second;
}

Demand PodFacts::demand() const {
  nlohmann::json spec = {{"resources", resources_json(pod_level)}, {"overhead", quantities_json(overhead)}};
  for (const ContainerResources& each : containers) {
    spec[each.role == Role::kRegular ? "containers" : "initContainers"].push_back(
        {{"resources", resources_json(each)}, {"restartPolicy", each.role == Role::kSidecar ? "Always" : ""}});
  }
  simdjson::dom::parser parser;
  const Field root(parse_json(parser, spec.dump()));
  return decode_demand(root, root["status"]);
}

Ptr<PodFacts> facts_for_copy(const Record& pod) {
  auto facts = std::make_shared<PodFacts>(facts_of(pod));
  facts->is_stored = false;
  return facts;
}

Ptr<PodFacts> PodFactsTable::decode(const Field& spec, bool is_stored) {
  key_.assign(1, is_stored ? 's' : 'n');
  append_facts_key(spec, key_);
  if (const auto known = facts_.find(key_); known != facts_.end()) return known->second;
  return facts_.emplace(key_, decode_facts(spec, is_stored)).first->second;
}

void tolerate_condition(PodShape& shape, std::string_view condition, TaintEffect effect) {
  Taint taint{"node.kubernetes.io/" + std::string(condition), "", effect};
  if (!tolerates(shape.tolerations, taint)) shape.tolerations.push_back({std::move(taint.key), "", true, effect});
}

void add_default_tolerations(PodShape& shape) {
  for (const char* condition : {"not-ready", "unreachable"})
    tolerate_condition(shape, condition, TaintEffect::kNoExecute);
}

}  // namespace berth::simulation
