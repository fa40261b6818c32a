#pragma once

#include <absl/container/flat_hash_map.h>

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "framework/json/field.h"
#include "simulation/input/store.h"

namespace berth::simulation {

// By resource name. An amount of zero is not the same as none.
using Quantities = std::map<std::string, Millis, std::less<>>;

Quantities decode_quantities(const Field& list);
std::string quantity_text(const std::string& resource, Millis amount);

struct ContainerResources {
  enum class Role : std::uint8_t { kRegular, kInit, kSidecar };

  Role role = Role::kRegular;
  Quantities requests;  // With the limits that stand in for missing requests.
  Quantities limits;
};

// A PersistentVolumeClaim that is made for each pod.
struct ClaimTemplate {
  std::string name;
  std::string json;  // With `metadata` and `spec`.
};

// What admission, quotas and controllers read from a pod's spec, and the scheduler does not.
struct PodFacts final : Details {
  bool is_stored = false;  // An API server has admitted the pod already.
  bool states_priority = false;
  bool has_deadline = false;
  std::string fault;  // If not empty, why an API server would not store the pod.
  std::string priority_class;
  std::string runtime_class;
  std::vector<ContainerResources> containers;
  ContainerResources pod_level;
  Quantities overhead;
  std::vector<std::pair<Toleration, bool>> tolerations;  // Each with whether tolerationSeconds ends it.
  std::vector<ClaimTemplate> ephemeral_claims;

  // The most that the pod's containers request, or are limited to, at any one time.
  [[nodiscard]] Quantities total(Quantities ContainerResources::*side) const;
  [[nodiscard]] bool is_best_effort() const;
  // Whether the pod may stay for ever on a node with this NoExecute taint.
  [[nodiscard]] bool outlasts(const Taint& taint) const;
  [[nodiscard]] Demand demand() const;
};

inline const PodFacts& facts_of(const Record& pod) { return static_cast<const PodFacts&>(*pod.details); }
// For a new pod that is made like this one.
Ptr<PodFacts> facts_for_copy(const Record& pod);

// Gives pods with equal facts one instance, and decodes them once. Not thread-safe.
class PodFactsTable {
 public:
  // Throws InputError.
  Ptr<PodFacts> decode(const Field& spec, bool is_stored);

 private:
  std::string key_;
  absl::flat_hash_map<std::string, Ptr<PodFacts>> facts_;
};

// Adds a toleration of "node.kubernetes.io/CONDITION", unless the shape has one that covers it.
void tolerate_condition(PodShape& shape, std::string_view condition, TaintEffect effect);
// Adds those that the API server gives every pod.
void add_default_tolerations(PodShape& shape);

}  // namespace berth::simulation
