#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "framework/cluster/cluster.h"
#include "plugins/devices/model.h"

// What a plugin that places several pods together can ask of DynamicResources, and tell it.
namespace berth::devices {

class ClaimResolver;
class Feasibility;

// A PreFilter plugin can put this in the CycleState, to steer which devices the pod is given.
struct DeviceChoice {
  using Needs = std::vector<std::shared_ptr<Feasibility>>;

  std::function<Uses(const NodeInfo&)> kept_on;  // What the pod must leave to others. May be null.
  // If there are any, the devices that suit the fewest of them are tried first, and of those the smallest partitions.
  Needs spared;
};

// If no profile enables DynamicResources, no pod wants devices.
class GroupDevices final : public ClusterIndex {
 public:
  explicit GroupDevices(Cluster& cluster) : cluster_(cluster) {}

  // Any profile's will do.
  void connect(ClaimResolver& resolver) { resolver_ = &resolver; }

  [[nodiscard]] bool wants_devices(const Pod& pod) const;
  // May wrongly say yes.
  [[nodiscard]] bool has_partitions() const;
  // Equal for pending pods of which any can stand for another, as far as their claims go.
  [[nodiscard]] std::string key_of_claims(const Pod& pod) const;
  // How much of a resource further pods like these could get on the nodes. Unlike Stock::free, it is no upper bound:
  // it leaves out the devices that they may not use, and fits in shares and partitions one by one.
  [[nodiscard]] std::int64_t free_for(std::span<const Pod* const> pods, std::span<const NodeId> nodes,
                                      std::string_view resource) const;

  // What a draft has newly allocated for the pod. The claims whose keys are in `seen` are left out, and others added.
  [[nodiscard]] Uses reserved_for(const Pod& pod, std::set<std::string>& seen) const;
  // Null if the pod has no claim to allocate.
  [[nodiscard]] std::shared_ptr<Feasibility> need_of(const Pod& pod) const;
  // Whether the need cannot be met on the node without some of `kept`.
  [[nodiscard]] bool is_crowded_out(Feasibility& need, const NodeInfo& node, Uses kept) const;

 private:
  Cluster& cluster_;
  ClaimResolver* resolver_ = nullptr;
};

}  // namespace berth::devices
