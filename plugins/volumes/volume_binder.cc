// Plays the PersistentVolume controller and the provisioners in a simulation.
#include <nlohmann/json.hpp>

#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "framework/json/field.h"
#include "framework/plugin/stand_in.h"
#include "plugins/entries.h"
#include "plugins/volumes/claims.h"
#include "plugins/volumes/volume_supply.h"

namespace berth {
namespace {

// A simulation puts this on the claims that it makes from templates.
constexpr std::string_view kSimulatedClaimAnnotation = "berth.scheduling/simulated";

class VolumeBinder final : public StandIn {
 public:
  explicit VolumeBinder(SimulatedCluster& simulated)
      : simulated_(simulated), cluster_(simulated.handle().cluster()), supply_(cluster_.index<VolumeSupply>()) {}

  void on_change(const Change& change) override {
    if (change.deleted) return;
    if (const auto* claim = object_as<PersistentVolumeClaim>(&change.object)) {
      if (!is_bound(*claim)) due_.emplace_back(claim->ns, claim->name);
    } else if (const auto* volume = object_as<PersistentVolume>(&change.object); volume != nullptr && volume->claim) {
      due_.emplace_back(volume->claim->ns, volume->claim->name);
    }
  }

  void reconcile() override {
    for (const auto& [ns, name] : std::exchange(due_, {})) {
      const auto claim = cluster_.get<PersistentVolumeClaim>(ns, name);
      if (claim && !is_bound(*claim) && !claim->terminating && claim->unreadable.empty()) serve(*claim);
    }
  }

 private:
  void serve(const PersistentVolumeClaim& claim) {
    if (const Ptr<PersistentVolume> volume = volume_meant_for(claim)) return bind(*volume, claim);
    const auto storage_class = cluster_.get<StorageClass>("", claim.storage_class);
    if (!claim.volume_name.empty() || !storage_class || storage_class->provisioner.empty() ||
        storage_class->provisioner == "kubernetes.io/no-provisioner")
      return;
    if (const std::string* selected = claim.annotations.find(kSelectedNodeAnnotation)) {
      const NodeInfo* node = cluster_.find_node(*selected);
      if (node == nullptr || !take_capacity(claim, *storage_class, *node)) return ask_for_another_node(claim);
      provision(claim, *storage_class, reach_from(*node, storage_class->provisioner),
                "its provisioner is taken to make each volume, within reach of the pod's node and its zone");
    } else if (!storage_class->waits_for_first_consumer && claim.annotations.contains(kSimulatedClaimAnnotation)) {
      provision(
          claim, *storage_class, std::nullopt,
          "its provisioner makes volumes at once, in a zone of its own choice; they are taken to reach every node");
    }
  }

  // The volume that the claim names, or that names the claim.
  [[nodiscard]] Ptr<PersistentVolume> volume_meant_for(const PersistentVolumeClaim& claim) const {
    const auto serves = [&](const PersistentVolume& volume) {
      return volume.capacity_bytes >= claim.request_bytes && volume.block_mode == claim.block_mode &&
             !volume.terminating;
    };
    const auto names_claim = [&](const PersistentVolume& volume) {
      return volume.claim && volume.claim->ns == claim.ns && volume.claim->name == claim.name &&
             (volume.claim->uid.empty() || volume.claim->uid == claim.uid);
    };
    if (!claim.volume_name.empty()) {
      auto volume = cluster_.get<PersistentVolume>("", claim.volume_name);
      const bool is_free = volume && !volume->claim && volume->storage_class == claim.storage_class && serves(*volume);
      return is_free || (volume && names_claim(*volume)) ? volume : nullptr;
    }
    for (Ptr<PersistentVolume>& volume : supply_.volumes_meant_for(claim)) {
      if (names_claim(*volume) && serves(*volume)) return std::move(volume);
    }
    return nullptr;
  }

  // Lowers what the driver reports for the node. False if too little is left.
  bool take_capacity(const PersistentVolumeClaim& claim, const StorageClass& storage_class, const NodeInfo& node) {
    const auto driver = cluster_.get<CsiDriver>("", storage_class.provisioner);
    if (!driver || !driver->reports_capacity) return true;
    Ptr<CsiStorageCapacity> largest;
    std::int64_t most_bytes = claim.request_bytes - 1;
    supply_.for_each_pool(node, storage_class.name, [&](const VolumePool& pool) {
      if (pool.capacities.empty() || pool.capacities.rbegin()->first.first <= most_bytes) return;
      most_bytes = pool.capacities.rbegin()->first.first;
      largest = pool.capacities.rbegin()->second;
    });
    if (!largest || !largest->capacity_bytes) return largest != nullptr;
    const auto left = std::make_shared<CsiStorageCapacity>(*largest);
    left->capacity_bytes = std::max<std::int64_t>(*largest->capacity_bytes - claim.request_bytes, 0);
    if (left->maximum_volume_bytes)
      left->maximum_volume_bytes = std::min(left->maximum_volume_bytes, left->capacity_bytes);
    simulated_.put(left);
    return true;
  }

  void ask_for_another_node(const PersistentVolumeClaim& claim) {
    const nlohmann::json patch = {{"metadata", {{"annotations", {{std::string(kSelectedNodeAnnotation), nullptr}}}}}};
    simulated_.write({.target = {"v1", "persistentvolumeclaims", claim.ns, claim.name}, .body = patch.dump()})
        .IgnoreError();
  }

  // By the topology keys that the driver has registered on the node, or else by its zone.
  std::optional<NodeSelector> reach_from(const NodeInfo& node, const std::string& driver) {
    std::vector<std::string> keys;
    const auto csi_node = cluster_.get<CsiNode>("", node.name());
    if (const std::string_view json = csi_node ? simulated_.json_of(csi_node) : ""; !json.empty()) {
      const Field object(parse_json(parser_, json));
      object["spec"]["drivers"].for_each([&](const Field& each) {
        if (each["name"].view() == driver) keys = each["topologyKeys"].texts();
      });
    }
    if (keys.empty()) keys.emplace_back(kZoneLabel);
    NodeSelectorTerm term;
    for (std::string& key : keys) {
      if (const std::string* value = node.labels().find(key))
        term.expressions.push_back({std::move(key), Operator::kIn, {*value}});
    }
    return term.expressions.empty() ? std::nullopt : std::optional(NodeSelector{{std::move(term)}});
  }

  void provision(const PersistentVolumeClaim& claim, const StorageClass& storage_class,
                 std::optional<NodeSelector> reach, const char* assumption) {
    simulated_.report_unmodelled("StorageClass/" + storage_class.name, assumption);
    PersistentVolume volume{{.name = "provisioned-for-" + claim.key()}};
    volume.capacity_bytes = claim.request_bytes;
    volume.access_modes = claim.access_modes;
    volume.block_mode = claim.block_mode;
    volume.storage_class = claim.storage_class;
    volume.node_affinity = std::move(reach);
    volume.disk = {DiskSource::Type::kCsi, volume.name, storage_class.provisioner};
    bind(std::move(volume), claim);
  }

  void bind(PersistentVolume volume, PersistentVolumeClaim claim) {
    volume.claim = {claim.ns, claim.name, claim.uid};
    volume.phase = claim.phase = "Bound";
    claim.volume_name = volume.name;
    claim.annotations.set(kBindCompletedAnnotation, "yes");
    simulated_.put(std::make_shared<PersistentVolume>(std::move(volume)));
    simulated_.put(std::make_shared<PersistentVolumeClaim>(std::move(claim)));
  }

  SimulatedCluster& simulated_;
  Cluster& cluster_;
  VolumeSupply& supply_;
  simdjson::dom::parser parser_;
  std::vector<std::pair<std::string, std::string>> due_;  // The namespaces and names of claims.
};

}  // namespace

void add_volume_binder(Registry& registry) {
  registry.add_stand_in("VolumeBinding",
                        [](SimulatedCluster& simulated) { return std::make_unique<VolumeBinder>(simulated); });
}

}  // namespace berth
