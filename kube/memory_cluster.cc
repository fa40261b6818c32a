#include "kube/memory_cluster.h"

#include <algorithm>
#include <memory>
#include <variant>

#include "framework/json/field.h"

namespace berth {
namespace {

constexpr std::size_t kChangesPerBatch = 4096;

void bind_claim(PersistentVolume volume, PersistentVolumeClaim claim, std::vector<Change>& changes) {
  volume.claim = {claim.ns, claim.name, claim.uid};
  volume.phase = claim.phase = "Bound";
  claim.volume_name = volume.name;
  claim.annotations.set(kBindCompletedAnnotation, "yes");
  changes.push_back({std::make_shared<const PersistentVolume>(std::move(volume))});
  changes.push_back({std::make_shared<const PersistentVolumeClaim>(std::move(claim))});
}

}  // namespace

void MemoryCluster::start(BackendListener& listener) {
  listener_ = &listener;
  for (const Object& object : objects_) {
    if (const auto* each = object_as<StorageClass>(&object)) provisioners_[each->name] = each->provisioner;
    if (const auto each = object_ptr<PersistentVolume>(object)) volumes_[each->name] = each;
    if (const auto each = object_ptr<PersistentVolumeClaim>(object)) claims_[each->key()] = each;
  }
  // Nodes and objects first, so that a file's order changes nothing but the order of its pods.
  std::ranges::stable_partition(objects_, [](const Object& object) { return !std::holds_alternative<PodPtr>(object); });
  std::vector<Change> changes;
  for (Object& object : objects_) {
    if (const auto* node = std::get_if<NodePtr>(&object); node != nullptr && !provisioners_.empty())
      nodes_[(*node)->name] = *node;
    changes.push_back({std::move(object)});
    if (changes.size() == kChangesPerBatch) listener.on_changes(std::exchange(changes, {}));
  }
  objects_ = std::vector<Object>();
  listener.on_changes(std::move(changes));
  listener.on_synced();
}

void MemoryCluster::apply(Write& write, std::vector<Change>& changes) const {
  if (auto* binding = std::get_if<BindPod>(&write)) {
    auto pod = std::make_shared<Pod>(*binding->pod);
    pod->node_name = binding->node;
    if (pod->annotations.empty()) std::swap(pod->annotations, binding->annotations);
    for (const auto& [key, value] : binding->annotations) pod->annotations.set(key, value);
    changes.push_back({PodPtr(std::move(pod))});
  } else if (auto* eviction = std::get_if<EvictPod>(&write)) {
    changes.push_back({std::move(eviction->victim), true});
  } else if (const auto* patch = std::get_if<ApiWrite>(&write)) {
    apply_patch(*patch, changes);
  }
}

void MemoryCluster::apply_patch(const ApiWrite& patch, std::vector<Change>& changes) const {
  simdjson::dom::parser parser;
  if (patch.target.resource == "persistentvolumes") {
    const Field body(parse_json(parser, patch.body));
    const std::string key =
        body["spec"]["claimRef"]["namespace"].text() + '/' + body["spec"]["claimRef"]["name"].text();
    bind_claim(*volumes_.at(patch.target.name), *claims_.at(key), changes);
  } else if (patch.target.resource == "persistentvolumeclaims") {
    const PersistentVolumeClaim& claim = *claims_.at(patch.target.ns + '/' + patch.target.name);
    const std::string node =
        Field(parse_json(parser, patch.body))["metadata"]["annotations"][kSelectedNodeAnnotation].text();
    // A provisioned volume is taken to be reachable from its node's zone.
    PersistentVolume volume{{.name = "provisioned-for-" + claim.key()}};
    volume.disk = {DiskSource::Type::kCsi, volume.name, provisioners_.at(claim.storage_class)};
    if (const std::string* zone = nodes_.at(node)->labels.find(kZoneLabel))
      volume.node_affinity = NodeSelector{{{{{std::string(kZoneLabel), Operator::kIn, {*zone}}}}}};
    bind_claim(std::move(volume), claim, changes);
  }
}

void MemoryCluster::submit(std::vector<WriteRequest> requests) {
  std::vector<Change> changes;
  std::vector<WriteResult> results;
  changes.reserve(requests.size());
  results.reserve(requests.size());
  for (WriteRequest& request : requests) {
    apply(request.write, changes);
    if (request.ticket != 0) results.push_back({request.ticket, absl::OkStatus()});
  }
  listener_->on_changes(std::move(changes));
  listener_->on_results(std::move(results));
}

}  // namespace berth
