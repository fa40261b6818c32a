#pragma once

#include <absl/container/flat_hash_map.h>

#include <string>
#include <string_view>
#include <vector>

#include "framework/cluster/cluster.h"
#include "framework/cluster/provided_resources.h"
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

// Throws InputError.
std::vector<ClaimEntry> claim_entries(const Pod& pod);
// A quick test, which may wrongly say yes.
bool may_name_claim(const Pod& pod, const ResourceClaim& claim);
// Appends the pod's claims, in order and each once. Refuses the pod while one is missing, being deleted or not its own.
Status find_claims(const Cluster& cluster, const Pod& pod, std::vector<Ptr<ResourceClaim>>& claims);
// A name for a claim that is made for one pod. It is the same each time, so that a repeated create makes no second.
std::string generated_claim_name(const Pod& pod, std::string_view purpose);

// Follows the DeviceClasses and the extended resources that they serve, and the claims made for such resources.
class ClassIndex final : public ClusterIndex {
 public:
  explicit ClassIndex(Cluster& cluster) : cluster_(cluster), provided_(cluster.index<ProvidedResources>()) {}

  // Every class then also serves deviceclass.resource.kubernetes.io/NAME. Call it before any class is seen.
  void serve_implicit_names() { serves_implicit_names_ = true; }
  // Rises when a class changes.
  [[nodiscard]] const std::uint64_t& revision() const { return revision_; }
  [[nodiscard]] bool empty() const { return is_empty_; }
  [[nodiscard]] bool serves(const PodShape& shape) const;
  // The claim for the pod's extended resources: the stored one, or else one that is yet to be
  // created. Null if no class serves the pod.
  [[nodiscard]] Ptr<ResourceClaim> extended_claim(const Pod& pod) const;
  // The requests that such a claim has on a node that lists none of the resources itself.
  [[nodiscard]] Ptr<ClaimSpec> extended_spec(const PodShape& shape) const;

  void object_changed(const Object* before, const Object* after) override;

 private:
  void index_classes();

  Cluster& cluster_;
  ProvidedResources& provided_;
  bool serves_implicit_names_ = false;
  bool is_empty_ = true;
  std::uint64_t revision_ = 0;
  absl::flat_hash_map<std::string, Ptr<DeviceClass>> by_resource_;
  absl::flat_hash_map<std::string, Ptr<ResourceClaim>> extended_claims_;  // By the UID of the pod.
};

// The name of the request that stands for a container's extended resource.
std::string request_name(const ExtendedRequest& request);

}  // namespace berth::devices
