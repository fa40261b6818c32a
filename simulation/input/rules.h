#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "simulation/input/workload.h"

// The details of the kinds that admission and the eviction API go by. Each decode function throws InputError.
namespace berth::simulation {

struct PriorityClass final : Details {
  std::int32_t value = 0;
  bool never_preempts = false;
  bool is_default = false;
};

struct RuntimeClass final : Details {
  Labels node_selector;
  std::vector<Toleration> tolerations;
  Quantities overhead;
};

struct LimitRange final : Details {
  struct Item {
    bool is_for_pods = false;  // Otherwise it is for each container.
    Quantities min;
    Quantities max;
    Quantities default_limits;
    Quantities default_requests;
    Quantities max_ratio;
  };
  std::vector<Item> items;
  std::vector<Item> claim_items;  // Those of type PersistentVolumeClaim.
};

struct ResourceQuota final : Details {
  struct Limit {
    enum class Measure : std::uint8_t { kRequests, kLimits, kClaims, kClaimBytes };

    std::string name;  // As written: "requests.cpu".
    Measure measure = Measure::kRequests;
    std::string resource;       // "cpu". A count of pods is a request of "pods".
    std::string storage_class;  // If not empty, only claims of this class count.
    std::int64_t hard = 0;
  };
  std::vector<Limit> limits;              // Only those on pods and claims.
  std::vector<std::string> other_limits;  // The names of the rest.
  std::vector<Requirement> scopes;        // The key is the scope's name.
};

// A PodDisruptionBudget's spec.
struct BudgetSpec final : Details {
  LabelSelector selector;
  std::optional<CountOrPercent> min_available;
  CountOrPercent max_unavailable;  // Used if there is no minimum.
  bool always_evicts_unhealthy = false;
};

// A PersistentVolumeClaim.
struct ClaimFacts final : Details {
  std::int64_t bytes = 0;
  std::string storage_class;
  bool takes_default_class = false;
};

// A Node's Ready condition.
struct NodeFacts final : Details {
  enum class Readiness : std::uint8_t { kReady, kNotReady, kUnreachable };
  explicit NodeFacts(Readiness readiness) : readiness(readiness) {}

  Readiness readiness;
};

void decode_details(const Field& object, PriorityClass& decoded);
void decode_details(const Field& object, RuntimeClass& decoded);
void decode_details(const Field& object, LimitRange& decoded);
void decode_details(const Field& object, ResourceQuota& decoded);
void decode_details(const Field& object, BudgetSpec& decoded);
void decode_details(const Field& object, ClaimFacts& decoded);
void decode_details(const Field& object, ControllerRevision& decoded);
inline void decode_details(const Field& /*object*/, Details& /*decoded*/) {}

Ptr<NodeFacts> decode_node_facts(const Field& object);
// All nodes of one readiness share an instance.
Ptr<NodeFacts> node_facts(NodeFacts::Readiness readiness);
// Whether the taint says that its node is unreachable or not ready.
bool is_condition_taint(const Taint& taint);
// The key of the taints of a node that is down. Empty for one that works.
std::string_view outage_of(const Record& node);

}  // namespace berth::simulation
