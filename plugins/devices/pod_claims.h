#pragma once

#include <absl/container/flat_hash_map.h>

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "framework/cluster/cluster.h"
#include "framework/config/release.h"
#include "framework/plugin/status.h"
#include "plugins/devices/model.h"

// How pods name their claims.
namespace berth::devices {

inline constexpr std::string_view kClaimsField = "spec.resourceClaims";
inline constexpr std::string_view kClaimStatusesField = "status.resourceClaimStatuses";
inline constexpr std::string_view kExtendedStatusField = "status.extendedResourceClaimStatus";

// An entry of spec.resourceClaims.
struct ClaimEntry {
  std::string name;
  std::string template_name;
  std::string claim_name;  // For a template, from the pod's status. Empty there if no claim is needed.
  bool has_status = false;
};

// None if the list cannot be read. Such a pod is never scheduled, and find_claims says why.
std::vector<ClaimEntry> claim_entries(const Pod& pod);
// The names of the claims that exist for the pod or should, each once.
std::vector<std::string> claim_names(const Pod& pod);
// A quick test, which may wrongly say yes.
bool may_name_claim(const Pod& pod, const ResourceClaim& claim);
// Appends the pod's claims, in order and each once. Refuses the pod while one is missing, being deleted or not its own.
Status find_claims(const Cluster& cluster, const Pod& pod, std::vector<Ptr<ResourceClaim>>& claims);
// A name for a claim that is made for one pod. It is the same each time, so that a repeated create makes no second.
std::string generated_claim_name(const Pod& pod, std::string_view purpose);

// deviceclass.resource.kubernetes.io/NAME
std::string resource_of_class(std::string_view name);

// Follows the DeviceClasses and the extended resources that they serve, and the claims made for such resources.
class ClassIndex final : public ClusterIndex {
 public:
  explicit ClassIndex(Cluster& cluster) : cluster_(cluster) {}

  // Call it before any class is seen.
  void follow(const KubernetesRelease& release);
  // Rises when a class changes.
  [[nodiscard]] const std::uint64_t& revision() const { return revision_; }
  [[nodiscard]] bool empty() const { return by_resource_.empty(); }
  [[nodiscard]] bool serves(const PodShape& shape) const;
  // The class that meets pods' requests for the resource, or null.
  [[nodiscard]] const DeviceClass* serving(std::string_view resource) const;
  // The class whose devices count as the resource, or null.
  [[nodiscard]] const DeviceClass* counted_as(std::string_view resource) const;
  // Empty if the class names no extended resource, or another class serves it.
  [[nodiscard]] std::string_view resource_served_by(std::string_view class_name) const;
  // All of the pod's claims that exist, the one for its extended resources included.
  [[nodiscard]] std::vector<Ptr<ResourceClaim>> stored_claims_of(const Pod& pod) const;
  [[nodiscard]] bool has_allocated_extended_claim(const Pod& pod) const;
  // The claim for the pod's extended resources: the stored one, or else one that is yet to be
  // created. Null if no class serves the pod.
  [[nodiscard]] Ptr<ResourceClaim> extended_claim(const Pod& pod) const;
  // The requests that such a claim has on a node that lists none of the resources itself.
  [[nodiscard]] Ptr<ClaimSpec> extended_spec(const PodShape& shape) const;

  void object_changed(const Object* before, const Object* after) override;

 private:
  void index_classes();

  Cluster& cluster_;
  bool serves_implicit_names_ = false;
  bool reuses_devices_ = false;  // Init containers use those of the containers after them.
  std::uint64_t revision_ = 0;
  std::map<std::string, Ptr<DeviceClass>, std::less<>> by_resource_;  // Each class is here under its implicit name too.
  absl::flat_hash_map<std::string, Ptr<ResourceClaim>> extended_claims_;  // By the UID of the pod.
};

}  // namespace berth::devices
