#pragma once

#include <nlohmann/json.hpp>

#include <functional>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <vector>

namespace berth::simulation {

// What one object of another project's kind asks for, in objects that a simulation knows.
struct Expansion {
  std::string as;  // "Job", "ReplicaSet" or "Deployment": the controller that keeps each part's pods.
  // Each has the original's apiVersion and kind, and the spec of an `as`.
  std::vector<nlohmann::json> parts;
  std::vector<nlohmann::json> gangs;  // PodGroups.
  std::vector<std::string> unjudged;  // What bears on its pods, and was left out.
};

// A sentence for each annotation of an object or template by which Kueue or an operator confines pods to a rack or the
// like, before any scheduler sees them.
std::vector<std::string> unread_topology_rules(const nlohmann::json& holder);

// The table of where other projects' workloads keep their pod templates and counts. A kind is KIND.GROUP, or just
// KIND if its group has no dot.
class WorkloadKinds {
 public:
  // Another object of the input, or null. Its namespace is that of the object that uses it, or none.
  using FindObject = std::function<const nlohmann::json*(const std::string& kind, const std::string& name)>;

  // Starts with the entries of workload_kinds.yaml.
  WorkloadKinds();
  // Adds a user's entries, which replace those of the same kinds. Throws InputError.
  void add(std::string_view text, const std::string& name);

  [[nodiscard]] bool has(const std::string& kind) const { return entries_.contains(kind); }
  [[nodiscard]] bool makes_no_pods(const std::string& kind) const;
  // `object` has a namespace. Throws InputError.
  [[nodiscard]] Expansion expand(const std::string& kind, nlohmann::json object, const FindObject& find);

 private:
  std::map<std::string, nlohmann::json> entries_;
  std::set<std::string> without_pods_;
  std::size_t bytes_made_ = 0;  // By all expansions so far.
};

}  // namespace berth::simulation
