#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "framework/plugin/registry.h"

namespace berth::gangs {

inline constexpr const char* kPluginName = "Gangs";

// The three APIs through which job operators ask for a gang. Each calls its kind PodGroup.
enum class Api : std::uint8_t { kCoscheduling, kVolcano, kKubernetes };

[[nodiscard]] const char* api_version_of(Api api);

// Volcano's way to ask for a topology. Its tiers are numbered from 1, narrowest first.
struct NetworkTopology {
  bool is_hard = true;
  std::int32_t tier = 1;
  std::string tier_name;  // In place of the number, if not empty.

  bool operator==(const NetworkTopology&) const = default;
};

// How close together some pods are to be.
struct Locality {
  // Node labels, narrowest first. Required ones follow preferred ones, and begin at `first_required`.
  std::vector<std::string> topology;
  std::size_t first_required = 0;
  std::optional<NetworkTopology> network;  // resolved() turns it into labels.

  [[nodiscard]] bool requires_topology() const { return first_required < topology.size(); }
  // The widest that is allowed. One past the last label stands for the whole cluster.
  [[nodiscard]] std::size_t widest_level() const { return topology.size() - (requires_topology() ? 1 : 0); }
  bool operator==(const Locality&) const = default;
};

// Divides some of a gang's members into sub-groups, each of which is placed whole and has a locality of its own.
struct SubGroupPolicy : Locality {
  std::size_t size = 1;
  LabelSelector selector;
  std::vector<std::string> label_keys;  // Members with equal values of these are one sub-group.
  bool is_by_rank = false;              // Instead, each `size` members of consecutive rank are.

  bool operator==(const SubGroupPolicy&) const = default;
};

// "rack" for "example.com/rack".
[[nodiscard]] inline std::string short_name(const std::string& label) { return label.substr(label.rfind('/') + 1); }

// What a PriorityClass gives a pod.
struct Precedence {
  std::int32_t priority = 0;
  bool never_preempts = false;

  bool operator==(const Precedence&) const = default;
};

struct PriorityClass : Meta {
  Precedence precedence;
};

// A PodGroup of any of the three APIs.
struct PodGroup : Meta {
  // What preemption takes along with a member.
  enum class Disruption : std::uint8_t { kNothing, kRestIfBelowMinimum, kRest };

  struct Spec : Locality {
    std::size_t min_member = 0;  // At least the sum of min_task_member.
    std::map<std::string, std::size_t, std::less<>> min_task_member;
    Resources min_resources;
    std::optional<Duration> timeout;
    std::vector<SubGroupPolicy> sub_groups;
    Disruption disruption = Disruption::kRestIfBelowMinimum;
    std::string queue;  // Volcano's.
    std::string priority_class;
    std::optional<Precedence> precedence;  // resolved() takes it from the class.
    std::vector<std::string> unhonoured;   // One sentence for each field that Berth cannot honour.

    bool operator==(const Spec&) const = default;
  };

  Api api = Api::kCoscheduling;
  Spec spec;
  std::string phase;     // Volcano's.
  bool has_run = false;  // Its status says that it has been scheduled whole.
  // The members that its status counts while it runs.
  std::size_t succeeded = 0;
  std::size_t failed = 0;
};

// The Cluster tells kinds apart by their C++ type.
struct CoschedulingGroup : PodGroup {};
struct VolcanoGroup : PodGroup {};
struct KubernetesGroup : PodGroup {};

// Null if `object` is null or no PodGroup.
[[nodiscard]] Ptr<PodGroup> as_pod_group(const Object* object);

// The group with its PriorityClass looked up and each NetworkTopology turned into node labels. What fails is listed as
// not honoured. `tiers` has the label of each tier.
[[nodiscard]] Ptr<PodGroup> resolved(Ptr<PodGroup> group, const Cluster& cluster, std::span<const std::string> tiers);

// How a pod names its group, which is in the pod's namespace. `name` points into the pod's shape.
struct GroupName {
  Api api = Api::kCoscheduling;
  std::string_view name;
};

[[nodiscard]] std::optional<GroupName> group_named_by(const Pod& pod);
// The pod's task, for Volcano's minTaskMember. Empty if it has none.
[[nodiscard]] std::string_view task_of(const Pod& pod);

// Registers the three kinds, PriorityClasses, and the fields of pods that name a group.
void add_pod_group_kinds(Registry& registry);

}  // namespace berth::gangs
