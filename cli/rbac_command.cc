#include <absl/strings/str_join.h>
#include <fmt/core.h>

#include <iostream>
#include <map>
#include <set>
#include <string>
#include <tuple>
#include <vector>

#include "cli/commands.h"
#include "cli/inputs.h"
#include "framework/json/json_text.h"
#include "framework/profile/enabled_plugins.h"

namespace berth {
namespace {

// The verbs, by API group, resource and resource names.
using Rules = std::map<std::tuple<std::string, std::string, std::vector<std::string>>, std::set<std::string>>;

void add_rule(Rules& rules, const Right& right) {
  rules[{right.api_group, right.resource, right.resource_names}].insert(right.verbs.begin(), right.verbs.end());
}

std::string yaml_list(const auto& texts) {
  return '[' +
         absl::StrJoin(texts, ", ", [](std::string* out, const std::string& text) { *out += json_string(text); }) + ']';
}

// A ClusterRole if `ns` is empty.
std::string role_as_yaml(const std::string& name, const std::string& ns, const Rules& rules) {
  std::string yaml = fmt::format("apiVersion: rbac.authorization.k8s.io/v1\nkind: {}\nmetadata:\n  name: {}\n",
                                 ns.empty() ? "ClusterRole" : "Role", json_string(name));
  if (!ns.empty()) yaml += fmt::format("  namespace: {}\n", json_string(ns));
  yaml += "rules:\n";
  for (const auto& [what, verbs] : rules) {
    const auto& [group, resource, names] = what;
    yaml +=
        fmt::format("- {{apiGroups: [{}], resources: [{}], {}verbs: {}}}\n", json_string(group), json_string(resource),
                    names.empty() ? "" : "resourceNames: " + yaml_list(names) + ", ", yaml_list(verbs));
  }
  return yaml;
}

}  // namespace

int execute(const RbacFlags& flags, const Registry& registry) {
  const SchedulerConfig config = options_from_config(flags.config).config;
  const Schema schema = schema_for(registry, config);
  std::map<std::string, Rules> by_namespace;
  for (const KindInfo& kind : schema.kinds)
    add_rule(by_namespace[""], {kind.api_group(), kind.resource, {"list", "watch"}});
  for (const Right& right : schema.rights) {
    const std::string* ns = flags.plugin_flags.find(right.namespace_flag);
    if (right.namespace_flag.empty()) add_rule(by_namespace[""], right);
    if (ns != nullptr && !ns->empty()) add_rule(by_namespace[*ns], right);
  }
  if (const auto& election = config.leader_election; election.enabled) {
    add_rule(by_namespace[election.ns], {"coordination.k8s.io", "leases", {"create"}});
    add_rule(by_namespace[election.ns], {"coordination.k8s.io", "leases", {"get", "update"}, {election.name}});
  }
  for (const auto& [ns, rules] : by_namespace)
    std::cout << (ns.empty() ? "" : "---\n") << role_as_yaml(flags.name, ns, rules);
  return 0;
}

}  // namespace berth
