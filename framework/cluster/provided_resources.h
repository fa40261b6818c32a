#pragma once

#include <cstdint>
#include <functional>
#include <set>
#include <string>
#include <string_view>
#include <utility>

#include "framework/cluster/cluster.h"

namespace berth {

// The extended resources that some plugin can provide on a node that has none in its allocatable, as a DeviceClass
// does. On such a node NodeResourcesFit leaves the resource to that plugin. Get it with Cluster::index.
class ProvidedResources final : public ClusterIndex {
 public:
  explicit ProvidedResources(Cluster& cluster) : cluster_(cluster) {}

  // The providing plugin calls this for each profile that enables it.
  void serve_profile(std::string name) { profiles_.insert(std::move(name)); }
  // A name is provided until it has been removed as often as it was added.
  void add(std::string resource) {
    names_.insert(std::move(resource));
    added_in_epoch_ = cluster_.epoch();
    ++revision_;
  }
  void remove(std::string_view resource) {
    if (const auto found = names_.find(resource); found != names_.end()) names_.erase(found);
    ++revision_;
  }

  [[nodiscard]] bool contains(std::string_view profile, std::string_view resource) const {
    return names_.contains(resource) && profiles_.contains(profile);
  }
  // Whether the latest change of an object added a name.
  [[nodiscard]] bool has_just_grown() const { return added_in_epoch_ == cluster_.epoch(); }
  // For Planner::depends_on.
  [[nodiscard]] const std::uint64_t& revision() const { return revision_; }

 private:
  const Cluster& cluster_;
  std::uint64_t added_in_epoch_ = 0;
  std::set<std::string, std::less<>> profiles_;
  std::multiset<std::string, std::less<>> names_;
  std::uint64_t revision_ = 0;
};

}  // namespace berth
