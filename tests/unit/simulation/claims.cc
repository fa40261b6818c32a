#include <algorithm>
#include <map>
#include <set>
#include <string>

#include "tests/unit/devices/builders.h"
#include "tests/unit/simulation/tenant.h"

namespace berth::devices {
namespace {

// Devices for five claims, with the API server's claims and the claim controller. A node has room for two, as whole
// devices, as shares of one device or as partitions that overlap in pairs. Some claims are shared, and pods leave
// theirs allocated when they are rolled back, so that allocations are also given up.
class DeviceClaims final : public Claims {
 public:
  explicit DeviceClaims(World& world) : world_(world) {
    world.apply_api_write = [this](const ApiWrite& write) { return patch(write); };
    world.on_binding.emplace_back([this](const Pod& /*pod*/) { check(); });
    world.put(make_class());
    world.put(make_slice("fabric", numbered_devices(1), {{"nodeName", nullptr}, {"allNodes", true}}));
    for (const char* node : kNodesWithDevices) world.put(slices_[node] = slice_for(node));
  }

  PodPtr pod_with_claim(const std::string& name, PodShape shape, bool may_share) override {
    const bool shares = may_share && !shared_.empty() && world_.random.chance(40);
    const std::string claim = shares ? world_.random.pick_value(shared_) : world_.new_name("claim-");
    if (!shares) store(claim_json(claim, {ask_for("r", 1)}));
    if (may_share) shared_[claim] = claim;
    claim_of_[name] = claim;
    return pod_with_claims(name, {claim}, std::move(shape));
  }

  // It leaves out the device that reaches every node, which the nodes would have to share.
  [[nodiscard]] int served_on(const Node& node, const std::vector<PodPtr>& pods) const override {
    int served = 0;
    int free = std::ranges::count(kNodesWithDevices, node.name) != 0 ? kDevicesOnANode : 0;
    for (const auto& [name, claim] : claims_) free -= is_allocated_on(*claim.object, node) ? 1 : 0;
    for (const PodPtr& pod : pods) {
      const ResourceClaim& claim = *claims_.at(claim_of_.at(pod->uid)).object;
      const bool is_tied =
          std::ranges::any_of(claim.reserved_for, [&](const auto& user) { return user.uid != pod->uid; });
      served += is_allocated_on(claim, node) || (!is_tied && free-- > 0) ? 1 : 0;
    }
    return served;
  }

  std::vector<PodPtr> pods_for_all_devices() override {
    std::vector<PodPtr> pods(kNodesWithDevices.size() * kDevicesOnANode + 1);
    for (PodPtr& pod : pods) pod = pod_with_claim(world_.new_name("last-"), work_shape(0, "batch", 0), false);
    return pods;
  }

  // Releases claims whose pods have gone, and deletes those that no pod names.
  void control() override {
    std::set<std::string> named;
    for (const auto& [uid, pod] : world_.pods) {
      if (pod->shape->has_resource_claims) named.insert(claim_of_.at(uid));
    }
    const auto is_gone = [&](const Consumer& each) { return !world_.pods.contains(each.uid); };
    for (auto each = claims_.begin(); each != claims_.end();) {
      const auto& [name, claim] = *each++;
      if (const auto& users = claim.object->reserved_for; std::ranges::any_of(users, is_gone)) {
        json next = claim.text;
        const bool is_last = users.size() == 1;
        next["status"]["reservedFor"].erase(std::ranges::find_if(users, is_gone) - users.begin());
        if (is_last) next.erase("status");
        store(next);
        if (is_last) next["metadata"].erase("finalizers"), store(next);
      } else if (!named.contains(name) && world_.random.chance(world_.faults ? 2 : 100)) {
        world_.put(claim.object, true);
        shared_.erase(name);
        claims_.erase(std::prev(each));
      }
    }
  }

 private:
  static constexpr std::array<const char*, 2> kNodesWithDevices = {"n1", "n2"};
  static constexpr int kDevicesOnANode = 2;

  struct StoredClaim {  // NOLINT(bugprone-exception-escape): nlohmann::json allocates while it frees.
    json text;
    Ptr<ResourceClaim> object;
  };

  Ptr<ResourceSlice> slice_for(const std::string& node) {
    const int form = world_.random.below(3);
    if (form == 0) return make_slice(node, numbered_devices(kDevicesOnANode));
    if (form == 1) {
      json device = shared_device(numbered_devices(1)[0], 5 * kDevicesOnANode);
      device["capacity"]["memory"]["requestPolicy"]["default"] = "4";
      return make_slice(node, json::array({device}));
    }
    json partitions = numbered_devices(2 * kDevicesOnANode);
    json counters;
    for (std::size_t i = 0; i < partitions.size(); ++i) {
      const std::string counter = "c" + std::to_string(i / 2);
      counters[counter] = 1;
      partitions[i]["consumesCounters"].push_back(consumption("set", {{counter, 1}}));
    }
    return make_slice(node, partitions, {{"sharedCounters", json::array({counter_set("set", counters)})}});
  }

  static bool is_allocated_on(const ResourceClaim& claim, const Node& node) {
    return claim.allocation && claim.allocation->nodes && claim.allocation->is_available_on(node);
  }

  void store(json text) {
    text["metadata"]["resourceVersion"] = world_.new_name("");
    const Ptr<ResourceClaim> object = decoded(text, decode_claim);
    claims_[object->name] = {std::move(text), object};
    world_.put(object);
    check();
  }

  absl::Status patch(const ApiWrite& write) {
    if (write.target.resource != "resourceclaims") return absl::OkStatus();
    const auto found = claims_.find(write.target.name);
    if (found == claims_.end()) return absl::NotFoundError("");
    const json body = json::parse(write.body);
    const bool is_allocation = body.contains("status") && body["status"].contains("allocation");
    if (write.resource_version != found->second.object->resource_version) {
      world_.seen["late allocations"] += is_allocation ? 1 : 0;
      return absl::AbortedError("");
    }
    if (is_allocation) ++world_.seen[body["status"]["allocation"].is_null() ? "deallocations" : "allocations"];
    json next = found->second.text;
    next.merge_patch(body);
    if (next != found->second.text) store(std::move(next));
    return absl::OkStatus();
  }

  // Takes what a result uses from `left`, which has an entry for each device, capacity and counter that has been used.
  void take(const AllocatedDevice& result, std::map<std::string, Nanos>& left) {
    const auto draw = [&](const char* kind, const std::string& name, Nanos total, Nanos amount) {
      ++world_.seen[kind];
      Nanos& rest = left.try_emplace(name, total).first->second;
      rest -= amount;
      if (rest < 0) world_.fail("devices: " + name + " is given twice");
    };
    const Device* device = nullptr;
    if (const auto slice = slices_.find(result.pool); slice != slices_.end())
      device = &*std::ranges::find(slice->second->devices, result.device, &Device::name);
    if (device != nullptr && device->is_shared && result.share)
      return draw("shares", result.id(), device->capacities->front().value.nanos,
                  result.share->consumed.at(0).amount.nanos);
    draw("whole devices", result.id(), 1, 1);
    if (device != nullptr && device->consumes)
      draw("counters", result.pool + '/' + device->consumes->front().counters.front().name, 1, 1);
  }

  void check() {
    std::map<std::string, Nanos> left;
    for (const auto& [name, claim] : claims_) {
      if (claim.object->allocation) take(claim.object->allocation->devices.at(0), left);
    }
    for (const auto& [uid, pod] : world_.pods) {
      if (pod->node_name.empty() || !pod->shape->has_resource_claims) continue;
      const ResourceClaim& claim = *claims_.at(claim_of_.at(uid)).object;
      if (!claim.allocation || !claim.is_reserved_for(uid) ||
          !claim.allocation->is_available_on(*world_.nodes.at(pod->node_name)))
        world_.fail("devices: pod " + uid + " is bound without its device");
    }
  }

  World& world_;
  std::map<std::string, Ptr<ResourceSlice>> slices_;  // By node.
  std::map<std::string, StoredClaim> claims_;
  std::map<std::string, std::string> shared_;    // The names of the claims that further pods may use.
  std::map<std::string, std::string> claim_of_;  // By the pod's UID.
};

}  // namespace
}  // namespace berth::devices

std::unique_ptr<berth::Claims> berth::make_claims(World& world) {
  return std::make_unique<devices::DeviceClaims>(world);
}
