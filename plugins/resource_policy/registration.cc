#include <absl/strings/ascii.h>

#include <algorithm>
#include <type_traits>

#include "plugins/entries.h"
#include "plugins/resource_policy/placeholder.h"
#include "plugins/resource_policy/policy_controller.h"
#include "plugins/resource_policy/policy_decoder.h"
#include "plugins/resource_policy/policy_holds.h"
#include "plugins/resource_policy/policy_plugin.h"
#include "plugins/resource_policy/policy_report.h"

namespace berth {
namespace {

std::string check_namespace_name(const std::string& name) {
  const auto is_allowed = [](unsigned char letter) {
    return absl::ascii_islower(letter) || absl::ascii_isdigit(letter) || letter == '-';
  };
  const bool is_valid = name.size() <= 63 && std::ranges::all_of(name, is_allowed);
  return is_valid ? "" : "must be the name of a namespace";
}

template <class Policy>
void add_policy_kind(Registry& registry, const std::string& name, const std::string& resource) {
  registry.add_kind<Policy>({kPolicyPlugin},
                            {.api_version = std::string(kPolicyApiVersion),
                             .name = name,
                             .resource = resource,
                             .namespaced = std::is_same_v<Policy, ResourcePolicy>,
                             .optional = true,
                             .event_name = "ResourcePolicyChange"},
                            decode_policy);
  registry.add_rights(kPolicyPlugin, {"scheduling.sigs.x-k8s.io", resource + "/status", {"patch"}});
}

}  // namespace

void add_resource_policy(Registry& registry) {
  Registry::Entry entry = default_entry<ResourcePolicyPlugin>(kPolicyPlugin);
  entry.aliases = {"resourcepolicy"};
  registry.add(std::move(entry));
  registry.add_kernel(ResourcePolicyPlugin::unit_kernel());
  add_policy_kind<ResourcePolicy>(registry, "ResourcePolicy", "resourcepolicies");
  add_policy_kind<ClusterResourcePolicy>(registry, "ClusterResourcePolicy", "clusterresourcepolicies");
  registry.add_holds(kPolicyPlugin, [](Handle& handle) { return std::make_unique<PolicyHolds>(handle); });
  registry.add_controller<PolicyController>(kPolicyPlugin);
  registry.add_stand_in(kPolicyPlugin,
                        [](SimulatedCluster& cluster) { return std::make_unique<PolicyReport>(cluster); });
  registry.add_flag(
      {std::string(kCapacityNamespaceFlag),
       "Keep placeholder pods in this namespace, which have an autoscaler grow the units of a ResourcePolicy",
       check_namespace_name});
  registry.add_rights(kPolicyPlugin, {"", "pods/eviction", {"create"}});
  registry.add_rights(kPolicyPlugin, {"batch", "jobs", {"create", "patch"}, {}, std::string(kCapacityNamespaceFlag)});
}

}  // namespace berth
