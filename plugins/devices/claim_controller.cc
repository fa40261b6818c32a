#include "plugins/devices/claim_controller.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <map>
#include <set>
#include <tuple>

#include "framework/json/json_text.h"
#include "plugins/devices/claim_writer.h"
#include "plugins/devices/pod_claims.h"

namespace berth::devices {
namespace {

class ClaimController final : public StandIn {
 public:
  explicit ClaimController(SimulatedCluster& simulated)
      : simulated_(simulated),
        handle_(simulated.handle()),
        cluster_(handle_.cluster()),
        classes_(cluster_.index<ClassIndex>()),
        writer_(cluster_.index<ClaimWriter>()) {
    writer_.simulate();
  }

  void admit(Pod& pod) override { make_claims(pod); }

  void on_change(const Change& change) override {
    if (const PodPtr* held = find_ptr<Pod>(&change.object)) {
      const Pod& pod = **held;
      if (!pod.shape->has_resource_claims && pod.shape->extended_requests.empty()) return;
      if (change.deleted || pod.finished) return ended_.push_back(*held);
      if (!pod.node_name.empty()) return bound_.push_back(*held);
      if (lacks_claims(pod)) to_admit_.insert(pod.uid);
    } else if (const auto* claim = object_as<ResourceClaim>(&change.object)) {
      checks_all_bound_ |= change.deleted && claim->allocation && claim->owner_uid.empty();
    } else if (object_as<DeviceClass>(&change.object) != nullptr) {
      checks_all_bound_ = true;
    } else if (object_as<ResourceClaimTemplate>(&change.object) != nullptr) {
      to_admit_.merge(without_template_);
    } else if (const auto* slice = object_as<ResourceSlice>(&change.object); slice != nullptr && !change.deleted) {
      const auto found =
          std::ranges::find_if(slice->devices, [](const Device& each) { return each.left_out != LeftOut::kNo; });
      if (found != slice->devices.end()) left_out_.emplace_back(slice->name, found->left_out);
      has_binding_conditions_ |=
          std::ranges::any_of(slice->devices, [](const Device& each) { return each.binding_conditions != nullptr; });
    }
  }

  void reconcile() override {
    for (const PodPtr& pod : std::exchange(ended_, {})) release_claims(*pod);
    for (const std::string& uid : std::exchange(to_admit_, {})) {
      const PodPtr pod = handle_.find_pending(uid);
      if (!pod || !lacks_claims(*pod)) continue;
      const auto next = std::make_shared<Pod>(*pod);
      if (make_claims(*next)) simulated_.put(PodPtr(next));
      if (lacks_claims(*next)) without_template_.insert(uid);
    }
    for (const auto& [name, cause] : std::exchange(left_out_, {}))
      simulated_.report_unmodelled("ResourceSlice/" + name,
                                   "devices are left out that " + std::string(describe(cause)));
    if (std::exchange(has_binding_conditions_, false))
      simulated_.report_notice("ResourceSlice", "devices' binding conditions are taken to be met at once");
    writer_.store_at_once([&](Ptr<ResourceClaim> claim) { simulated_.put(std::move(claim)); });
    if (std::exchange(checks_all_bound_, false)) {
      for (const auto& [uid, placed] : cluster_.placed()) {
        if (placed.pod->shape->has_resource_claims || classes_.serves(*placed.pod->shape)) bound_.push_back(placed.pod);
      }
      std::ranges::sort(bound_, {}, [](const PodPtr& each) { return std::tie(each->ns(), each->name); });
    }
    for (const PodPtr& pod : std::exchange(bound_, {})) report_missing_devices(*pod);
  }

  void describe_placement(const Pod& pod, Labels& members) override {
    std::string ids;
    for (const Ptr<ResourceClaim>& claim : classes_.stored_claims_of(pod)) {
      if (!claim->allocation) continue;
      for (const AllocatedDevice& each : claim->allocation->devices) ids += (ids.empty() ? "" : " ") + each.id();
    }
    if (!ids.empty()) members.set("devices", ids);
  }

  std::vector<ResultSection> result_sections() override {
    std::map<std::pair<std::string_view, std::string_view>, std::int64_t> newest;  // Generations, by driver and pool.
    cluster_.for_each<ResourceSlice>([&](const Ptr<ResourceSlice>& slice) {
      std::int64_t& generation = newest[{slice->driver, slice->pool}];
      generation = std::max(generation, slice->pool_generation);
    });
    if (newest.empty()) return {};
    const Inventory& inventory = cluster_.index<Inventory>();
    std::map<std::string_view, std::pair<std::size_t, std::size_t>> counts;  // Allocated and all, by driver.
    cluster_.for_each<ResourceSlice>([&](const Ptr<ResourceSlice>& slice) {
      if (slice->pool_generation != newest[{slice->driver, slice->pool}]) return;
      auto& [allocated, all] = counts[slice->driver];
      all += slice->devices.size();
      for (const Device& each : slice->devices)
        allocated += inventory.is_allocated(device_id(slice->driver, slice->pool, each.name)) ? 1 : 0;
    });
    ResultSection section{"devices", "", {{"DRIVER", "ALLOCATED", "DEVICES"}}};
    nlohmann::ordered_json rows = nlohmann::ordered_json::array();
    for (const auto& [driver, count] : counts) {
      section.table.push_back({std::string(driver), std::to_string(count.first), std::to_string(count.second)});
      rows.push_back({{"driver", driver}, {"allocated", count.first}, {"devices", count.second}});
    }
    section.json = rows.dump();
    return {std::move(section)};
  }

 private:
  static bool lacks_claims(const Pod& pod) {
    return pod.shape->has_resource_claims && std::ranges::any_of(claim_entries(pod), [](const ClaimEntry& each) {
             return !each.template_name.empty() && !each.has_status;
           });
  }

  // The devices that such a pod uses look free, so other pods may seem to fit.
  void report_missing_devices(const Pod& pod) {
    if (pod.node_name.empty()) return;
    const std::string cause = cause_of_missing_devices(pod);
    if (!cause.empty() && cluster_.find_placed(pod.uid) != nullptr)
      simulated_.report_unmodelled("Pod/" + pod.key(), "it names its node, so it is given no devices, and " + cause);
  }

  // Empty if all of a bound pod's devices are in the input.
  [[nodiscard]] std::string cause_of_missing_devices(const Pod& pod) const {
    for (const ClaimEntry& entry : claim_entries(pod)) {
      if (entry.has_status && entry.claim_name.empty()) continue;
      const Ptr<ResourceClaim> claim = cluster_.get<ResourceClaim>(pod.ns(), entry.claim_name);
      if (!claim || !claim->allocation) return "the input has no allocation for its claim " + entry.name;
    }
    const Ptr<ResourceClaim> extended = classes_.extended_claim(pod);
    const NodeInfo* node = extended && !extended->allocation ? cluster_.find_node(pod.node_name) : nullptr;
    if (node == nullptr || !node->node) return "";
    const Ptr<ClaimSpec> spec = classes_.extended_spec(*pod.shape);
    for (const Request& request : spec->requests) {
      if (!request.is_void_on(*node->node))
        return "the input has no allocated claim for its " + request.extended_resource;
    }
    return "";
  }

  // Returns whether the pod has changed.
  bool make_claims(Pod& pod) {
    if (!pod.shape->has_resource_claims || !pod.node_name.empty()) return false;
    nlohmann::json statuses;
    bool has_changed = false;
    for (ClaimEntry& entry : claim_entries(pod)) {
      const auto source =
          entry.has_status ? nullptr : cluster_.get<ResourceClaimTemplate>(pod.ns(), entry.template_name);
      if (source) {
        const auto claim = std::make_shared<ResourceClaim>();
        claim->ns = pod.ns();
        claim->name = entry.claim_name = generated_claim_name(pod, entry.name);
        claim->uid = pod.uid + '/' + entry.name;
        claim->unreadable = source->unreadable;
        claim->spec = source->claim_spec;
        claim->owner_uid = pod.uid;
        simulated_.put(claim);
        has_changed = true;
      } else if (!entry.has_status) {
        continue;
      }
      statuses.push_back({{"name", entry.name}, {"resourceClaimName", entry.claim_name}});
    }
    if (has_changed) pod.fields.set(kClaimStatusesField, json_text(statuses));
    return has_changed;
  }

  // The real controller also deletes a claim that the pod owns. Here such a claim stays, without its devices.
  void release_claims(const Pod& pod) {
    if (cluster_.find_placed(pod.uid) != nullptr || handle_.find_pending(pod.uid)) return;  // A scenario was undone.
    for (const Ptr<ResourceClaim>& claim : classes_.stored_claims_of(pod)) {
      if (!claim->is_reserved_for(pod.uid) && (claim->owner_uid != pod.uid || !claim->allocation)) continue;
      const auto next = std::make_shared<ResourceClaim>(*claim);
      std::erase_if(next->reserved_for, [&](const Consumer& each) { return each.uid == pod.uid; });
      if (next->reserved_for.empty()) next->allocation = nullptr;
      simulated_.put(next);
    }
  }

  SimulatedCluster& simulated_;
  Handle& handle_;
  Cluster& cluster_;
  ClassIndex& classes_;
  ClaimWriter& writer_;
  // What to look at next. The sets hold UIDs of pods.
  std::vector<PodPtr> ended_;
  std::set<std::string> to_admit_;
  std::set<std::string> without_template_;
  std::vector<PodPtr> bound_;
  bool checks_all_bound_ = false;
  bool has_binding_conditions_ = false;
  std::vector<std::pair<std::string, LeftOut>> left_out_;
};

}  // namespace

std::unique_ptr<StandIn> make_claim_controller(SimulatedCluster& cluster) {
  return std::make_unique<ClaimController>(cluster);
}

}  // namespace berth::devices
