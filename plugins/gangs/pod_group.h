#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "framework/plugin/registry.h"

namespace berth::gangs {

inline constexpr const char* kPluginName = "Gangs";

// The three APIs through which job operators ask for a gang. Each calls its kind PodGroup.
enum class Api : std::uint8_t { kCoscheduling, kVolcano, kKubernetes };

[[nodiscard]] const char* api_version_of(Api api);

// A PodGroup of any of the three APIs.
struct PodGroup : Meta {
  // What preemption takes along with a member.
  enum class Disruption : std::uint8_t { kNothing, kRestIfBelowMinimum, kRest };

  struct Spec {
    std::size_t min_member = 0;  // At least the sum of min_task_member.
    std::map<std::string, std::size_t, std::less<>> min_task_member;
    Resources min_resources;
    std::optional<Duration> timeout;
    // Node labels, narrowest first. Required ones follow preferred ones, and begin at `first_required`.
    std::vector<std::string> topology;
    std::size_t first_required = 0;
    Disruption disruption = Disruption::kRestIfBelowMinimum;
    std::vector<std::string> unhonoured;  // One sentence for each field that Berth cannot honour.

    [[nodiscard]] bool requires_topology() const { return first_required < topology.size(); }
    bool operator==(const Spec&) const = default;
  };

  Api api = Api::kCoscheduling;
  Spec spec;
  bool has_run = false;  // Its status says that it has been scheduled whole.
};

// The Cluster tells kinds apart by their C++ type.
struct CoschedulingGroup : PodGroup {};
struct VolcanoGroup : PodGroup {};
struct KubernetesGroup : PodGroup {};

// Null if `object` is null or no PodGroup.
[[nodiscard]] Ptr<PodGroup> as_pod_group(const Object* object);

// How a pod names its group, which is in the pod's namespace. `name` points into the pod's shape.
struct GroupName {
  Api api = Api::kCoscheduling;
  std::string_view name;
};

[[nodiscard]] std::optional<GroupName> group_named_by(const Pod& pod);
// The pod's task, for Volcano's minTaskMember. Empty if it has none.
[[nodiscard]] std::string_view task_of(const Pod& pod);

// Registers the three kinds, and the fields of pods that name a group.
void add_pod_group_kinds(Registry& registry);

}  // namespace berth::gangs
